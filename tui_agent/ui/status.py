"""The rule above the input: what the agent is doing, where, and under which settings."""

import time
from dataclasses import dataclass, replace
from typing import Any

from tui_agent.printable import counted
from tui_agent.ui.canvas.painter import EDGES, Look
from tui_agent.ui.canvas.row_canvas import RowCanvas
from tui_agent.ui.canvas.rows import Row, Span, cells, width_of, without_middle
from tui_agent.ui.transcript.call import SPINNER

_TURNS_A_SECOND = 5  # of the spinner
_LONGEST_NAME = 24
# As the room shrinks, facts go in this order.
_EXPENDABLE = (
    *("turn_cost", "cached", "tokens", "name", "effort", "sandboxed", "context", "cost", "model"),
    *("baseline", "jobs", "no_sandbox", "place", "approve", "coverage"),
)


@dataclass(frozen=True)
class StatusFacts:
    folder: str = ""
    branch: str = ""
    name: str = ""  # of the conversation
    model: str = ""
    effort: str = ""
    approve: str = ""
    has_sandbox: bool | None = None  # None until the probe has run
    activity: str = ""  # empty when idle
    since: float = 0.0
    hint: str = ""  # shown in its place
    tokens: int = 0  # in the context
    window: int | None = None
    spent_tokens: int = 0
    cached_share: float = 0.0
    cost: str = ""
    turn_cost: str = ""
    baseline: float | None = None
    uncovered: str | None = None
    files_left_out: int = 0
    jobs: int = 0


class StatusLine(RowCanvas):
    DEFAULT_CSS = "StatusLine { height: 1; }"

    status = StatusFacts()
    _ticks = 0

    def set(self, **changes: Any) -> None:
        if any(getattr(self.status, name) != value for name, value in changes.items()):
            self.status = replace(self.status, **changes)
            self.redraw()

    def tick(self) -> None:
        """Redraws only if the spinner has turned."""
        ticks = int((time.monotonic() - self.status.since) * _TURNS_A_SECOND)
        if ticks != self._ticks:
            self._ticks = ticks
            self.redraw()

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        rule = self.palette.rule
        left = self._activity(width)
        facts = {name: fact for name, fact in self._facts().items() if fact[0]}
        room = width - EDGES - width_of(left)
        needed = sum(cells(text) + 3 for text, _ in facts.values())
        for name in _EXPENDABLE:
            if needed > room and name in facts:
                needed -= cells(facts.pop(name)[0]) + 3
        right = [span for fact in facts.values() for span in ((" · ", rule), fact)][1:]
        right = [(" ", rule), *right, (" ", rule)] if right else []
        row = Row([*left, ("─" * (room - width_of(right)), rule), *right])
        return [(row, Look(left=("─", rule), right=("─", rule)))] * height

    def _activity(self, width: int) -> list[Span]:
        status, palette = self.status, self.palette
        if status.hint:
            return [(f" {status.hint} ", palette.warning)]
        if not status.activity:
            return []
        seconds = time.monotonic() - status.since
        spinner = SPINNER[int(seconds * _TURNS_A_SECOND) % len(SPINNER)]
        activity = without_middle(status.activity, max(24, width // 2))
        return [(f" {spinner} {activity} ", palette.accent), (f"{seconds:.0f} s ", palette.muted)]

    def _facts(self) -> dict[str, Span]:
        status, palette = self.status, self.palette
        folder, branch, name, model = (
            without_middle(each, _LONGEST_NAME)
            for each in (status.folder, status.branch, status.name, status.model)
        )
        context = f"{_brief(status.tokens)} in context"
        if status.window:
            context = f"{status.tokens / status.window:.0%} of context"
        quiet = {
            "name": name,
            "model": model or "no model",
            "effort": status.effort and f"{status.effort} effort",
            "context": context if status.tokens else "",
            "tokens": f"{_brief(status.spent_tokens)} tokens" if status.spent_tokens else "",
            "cached": f"{status.cached_share:.0%} cached" if status.cached_share else "",
            "cost": status.cost,
            "turn_cost": f"turn {status.turn_cost}" * (status.turn_cost not in ("", status.cost)),
            "jobs": counted(status.jobs, "job") if status.jobs else "",
            "baseline": f"baseline {status.baseline:.0%}" if status.baseline else "",
        }
        modes = {"all": palette.warning, "plan": palette.accent}
        return {
            "place": (f"{folder} ({branch})" if branch else folder, palette.text),
            **{name: (text, palette.muted) for name, text in quiet.items()},
            **self._sandbox(),
            "approve": (f"approve: {status.approve}", modes.get(status.approve, palette.muted)),
            "coverage": (self._coverage(), palette.warning),
        }

    def _sandbox(self) -> dict[str, Span]:
        if self.status.approve not in ("auto", "plan") or self.status.has_sandbox is None:
            return {}
        if self.status.has_sandbox:
            return {"sandboxed": ("sandboxed", self.palette.muted)}
        return {"no_sandbox": ("no sandbox: /status", self.palette.warning)}

    def _coverage(self) -> str:
        if self.status.uncovered:
            return "commands not covered"
        left_out = self.status.files_left_out
        return f"{counted(left_out, 'file')} not covered" if left_out else ""


def _brief(tokens: int) -> str:
    return f"{tokens / 1e6:.1f}M" if tokens >= 999_950 else f"{tokens / 1000:.1f}k"
