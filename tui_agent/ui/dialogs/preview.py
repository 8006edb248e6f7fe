"""A plan before it is applied: what stands in its way, then each file with its diff and a tick."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll

from tui_agent.history import (
    Origin,
    Plan,
    PlannedFile,
    Store,
    action_between,
    diffs_of_plan,
    shown_path,
)
from tui_agent.printable import counted, printable_line
from tui_agent.ui.canvas.rows import Row, cells, without_middle
from tui_agent.ui.dialogs.frame import CANCEL, NEXT_PANE, Dialog, RowList, Words
from tui_agent.ui.diff.view import DiffView, LazyDiffs
from tui_agent.ui.keys import key

# Neither is Enter, so that a second press after `/undo` decides nothing.
OBSTACLE_KEYS = (
    key("r", "obstacle.run", "Run it", "Run the command as your own, then go on.", show=True),
    key("g", "obstacle.go_on", "Go on regardless", "Take the files back all the same.", show=True),
    CANCEL,
)
_MOST_GAPS_NAMED = 3
_VERBS = {"create": "restore", "modify": "change", "delete": "delete"}

PREVIEW_KEYS = (
    key("enter", "preview.apply", "Apply", "Carry out the plan for the ticked files.", show=True),
    key("space", "preview.tick", "Tick", "Include this file, or leave it as it is.", show=True),
    key("a", "preview.tick_all", "Tick all", "Include every file, or none.", show=True),
    NEXT_PANE,
    CANCEL,
)


class ObstacleDialog(Dialog[bool]):
    """For git's state, or a doubt whose history it is. Answers whether to run the command first."""

    BINDINGS: ClassVar[list[BindingType]] = list(OBSTACLE_KEYS)
    AUTO_FOCUS = "VerticalScroll"
    DEFAULT_CSS = """
    ObstacleDialog {
        & > .frame { height: auto; max-width: 80; }
        VerticalScroll { height: auto; max-height: 16; margin-bottom: 1; }
        .command { color: $primary; text-style: bold; margin-top: 1; }
    }
    """

    def __init__(self, plan: Plan, reasons: list[str], command: str = "") -> None:
        super().__init__(plan.title)
        self._reasons, self._command = reasons, command

    def compose_body(self) -> ComposeResult:
        with VerticalScroll():
            yield from (Words(reason, classes="warning") for reason in self._reasons)
            yield Words(self._command and f"$ {printable_line(self._command)}", classes="command")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "run" or bool(self._command)

    def action_run(self) -> None:
        self.answer(True)

    def action_go_on(self) -> None:
        self.answer(False)


class PreviewDialog(Dialog[dict[str, bool]]):
    """Answers with each path's tick."""

    BINDINGS: ClassVar[list[BindingType]] = list(PREVIEW_KEYS)
    DEFAULT_CSS = "PreviewDialog.-no-files > .frame { height: auto; max-width: 80; }"

    def __init__(self, store: Store, plan: Plan, ticked: Mapping[str, bool]) -> None:
        super().__init__(plan.title)
        # What needs a decision comes first, however long the list.
        plan = replace(plan, files=tuple(sorted(plan.files, key=lambda f: f.selected_by_default)))
        self._store, self._plan, self._ticked = store, plan, dict(ticked)
        self._summary, self._caution = Words(), Words(classes="warning")
        self._files = RowList(
            self._row,
            moved=self._show_diff,
            activated=self.action_tick,
            tallest=self.app.size.height // 3,
        )
        self._diff = DiffView(read_only=True, terse=True)
        self.set_class(not plan.files, "-no-files")

    def compose_body(self) -> ComposeResult:
        yield self._summary
        notes = (self._plan.whose, _gaps_in_words(self._plan.not_covered))
        git = (concern.reason for concern in self._plan.git if not concern.stops)
        yield Words("\n".join(filter(None, (*notes, *git))), classes="warning")
        if self._plan.files:
            yield self._files
            yield self._caution
            yield self._diff

    def on_mount(self) -> None:
        self._sum_up()
        if self._plan.files:
            self._files.fill(len(self._plan.files))

    def _sum_up(self) -> None:
        total, count = len(self._ticked), sum(self._ticked.values())
        files = (
            counted(total, "path") if count == total else f"{count:,} of {counted(total, 'path')}"
        )
        sentences = [f"{files} will change." if total else "No files will change."]
        moves = self._plan.moves_conversation
        sentences.append(
            "The conversation moves too."
            if moves and total
            else "The conversation moves."
            if moves
            else "The conversation stays."
        )
        if any(file.origin is Origin.OBSERVED for file in self._plan.files):
            sentences.append("Untick any that you saved yourself while a command ran.")
        self._summary.say(" ".join(sentences))

    def _row(self, item: int, width: int) -> Row:
        file, palette = self._plan.files[item], self._files.palette
        ticked = self._ticked[file.path]
        verb = _VERBS[action_between(file.current, file.wanted)] if ticked else "leave"
        ink = {"restore": palette.success, "delete": palette.error, "change": palette.warning}
        gutter = [
            ("[x] " if ticked else "[ ] ", palette.heading if ticked else palette.muted),
            (f"{verb:<8}", ink.get(verb, palette.muted)),
        ]
        note = _note(file)
        path = shown_path(file.path, file.current.kind, file.wanted.kind)
        path = without_middle(path, max(8, width - 14 - cells(note)))
        needs_care = file.conflict or not file.selected_by_default
        right = [(note, palette.warning if needs_care else palette.muted)]
        return Row([(path, palette.text if ticked else palette.muted)], gutter, right)

    def _show_diff(self) -> None:
        file = self._plan.files[self._files.item]
        self._caution.say(file.caution and f"It stays unless you tick it: {file.caution}.")
        clashes = file.conflict and not file.conflict.merges_cleanly
        title = f"What {'overwriting would change' if clashes else 'will change'} in {file.path}"
        self._diff.show(
            title, LazyDiffs(lambda: diffs_of_plan(self._store, self._plan, [file.path]))
        )

    def _tick(self, ticks: Mapping[str, bool]) -> None:
        self._ticked.update(ticks)
        self._files.invalidate()
        self._sum_up()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return len(self._ticked) >= {"tick": 1, "tick_all": 2}.get(action, 0)

    def action_tick(self) -> None:
        path = self._plan.files[self._files.item].path
        self._tick({path: not self._ticked[path]})

    def action_tick_all(self) -> None:
        self._tick(dict.fromkeys(self._ticked, not all(self._ticked.values())))

    def action_apply(self) -> None:
        self.answer(self._ticked)


def _note(file: PlannedFile) -> str:
    origins = {Origin.OBSERVED: "during a command", Origin.UNATTRIBUTED: "unattributed"}
    notes = [origins.get(file.origin, "")]
    if file.caution and file.origin is not Origin.UNATTRIBUTED:
        notes = ["stays unless ticked"]
    if file.conflict:
        notes.append("changed since, merges" if file.conflict.merges_cleanly else "conflict")
    return " · ".join(filter(None, notes))


def _gaps_in_words(gaps: tuple[str, ...]) -> str:
    lines = [f"! Cannot take back {printable_line(gap)}" for gap in gaps[:_MOST_GAPS_NAMED]]
    if (more := len(gaps) - len(lines)) > 0:
        lines.append(f"! And {more:,} more, which the timeline lists")
    return "\n".join(lines)
