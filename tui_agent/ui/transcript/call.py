"""A tool call: one line, then what is worth showing of its output and its diffs."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tui_agent.printable import counted
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, wrapped_rows
from tui_agent.ui.canvas.text_lines import LONGEST_LINE
from tui_agent.ui.diff.lines import Entry, Remark, count_spans
from tui_agent.ui.transcript.blocks import ToolBlock, without_styling
from tui_agent.ui.transcript.presenters import Background, Presenter

if TYPE_CHECKING:
    from tui_agent.text.versions import FileDiff

LIVE_LINES = 5
ERROR_LINES = 6
INDENT = 2
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def _preview(diffs: "Sequence[FileDiff]", expanded: bool, summary: str) -> list[Entry]:
    from tui_agent.ui.diff.changes import preview

    entries = preview(diffs, expanded)
    # The call's own line may already name the one file whose lines follow.
    names_it = len(entries) > 1 and len(diffs) == 1 and entries[0].text == summary
    return entries[1:] if names_it else entries


class ToolPresenter(Presenter):
    def __init__(self, block: ToolBlock, background: Background) -> None:
        self._block = block
        self._background = background
        self._changes = 0  # turns the spinner, which so needs no timer of its own
        self._output: Sequence[str | Remark] = ()
        self._preview: list[Entry] = []
        self._previewed: tuple[Sequence[FileDiff], bool] = ((), False)

    def catch_up(self) -> int:
        self._changes += 1
        self._output = self._output_to_show()
        return 0

    def _output_to_show(self) -> Sequence[str | Remark]:
        output, state = self._block.output, self._block.state
        if self.expanded:
            return output.lines()
        if state == "running":
            return output.lines()[-LIVE_LINES:]
        if tail := self._block.tail:
            if (hidden := output.line_count - tail) <= 1:
                return output.lines()
            return [Remark(f"… {counted(hidden, 'earlier line')}"), *output.lines()[-tail:]]
        if state == "ok":
            return ()
        if (hidden := output.line_count - ERROR_LINES) <= 1:
            return output.lines()
        return [*output.lines()[:ERROR_LINES], Remark(f"… {counted(hidden, 'more line')}")]

    def part_count(self) -> int:
        return 1 + len(self._output) + len(self._preview)

    def _entry(self, part: int) -> str | Entry:
        if part <= len(self._output):
            return self._output[part - 1]
        return self._preview[part - 1 - len(self._output)]

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        if part == 0:
            self._request_preview()
            return self._heading(width, palette)
        entry = self._entry(part)
        if not isinstance(entry, str):
            return entry.rows(width, palette, INDENT)
        line, bar = [(without_styling(entry), palette.muted)], [("  │ ", palette.rule)]
        if self._block.state == "running" and not self.expanded:
            return [Row(line, bar)]  # wrapping would make the live lines jump
        return wrapped_rows(line, width, bar, bar)

    def _heading(self, width: int, palette: Palette) -> list[Row]:
        block = self._block
        mark = {
            "running": (SPINNER[self._changes % len(SPINNER)], palette.accent),
            "ok": ("✓", palette.success),
            "failed": ("✗", palette.error),
        }[block.state]
        gutter = [mark, (f" {block.name:<5} ", palette.strong)]
        detail = count_spans(block.detail, palette)
        if not self.expanded:
            return [Row([(block.summary[:LONGEST_LINE], PLAIN)], gutter, detail)]
        rows: list[Row] = []
        for line in block.summary[: 4 * LONGEST_LINE].split("\n"):
            rows += wrapped_rows([(line, PLAIN)], width - len(block.detail) - 1, gutter)
            gutter = [(" " * (max(5, len(block.name)) + 3), PLAIN)]
        rows[0].right = detail
        return rows

    def _request_preview(self) -> None:
        """Only a call that comes into view has its diffs read."""
        wanted = diffs, expanded = self._block.diffs, self.expanded
        if diffs is self._previewed[0] and expanded == self._previewed[1]:
            return
        self._previewed = wanted

        def keep(entries: list[Entry]) -> None:
            if self._previewed is wanted:
                self._preview = entries

        if diffs != () or self._preview:
            self._background(partial(_preview, diffs, expanded, self._block.summary), keep)

    def part_text(self, part: int) -> str:
        if part == 0:
            return f"{self._block.name} {self._block.summary}"
        entry = self._entry(part)
        return without_styling(entry) if isinstance(entry, str) else entry.text

    def whole_text(self) -> str:
        output = map(without_styling, self._block.output.lines())
        return "\n".join([self._block.summary, *output, *(entry.text for entry in self._preview)])
