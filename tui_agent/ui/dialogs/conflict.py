"""Asks about each file that has changed since, and answers only once all are settled."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import PurePosixPath
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Choice,
    Conflict,
    Plan,
    PlannedFile,
    Resolution,
    Store,
    diffs_of_plan,
)
from tui_agent.printable import counted
from tui_agent.text.decoding import decode
from tui_agent.text.merge import Merge
from tui_agent.text.versions import FileDiff, Kind, digest, short
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import Row, width_of, without_middle
from tui_agent.ui.dialogs.frame import CANCEL, NEXT_PANE, Dialog, RowList, Words
from tui_agent.ui.diff.view import DiffView, LazyDiffs
from tui_agent.ui.editor import edit_bytes
from tui_agent.ui.keys import key

_MARKER = re.compile(r"^(?:<{7} .*|={7}|>{7} .*?)\r?$", re.MULTILINE)


class Way(StrEnum):
    USE_EDIT = "Use my edit"
    MERGE = "Merge"
    BY_HUNK = "Hunk by hunk"
    KEEP = "Keep"
    OVERWRITE = "Overwrite"
    EDIT = "Edit"


@dataclass(frozen=True, slots=True)
class Parties:
    """Who made the change that is taken back, and who changed the file since."""

    author: str
    by_user: bool
    by_others: bool  # the agent, or a take-back

    @property
    def taken_back(self) -> str:
        return f"{self.author}'s change"

    @property
    def since(self) -> str:
        if self.by_user and self.by_others:
            return "what changed since"
        return "your change" if self.by_user else "the later work"

    @property
    def since_title(self) -> str:
        return "Changed since" if self.by_user and self.by_others else self.since.capitalize()


@dataclass(eq=False)
class Case:
    """One conflicting file, and how far the user has got with it."""

    file: PlannedFile
    conflict: Conflict
    sides: Parties
    chosen: Way | None = None
    content: bytes = b""  # as settled hunk by hunk
    draft: bytes | None = None  # as last saved in the editor
    draft_is_usable: bool = False

    @property
    def ways(self) -> list[Way]:
        """The first is the one that Enter takes, so it is never one that drops the user's work."""
        merge = self.conflict.merge
        if merge is None:
            return [Way.KEEP, Way.OVERWRITE]
        ways = [Way.MERGE if merge.clean else Way.BY_HUNK, Way.KEEP, Way.OVERWRITE, Way.EDIT]
        return [Way.USE_EDIT] * self.draft_is_usable + ways

    @property
    def situation(self) -> str:
        who = "You and later work" if self.sides.by_others else "You"
        who = who if self.sides.by_user else "Later work"
        deleted = self.file.current.kind is Kind.ABSENT
        created = self.conflict.expected.kind is Kind.ABSENT
        verb = "deleted" if deleted else "created" if created else "changed"
        if (merge := self.conflict.merge) is None:
            outlook = "The two cannot be merged."
        elif merge.clean:
            outlook = "The two do not overlap."
        else:
            outlook = f"The two overlap in {counted(len(merge.clashes), 'place')}."
        return f"{who} {verb} this file after {self.sides.taken_back}. {outlook}"

    def meaning(self, way: Way) -> str:
        taken_back, since = self.sides.taken_back, self.sides.since
        restored = (
            "delete the file" if self.file.wanted.kind is Kind.ABSENT else "restore the old file"
        )
        return {
            Way.USE_EDIT: "write what you saved in your editor",
            Way.MERGE: f"take {taken_back} out, and keep {since}",
            Way.BY_HUNK: "choose at each overlap, and merge the rest",
            Way.KEEP: "leave the file as it is now",
            Way.OVERWRITE: f"{restored}; the timeline keeps this one",
            Way.EDIT: "write the result yourself, in $EDITOR",
        }[way]


def has_markers(content: bytes, merge: Merge) -> bool:
    """Lines that look like markers and were in the file anyway do not count."""

    def markers(data: bytes) -> Counter[str]:
        return Counter(line.rstrip("\r") for line in _MARKER.findall(decode(data)))

    now, wanted = (markers(merge.result([side] * len(merge.clashes))) for side in (False, True))
    return bool(markers(content) - (now | wanted))


_RESULT = "Result"


class Comparison(Widget):
    DEFAULT_CSS = """
    Comparison {
        height: 1fr;
        layout: grid;
        grid-size: 2 2;
        & > #result { column-span: 2; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._taken_back = DiffView(read_only=True, terse=True)
        self._since = DiffView(read_only=True, terse=True)
        self._result = DiffView(read_only=True, terse=True, id="result")

    def compose(self) -> ComposeResult:
        yield from (self._taken_back, self._since, self._result)

    def show_changes(self, sides: Parties, taken_back: FileDiff, since: FileDiff) -> None:
        self._taken_back.show(sides.taken_back.capitalize(), [taken_back])
        self._since.show(sides.since_title, [since])

    def show_result(self, choice: str, load: Callable[[], Sequence[FileDiff]]) -> None:
        self._result.show(f"{_RESULT}: {choice.lower()}", LazyDiffs(load))

    def describe_result(self, choice: str, words: str) -> None:
        self._result.clear(words, f"{_RESULT}: {choice.lower()}")


def choice_row(shortcut: str, name: str, meaning: str, palette: Palette) -> Row:
    gutter = [(f"  {shortcut:<2}", palette.heading), (f"{name:<14}", palette.strong)]
    return Row([(meaning, palette.muted)], gutter)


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

    def __init__(self, file: PlannedFile, merge: Merge, sides: Parties) -> None:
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


_CHOICES = {Way.MERGE: Choice.MERGE, Way.KEEP: Choice.KEEP, Way.OVERWRITE: Choice.OVERWRITE}


def _take(keys: str, way: Way, tooltip: str) -> Binding:
    return key(
        keys, f"conflict.{way.name.lower()}", way.value, tooltip, action=f"take('{way.value}')"
    )


CONFLICT_KEYS = (
    key("enter", "conflict.choose", "Choose", "Settle this file the highlighted way.", show=True),
    key(
        "a",
        "conflict.choose_for_all",
        "Same for all",
        "Settle every open file that can be settled this way.",
        show=True,
    ),
    key(
        "right_square_bracket",
        "conflict.next_file",
        "Next file",
        "Go to the next file.",
        action="turn(1)",
        show=True,
    ),
    key(
        "left_square_bracket",
        "conflict.previous_file",
        "Previous file",
        "Go to the previous file.",
        action="turn(-1)",
    ),
    _take("m", Way.MERGE, "Take the agent's change out, and keep yours."),
    _take("h", Way.BY_HUNK, "Choose at each place where the two changes overlap."),
    # Capitals, as `k` moves up and a slip must not settle a file.
    _take("K", Way.KEEP, "Leave the file as it is now."),
    _take("O", Way.OVERWRITE, "Put the old version back. Yours stays on the timeline."),
    _take("e", Way.EDIT, "Write the result yourself, in your editor."),
    NEXT_PANE,
    CANCEL,
)


class ConflictDialog(Dialog[dict[str, Resolution]]):
    BINDINGS: ClassVar[list[BindingType]] = list(CONFLICT_KEYS)
    AUTO_FOCUS = "#ways"

    def __init__(
        self,
        store: Store,
        plan: Plan,
        files: Sequence[PlannedFile],
        author: str,
        *,
        again: bool,
        by_others: Collection[str],
    ) -> None:
        """`again` says that these files changed while the user was being asked. `by_others` are
        the paths whose later changes are not the user's alone."""
        super().__init__(f"{plan.title}: {counted(len(files), 'conflict')}")
        self._store, self._plan = store, plan
        self._cases = [
            Case(
                file, file.conflict, Parties(author, file.conflict.by_user, file.path in by_others)
            )
            for file in files
            if file.conflict
        ]
        self._files = RowList(self._file_row, moved=self._show_case, tallest=4)
        self._files.can_focus = len(files) > 1
        self._situation = Words()
        self._warning = Words(
            again * "! This changed while you were choosing. Nothing was written.",
            classes="warning",
        )
        self._ways = RowList(
            self._way_row,
            moved=self._show_result,
            activated=self.action_choose,
            tallest=len(Way),
            id="ways",
        )
        self._comparison = Comparison()

    def compose_body(self) -> ComposeResult:
        yield from (self._files, self._situation, self._warning, self._ways, self._comparison)

    def on_mount(self) -> None:
        self._files.fill(len(self._cases))

    @property
    def _case(self) -> Case:
        return self._cases[self._files.item]

    @property
    def _way(self) -> Way:
        return self._case.ways[self._ways.item]

    def _file_row(self, item: int, width: int) -> Row:
        case, palette = self._cases[item], self._files.palette
        hashes = (
            f"expected {short(case.conflict.expected.hash)}, found {short(case.file.current.hash)}"
        )
        gutter, right = [("? ", palette.warning)], [(hashes, palette.muted)]
        if case.chosen:
            gutter, right = [("✓ ", palette.success)], [(case.chosen.lower(), palette.success)]
        path = without_middle(case.file.path, max(8, width - width_of([*gutter, *right]) - 1))
        return Row([(path, palette.strong)], gutter, right)

    def _way_row(self, item: int, width: int) -> Row:
        way = self._case.ways[item]
        shortcut = self.key_for(f"conflict.{way.name.lower()}")
        return choice_row(shortcut, way.value, self._case.meaning(way), self._ways.palette)

    def _show_case(self) -> None:
        case = self._case
        self._situation.say(case.situation)
        self._comparison.show_changes(
            case.sides, case.conflict.agent_change, case.conflict.other_change
        )
        self._ways.fill(
            len(case.ways), case.ways.index(case.chosen) if case.chosen in case.ways else 0
        )
        self.refresh_bindings()

    def _show_result(self) -> None:
        case, way = self._case, self._way
        if way is Way.KEEP:
            words = f"The file stays as it is now, with {case.sides.taken_back} still in effect."
            self._comparison.describe_result(way, words)
        elif way is Way.BY_HUNK and case.chosen is not way:
            words = f"At each overlap you will keep {case.sides.since}, or put the old lines back."
            self._comparison.describe_result(way, words)
        else:
            self._comparison.show_result(way, lambda: self._result(case, way))

    def _result(self, case: Case, way: Way) -> Sequence[FileDiff]:
        """From the file as it is to what `way` would make of it. Runs in a thread."""
        file, merge, contents = replace(case.file, conflict=None), case.conflict.merge, {}
        if way is not Way.OVERWRITE and merge:
            drafted = case.draft if way in (Way.USE_EDIT, Way.EDIT) else None
            content = case.content if way is Way.BY_HUNK else drafted
            content = merge.with_markers() if content is None else content
            contents[digest(content)] = content
            state = replace(file.current, hash=digest(content), mode=case.conflict.merged_mode)
            file = replace(file, wanted=state)
        plan = replace(self._plan, files=(file,), contents={**self._plan.contents, **contents})
        return diffs_of_plan(self._store, plan)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return len(self._cases) > 1 or action not in ("turn", "choose_for_all")

    def action_turn(self, step: int) -> None:
        self._warning.say("")
        self._files.move_cursor((self._files.item + step) % len(self._cases))

    def action_choose(self) -> None:
        self.action_take(self._way)

    def action_take(self, name: str) -> None:
        case, way = self._case, Way(name)
        merge = case.conflict.merge
        if way not in case.ways:
            self._warning.say(f"! “{way}” is not open to this file.")
        elif way is Way.EDIT:
            self._edit(case)
        elif way is Way.BY_HUNK and merge:
            self.app.push_screen(ClashDialog(case.file, merge, case.sides), self._settled_by_hunk)
        else:
            self._settle([case], way)

    def action_choose_for_all(self) -> None:
        if (way := self._way) not in _CHOICES:
            self._warning.say(f"! “{way}” takes one file at a time.")
            return
        others = [case for case in self._cases if case.chosen is None and way in case.ways]
        self._settle([self._case, *others], way)

    def _settled_by_hunk(self, content: bytes | None) -> None:
        if content is not None:
            self._case.content = content
            self._settle([self._case], Way.BY_HUNK)

    def _edit(self, case: Case) -> None:
        assert case.conflict.merge is not None
        start = case.conflict.merge.with_markers() if case.draft is None else case.draft
        try:
            case.draft = edit_bytes(self.app, start, PurePosixPath(case.file.path).name)
        except (TuiAgentError, OSError) as error:
            self._warning.say(f"! {error}")
            return
        case.chosen = None
        case.draft_is_usable = not has_markers(case.draft, case.conflict.merge)
        self._files.invalidate()
        self._ways.fill(len(case.ways), 0 if case.draft_is_usable else case.ways.index(Way.EDIT))
        self._warning.say(
            "" if case.draft_is_usable else "! Your edit still has conflict markers. Edit it again."
        )

    def _settle(self, cases: Sequence[Case], way: Way) -> None:
        for case in cases:
            case.chosen = way
        waiting = [item for item, case in enumerate(self._cases) if case.chosen is None]
        if not waiting:
            self.answer({case.file.path: _resolution(case) for case in self._cases})
            return
        self._warning.say("")
        self._files.invalidate()
        self._files.move_cursor(next((at for at in waiting if at > self._files.item), waiting[0]))


def _resolution(case: Case) -> Resolution:
    if case.chosen in _CHOICES:
        return _CHOICES[case.chosen]
    return case.content if case.chosen is Way.BY_HUNK else case.draft or b""
