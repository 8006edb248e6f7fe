"""Choosing what to take back. Each action is planned first, then applied."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import git_moves, timeline
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.diffs import diffs_of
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
    Uncovered,
)
from tui_agent.history.log.words import headline
from tui_agent.history.observe.scan import catch_up_with_jobs
from tui_agent.history.store.database import Store
from tui_agent.history.undo import cautions
from tui_agent.history.undo.apply import apply_plan, log_cursor
from tui_agent.history.undo.plan import (
    Choice,
    NothingToDo,
    Outcome,
    Plan,
    PlannedFile,
    Resolution,
    listed,
)
from tui_agent.history.undo.planner import Planner
from tui_agent.history.undo.repositories import git_concerns, left_behind
from tui_agent.history.write.transaction import exclusive
from tui_agent.printable import printable_line
from tui_agent.text.diff import Hunk, revert_hunk
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.workspace.coverage import OWNED_BY_VERSION_CONTROL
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
        despite_git: bool = False,
    ) -> Outcome:
        plan = self.plan_undo(code_only=code_only, conversation_only=conversation_only)
        return self.apply_all(plan, on_conflict, despite_git=despite_git)

    def redo(self, *, on_conflict: OnConflict = "stop", despite_git: bool = False) -> Outcome:
        return self.apply_all(self.plan_redo(), on_conflict, despite_git=despite_git)

    def revert(
        self,
        turn: int,
        paths: Sequence[str] = (),
        *,
        on_conflict: OnConflict = "stop",
        despite_git: bool = False,
    ) -> Outcome:
        plan = self.plan_revert(turn, paths=paths)
        return self.apply_all(plan, on_conflict, despite_git=despite_git)

    def apply_all(
        self,
        plan: Plan,
        on_conflict: OnConflict = "stop",
        *,
        despite_git: bool = False,
    ) -> Outcome:
        settled = () if on_conflict == "stop" else plan.conflicts
        resolutions = {file.path: Choice(on_conflict) for file in settled}
        return self.apply(plan, resolutions, despite_git=despite_git)

    def apply(
        self,
        plan: Plan,
        resolutions: Mapping[str, Resolution] | None = None,
        selected: Collection[str] | None = None,
        *,
        despite_git: bool = False,
    ) -> Outcome:
        """Raises `ConflictError` if one is unresolved, a file has changed since the plan, or the
        plan has `git_stops` or a `doubt`."""
        selected = plan.default_selection if selected is None else selected
        return apply_plan(
            self.conversation, plan, resolutions or {}, selected, despite_git=despite_git
        )

    def confirm_project(self) -> None:
        """Answer a plan's `doubt`: this is the project that the history is of."""
        self._store.confirm_project()

    def plan_undo(self, *, code_only: bool = False, conversation_only: bool = False) -> Plan:
        if code_only and conversation_only:
            raise ValueError("code_only and conversation_only exclude each other")
        catch_up_with_jobs(self._store)
        if not conversation_only:
            if code_only:
                return self._undo_latest_files()
            if turn := self._half_undone():
                plan = self._undo_files(turn, f"Undo the files of turn {turn.id}")
                passed = [effect for effect in turn.file_effects if effect.id in plan.missing]
                return replace(plan, marks=(*plan.marks, *_marks(passed, Standing.KEPT)))
        if (number := self.conversation.head_turn) is None:
            raise NothingToDo(f"There is no turn to undo{self._elsewhere()}.")
        turn = timeline.turn(self._store, number)
        if conversation_only:
            title = f"Undo the messages of turn {number}"
            plan = self._plan(OperationKind.UNDO, title, files_left_of=number)
        else:
            plan = self._undo_files(turn, f"Undo turn {number}")
        return replace(plan, head_after=turn.checkpoints[0].message_cursor, prompt=turn.prompt)

    def plan_redo(self) -> Plan:
        catch_up_with_jobs(self._store)
        if not (stack := self._redo_stack()):
            raise NothingToDo("There is nothing to redo.")
        operation = stack[-1]
        title = f"Take back “{operation.title}”"
        if operation.kind is OperationKind.UNDO:
            title = operation.title.replace("Undo", "Redo", 1)
        plan = self._invert_operation(OperationKind.REDO, title, operation)
        moved = operation.head_before != operation.head_after
        head = operation.head_before if moved else plan.head_before
        return replace(plan, inverts=operation.id, head_after=head)

    def plan_revert(self, turn: int, *, call: int | None = None, paths: Sequence[str] = ()) -> Plan:
        """A turn, one of its calls, or only some paths of either, keeping all later work."""
        catch_up_with_jobs(self._store)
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
            gaps = "".join(f" Not covered: {gap}." for gap in _not_covered(self._store, calls))
            raise NothingToDo(f"Nothing of {what} is left to revert.{gaps}")
        if paths:
            return self._take_back(OperationKind.REVERT, f"Revert {what}", [found], effects)
        return self._take_back(OperationKind.REVERT, f"Revert {what}", [found], effects, calls)

    def plan_revert_effects(self, title: str, effects: Sequence[FileEffect]) -> Plan:
        """Any of the calls' effects, of any turns, keeping everything else."""
        turns, fresh = self._in_place(effects)
        if not fresh:
            raise NothingToDo("That change is already undone.")
        return self._take_back(OperationKind.REVERT, title, turns, fresh)

    def plan_rewrite(
        self,
        title: str,
        diffs: Sequence[FileDiff],
        effects: Sequence[FileEffect] = (),
        *,
        wholly: bool = False,
    ) -> Plan:
        """Take each path from its diff's old side, which the user saw, to the new side.

        That takes back part of `effects`, or all that is left of them if `wholly`. A file's
        version is its bytes in the diff, whatever hash its state has. Later changes are merged.
        """
        turns, fresh = self._in_place(effects)
        planner = self._planner(turns)

        def side(state: FileState, data: bytes) -> FileState:
            has_bytes = state.kind in (Kind.FILE, Kind.SYMLINK)
            return planner.add_content(state, data) if has_bytes else state

        if problem := next((diff.problem for diff in diffs if diff.problem), None):
            raise TuiAgentError(problem)
        since = {effect.path: effect.operation for effect in sorted(effects, key=_order)}
        inverses = []
        for diff in diffs:
            wanted, seen = side(diff.after, diff.new), side(diff.before, diff.old)
            where = (0, since.get(diff.path, 0), diff.path)
            inverses.append(FileEffect(*where, wanted, seen, Origin.TOOL, Standing.APPLIED, 0, 0))
        if not (files := planner.files(inverses, whole=False, picked=True)):
            raise NothingToDo("That is already as it would be.")
        marks = tuple(_marks(fresh, Standing.UNDONE if wholly else Standing.PARTIAL))
        plan = self._plan(
            OperationKind.REVERT, title, files=files, marks=marks, contents=planner.contents
        )
        return self._weighed(plan, turns, fresh, None)

    def plan_revert_hunk(self, turn: int, effects: Sequence[FileEffect], hunk: Hunk) -> Plan:
        """One hunk of the diff from the first of `effects` to the last, all on one path."""
        if not self._in_place(effects)[1]:
            raise NothingToDo("That change is already undone.")
        diff = next(iter(diffs_of(self._store, effects)), None)
        if not diff or diff.problem or not diff.before.kind is diff.after.kind is Kind.FILE:
            return self.plan_revert_effects(f"Revert a file in turn {turn}", effects)
        without = revert_hunk(diff.old, diff.new, hunk)
        title = f"Revert a hunk of {printable_line(diff.path)} in turn {turn}"
        try:
            inverse = FileDiff(diff.path, diff.after, diff.after, diff.new, without)
            plan = self.plan_rewrite(title, [inverse], effects)
        except NothingToDo:
            raise NothingToDo("That hunk is already reverted.") from None
        if diff.before in (replace(diff.after, hash=digest(without)), plan.files[0].wanted):
            marks = tuple(replace(mark, standing=Standing.UNDONE) for mark in plan.marks)
            return replace(plan, marks=marks)  # it was the last one
        return plan

    def plan_revert_operation(self, operation: Operation) -> Plan:
        """The files of an earlier undo, redo, revert or rewind, such as what it overwrote."""
        catch_up_with_jobs(self._store)
        title = f"Revert “{operation.title}”"
        plan = self._invert_operation(OperationKind.REVERT, title, operation)
        if not plan.files:
            raise NothingToDo("The files are already as they were before that.")
        return plan

    def plan_rewind(
        self, checkpoint: Checkpoint, *, files: bool = True, conversation: bool = True
    ) -> Plan:
        """To any checkpoint on any branch, or to `Turn.end`."""
        catch_up_with_jobs(self._store)
        what = "" if files and conversation else "files " if files else "the conversation "
        title = f"Rewind {what}to {'before' if checkpoint.prompt else 'the end of'} "
        start = timeline.turn(self._store, checkpoint.turn_id).checkpoints[0]
        title += "a message in " if checkpoint.prompt and checkpoint != start else ""
        title += f"turn {checkpoint.turn_id}"
        later = self.turns(checkpoint.turn_id) if files else []
        cursor = checkpoint.effect_cursor
        effects = [effect for effect in timeline.all_effects(later) if effect.operation > cursor]
        take_backs = [op for turn in later for op in turn.take_backs if op.id > cursor]
        standing = self._standing_reverts(take_backs, start.effect_cursor)
        plan = self._invert(OperationKind.REWIND, title, effects, take_backs, standing)
        passed = [turn for turn in later if checkpoint.prompt or turn.id != checkpoint.turn_id]
        calls = [
            call
            for turn in passed
            for call in turn.calls
            if checkpoint == start or turn.id != checkpoint.turn_id or call.effect_cursor > cursor
        ]
        plan = self._weighed(plan, later, effects, calls, take_backs)
        if conversation:
            plan = replace(plan, head_after=checkpoint.message_cursor, prompt=checkpoint.prompt)
        if not (plan.files or plan.moves_conversation):
            raise NothingToDo("Everything is already as it was then.")
        return plan

    def _plan(self, kind: OperationKind, title: str, **details: Any) -> Plan:
        head, cursor = self.conversation.head, log_cursor(self.conversation)
        plan = Plan(kind, title, head, head, cursor, **details)
        return replace(plan, doubt=self._store.in_doubt) if plan.files else plan

    def _planner(self, turns: Sequence[Turn] = ()) -> Planner:
        with exclusive(self._store):  # so that it never plans on a write that a crash left
            own = self.conversation.id
            return Planner(self._store, [own, turns[0].conversation if turns else own])

    def _in_place(self, effects: Sequence[FileEffect]) -> tuple[list[Turn], list[FileEffect]]:
        """Their turns, and those of them that are not undone by now."""
        catch_up_with_jobs(self._store)
        sql = "SELECT turn FROM operations WHERE id = ?"
        numbers = {self._store.value(sql, each) for each in {e.operation for e in effects}}
        turns = [timeline.turn(self._store, number) for number in sorted(numbers - {None})]
        ids = {effect.id for effect in effects}
        found = (effect for turn in turns for effect in turn.file_effects if effect.id in ids)
        return turns, [effect for effect in found if effect.standing is not Standing.UNDONE]

    def _undo_files(self, turn: Turn, title: str) -> Plan:
        unsettled = (Standing.APPLIED, Standing.REDONE, Standing.PARTIAL)
        effects = [effect for effect in turn.file_effects if effect.standing in unsettled]
        return self._take_back(OperationKind.UNDO, title, [turn], effects, turn.calls)

    def _take_back(
        self,
        kind: OperationKind,
        title: str,
        turns: Sequence[Turn],
        effects: Sequence[FileEffect],
        calls: Sequence[ToolCallRecord] | None = None,
    ) -> Plan:
        """`calls` are those that go whole. Without them, the effects were picked one by one."""
        effects = sorted(effects, key=_order)
        planner = self._planner(turns)
        files = planner.files(effects, whole=True, picked=calls is None)
        marks = _marks([e for e in effects if e.id not in planner.passed_over], Standing.UNDONE)
        plan = self._plan(kind, title, files=files, marks=tuple(marks), **self._findings(planner))
        return self._weighed(plan, turns, effects, calls)

    def _invert_operation(self, kind: OperationKind, title: str, operation: Operation) -> Plan:
        plan = self._invert(kind, title, operation.file_effects, [operation])
        plan = self._weighed(plan, [], operation.file_effects, [], [operation])
        if plan.git_stops:
            return plan
        moves = git_moves.taken_back_by(self._store, operation.id)
        return replace(plan, git=plan.git + left_behind(self._store, moves, plan.files))

    def _invert(
        self,
        kind: OperationKind,
        title: str,
        effects: Sequence[FileEffect],
        take_backs: Sequence[Operation],
        standing: Collection[tuple[int, str]] = (),
    ) -> Plan:
        """Run a stretch of the log backwards, standings included.

        What an operation did to a path stays if the two are in `standing`. It can still be picked
        where nothing else happened to that path.
        """
        others = {e.path for e in effects if (e.operation, e.path) not in standing}
        spared = {(operation, path) for operation, path in standing if path in others}
        optional = {path for _, path in standing} - others
        effects = [effect for effect in effects if (effect.operation, effect.path) not in spared]
        planner = self._planner()
        files = _cautioned(
            planner.files(effects, whole=False), dict.fromkeys(optional, cautions.REVERTED)
        )
        marks = {
            mark.effect: mark
            for operation in reversed(take_backs)
            for mark in timeline.marks_reversed(self._store, operation.id)
            if (operation.id, mark.path) not in spared
        }
        made = [
            e
            for e in effects
            if e.origin is not Origin.TAKE_BACK and e.id not in planner.passed_over
        ]
        marks |= {mark.effect: mark for mark in _marks(made, Standing.UNDONE)}
        return self._plan(
            kind, title, files=files, marks=tuple(marks.values()), **self._findings(planner)
        )

    def _findings(self, planner: Planner) -> dict[str, Any]:
        missing = [e for e in planner.missing if e.origin is not Origin.TAKE_BACK]
        missing = [e for e in missing if e.standing is not Standing.UNDONE]
        notes = []
        if paths := {e.path for e in missing if e.before.hash or e.after.hash}:
            sql = "SELECT turn FROM operations WHERE id = ?"
            turn = self._store.value(sql, max(effect.operation for effect in missing))
            notes.append(
                f"The change to {listed(paths)} is not in the file{'s' * (len(paths) > 1)} now. "
                f"If it comes back, as from a stash, `revert {turn}` still takes it out."
            )
        ids = frozenset(effect.id for effect in missing)
        return {"contents": planner.contents, "missing": ids, "notes": tuple(notes)}

    def _standing_reverts(
        self, take_backs: Sequence[Operation], point: int
    ) -> set[tuple[int, str]]:
        """Operation and path, wherever one of these reverted only work from before `point`."""
        sql = """SELECT path FROM marks m JOIN effects e ON e.id = m.effect WHERE m.operation = ?
            GROUP BY path HAVING max(e.operation) <= ?
            AND (? OR min(standing IN ('undone', 'partial')))"""
        found: set[tuple[int, str]] = set()
        reverts: set[int] = set()
        for each in take_backs:
            is_redo = each.inverts in reverts  # which stands with the revert that it cancels
            if is_redo or each.kind is OperationKind.REVERT:
                rows = self._store.rows(sql, each.id, point, is_redo)
                found |= {(each.id, os.fsdecode(path)) for (path,) in rows}
                reverts |= {each.id} if rows else set()
        return found

    def _weighed(
        self,
        plan: Plan,
        turns: Sequence[Turn],
        effects: Sequence[FileEffect],
        calls: Sequence[ToolCallRecord] | None,
        take_backs: Sequence[Operation] = (),
    ) -> Plan:
        """With what it would mean beyond the files. `calls` is None if these were picked."""
        store = self._store
        parted = cautions.parted_from_journal(store, plan.files)
        plan = replace(plan, files=_cautioned(plan.files, parted))
        if calls is None:
            ids = {effect.id for effect in effects}
            every = (call for turn in turns for call in turn.calls)
            calls = [call for call in every if any(e.id in ids for e in call.file_effects)]
            held = cautions.parted_from_writers(store, plan.files)
            plan = replace(plan, notes=(*plan.notes, *held))
        else:
            reasons = cautions.held_open(store, plan.files) | cautions.only_copies(store, calls)
            files = _cautioned(plan.files, reasons)
            plan = replace(plan, files=files, not_covered=_not_covered(store, calls))
        running = cautions.to_restart(store, plan.files) + cautions.still_running(store, calls)
        plan = replace(plan, notes=(*plan.notes, *running))
        moves = git_moves.of(store, [call.id for call in calls], [each.id for each in take_backs])
        git = git_concerns(store, moves, calls, effects, plan.files)
        return replace(plan, git=git, whose=self._whose(turns))

    def _whose(self, turns: Sequence[Turn]) -> str:
        for turn in turns:
            if turn.conversation != self.conversation.id:
                owner = self._store.value(
                    "SELECT owner FROM conversations WHERE id = ?", turn.conversation
                )
                is_open = ", which is open" if self._store.is_alive(owner) else ""
                where = f"another conversation, number {turn.conversation}{is_open}"
                return f"Turn {turn.id} belongs to {where}: “{headline(turn.prompt)}”"
        return ""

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

    def _undo_latest_files(self) -> Plan:
        turns = self.turns()[::-1]
        awaiting = (t for t in turns if any(e.awaits_undo for e in t.file_effects))
        for turn in awaiting:
            plan = self._undo_files(turn, f"Undo the files of turn {turn.id}")
            if plan.files or plan.marks or plan.git_stops:
                return plan
            if turn.id in self.conversation.turns_on_branch():
                # Going on unasked would take back a turn that the user may not have in mind.
                hints = (f"For the turn before, use `revert {each.id}`." for each in awaiting)
                return replace(plan, notes=(*plan.notes, *islice(hints, 1)))
        kept = [t.id for t in turns if any(e.standing is Standing.KEPT for e in t.file_effects)]
        hint = f" What an undo left of turn {kept[0]} goes with `revert {kept[0]}`." if kept else ""
        raise NothingToDo(f"No turn has file changes left to undo.{hint}")

    def _elsewhere(self) -> str:
        """Where an earlier conversation's latest turn is, to end a sentence."""
        sql = """SELECT m.turn FROM conversations c JOIN messages m ON m.id = c.head
            WHERE c.id != ? ORDER BY m.turn DESC LIMIT 1"""
        if (number := self._store.value(sql, self.conversation.id)) is None:
            return ""
        prompt = headline(timeline.turn(self._store, number).prompt, 60)
        return (
            f" in this conversation. Another one ended with turn {number}, “{prompt}”, "
            f"and `revert {number}` takes its files back"
        )


def recent_take_backs(conversation: Conversation) -> Sequence[Operation]:
    """Those made since the newest turn began."""
    newest = conversation.newest_turn
    return timeline.turn(conversation.store, newest).take_backs if newest else ()


def not_redone(operations: Sequence[Operation]) -> list[Operation]:
    redone = {operation.inverts for operation in operations}
    return [op for op in operations if op.kind is not OperationKind.REDO and op.id not in redone]


def _order(effect: FileEffect) -> int:
    return effect.id


def _cautioned(files: Sequence[PlannedFile], reasons: Mapping[str, str]) -> tuple[PlannedFile, ...]:
    return tuple(replace(f, caution=reasons[f.path]) if f.path in reasons else f for f in files)


def _marks(effects: Iterable[FileEffect], standing: Standing) -> list[Mark]:
    return [Mark(effect.id, effect.path, effect.standing, standing) for effect in effects]


def _not_covered(store: Store, calls: Iterable[ToolCallRecord]) -> tuple[str, ...]:
    def is_linked_again(gap: Uncovered) -> bool:
        is_gits = gap.reason == OWNED_BY_VERSION_CONTROL
        return is_gits and os.path.isfile(store.workspace.root / gap.path)

    gaps = (gap for call in calls for gap in call.uncovered if not is_linked_again(gap))
    return tuple(dict.fromkeys(map(str, gaps)))
