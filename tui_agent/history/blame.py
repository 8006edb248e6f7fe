"""Sorting the differences that a scan finds during a command into effects and gaps."""

from collections.abc import Iterable
from dataclasses import dataclass

from tui_agent.history.baseline import NOTHING, Entry
from tui_agent.history.records import Uncovered
from tui_agent.workspace.disk import Reading, changed_before, signature
from tui_agent.workspace.replace import Change
from tui_agent.workspace.state import Kind


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    old: Entry
    new: Entry
    reading: Reading


class Blame:
    """Show it what left a path before what arrived at a new one, so that it can tell moves."""

    def __init__(self, departed_hashes: Iterable[str] = ()) -> None:
        self._departed_hashes: set[str | None] = set(departed_hashes)
        self._departed_unstored: set[str] = set()

    def sort(
        self, differences: Iterable[Difference], since_ns: int
    ) -> tuple[list[Change], list[Uncovered]]:
        changes, uncovered = [], []
        for each in differences:
            lost = self._why_lost(each, since_ns)
            if reason := lost or each.new.uncovered:
                uncovered.append(Uncovered(each.path, reason))
            if not lost and each.old.state != each.new.state:
                changes.append(Change(each.path, each.old.state, each.new.state))
        return changes, uncovered

    def _why_lost(self, difference: Difference, since_ns: int) -> str | None:
        """Why taking this change back would be wrong, if it would."""
        old, new, status = difference.old, difference.new, difference.reading.status
        if old.uncovered:
            self._departed_unstored.add(_identity(old.signature))
            return old.uncovered
        self._departed_hashes.add(old.state.hash)
        if old is not NOTHING or status is None:
            return None
        if new.uncovered or new.state.kind is Kind.FOLDER:
            return new.uncovered
        # Deleting what was only moved here would not put it back where it came from.
        came_with_its_folder = changed_before(status, since_ns)
        if (came_with_its_folder and new.state.hash not in self._departed_hashes) or (
            _identity(signature(status)) in self._departed_unstored
        ):
            return "moved here from a place that is not covered"
        return None


def _identity(known_by: str | None) -> str:
    """The part of a signature that a rename keeps."""
    return (known_by or "").rpartition(":")[0]
