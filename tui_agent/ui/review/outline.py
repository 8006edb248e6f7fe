"""Which entries the timeline lists, given what is folded and what is filtered out."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tui_agent.ui.review.entries import Entry, Key, Sort
from tui_agent.ui.review.feed import Picture

_MOST_FILES_UNFOLDED = 12


class Line(NamedTuple):
    entry: Entry
    stem: str = ""  # the tree's lines to its left; none at the top level
    folded: bool = False


class Outline:
    def __init__(self) -> None:
        self.path: str | None = None  # the one file whose history is listed
        self.lists_quiet_calls = False
        self.unfolded: dict[Key, bool] = {}  # the user's choices

    def lines(self, picture: Picture, pattern: re.Pattern[str] | None) -> list[Line]:
        tops = [entry for entries in reversed([*picture.entries.values()]) for entry in entries]
        if self.path is not None:
            return [Line(entry) for entry in self._history(tops, self.path)]
        lines: list[Line] = []
        for entry in tops:
            if pattern is None or self._matches(entry, pattern):
                self._add(lines, entry, "", picture.head, pattern)
        return lines

    def _history(self, tops: Sequence[Entry], path: str) -> Iterator[Entry]:
        for top in tops:
            if path in top.paths:
                yield from reversed([file for file in top.files() if path in file.paths])

    def children(self, entry: Entry) -> list[Entry]:
        return [each for each in entry.children if self.lists_quiet_calls or not each.is_quiet]

    def _matches(self, entry: Entry, pattern: re.Pattern[str]) -> bool:
        if pattern.search(entry.text):
            return True
        return any(self._matches(child, pattern) for child in self.children(entry))

    def _add(
        self,
        lines: list[Line],
        entry: Entry,
        stem: str,
        head: int | None,
        pattern: re.Pattern[str] | None,
    ) -> None:
        children: list[Entry] = []
        if pattern:
            children = [child for child in self.children(entry) if self._matches(child, pattern)]
        if not children and entry.children:
            pattern = None
            if self.unfolded.get(entry.key, _starts_unfolded(entry, head)):
                children = self.children(entry)
        lines.append(Line(entry, stem, bool(entry.children) and not children))
        trunk = trunk_below(stem)
        for child in children:
            self._add(
                lines, child, trunk + ("└ " if child is children[-1] else "├ "), head, pattern
            )


def trunk_below(stem: str) -> str:
    """The tree's lines that carry on under an entry."""
    return stem.replace("├", "│").replace("└", " ") or "  "


def _starts_unfolded(entry: Entry, head: int | None) -> bool:
    if entry.sort is Sort.TURN:
        return entry.number == head
    return entry.sort is Sort.CALL and len(entry.children) <= _MOST_FILES_UNFOLDED
