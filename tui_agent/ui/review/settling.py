"""The ways to settle one conflict, in plain words."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from tui_agent.history.merge import Merge
from tui_agent.history.plan import Conflict, PlannedFile
from tui_agent.printable import counted
from tui_agent.workspace.state import Kind
from tui_agent.workspace.text import decode

_MARKER = re.compile(r"^(?:<{7} .*|={7}|>{7} .*?)\r?$", re.MULTILINE)


class Way(StrEnum):
    USE_EDIT = "Use my edit"
    MERGE = "Merge"
    BY_HUNK = "Hunk by hunk"
    KEEP = "Keep"
    OVERWRITE = "Overwrite"
    EDIT = "Edit"


@dataclass(frozen=True, slots=True)
class Sides:
    """Who made the change that is taken back, and who changed the file since."""

    author: str
    by_user: bool

    @property
    def taken_back(self) -> str:
        return f"{self.author}'s change"

    @property
    def since(self) -> str:
        return "your change" if self.by_user else "the later work"

    @property
    def taken_back_title(self) -> str:
        return self.taken_back.capitalize()

    @property
    def since_title(self) -> str:
        return self.since.capitalize()


@dataclass(eq=False)
class Case:
    """One conflicting file, and how far the user has got with it."""

    file: PlannedFile
    conflict: Conflict
    sides: Sides
    chosen: Way | None = None
    content: bytes = b""  # as settled hunk by hunk
    draft: bytes | None = None  # as last saved in the editor
    draft_is_usable: bool = False

    @property
    def ways(self) -> list[Way]:
        """The first is the one that Enter takes, so it is never one that drops the user's work."""
        merge = self.conflict.merge
        if merge is None:
            return [Way.KEEP, Way.OVERWRITE]
        ways = [Way.MERGE if merge.clean else Way.BY_HUNK, Way.KEEP, Way.OVERWRITE, Way.EDIT]
        return [Way.USE_EDIT] * self.draft_is_usable + ways

    @property
    def situation(self) -> str:
        who = "You" if self.sides.by_user else "Later work"
        deleted = self.file.current.kind is Kind.ABSENT
        created = self.conflict.expected.kind is Kind.ABSENT
        verb = "deleted" if deleted else "created" if created else "changed"
        if (merge := self.conflict.merge) is None:
            outlook = "The two cannot be merged."
        elif merge.clean:
            outlook = "The two do not overlap."
        else:
            outlook = f"The two overlap in {counted(len(merge.clashes), 'place')}."
        return f"{who} {verb} this file after {self.sides.taken_back}. {outlook}"

    def meaning(self, way: Way) -> str:
        taken_back, since = self.sides.taken_back, self.sides.since
        restored = (
            "delete the file" if self.file.wanted.kind is Kind.ABSENT else "restore the old file"
        )
        return {
            Way.USE_EDIT: "write what you saved in your editor",
            Way.MERGE: f"take {taken_back} out, and keep {since}",
            Way.BY_HUNK: "choose at each overlap, and merge the rest",
            Way.KEEP: "leave the file as it is now",
            Way.OVERWRITE: f"{restored}; the timeline keeps this one",
            Way.EDIT: "write the result yourself, in $EDITOR",
        }[way]


def has_markers(content: bytes, merge: Merge) -> bool:
    """Lines that look like markers and were in the file anyway do not count."""

    def markers(data: bytes) -> Counter[str]:
        return Counter(line.rstrip("\r") for line in _MARKER.findall(decode(data)))

    now, wanted = (markers(merge.result([side] * len(merge.clashes))) for side in (False, True))
    return bool(markers(content) - (now | wanted))
