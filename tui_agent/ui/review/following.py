"""Where the cursor and the selection are in a later diff of the same file."""

from bisect import bisect_right
from typing import NamedTuple

from tui_agent.session.review import Lines
from tui_agent.text.diff import diff_lines, lines_after_mark
from tui_agent.ui.review.document import ReviewOutline


class Place(NamedTuple):
    cursor: int
    anchor: int | None  # where the selection starts
    is_same: bool  # whether a key would still act on what the user chose


class _Side:
    """One side of a diff, from one version to the next."""

    def __init__(self, then: bytes, now: bytes) -> None:
        self._hunks = [] if then == now else diff_lines(*map(lines_after_mark, (then, now)))

    def find(self, line: int) -> tuple[int, bool]:
        """The line, or else the nearest to where it was, and whether it is the line."""
        if not (above := bisect_right(self._hunks, line, key=lambda hunk: hunk.old_start)):
            return line, True
        hunk = self._hunks[above - 1]
        if line >= hunk.old_end:
            return line + hunk.new_end - hunk.old_end, True
        last = max(hunk.new_start, hunk.new_end - 1)
        return min(hunk.new_start + line - hunk.old_start, last), False

    def survivors(self, lines: frozenset[int]) -> frozenset[int]:
        return frozenset(line for line, is_kept in map(self.find, lines) if is_kept)


def followed(was: ReviewOutline, now: ReviewOutline, cursor: int, anchor: int | None) -> Place:
    if now is was:
        return Place(cursor, anchor, True)
    then, diff = was.file.diff, now.file.diff
    olds, news = _Side(then.old, diff.old), _Side(then.new, diff.new)

    def find(part: int) -> tuple[int, bool]:
        if was.is_heading(part):
            return 0, True
        if was.is_fold(part):
            above = was.shown(part - 1).new
            return now.part_of(news.find(0 if above is None else above + 1)[0]), True
        old, new, _ = was.shown(part)
        line, is_kept = olds.find(old or 0) if new is None else news.find(new)
        return now.part_of(line, is_old=new is None, unfolding=is_kept), is_kept

    if anchor is not None:
        find(anchor)  # what either end unfolds moves the other
    there, is_kept = find(cursor)
    start = None if anchor is None else find(anchor)[0]
    chosen, target = _target(was, cursor, anchor), _target(now, there, start)
    left = Lines(olds.survivors(chosen.removed), news.survivors(chosen.added))
    if anchor is not None:
        return Place(there, start, len(left) == len(chosen) and left == target)
    is_same_hunk = was.is_heading(cursor) or len(left - target) < len(left)
    return Place(there, None, is_kept and is_same_hunk)


def _target(outline: ReviewOutline, cursor: int, anchor: int | None) -> Lines:
    if anchor is not None:
        return outline.changed_lines(range(min(cursor, anchor), max(cursor, anchor) + 1))
    hunk = outline.nearest_hunk(cursor)
    return Lines() if hunk is None else Lines.of([outline.changes.hunks[hunk]])
