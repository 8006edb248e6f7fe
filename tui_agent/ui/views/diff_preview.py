"""What a tool call shows of its diffs. It is made off the event loop, and keeps no whole file."""

from collections.abc import Iterator, Sequence
from itertools import islice

from tui_agent.errors import TuiAgentError
from tui_agent.history.file_diff import FileDiff
from tui_agent.printable import counted
from tui_agent.ui.views.diff_rows import Entry, Remark
from tui_agent.ui.views.file_changes import FileChanges, hunk_length

SMALL_DIFF_LINES = 12
FOLDED_FILES, EXPANDED_FILES = 4, 200
EXPANDED_LINES = 2000


def preview(diffs: Sequence[FileDiff], expanded: bool) -> list[Entry]:
    try:
        return list(_entries(diffs, expanded))
    except TuiAgentError as error:
        return [Remark(f"Cannot show the changes: {error}", is_problem=True)]


def _entries(diffs: Sequence[FileDiff], expanded: bool) -> Iterator[Entry]:
    total = len(diffs)
    shown = min(total, EXPANDED_FILES if expanded else FOLDED_FILES)
    room = EXPANDED_LINES if expanded else SMALL_DIFF_LINES
    for index in range(shown):
        changes = FileChanges(diffs[index])
        size = changes.added + changes.removed
        yield changes.heading
        yield from changes.remarks if expanded or not changes.hunks else ()
        if size and (size <= room or expanded):
            lines = _lines(changes, context=3 if expanded else 1)
            entries = list(islice(lines, max(0, room) if expanded else None))
            room -= len(entries) if expanded else size
            yield from entries
            if next(lines, None):
                yield Remark("… the rest is in the diff view")
        elif size and total == 1:
            yield Remark(f"… {counted(size, 'changed line')}")
    if shown < total:
        yield Remark(f"… {counted(total - shown, 'more file')}")


def _lines(changes: FileChanges, context: int) -> Iterator[Entry]:
    for gap in range(len(changes.hunks) + 1):
        length = changes.unchanged(gap)[2]
        above, below = changes.context_of(gap, context)
        yield from (changes.context_line(gap, offset) for offset in range(above))
        if above + below < length and 0 < gap < len(changes.hunks):
            yield Remark("⋯".rjust(changes.digits))
        yield from (changes.context_line(gap, offset) for offset in range(length - below, length))
        for hunk in changes.hunks[gap : gap + 1]:
            yield from (changes.changed_line(hunk, offset) for offset in range(hunk_length(hunk)))
