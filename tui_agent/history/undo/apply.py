"""Carrying out a plan as one transaction."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline, journal
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.records import Mark, Origin, Standing
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.undo.plan import Choice, Outcome, Plan, PlannedFile, Resolution, Stopped
from tui_agent.history.write.transaction import ConflictError, Mismatch, exclusive, transact
from tui_agent.text.versions import ABSENT, FileState, Kind, digest
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.replace import Change, fit_to_tree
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
    *,
    despite_git: bool = False,
) -> Outcome:
    store = conversation.store
    if plan.doubt and store.in_doubt:
        raise Stopped([plan.doubt])
    if plan.git_stops and not despite_git:
        raise Stopped(plan.git_stops)
    contents = dict(plan.contents)
    wanted: list[Change] = []
    left: dict[str, str] = {}
    settled_by_hand = set()
    unresolved = []
    for file in plan.files:
        resolution = resolutions.get(file.path) if file.conflict else Choice.OVERWRITE
        if file.path not in selected:
            left[file.path] = file.caution or "not selected"
        elif resolution is Choice.KEEP:  # which holds however it changes meanwhile
            left[file.path] = "kept as it is"
        elif (state := _resolved(file, resolution, contents)) is None:
            assert file.conflict is not None
            unresolved.append(Mismatch(file.path, file.conflict.expected.hash, file.current.hash))
        else:
            dated = state.modified_ns if file.is_built else None
            wanted.append(Change(file.path, file.current, state, dated))
            if isinstance(resolution, bytes) and not _takes_all_back(file, resolution):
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

        # A choice was made about the file as it was then, so it is checked even if it stays.
        checks = [each for each in wanted if each.before == each.after]
        needed = {each.after.hash for each in changes}
        transact(
            store, changes + checks, {k: v for k, v in contents.items() if k in needed}, record
        )
    return Outcome(plan, tuple(changes), left | blocked)


@contextlib.contextmanager
def preserving(store: Store, paths: Collection[str]) -> Iterator[None]:
    """Store these paths, and put them back as they are now, whatever the block does to them."""
    disk, states = Disk(store.workspace.root), {}
    with store.write(durable=bool(paths)):
        for path in paths:
            reading = disk.read(path)
            states[path] = reading.state
            if reading.state.is_unread:
                raise TuiAgentError(f"{path} cannot be stored, so git is not run over it.")
            if reading.state.hash:
                blobs.put(store, reading.data)
    try:
        yield
    finally:
        with exclusive(store):
            disk = Disk(store.workspace.root)
            wanted = [Change(path, disk.read(path).state, state) for path, state in states.items()]
            changes, _ = fit_to_tree(disk, wanted)
            transact(
                store, changes, {}, lambda real: baseline.log_outside(store, real, Origin.USER)
            )


def _resolved(
    file: PlannedFile, resolution: Resolution | None, contents: dict[str, bytes]
) -> FileState | None:
    """What the path becomes, or None while that is not settled."""
    conflict = file.conflict
    if conflict is None or resolution is Choice.OVERWRITE:
        return file.wanted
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


def spare_other_names(
    store: Store, disk: Disk, changes: Sequence[Change], observed: Collection[str]
) -> list[Change]:
    """Part a file from its other names where one of them is to end up different.

    A tool records only the name that it wrote, so the others follow that one back. A command's
    write shows under every name, so a name that is not going back with an `observed` path was
    linked to it afterwards, or is one that the user chose to keep.
    """
    if not any(change.in_place for change in changes):
        return list(changes)
    planned = {change.path: change for change in changes}
    names = _by_inode(disk, {*planned, *baseline.hard_linked_paths(store)})

    def harms(change: Change, name: str) -> bool:
        if other := planned.get(name):
            return other.after.kind is Kind.FILE and other.after != change.after
        return change.path in observed

    return [
        replace(change, after=replace(change.after, hard_linked=False))
        if change.in_place and any(harms(change, name) for name in names.get(change.path, ()))
        else change
        for change in changes
    ]


def _by_inode(disk: Disk, paths: Iterable[str]) -> dict[str, list[str]]:
    """For each path, all of `paths` that name the same file."""
    groups = defaultdict(list)
    for path in paths:
        if status := disk.status(path):
            groups[status.st_dev, status.st_ino].append(path)
    return {path: group for group in groups.values() for path in group}
