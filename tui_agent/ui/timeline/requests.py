"""Which take-back a key means. One that cannot apply is refused before it interrupts any turn."""

from collections.abc import Sequence

from tui_agent.history import Standing
from tui_agent.session.review import Refusal
from tui_agent.session.take_back import TakeBack, revert, rewind, undo
from tui_agent.text.diff import Hunk
from tui_agent.text.versions import FileDiff
from tui_agent.ui.timeline.entries import Entry, Sort
from tui_agent.ui.timeline.picture import Picture

_ALREADY_UNDONE = "This is already undone. Redo or rewind brings it back."


def undo_at(entry: Entry, picture: Picture) -> TakeBack:
    number = entry.turn.id
    if not entry.operation and number in picture.branch and number != picture.head:
        raise Refusal(
            f"Undo takes back the latest turn, {picture.head}. "
            f"Revert turn {number}, or rewind to before it."
        )
    return undo()


def revert_entry(entry: Entry, paths: Sequence[str] = ()) -> TakeBack:
    """All of it, or only some of its paths."""
    if entry.sort is Sort.UNCOVERED:
        raise Refusal("This was not recorded, so it cannot be taken back.")
    if not entry.effects:
        raise Refusal("This changed no files, so there is nothing to revert.")
    if entry.sort is Sort.FILE:
        paths = sorted(entry.paths)
    if operation := entry.operation:
        return TakeBack(
            lambda manager: manager.plan_revert_operation(operation),
            author=f"the {operation.kind}",
            only=frozenset(paths) or None,
        )
    if entry.standings == {Standing.UNDONE}:
        raise Refusal(_ALREADY_UNDONE)
    if any(child.call is not entry.call for child in entry.children) and entry.call:
        effects = [each for each in entry.effects if not paths or each.path in paths]
        title = f"Revert a subagent's work in turn {entry.turn.id}"
        return TakeBack(lambda manager: manager.plan_revert_effects(title, effects))
    return revert(entry.turn.id, paths, entry.call.id if entry.call else None)


def revert_hunk(entry: Entry, diff: FileDiff, hunk: Hunk | None) -> TakeBack:
    if hunk is None:
        return revert_entry(entry, [diff.path, *filter(None, [diff.renamed_from])])
    if entry.operation:
        raise Refusal("A take-back is reverted by whole files, from the timeline.")
    effects = [effect for effect in entry.effects if effect.path == diff.path]
    if all(effect.standing is Standing.UNDONE for effect in effects):
        raise Refusal(_ALREADY_UNDONE)
    return TakeBack(lambda manager: manager.plan_revert_hunk(entry.turn.id, effects, hunk))


def rewind_to(entry: Entry, picture: Picture) -> TakeBack:
    if entry.operation:
        raise Refusal("Move to a turn to rewind to it.")
    if entry.checkpoint:
        return rewind(entry.checkpoint)
    turn = entry.turn
    return rewind(turn.end if picture.is_undone(turn) else turn.checkpoints[0])
