"""Narrow an edit to the characters that it really changes, so the rest keep their bytes."""

import difflib
import io
from collections.abc import Iterator
from itertools import accumulate

Edit = tuple[int, int, str]


def narrowed(start: int, old: str, new: str) -> Iterator[Edit]:
    """Sorted edits that turn `old`, which lies at `start`, into `new`."""
    if "\n" not in old:
        yield _trimmed(start, old, new)
        return
    old_lines, new_lines = io.StringIO(old).readlines(), io.StringIO(new).readlines()
    offsets = list(accumulate(map(len, old_lines), initial=start))
    for old_start, old_end, new_start, new_end in _line_pairs(old_lines, new_lines):
        yield _trimmed(
            offsets[old_start],
            "".join(old_lines[old_start:old_end]),
            "".join(new_lines[new_start:new_end]),
        )


def _line_pairs(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Changed lines, one against one while both sides last, so that each keeps its own end."""
    matcher = difflib.SequenceMatcher(None, old, new)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        while old_end - old_start > 1 and new_end - new_start > 1:
            yield old_start, old_start + 1, new_start, new_start + 1
            old_start += 1
            new_start += 1
        yield old_start, old_end, new_start, new_end


def _trimmed(start: int, old: str, new: str) -> Edit:
    shorter = min(len(old), len(new))
    head = tail = 0
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return start + head, start + len(old) - tail, new[head : len(new) - tail]
