"""The rule above the input: what the agent is doing, and under which settings."""

import time
from dataclasses import dataclass, replace
from typing import Any

from tui_agent.printable import counted
from tui_agent.ui.canvas.painter import EDGES, Look
from tui_agent.ui.canvas.row_canvas import RowCanvas
from tui_agent.ui.canvas.rows import Row, Span, cells, width_of
from tui_agent.ui.transcript.call import SPINNER


@dataclass(frozen=True)
class Status:
    model: str = ""
    approve: str = ""
    activity: str = ""  # empty when idle
    since: float = 0.0
    hint: str = ""  # shown in its place for a moment
    tokens: int = 0
    window: int | None = None
    baseline: float | None = None
    uncovered: str | None = None
    files_left_out: int = 0
    jobs: int = 0


class StatusLine(RowCanvas):
    DEFAULT_CSS = "StatusLine { height: 1; }"

    status = Status()

    def set(self, **changes: Any) -> None:
        if (status := replace(self.status, **changes)) != self.status:
            self.status = status
            self.redraw()

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        rule = self.palette.rule
        left = self._activity()
        facts = self._facts()
        room = width - EDGES - width_of(left)
        # The least pressing facts come first, and go first.
        while facts and sum(cells(text) + 3 for text, _ in facts) > room:
            facts.pop(0)
        right = [span for fact in facts for span in ((" · ", rule), fact)][1:]
        right = [(" ", rule), *right, (" ", rule)] if right else []
        row = Row([*left, ("─" * (room - width_of(right)), rule), *right])
        return [(row, Look(left=("─", rule), right=("─", rule)))] * height

    def _activity(self) -> list[Span]:
        status, palette = self.status, self.palette
        if status.hint:
            return [(f" {status.hint} ", palette.warning)]
        if not status.activity:
            return []
        seconds = time.monotonic() - status.since
        spinner = SPINNER[int(seconds * 5) % len(SPINNER)]
        return [
            (f" {spinner} {status.activity} ", palette.accent),
            (f"{seconds:.0f} s ", palette.muted),
        ]

    def _facts(self) -> list[Span]:
        status, palette = self.status, self.palette
        facts = [(status.model or "no model", palette.muted)]
        if status.tokens:
            tokens = f"{status.tokens / 1000:.1f}k tokens"
            share = f", {status.tokens / status.window:.0%} of context" if status.window else ""
            facts.append((tokens + share, palette.muted))
        if status.jobs:
            facts.append((counted(status.jobs, "job"), palette.muted))
        if status.baseline:
            facts.append((f"baseline {status.baseline:.0%}", palette.muted))
        style = palette.warning if status.approve == "all" else palette.muted
        facts.append((f"approve: {status.approve}", style))
        if status.uncovered:
            facts.append(("commands not covered", palette.warning))
        elif status.files_left_out:
            facts.append((f"{counted(status.files_left_out, 'file')} not covered", palette.warning))
        return facts
