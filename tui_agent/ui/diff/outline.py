"""One file's diff as the items of a view: its heading, then gaps and hunks in turn, then a foot.

Each line of an item is one part. Nothing is stored for a line or a hunk, so size costs nothing.
"""

import re
from typing import TYPE_CHECKING

from tui_agent.printable import counted
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.diff.lines import DiffLine, Entry, Remark, side_by_side_rows

if TYPE_CHECKING:
    from tui_agent.ui.diff.changes import FileChanges

CONTEXT = 3


def hunk_item(hunk: int) -> int:
    return 2 * hunk + 2


class DiffOutline:
    def __init__(self, changes: "FileChanges", files_below: int, *, headed: bool) -> None:
        self.changes = changes
        self.side_by_side = False
        self._heading: list[Entry] = [*[changes.heading] * headed, *changes.remarks]
        self._foot: list[Entry] = (
            [Remark(f"↓ {counted(files_below, 'more file')}")] if files_below else []
        )
        self._all_unfolded = False
        self._toggled: set[int] = set()

    def item_count(self) -> int:
        return 2 * len(self.changes.hunks) + 3

    def is_gap(self, item: int) -> bool:
        return item % 2 == 1

    def _is_hunk(self, item: int) -> bool:
        return item % 2 == 0 and 0 < item < self.item_count() - 1

    def toggle(self, item: int) -> None:
        """Fold or unfold a gap, or the gaps on both sides of a hunk."""
        self._toggled ^= {item} if self.is_gap(item) else {item - 1, item + 1}

    def toggle_all(self) -> None:
        self._all_unfolded = not self._all_unfolded
        self._toggled.clear()

    def fold(self, item: int) -> range:
        """The hidden lines of a gap. One part, at the first one's index, stands for them all."""
        if (item in self._toggled) != self._all_unfolded:
            return range(0)
        above, below = self.changes.context_of(item // 2, CONTEXT)
        return range(above, self.changes.unchanged(item // 2)[2] - below)

    def part_count(self, item: int) -> int:
        if self.is_gap(item):
            return self.changes.unchanged(item // 2)[2] - max(0, len(self.fold(item)) - 1)
        if not self._is_hunk(item):
            return len(self._foot if item else self._heading)
        removed, added = self._sizes(item)
        return max(removed, added) if self.side_by_side else removed + added

    def _sizes(self, item: int) -> tuple[int, int]:
        hunk = self.changes.hunks[item // 2 - 1]
        return hunk.old_end - hunk.old_start, hunk.new_end - hunk.new_start

    def _gap_offset(self, item: int, part: int) -> int:
        fold = self.fold(item)
        return part + len(fold) - 1 if fold and part > fold.start else part

    def lay_out(self, item: int, part: int, width: int, palette: Palette) -> list[Row]:
        if self._is_hunk(item):
            return self._hunk_rows(item, part, width, palette)
        if not self.is_gap(item):
            return (self._foot if item else self._heading)[part].rows(width, palette)
        if (fold := self.fold(item)) and part == fold.start:
            label = f"{'⋯':>{self.changes.digits}} {counted(len(fold), 'unchanged line')}"
            return [
                Row(
                    gutter=[(label, palette.muted + palette.code_background)],
                    fill=palette.code_background,
                )
            ]
        line = self.changes.context_line(item // 2, self._gap_offset(item, part))
        if self.side_by_side:
            return side_by_side_rows(line, line, width, palette)
        return line.rows(width, palette)

    def _hunk_rows(self, item: int, part: int, width: int, palette: Palette) -> list[Row]:
        def line(offset: int) -> DiffLine:
            return self.changes.changed_line(self.changes.hunks[item // 2 - 1], offset)

        if not self.side_by_side:
            return line(part).rows(width, palette)
        removed, added = self._sizes(item)
        old = line(part) if part < removed else None
        return side_by_side_rows(
            old, line(removed + part) if part < added else None, width, palette
        )

    def nearest_hunk(self, item: int, part: int) -> int | None:
        if not self.changes.hunks:
            return None
        is_nearer_next = self.is_gap(item) and 2 * part >= self.part_count(item)
        return max(0, min(item // 2 - 1 + is_nearer_next, len(self.changes.hunks) - 1))

    def line_number(self, item: int, part: int) -> int:
        """The line of the new version at, or nearest to, a part."""
        if self.is_gap(item):
            index = self.changes.unchanged(item // 2)[1] + self._gap_offset(item, part)
        elif self._is_hunk(item):
            removed, added = self._sizes(item)
            offset = part if self.side_by_side or part < removed else part - removed
            index = self.changes.hunks[item // 2 - 1].new_start + max(0, min(offset, added - 1))
        else:
            index = 0
        return max(1, min(index + 1, self.changes.new.line_count))

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> list[int]:
        """A gap is unfolded if a match is hidden in it."""
        old, new = self.changes.old, self.changes.new
        if self.is_gap(item):
            _, start, length = self.changes.unchanged(item // 2)
            found = [line - start for line in new.matching_lines(pattern, start, start + length)]
            if found and (fold := self.fold(item)):
                if not any(offset in fold for offset in found):
                    return [at - (len(fold) - 1) * (at > fold.start) for at in found]
                self.toggle(item)
            return found
        if not self._is_hunk(item):
            return []
        hunk = self.changes.hunks[item // 2 - 1]
        first_added = 0 if self.side_by_side else hunk.old_end - hunk.old_start
        removed = old.matching_lines(pattern, hunk.old_start, hunk.old_end)
        added = new.matching_lines(pattern, hunk.new_start, hunk.new_end)
        return sorted(
            {line - hunk.old_start for line in removed}
            | {line - hunk.new_start + first_added for line in added}
        )
