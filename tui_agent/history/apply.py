"""Carrying out a plan as one transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tui_agent.errors import TuiAgentError
from tui_agent.history import journal
from tui_agent.history.conversation import Conversation
from tui_agent.history.hard_links import spare_other_names
from tui_agent.history.plan import Choice, Outcome, Plan, PlannedFile, Resolution
from tui_agent.history.records import Mark, Origin, Standing
from tui_agent.history.transaction import ConflictError, Mismatch, exclusive, transact
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.fit import fit_to_tree
from tui_agent.workspace.replace import Change
from tui_agent.workspace.state import ABSENT, FileState, Kind, digest
from tui_agent.workspace.system import NEW_FILE_MODE


def log_cursor(conversation: Conversation) -> tuple[int | None, int]:
    newest = conversation.newest_turn
    sql = "SELECT coalesce(max(id), 0) FROM operations WHERE turn = ?"
    return newest, conversation.store.value(sql, newest)


def apply_plan(
    conversation: Conversation,
    plan: Plan,
    resolutions: Mapping[str, Resolution],
    selected: Collection[str],
) -> Outcome:
    store = conversation.store
    contents = dict(plan.contents)
    wanted: list[Change] = []
    left: dict[str, str] = {}
    settled_by_hand = set()
    unresolved = []
    for file in plan.files:
        resolution = resolutions.get(file.path) if file.conflict else Choice.OVERWRITE
        if file.path not in selected:
            left[file.path] = "not selected"
        elif (state := _resolved(file, resolution, contents)) is None:
            assert file.conflict is not None
            unresolved.append(Mismatch(file.path, file.conflict.expected.hash, file.current.hash))
        else:
            wanted.append(Change(file.path, file.current, state))
            if resolution is Choice.KEEP:
                left[file.path] = "kept as it is"
            elif isinstance(resolution, bytes) and not _takes_all_back(file, resolution):
                settled_by_hand.add(file.path)
    if unresolved:
        raise ConflictError(unresolved)

    with exclusive(store):
        if conversation.is_busy:
            raise TuiAgentError("A turn is running in this conversation. Interrupt it first.")
        if (plan.log_cursor, plan.head_before) != (log_cursor(conversation), conversation.head):
            raise TuiAgentError("The conversation has moved on since this was planned. Try again.")
        disk = Disk(store.workspace.root)
        changes, blocked = fit_to_tree(disk, wanted)
        observed = {file.path for file in plan.files if file.origin is not Origin.TOOL}
        changes = spare_other_names(store, disk, changes, observed)
        # A folder that stays for what it holds counts as undone, and goes once it is empty.
        lingering = {
            each.path for each in wanted if each.before.kind is Kind.FOLDER and each.after == ABSENT
        }
        staying = left.keys() | settled_by_hand | (blocked.keys() - lingering)
        marks = [kept for mark in plan.marks if (kept := _adjusted(mark, mark.path in staying))]

        def record(real: Sequence[Change]) -> None:
            moved = plan.moves_conversation
            journal.append_operation(
                store,
                plan.kind,
                real,
                Origin.TAKE_BACK,
                marks=marks,
                title=plan.title,
                turn=conversation.newest_turn,
                inverts=plan.inverts,
                head_before=plan.head_before if moved else None,
                head_after=plan.head_after if moved else None,
                files_left_of=plan.files_left_of,
            )
            conversation.move_head(plan.head_after)

        # A choice was made about the file as it was then, so kept files are checked too.
        checks = [each for each in wanted if each.before == each.after]
        needed = {each.after.hash for each in changes}
        transact(
            store, changes + checks, {k: v for k, v in contents.items() if k in needed}, record
        )
    return Outcome(plan, tuple(changes), left | blocked)


def _resolved(
    file: PlannedFile, resolution: Resolution | None, contents: dict[str, bytes]
) -> FileState | None:
    """What the path becomes, or None while that is not settled."""
    conflict = file.conflict
    if conflict is None or resolution is Choice.OVERWRITE:
        return file.wanted
    if resolution is Choice.KEEP:
        return file.current
    if resolution is Choice.MERGE and conflict.merge and conflict.merge.clean:
        resolution = conflict.merge.result()
    if not isinstance(resolution, bytes):
        return None
    contents[content_hash := digest(resolution)] = resolution
    files = [side for side in (file.current, file.wanted) if side.kind is Kind.FILE]
    mode = conflict.merged_mode if conflict.merge else files[0].mode if files else NEW_FILE_MODE
    return FileState(Kind.FILE, content_hash, mode, file.wanted.hard_linked)


def _takes_all_back(file: PlannedFile, content: bytes) -> bool:
    merge = file.conflict.merge if file.conflict else None
    return merge is not None and content == merge.result([True] * len(merge.clashes))


def _adjusted(mark: Mark, stays: bool) -> Mark | None:
    if stays:
        if mark.standing is not Standing.UNDONE or mark.previous is Standing.UNDONE:
            return None
        mark = replace(mark, standing=Standing.KEPT)
    elif mark.previous is Standing.UNDONE and mark.standing is Standing.APPLIED:
        mark = replace(mark, standing=Standing.REDONE)
    return mark if mark.standing != mark.previous or mark.standing is Standing.PARTIAL else None
