"""One file's diff as the parts of a view's item: one for each line, heading, remark or fold.

They come in sections: the heading, and then gaps and hunks in turn. Nothing is stored for a line.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.printable import counted
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.diff.lines import DiffLine, DiffPart, side_by_side_rows

if TYPE_CHECKING:
    from tui_agent.ui.diff.changes import FileChanges

CONTEXT = 3


class Shown(NamedTuple):
    """The lines of each side that a part shows, from 0."""

    old: int | None = None
    new: int | None = None
    is_changed: bool = False


class DiffOutline:
    def __init__(self, changes: "FileChanges", *, headed: bool) -> None:
        self.changes = changes
        self._heading: list[DiffPart] = [*[changes.heading] * headed, *changes.remarks]
        self._side_by_side = self._all_unfolded = False
        self._toggled: set[int] = set()  # gaps, each by the number of the hunk below it
        self._measure()

    def _measure(self) -> None:
        sizes = [len(self._heading), self._gap_size(0)]
        for below, hunk in enumerate(self.changes.hunks, 1):
            sides = hunk.old_end - hunk.old_start, hunk.new_end - hunk.new_start
            sizes += max(sides) if self._side_by_side else sum(sides), self._gap_size(below)
        self._starts = [0, *accumulate(sizes)]

    def _gap_size(self, gap: int) -> int:
        if not self.changes.hunks:
            return 0
        return self.changes.unchanged(gap)[2] - max(0, len(self._fold(gap)) - 1)

    def _fold(self, gap: int) -> range:
        """The hidden lines of a gap. One part, at the first one's place, stands for them all."""
        if (gap in self._toggled) != self._all_unfolded:
            return range(0)
        above, below = self.changes.context_of(gap, CONTEXT)
        return range(above, self.changes.unchanged(gap)[2] - below)

    @property
    def part_count(self) -> int:
        return self._starts[-1]

    def _locate(self, part: int) -> tuple[int, int]:
        """Its section, which is odd for a gap, and its place in that."""
        section = bisect_right(self._starts, min(part, self.part_count - 1)) - 1
        return section, min(part, self.part_count - 1) - self._starts[section]

    def hunk_parts(self, hunk: int) -> range:
        return range(self._starts[2 * hunk + 2], self._starts[2 * hunk + 3])

    def nearest_hunk(self, part: int) -> int | None:
        if not self.changes.hunks:
            return None
        section, offset = self._locate(part)
        is_nearer_next = section % 2 and 2 * offset >= self._gap_size(section // 2)
        return max(0, min(section // 2 - 1 + is_nearer_next, len(self.changes.hunks) - 1))

    def is_heading(self, part: int) -> bool:
        return part < len(self._heading)

    def is_fold(self, part: int) -> bool:
        return not self.is_heading(part) and self.shown(part) == Shown()

    def set_side_by_side(self, wanted: bool) -> None:
        if wanted != self._side_by_side:
            self._side_by_side = wanted
            self._measure()

    @property
    def side_by_side(self) -> bool:
        return self._side_by_side

    def toggle(self, part: int) -> None:
        """Fold or unfold its gap, or the gaps on both sides of its hunk."""
        section, _ = self._locate(part)
        gap = max(1, section) // 2
        self._toggled ^= {gap} if section % 2 or not section else {gap - 1, gap}
        self._measure()

    def toggle_all(self) -> None:
        self._all_unfolded = not self._all_unfolded
        self._toggled.clear()
        self._measure()

    def shown(self, part: int) -> Shown:
        section, offset = self._locate(part)
        if section % 2:
            if (fold := self._fold(section // 2)) and offset == fold.start:
                return Shown()
            old, new, _ = self.changes.unchanged(section // 2)
            offset += len(fold) - 1 if fold and offset > fold.start else 0
            return Shown(old + offset, new + offset)
        if not section:
            return Shown()
        hunk = self.changes.hunks[section // 2 - 1]
        old, new = hunk.old_start + offset, hunk.new_start + offset
        if not self._side_by_side:
            new -= hunk.old_end - hunk.old_start
        is_added = hunk.new_start <= new < hunk.new_end
        return Shown(old if old < hunk.old_end else None, new if is_added else None, True)

    def part_of(self, line: int, *, is_old: bool = False, unfolding: bool = False) -> int:
        """The part that shows a line, or the fold that hides it."""
        hunks = self.changes.hunks
        if not hunks:
            return 0
        gap = bisect_left(hunks, line + 1, key=lambda h: h.old_end if is_old else h.new_end)
        if gap < len(hunks) and line >= (hunks[gap].old_start if is_old else hunks[gap].new_start):
            hunk, first = hunks[gap], self.hunk_parts(gap).start
            if is_old:
                return first + line - hunk.old_start
            removed = 0 if self._side_by_side else hunk.old_end - hunk.old_start
            return first + removed + line - hunk.new_start
        offset, fold = line - self.changes.unchanged(gap)[not is_old], self._fold(gap)
        if unfolding and offset in fold:
            self._toggled ^= {gap}
            self._measure()
        elif fold and offset > fold.start:
            offset = max(fold.start, offset - len(fold) + 1)
        return min(self._starts[2 * gap + 1] + offset, self.part_count - 1)

    def line_number(self, part: int) -> int:
        """The line of the new version at, or nearest to, a part."""
        index, hunk = self.shown(part).new, self.nearest_hunk(part)
        if index is None:
            index = 0 if hunk is None else self.changes.hunks[hunk].new_start
        return max(1, min(index + 1, self.changes.new.line_count))

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        section, offset = self._locate(part)
        if not section:
            return self._heading[offset].rows(width, palette)
        shown = self.shown(part)
        if shown == Shown():
            hidden = counted(len(self._fold(section // 2)), "unchanged line")
            label = f"{'⋯':>{self.margin}} {hidden}", palette.muted + palette.code_background
            return [Row(gutter=[label], fill=palette.code_background)]
        old, new = map(self.labelled, self._lines(section, shown))
        if self._side_by_side:
            return side_by_side_rows(old, new, width, palette)
        line = new or old
        assert line is not None
        return line.rows(width, palette)

    @property
    def margin(self) -> int:
        """The column at which line numbers end."""
        return self.changes.digits

    def labelled(self, line: DiffLine | None) -> DiffLine | None:
        return line

    def _lines(self, section: int, shown: Shown) -> Iterator[DiffLine | None]:
        changes, (old, new, is_changed) = self.changes, shown
        if not is_changed:
            offset = (new or 0) - changes.unchanged(section // 2)[1]
            yield from [changes.context_line(section // 2, offset)] * 2
            return
        hunk = changes.hunks[section // 2 - 1]
        yield None if old is None else changes.changed_line(hunk, old - hunk.old_start)
        removed = hunk.old_end - hunk.old_start
        yield None if new is None else changes.changed_line(hunk, removed + new - hunk.new_start)

    def matching_parts(self, pattern: re.Pattern[str], *, in_folds: bool = True) -> list[int]:
        """A fold stands for the matches that it hides."""
        changes, parts = self.changes, {0} if pattern.search(self.changes.diff.path) else set()
        for gap in range(len(changes.hunks) + bool(changes.hunks)):
            _, start, length = changes.unchanged(gap)
            hunk, fold = changes.hunks[min(gap, len(changes.hunks) - 1)], self._fold(gap)
            end = hunk.new_end if gap < len(changes.hunks) else start + length
            found = [*changes.new.matching_lines(pattern, start, start + fold.start)]
            hidden = changes.new.matching_lines(pattern, start + fold.start, start + fold.stop)
            found += islice(hidden, in_folds)
            found += changes.new.matching_lines(pattern, start + max(fold.start, fold.stop), end)
            parts.update(map(self.part_of, found))
            removed = changes.old.matching_lines(pattern, hunk.old_start, hunk.old_end)
            parts.update(self.part_of(line, is_old=True) for line in removed)
        return sorted(parts)
