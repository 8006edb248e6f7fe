"""One path's story, replayed to tell our own changes from someone else's."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from tui_agent.history.records import FileEffect, Origin, Standing
from tui_agent.workspace.state import FileState, Kind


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
