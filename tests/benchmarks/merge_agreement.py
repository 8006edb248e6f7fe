"""How often our merge agrees with `git merge-file`.

Run as `python -m tests.benchmarks.merge_agreement [CASES]`.

The two follow the same rules, and part only where lines repeat or move, so that several diffs
are equally short. git picks one. We clash where two such diffs disagree near the other side's
change, which is why git alone is clean more often than we alone are. Very rarely both are clean
from different diffs, and the bytes differ.
"""

import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

from tui_agent.text.merge import merge

Case = tuple[bytes, bytes, bytes]
Writer = Callable[[random.Random], list[str]]


class Outcome(StrEnum):
    SAME = "both clean, same bytes"
    DIFFERENT = "both clean, different bytes"
    BOTH_CLASH = "both clash"
    ONLY_OURS = "only ours is clean"
    ONLY_GIT = "only git is clean"


def _statement(rng: random.Random) -> list[str]:
    name = f"{rng.choice(['count', 'path', 'user', 'total'])}_{rng.randrange(30)}"
    return rng.choice(
        [
            [f"    {name} = load({rng.randrange(100)});"],
            [f"    log({name});"],
            [f"    if (!{name}) {{", "        return NULL;", "    }"],
            ["    for (i = 0; i < n; i++) {", f"        {name} += i;", "    }"],
            [""],
        ]
    )


def _code(rng: random.Random) -> list[str]:
    if rng.random() < 0.7:
        return _statement(rng)
    body = [line for _ in range(rng.randint(1, 4)) for line in _statement(rng)]
    return [f"int step_{rng.randrange(1000)}(void)", "{", *body, "    return 0;", "}", ""]


def _prose(rng: random.Random) -> list[str]:
    return [f"Sentence number {rng.randrange(10**6)}.", *[""] * rng.randrange(2)]


def _repetitive(rng: random.Random) -> list[str]:
    return [rng.choice(["0", "1", "ok", "", "}"])] * rng.randint(1, 3)


STYLES: dict[str, Writer] = {"code": _code, "prose": _prose, "repetitive": _repetitive}


def _edited(rng: random.Random, lines: list[str], write: Writer) -> list[str]:
    lines = list(lines)
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(lines))
        span = slice(start, start + rng.randint(1, 3))
        match rng.choice(["insert", "insert", "replace", "replace", "delete", "move"]):
            case "insert":
                lines[start:start] = write(rng)
            case "replace":
                lines[span] = write(rng)
            case "delete":
                del lines[span]
            case "move":
                block = lines[span]
                del lines[span]
                target = rng.randint(0, len(lines))
                lines[target:target] = block
    return lines


def generate(seed: int) -> tuple[str, Case]:
    """A style's name, and a base with two edited versions of it."""
    rng = random.Random(seed)
    style = rng.choice(list(STYLES))
    write = STYLES[style]
    base = [line for _ in range(rng.randint(3, 40)) for line in write(rng)]
    # Sometimes both sides made some of the same changes.
    shared = _edited(rng, base, write) if rng.random() < 0.1 else base
    line_end = "\r\n" if rng.random() < 0.25 else "\n"
    final = "" if rng.random() < 0.2 else line_end

    def saved(lines: list[str]) -> bytes:
        return (line_end.join(lines) + (line_end if rng.random() < 0.05 else final)).encode()

    current, wanted = _edited(rng, shared, write), _edited(rng, shared, write)
    return style, (saved(base), saved(current), saved(wanted))


def git_merge(case: Case, folder: Path) -> bytes | None:
    """What git makes of a case, or None if it finds a conflict."""
    for name, data in zip(("base", "current", "wanted"), case, strict=True):
        (folder / name).write_bytes(data)
    done = subprocess.run(
        ["git", "merge-file", "--stdout", "current", "base", "wanted"],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"},
        capture_output=True,
    )
    if done.returncode > 127:  # anything lower counts conflicts
        done.check_returncode()
    return None if done.returncode else done.stdout


def compare(case: Case, folder: Path) -> Outcome:
    ours, gits = merge(*case), git_merge(case, folder)
    if gits is None:
        return Outcome.ONLY_OURS if ours.clean else Outcome.BOTH_CLASH
    if not ours.clean:
        return Outcome.ONLY_GIT
    return Outcome.SAME if ours.result() == gits else Outcome.DIFFERENT


def main(cases: int) -> None:
    counts: Counter[tuple[str, Outcome]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(cases):
            style, case = generate(seed)
            counts[style, compare(case, Path(folder))] += 1
    print(f"{'':28}", *(f"{heading:>11}" for heading in [*STYLES, "all"]))
    for outcome in Outcome:
        row = [counts[style, outcome] for style in STYLES]
        print(f"{outcome:28}", *(f"{count:11,}" for count in [*row, sum(row)]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
