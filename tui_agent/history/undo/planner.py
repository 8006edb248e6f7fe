"""Working out, from the record and the disk, what taking some effects back does to each path."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from tui_agent.history.log import timeline
from tui_agent.history.log.records import FileEffect, Origin, Standing
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.undo.builds import Builds
from tui_agent.history.undo.cautions import MAY_BE_YOURS
from tui_agent.history.undo.plan import Conflict, PlannedFile
from tui_agent.text.decoding import is_binary
from tui_agent.text.merge import Merge, merge
from tui_agent.text.versions import ABSENT, FileDiff, FileState, Kind, digest
from tui_agent.workspace.disk import MAX_FILE_BYTES, Disk, Reading
from tui_agent.workspace.paths import ancestors


class PathLog:
    """Between outside changes, a path's state follows from which effects are in place.

    So a set of effects that has been in place before has a known state, with no merge needed.
    A set is held as the sum of one bit for each effect, or for each partly reverted one.
    """

    def __init__(
        self,
        effects: Sequence[FileEffect],
        marks: Sequence[tuple[int, int, Standing]],
        current: FileState,
    ) -> None:
        self.effects = effects
        self._own_bit = {effect.id: 1 << number for number, effect in enumerate(effects)}
        self._next_bit = 1 << len(effects)
        self._bits: dict[int, int] = {}
        self._in_place = 0
        self._states: dict[int, FileState] = {}
        self._last_gap: float = 0  # the operation that last found a change by someone else
        self._last: FileState | None = None

        marks_by_operation = defaultdict(list)
        for operation, marked, standing in marks:
            marks_by_operation[operation].append((marked, standing))
        by_operation = {effect.operation: effect for effect in effects}
        for operation in sorted(by_operation.keys() | marks_by_operation.keys()):
            self._replay(by_operation.get(operation), marks_by_operation[operation])
        if self._last != current:
            self._states.clear()
            self._last_gap = float("inf")

    def _replay(self, effect: FileEffect | None, marks: list[tuple[int, Standing]]) -> None:
        was_in_place = self._in_place
        for marked, standing in marks:
            if marked in self._bits and standing is not Standing.KEPT:
                self._put(marked, standing)
        if effect is None:
            return
        if effect.before != self._last:
            self._states = {was_in_place: effect.before}
            self._last_gap = effect.operation
        self._last = effect.after
        if effect.origin is not Origin.TAKE_BACK:
            self._states.setdefault(self._in_place, effect.before)
            self._put(effect.id, Standing.APPLIED)
            self._states[self._in_place] = effect.after
        elif self._in_place == was_in_place and Kind.FOLDER not in (
            effect.before.kind,
            effect.after.kind,
        ):
            self._states.clear()  # the user's own resolution: no set of effects explains it

    def _put(self, effect: int, standing: Standing) -> None:
        bit = 0 if standing is Standing.UNDONE else self._own_bit[effect]
        if standing is Standing.PARTIAL:
            bit, self._next_bit = self._next_bit, self._next_bit << 1
        self._in_place += bit - self._bits.get(effect, 0)
        self._bits[effect] = bit

    def state_without(self, effects: Collection[int]) -> FileState | None:
        """The path as it was when just these were missing from what is in place now, if ever."""
        return self._states.get(self._in_place - sum(self._bits.get(each, 0) for each in effects))

    def changed_by_others_since(self, operation: int) -> bool:
        return self._last_gap > operation


@dataclass(frozen=True, slots=True)
class _Step:
    """Effects with no gap between them, to be taken back as one."""

    before: FileState
    after: FileState


def _steps(effects: Sequence[FileEffect]) -> list[_Step]:
    steps: list[_Step] = []
    for effect in effects:
        before = steps.pop().before if steps and steps[-1].after == effect.before else effect.before
        steps.append(_Step(before, effect.after))
    return [step for step in steps if step.before != step.after]


def _stand_together(effects: Sequence[FileEffect]) -> bool:
    """Whether taking back only the certain ones could drop work, as of `git stash` and its pop."""
    from_first_doubt = dropwhile(lambda each: each.origin is not Origin.UNATTRIBUTED, effects)
    builds_on_it = any(each.origin is not Origin.UNATTRIBUTED for each in from_first_doubt)
    return builds_on_it or effects[0].before == effects[-1].after


def _mode_after(step: _Step, current: FileState) -> int:
    """A mode that someone has set since the step stays."""
    same_kind = current.kind is step.before.kind is step.after.kind
    return current.mode if same_kind and current.mode != step.after.mode else step.before.mode


class Planner:
    """Reads the store and the disk, and writes to neither."""

    def __init__(self, store: Store, conversations: Sequence[int]) -> None:
        self.contents: dict[str, bytes] = {}
        self.passed_over: set[int] = set()  # effects that the plan does not take back
        self.missing: list[FileEffect] = []  # those of them that something else has taken out
        self._store, self._conversations = store, conversations
        self._disk = Disk(store.workspace.root)
        self._last_merge: tuple[tuple[FileState, ...], Merge] | None = None

    def add_content(self, like: FileState, data: bytes) -> FileState:
        self.contents[content_hash := digest(data)] = data
        return replace(like, hash=content_hash)

    def files(
        self, effects: Iterable[FileEffect], *, whole: bool, picked: bool = False
    ) -> tuple[PlannedFile, ...]:
        """`whole` says that they are calls' effects as recorded; `picked`, named one by one."""
        by_path = defaultdict(list)
        for effect in effects:
            by_path[effect.path].append(effect)
        planned = {}
        untouched = self._untouched([each[0] for each in by_path.values()]) if whole else set()
        going = {path: each[-1].after for path, each in by_path.items()}
        self._builds = Builds(self._store, self._conversations, going)
        for path, on_path in by_path.items():
            certain = [each for each in on_path if picked or each.origin is not Origin.UNATTRIBUTED]
            if len(certain) < len(on_path) and _stand_together(on_path):
                certain = []
            if certain:
                self.passed_over.update({each.id for each in on_path} - {e.id for e in certain})
            origins = {each.origin for each in certain}
            origin = Origin.UNATTRIBUTED if not certain else Origin.TOOL
            if origins & {Origin.OBSERVED, Origin.UNATTRIBUTED}:
                origin = Origin.OBSERVED
            elif Origin.WITNESSED in origins:
                origin = Origin.WITNESSED
            # What was too large to store stays, unless it is asked for by name.
            reading = self._read(path, content=picked or not on_path[-1].after.is_unread)
            is_last = on_path[0].id in untouched
            planned[path] = self._file(path, certain or on_path, reading, origin, whole, is_last)
        if whole:
            planned |= self._emptied_folders(planned)
        return tuple(
            file
            for _, file in sorted(planned.items())
            if file.conflict or file.wanted != file.current
        )

    def _untouched(self, effects: Sequence[FileEffect]) -> set[int]:
        """Those after which the log has nothing more about their path."""
        sql = """SELECT e.id FROM json_each(?) CROSS JOIN effects e ON e.id = value
            WHERE NOT EXISTS (SELECT 1 FROM marks WHERE effect = e.id)
            AND e.operation = (SELECT max(operation) FROM effects WHERE path = e.path)"""
        return {number for (number,) in self._store.rows(sql, str([each.id for each in effects]))}

    def _read(self, path: str, *, content: bool) -> Reading:
        try:
            return self._disk.read(path, MAX_FILE_BYTES if content else -1)
        except PermissionError:  # a folder above it cannot be entered
            return Reading(FileState(Kind.FILE))

    def _log(self, path: str, current: FileState, chosen: Collection[int] = ()) -> PathLog:
        effects = timeline.effects_on(self._store, path, self._conversations)
        ours = [e for e in effects if e.origin is not Origin.UNATTRIBUTED or e.id in chosen]
        return PathLog(ours, timeline.marks_on(self._store, path), current)

    def _emptied_folders(self, planned: dict[str, PlannedFile]) -> dict[str, PlannedFile]:
        """Folders that outlived the turn that made them only for what is now going."""
        going = [path for path, file in planned.items() if file.wanted.kind is Kind.ABSENT]
        found = {}
        for folder in {above for path in going for above in ancestors(path)} - planned.keys():
            current = self._read(folder, content=False).state
            if (
                current.kind is Kind.FOLDER
                and self._log(folder, current).state_without(()) == ABSENT
            ):
                found[folder] = PlannedFile(folder, current, ABSENT, Origin.TOOL)
        return found

    def _file(
        self,
        path: str,
        effects: list[FileEffect],
        reading: Reading,
        origin: Origin,
        whole: bool,
        is_last: bool,
    ) -> PlannedFile:
        current, ids = reading.state, {effect.id for effect in effects}

        def ending_in(state: FileState, conflict: Conflict | None = None) -> PlannedFile:
            # A link made since leads to a file that these effects never changed.
            linked = (
                current.hard_linked and effects[0].before.hard_linked and state.kind is Kind.FILE
            )
            # Attributes that outlived the change are the user's, however they are now.
            outlived = current.kind is state.kind and effects[-1].after.attributes
            attributes = None if outlived else state.attributes
            wanted = FileState(
                state.kind, state.hash, state.mode, linked, state.modified_ns, attributes
            )
            caution = MAY_BE_YOURS if origin is Origin.UNATTRIBUTED else ""
            is_built = wanted.kind is Kind.FILE and self._builds.made(path, effects, reading.data)
            return PlannedFile(path, current, wanted, origin, conflict, caution, is_built)

        def already_out() -> PlannedFile:
            # It may come back, as from a stash, and must be revertible then.
            self.missing += effects
            self.passed_over |= ids
            return ending_in(current)

        only = effects[0]
        if is_last and current == only.after and current.hash and only.before.hash:
            return ending_in(only.before)  # the usual case, which needs no replay of the log
        steps, log = _steps(effects), self._log(path, current, ids)
        if whole and (known := log.state_without(ids)) and not known.is_unread:
            return ending_in(known)
        # If the last step is what put it back as it began, that step took someone's work away.
        if not steps:
            return ending_in(current)
        if current == steps[0].before and not (whole and current == steps[-1].after):
            return ending_in(current) if current == steps[-1].after else already_out()
        if current.is_unread:
            return ending_in(steps[0].before)  # it will be left, and named
        state, first_mismatch, clashing = self._take_out(steps, reading)
        if state == current and not clashing:
            return already_out()
        by_user = log.changed_by_others_since(effects[0].operation)
        if first_mismatch is None or not (clashing or by_user):
            return ending_in(state)

        step, found = first_mismatch
        merged = self._merge(clashing[0], state, reading) if len(clashing) == 1 else None
        if not clashing and state.kind is Kind.FILE:
            merged = Merge((self._content(state, reading),))
        conflict = Conflict(
            expected=step.after,
            agent_change=self._diff(path, step.before, step.after, reading),
            other_change=self._diff(path, step.after, found, reading),
            by_user=by_user,
            merge=merged,
            merged_mode=_mode_after(clashing[0], state) if clashing else state.mode,
        )
        return ending_in(steps[0].before, conflict)

    def _take_out(
        self, steps: list[_Step], reading: Reading
    ) -> tuple[FileState, tuple[_Step, FileState] | None, list[_Step]]:
        """The state with every step out that comes out cleanly; the first that met a change;
        and those that clash."""
        state, first_mismatch, clashing = reading.state, None, []
        for step in reversed(steps):
            if state.same_content(step.after) or state.same_content(step.before):
                state = replace(step.before, mode=_mode_after(step, state))
            elif step.before.same_content(step.after) and state.kind is step.after.kind:
                state = replace(state, mode=_mode_after(step, state))
            else:
                first_mismatch = first_mismatch or (step, state)
                merged = self._merge(step, state, reading)
                if merged and merged.clean:
                    like = replace(state, mode=_mode_after(step, state))
                    state = self.add_content(like, merged.result())
                else:
                    clashing.append(step)
        return state, first_mismatch, clashing

    def _merge(self, step: _Step, state: FileState, reading: Reading) -> Merge | None:
        sides = (step.after, state, step.before)
        if any(side.kind is not Kind.FILE or side.is_unread for side in sides):
            return None
        base, current, wanted = (self._content(side, reading) for side in sides)
        if any(map(is_binary, (base, current, wanted))):
            return None
        if self._last_merge is None or self._last_merge[0] != sides:  # a clash is asked for twice
            self._last_merge = sides, merge(base, current, wanted)
        return self._last_merge[1]

    def _content(self, state: FileState, reading: Reading) -> bytes:
        if state.hash == reading.state.hash:
            return reading.data
        if state.hash in self.contents:
            return self.contents[state.hash]
        return blobs.get(self._store, state.hash)

    def _diff(self, path: str, before: FileState, after: FileState, reading: Reading) -> FileDiff:
        old, new = self._content(before, reading), self._content(after, reading)
        return FileDiff(path, before, after, old, new)
