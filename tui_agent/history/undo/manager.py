"""Choosing what to take back. Each action is planned first, then applied."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from tui_agent.history.log import timeline
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.records import (
    Checkpoint,
    FileEffect,
    Mark,
    Operation,
    OperationKind,
    Origin,
    Standing,
    ToolCallRecord,
    Turn,
)
from tui_agent.history.store import blobs
from tui_agent.history.undo.apply import apply_plan, log_cursor
from tui_agent.history.undo.plan import Choice, NothingToDo, Outcome, Plan, Resolution
from tui_agent.history.undo.planner import Planner
from tui_agent.history.write.transaction import exclusive
from tui_agent.printable import printable_line
from tui_agent.text.diff import Hunk, revert_hunk
from tui_agent.text.versions import Kind
from tui_agent.workspace.paths import is_within

OnConflict = Literal["stop", "merge", "keep", "overwrite"]


class UndoManager:
    """Needs no model and no git. Plain undo and redo touch only this conversation's turns."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self._store = conversation.store

    def turns(self, first: int = 0) -> list[Turn]:
        return timeline.turns(self._store, self.conversation.id, first)

    def current_turn(self) -> Turn | None:
        """The latest turn on the head's branch, else the newest on any."""
        number = self.conversation.head_turn or self.conversation.newest_turn
        return None if number is None else timeline.turn(self._store, number)

    def effects(self) -> tuple[ToolCallRecord, ...]:
        turn = self.current_turn()
        return turn.calls if turn else ()

    def undo(
        self,
        *,
        code_only: bool = False,
        conversation_only: bool = False,
        on_conflict: OnConflict = "stop",
    ) -> Outcome:
        plan = self.plan_undo(code_only=code_only, conversation_only=conversation_only)
        return self.apply_all(plan, on_conflict)

    def redo(self, *, on_conflict: OnConflict = "stop") -> Outcome:
        return self.apply_all(self.plan_redo(), on_conflict)

    def revert(
        self, turn: int, paths: Sequence[str] = (), *, on_conflict: OnConflict = "stop"
    ) -> Outcome:
        return self.apply_all(self.plan_revert(turn, paths=paths), on_conflict)

    def apply_all(self, plan: Plan, on_conflict: OnConflict = "stop") -> Outcome:
        if on_conflict == "stop":
            return self.apply(plan)
        return self.apply(plan, {file.path: Choice(on_conflict) for file in plan.conflicts})

    def apply(
        self,
        plan: Plan,
        resolutions: Mapping[str, Resolution] | None = None,
        selected: Collection[str] | None = None,
    ) -> Outcome:
        """Raises `ConflictError` if one is unresolved, or a file has changed since the plan."""
        selected = plan.default_selection if selected is None else selected
        return apply_plan(self.conversation, plan, resolutions or {}, selected)

    def plan_undo(self, *, code_only: bool = False, conversation_only: bool = False) -> Plan:
        if code_only and conversation_only:
            raise ValueError("code_only and conversation_only exclude each other")
        if not conversation_only:
            turn = self._latest_with_files() if code_only else self._half_undone()
            if turn:
                return self._undo_files(turn, f"Undo the files of turn {turn.id}")
            if code_only:
                raise NothingToDo("No turn has file changes left to undo.")
        if (number := self.conversation.head_turn) is None:
            raise NothingToDo("There is no turn to undo.")
        turn = timeline.turn(self._store, number)
        if conversation_only:
            title = f"Undo the messages of turn {number}"
            plan = self._plan(OperationKind.UNDO, title, files_left_of=number)
        else:
            plan = self._undo_files(turn, f"Undo turn {number}")
        return replace(plan, head_after=turn.checkpoints[0].message_cursor, prompt=turn.prompt)

    def plan_redo(self) -> Plan:
        if not (stack := self._redo_stack()):
            raise NothingToDo("There is nothing to redo.")
        operation = stack[-1]
        title = f"Take back “{operation.title}”"
        if operation.kind is OperationKind.UNDO:
            title = operation.title.replace("Undo", "Redo", 1)
        plan = self._invert(OperationKind.REDO, title, operation.file_effects, [operation])
        moved = operation.head_before != operation.head_after
        head = operation.head_before if moved else plan.head_before
        return replace(plan, inverts=operation.id, head_after=head)

    def plan_revert(self, turn: int, *, call: int | None = None, paths: Sequence[str] = ()) -> Plan:
        """A turn, one of its calls, or only some paths of either, keeping all later work."""
        found = timeline.turn(self._store, turn)
        calls = [each for each in found.calls if call in (None, each.id)]
        effects = [
            effect
            for each in calls
            for effect in each.file_effects
            if effect.standing is not Standing.UNDONE
            and (not paths or any(is_within(effect.path, path) for path in paths))
        ]
        what = f"turn {turn}"
        if paths or call is not None:
            what = f"{printable_line(', '.join(paths)) or 'a call'} in {what}"
        if not effects:
            gaps = "".join(f" Not covered: {gap}." for gap in _not_covered(calls))
            raise NothingToDo(f"Nothing of {what} is left to revert.{gaps}")
        plan = self._take_back(OperationKind.REVERT, f"Revert {what}", found, effects, bool(paths))
        return plan if paths else replace(plan, not_covered=_not_covered(calls))

    def plan_revert_hunk(self, turn: int, effects: Sequence[FileEffect], hunk: Hunk) -> Plan:
        """One hunk of the diff from the first of `effects` to the last, all on one path."""
        ids = {effect.id for effect in effects}
        found = timeline.turn(self._store, turn)
        fresh = [e for e in found.file_effects if e.id in ids and e.standing is not Standing.UNDONE]
        if not fresh:
            raise NothingToDo("That change is already undone.")
        first, last = effects[0], effects[-1]
        if not all(side.kind is Kind.FILE and side.hash for side in (first.before, last.after)):
            return self._take_back(
                OperationKind.REVERT, f"Revert a file in turn {turn}", found, fresh, True
            )
        old, new = (blobs.get(self._store, side.hash) for side in (first.before, last.after))
        planner = self._planner(found)
        without = planner.add_content(last.after, revert_hunk(old, new, hunk))
        files = planner.files([replace(last, before=without)], whole=False, picked=True)
        if not files:
            raise NothingToDo("That hunk is already reverted.")
        is_last_hunk = first.before in (without, files[0].wanted)
        standing = Standing.UNDONE if is_last_hunk else Standing.PARTIAL
        return self._plan(
            OperationKind.REVERT,
            f"Revert a hunk of {printable_line(last.path)} in turn {turn}",
            files=files,
            marks=tuple(_marks(fresh, standing)),
            contents=planner.contents,
        )

    def plan_revert_operation(self, operation: Operation) -> Plan:
        """The files of an earlier undo, redo, revert or rewind, such as what it overwrote."""
        title = f"Revert “{operation.title}”"
        plan = self._invert(OperationKind.REVERT, title, operation.file_effects, [operation])
        if not plan.files:
            raise NothingToDo("The files are already as they were before that.")
        return plan

    def plan_rewind(
        self, checkpoint: Checkpoint, *, files: bool = True, conversation: bool = True
    ) -> Plan:
        """To any checkpoint on any branch, or to `Turn.end`."""
        what = "" if files and conversation else "files " if files else "the conversation "
        title = f"Rewind {what}to {'before' if checkpoint.prompt else 'the end of'} "
        start = timeline.turn(self._store, checkpoint.turn_id).checkpoints[0]
        title += "a message in " if checkpoint.prompt and checkpoint != start else ""
        title += f"turn {checkpoint.turn_id}"
        later = self.turns(checkpoint.turn_id) if files else []
        cursor = checkpoint.effect_cursor
        effects = [effect for effect in timeline.all_effects(later) if effect.operation > cursor]
        take_backs = [op for turn in later for op in turn.take_backs if op.id > cursor]
        plan = self._invert(OperationKind.REWIND, title, effects, take_backs)
        passed = [turn for turn in later if checkpoint.prompt or turn.id != checkpoint.turn_id]
        plan = replace(plan, not_covered=_not_covered(c for turn in passed for c in turn.calls))
        if conversation:
            plan = replace(plan, head_after=checkpoint.message_cursor, prompt=checkpoint.prompt)
        if not (plan.files or plan.moves_conversation):
            raise NothingToDo("Everything is already as it was then.")
        return plan

    def _plan(self, kind: OperationKind, title: str, **details: Any) -> Plan:
        head = self.conversation.head
        return Plan(kind, title, head, head, log_cursor(self.conversation), **details)

    def _planner(self, turn: Turn | None = None) -> Planner:
        with exclusive(self._store):  # so that it never plans on a write that a crash left
            own = self.conversation.id
            return Planner(self._store, [own, turn.conversation if turn else own])

    def _undo_files(self, turn: Turn, title: str) -> Plan:
        unsettled = (Standing.APPLIED, Standing.REDONE, Standing.PARTIAL)
        effects = [effect for effect in turn.file_effects if effect.standing in unsettled]
        plan = self._take_back(OperationKind.UNDO, title, turn, effects, picked=False)
        return replace(plan, not_covered=_not_covered(turn.calls))

    def _take_back(
        self, kind: OperationKind, title: str, turn: Turn, effects: list[FileEffect], picked: bool
    ) -> Plan:
        effects = sorted(effects, key=lambda effect: effect.id)
        planner = self._planner(turn)
        files = planner.files(effects, whole=True, picked=picked)
        marks = _marks([e for e in effects if e.id not in planner.passed_over], Standing.UNDONE)
        return self._plan(kind, title, files=files, marks=tuple(marks), contents=planner.contents)

    def _invert(
        self,
        kind: OperationKind,
        title: str,
        effects: Sequence[FileEffect],
        take_backs: Sequence[Operation],
    ) -> Plan:
        """Run a stretch of the log backwards, standings included."""
        planner = self._planner()
        files = planner.files(effects, whole=False)
        marks = {
            mark.effect: mark
            for operation in reversed(take_backs)
            for mark in timeline.marks_reversed(self._store, operation.id)
        }
        made = [
            e
            for e in effects
            if e.origin is not Origin.TAKE_BACK and e.id not in planner.passed_over
        ]
        marks |= {mark.effect: mark for mark in _marks(made, Standing.UNDONE)}
        return self._plan(
            kind, title, files=files, marks=tuple(marks.values()), contents=planner.contents
        )

    def _redo_stack(self) -> list[Operation]:
        return not_redone(recent_take_backs(self.conversation))

    def _half_undone(self) -> Turn | None:
        """A turn whose messages were undone since the last prompt, and whose files were not."""
        sql = "SELECT 1 FROM operations WHERE turn = ? AND files_left_of NOT NULL"
        if not self._store.value(sql, self.conversation.newest_turn):
            return None
        numbers = {op.files_left_of for op in self._redo_stack() if op.files_left_of}
        for number in sorted(numbers - self.conversation.turns_on_branch(), reverse=True):
            if self._store.value("SELECT 1 FROM turns WHERE id = ?", number):  # not pruned
                turn = timeline.turn(self._store, number)
                if any(effect.awaits_undo for effect in turn.file_effects):
                    return turn
        return None

    def _latest_with_files(self) -> Turn | None:
        awaiting = (t for t in reversed(self.turns()) if any(e.awaits_undo for e in t.file_effects))
        return next(awaiting, None)


def recent_take_backs(conversation: Conversation) -> Sequence[Operation]:
    """Those made since the newest turn began."""
    newest = conversation.newest_turn
    return timeline.turn(conversation.store, newest).take_backs if newest else ()


def not_redone(operations: Sequence[Operation]) -> list[Operation]:
    redone = {operation.inverts for operation in operations}
    return [op for op in operations if op.kind is not OperationKind.REDO and op.id not in redone]


def _marks(effects: Iterable[FileEffect], standing: Standing) -> list[Mark]:
    return [Mark(effect.id, effect.path, effect.standing, standing) for effect in effects]


def _not_covered(calls: Iterable[ToolCallRecord]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(gap) for call in calls for gap in call.uncovered))
