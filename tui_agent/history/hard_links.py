"""Deciding when a take-back must not write through a hard link."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tui_agent.history import baseline
from tui_agent.history.store import Store
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.replace import Change
from tui_agent.workspace.state import Kind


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
