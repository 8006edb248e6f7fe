"""Settling one file at each place where the two changes overlap."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tui_agent.history.file_diff import FileDiff
from tui_agent.history.merge import Merge
from tui_agent.history.plan import PlannedFile
from tui_agent.ui.review.comparison import Comparison, choice_row
from tui_agent.ui.review.dialog import CANCEL, NEXT_PANE, Dialog, RowList, Words
from tui_agent.ui.review.settling import Sides
from tui_agent.ui.views.keys import key
from tui_agent.ui.views.rows import Row

_NAMES = ("Keep", "Take back")

CLASH_KEYS = (
    key("enter", "clash.choose", "Choose", "Settle this overlap the highlighted way.", show=True),
    key("backspace", "clash.previous", "Previous", "Go back to the overlap before.", show=True),
    NEXT_PANE,
    CANCEL,
)


class ClashDialog(Dialog[bytes]):
    """Answers with the file's whole new content."""

    BINDINGS: ClassVar[list[BindingType]] = list(CLASH_KEYS)

    def __init__(self, file: PlannedFile, merge: Merge, sides: Sides) -> None:
        super().__init__(f"Hunk by hunk: {file.path}")
        self._file, self._merge, self._sides = file, merge, sides
        self._clashes = merge.clashes
        self._taken_back: list[bool] = []  # for each clash before the one on screen
        self._place = Words()
        self._ways = RowList(
            self._row, moved=self._show_result, activated=self.action_choose, tallest=2
        )
        self._comparison = Comparison()

    def compose_body(self) -> ComposeResult:
        yield from (self._place, self._ways, self._comparison)

    def on_mount(self) -> None:
        self._show_clash()

    def _row(self, item: int, width: int) -> Row:
        meanings = (
            f"leave these lines as they are now, with {self._sides.since}",
            f"put back the lines from before {self._sides.taken_back}",
        )
        return choice_row("", _NAMES[item], meanings[item], self._ways.palette)

    def _diff(self, old: bytes, new: bytes) -> FileDiff:
        """Two versions of the clash on screen, each amid the rest of the file."""
        clash, regions = self._clashes[len(self._taken_back)], self._merge.regions
        at = next(index for index, region in enumerate(regions) if region is clash)
        texts = [each if isinstance(each, bytes) else each.current for each in regions]
        above, below = b"".join(texts[:at]), b"".join(texts[at + 1 :])
        state = self._file.current
        return FileDiff(self._file.path, state, state, above + old + below, above + new + below)

    def _show_clash(self, item: int = 0) -> None:
        number = len(self._taken_back)
        clash = self._clashes[number]
        self._place.say(
            f"Overlap {number + 1} of {len(self._clashes)}, at line {clash.line + 1:,}."
        )
        changes = self._diff(clash.wanted, clash.base), self._diff(clash.base, clash.current)
        self._comparison.show_changes(self._sides, *changes)
        self._ways.fill(len(_NAMES), item)
        self.refresh_bindings()

    def _show_result(self) -> None:
        clash, item = self._clashes[len(self._taken_back)], self._ways.item
        if item:
            result = self._diff(clash.current, clash.wanted)
            self._comparison.show_result(_NAMES[item], lambda: [result])
        else:
            self._comparison.describe_result(_NAMES[item], "These lines stay as they are now.")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self._taken_back) or action != "previous"

    def action_choose(self) -> None:
        choices = [*self._taken_back, bool(self._ways.item)]
        if len(choices) == len(self._clashes):
            self.answer(self._merge.result(choices))
        else:
            self._taken_back = choices
            self._show_clash()

    def action_previous(self) -> None:
        self._show_clash(self._taken_back.pop())
