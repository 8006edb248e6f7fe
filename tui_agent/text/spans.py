"""Spans of a text. An edit is narrowed to what it really changes, so the rest keep their bytes."""

import io
from collections.abc import Iterable, Iterator

from tui_agent.text.align import changed_flags

Edit = tuple[int, int, str]


def applied(text: str, edits: Iterable[Edit]) -> str:
    """`edits` are sorted, and do not overlap."""
    pieces, kept_from = [], 0
    for start, end, new in edits:
        pieces += [text[kept_from:start], new]
        kept_from = end
    return "".join([*pieces, text[kept_from:]])


def excerpt(line: str, column: int, width: int) -> str:
    """A long line, cut to what is around `column`."""
    start = max(0, min(column - width // 3, len(line) - width))
    return f"{'…' * (start > 0)}{line[start : start + width]}{'…' * (start + width < len(line))}"


def narrowed(start: int, old: str, new: str) -> Iterator[Edit]:
    """Sorted edits that turn `old`, which lies at `start`, into `new`."""
    if "\n" not in old:
        yield _trimmed(start, old, new)
        return
    old_lines, new_lines = list(io.StringIO(old)), list(io.StringIO(new))
    old_flags, new_flags = changed_flags(old_lines, new_lines)
    new_at = 0
    for line, changed in zip(old_lines, old_flags, strict=True):
        if not changed:
            kept_at = new_flags.index(0, new_at)
            if new_at < kept_at:
                yield start, start, "".join(new_lines[new_at:kept_at])
            new_at = kept_at + 1
        elif new_at < len(new_lines) and new_flags[new_at]:
            # Changed lines pair up one by one, so that each keeps its own line end.
            yield _trimmed(start, line, new_lines[new_at])
            new_at += 1
        else:
            yield start, start + len(line), ""
        start += len(line)
    if new_at < len(new_lines):
        yield start, start, "".join(new_lines[new_at:])


def _trimmed(start: int, old: str, new: str) -> Edit:
    shorter = min(len(old), len(new))
    head = tail = 0
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return start + head, start + len(old) - tail, new[head : len(new) - tail]
