"""A tool call: one line, then what is worth showing of its output, its diffs and its own
calls, such as a subagent's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.printable import counted
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, wrapped_rows
from tui_agent.ui.canvas.text_lines import LONGEST_LINE
from tui_agent.ui.diff.lines import DiffPart, Remark, count_spans
from tui_agent.ui.transcript.blocks import ToolBlock, without_styling
from tui_agent.ui.transcript.presenters import Background, Presenter

if TYPE_CHECKING:
    from tui_agent.text.versions import FileDiff

LIVE_LINES = 5
ERROR_LINES = 6
LIVE_CALLS, CHANGING_CALLS = 3, 6  # of its own, shown while it runs and once it has ended
INDENT = 2
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def _preview(diffs: "Sequence[FileDiff]", expanded: bool, summary: str) -> list[DiffPart]:
    from tui_agent.ui.diff.changes import preview

    entries = preview(diffs, expanded)
    # The call's own line may already name the one file whose lines follow.
    names_it = len(entries) > 1 and len(diffs) == 1 and entries[0].text == summary
    return entries[1:] if names_it else entries


class _Nested(NamedTuple):
    child: "ToolPresenter"
    part: int


class ToolPresenter(Presenter):
    def __init__(self, block: ToolBlock, background: Background) -> None:
        self._block = block
        self._background = background
        self._changes = 0  # turns the spinner, which so needs no timer of its own
        self._output: Sequence[str | Remark] = ()
        self._preview: list[DiffPart] = []
        self._previewed: tuple[Sequence[FileDiff], bool] = ((), False)
        self._children: dict[ToolBlock, ToolPresenter] = {}
        self._shown_children: list[ToolPresenter] = []
        self._folded: list[Remark] = []

    def catch_up(self) -> int:
        self._changes += 1
        self._output = () if self._is_one_line else self._output_to_show()
        self._follow_children()
        return 0

    @property
    def _is_one_line(self) -> bool:
        return self._block.parent is not None and not self.expanded

    def _follow_children(self) -> None:
        block = self._block
        shown = block.children
        if block.state == "running" and not self.expanded:
            shown = shown[-LIVE_CALLS:]
        elif not self.expanded:
            shown = [each for each in shown if each.diffs != ()][:CHANGING_CALLS]
        self._shown_children = [self._presenter_of(each) for each in shown]
        for child in self._shown_children:
            child.expanded = self.expanded
            child.catch_up()
        hidden = len(block.children) - len(shown)
        calls = counted(hidden, "other call" if shown else "call")
        self._folded = [Remark(f"… {calls}")] if hidden else []

    def _presenter_of(self, child: ToolBlock) -> "ToolPresenter":
        if child not in self._children:
            self._children[child] = ToolPresenter(child, self._background)
        return self._children[child]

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
        nested = sum(child.part_count() for child in self._shown_children)
        return 1 + nested + len(self._folded) + len(self._output) + len(self._preview)

    def _entry(self, part: int) -> str | DiffPart | _Nested:
        """Of a part after the heading: a line, or a child and its own part."""
        part -= 1
        for child in self._shown_children:
            if part < (count := child.part_count()):
                return _Nested(child, part)
            part -= count
        for lines in (self._folded, self._output):
            if part < len(lines):
                return lines[part]
            part -= len(lines)
        return self._preview[part]

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        if part == 0:
            self._request_preview()
            return self._heading(width, palette)
        entry = self._entry(part)
        if isinstance(entry, _Nested):
            rows = entry.child.lay_out(entry.part, width - INDENT, palette)
            return [replace(row, gutter=[(" " * INDENT, PLAIN), *row.gutter]) for row in rows]
        if not isinstance(entry, str):
            return entry.rows(width, palette, INDENT)
        line, bar = [(without_styling(entry), palette.muted)], [("  │ ", palette.rule)]
        if self._block.state == "running" and not self.expanded:
            return [Row(line, bar)]  # wrapping would make the live lines jump
        return wrapped_rows(line, width, bar, bar)

    def _heading(self, width: int, palette: Palette) -> list[Row]:
        block = self._block
        if block.is_attachment and block.state != "failed":
            return [Row([(block.summary, palette.muted)], [("  attached ", palette.muted)])]
        mark = {
            "running": (SPINNER[self._changes % len(SPINNER)], palette.accent),
            "ok": ("✓", palette.success),
            "failed": ("✗", palette.error),
        }[block.state]
        gutter = [mark, (f" {block.name:<5} ", palette.strong)]
        detail = count_spans(block.detail, palette)
        if not self.expanded:
            summary = block.summary[:LONGEST_LINE]
            if block.name == "task":  # prose, unlike a command, means the same on one line
                summary = " ".join(summary.split())
            return [Row([(summary, PLAIN)], gutter, detail)]
        rows: list[Row] = []
        for line in block.summary[: 4 * LONGEST_LINE].split("\n"):
            rows += wrapped_rows([(line, PLAIN)], width - len(block.detail) - 1, gutter)
            gutter = [(" " * (max(5, len(block.name)) + 3), PLAIN)]
        rows[0].right = detail
        return rows

    def _request_preview(self) -> None:
        """Only a call that comes into view has its diffs read."""
        diffs = () if self._is_one_line else self._block.diffs
        wanted = diffs, expanded = diffs, self.expanded
        if diffs is self._previewed[0] and expanded == self._previewed[1]:
            return
        self._previewed = wanted

        def keep(entries: list[DiffPart]) -> None:
            if self._previewed is wanted:
                self._preview = entries

        if diffs != () or self._preview:
            self._background(partial(_preview, diffs, expanded, self._block.summary), keep)

    def part_text(self, part: int) -> str:
        if part == 0:
            return f"{self._block.name} {self._block.summary}"
        entry = self._entry(part)
        if isinstance(entry, _Nested):
            return entry.child.part_text(entry.part)
        return without_styling(entry) if isinstance(entry, str) else entry.text

    def whole_text(self) -> str:
        output = map(without_styling, self._block.output.lines())
        nested = (self._presenter_of(each).whole_text() for each in self._block.children)
        changes = (entry.text for entry in self._preview)
        return "\n".join([self._block.summary, *nested, *output, *changes])
