"""One race's results, held against the goals."""

from __future__ import annotations

import statistics

US = "tui-agent"
NEEDED = (US, "claude", "codex", "pi", "opencode", "vibe3")
ALL = ("claude", "codex", "pi", "opencode", "vibe2", "vibe3", "aider")
# Claude Code and Codex are up before Textual has been imported, so start-up is held to the others.
OTHERS = ALL[2:]

# Our median may be at most this share of the best median among these peers, in the same run.
GOALS: list[tuple[str, float, tuple[str, ...]]] = [
    ("start: first echo (s)", 0.45, OTHERS),
    ("start: first request (s)", 0.67, OTHERS),
    ("idle: PSS (MiB)", 0.45, ALL),
    ("stream: CPU (s)", 0.5, ALL),
    ("stream: echo p99 (ms)", 0.75, ALL),
    ("stream: end lag (ms)", 0.5, ALL),
    ("burst: to end marker (s)", 0.5, ALL),
    ("long: CPU for 100 turns (s)", 0.5, ALL),
    ("long: PSS (MiB)", 0.35, ALL),
    ("200 files: Enter to request (ms)", 0.5, ALL),
    ("200 files: edit round trip (ms)", 0.5, ALL),
    ("200 files: undo (ms)", 0.5, ALL),
    ("50000 files: shell round trip (ms)", 0.35, ALL),
    ("50000 files: whole turn (ms)", 0.4, ALL),
    ("50000 files: undo (ms)", 0.5, ALL),
    ("sandbox: shell round trip (ms)", 0.25, ALL),
]


def report(samples: dict[str, dict[str, list[float]]]) -> str:
    def median(name: str, metric: str) -> float | None:
        values = samples.get(name, {}).get(metric)
        return statistics.median(values) if values else None

    lines = ["", "| Measure | Share of the best peer | Goal | Met |", "|---|---|--:|---|"]
    for metric, share, peers in GOALS:
        ours = median(US, metric)
        theirs = [(value, name) for name in peers if (value := median(name, metric))]
        if ours is not None and theirs:
            best, name = min(theirs)
            verdict = "yes" if ours <= share * best else "no"
            lines.append(f"| {metric} | {ours / best:.2f} of {name} | {share} | {verdict} |")
    if missing := [name for name in NEEDED if name not in samples]:
        lines += ["", f"No goal counts as met, as the run lacks {', '.join(missing)}."]
    return "\n".join(lines)
