"""Which words differ between a line and the one that replaced it."""

import re
from collections.abc import Iterable
from itertools import accumulate

Ranges = list[tuple[int, int]]

LEAST_IN_COMMON = 0.4  # below this share, marking words is only noise

# Scripts without spaces change character by character.
_WORD = re.compile(r"[^\W\u2e80-\U0010ffff]+|\s+|.")


def changed_words(line: str, candidates: Iterable[str], *, is_old: bool) -> Ranges:
    """Ranges of `line` that the most similar of `candidates` lacks."""
    compared = [_compare(line, other, is_old) for other in candidates]
    share, ranges = max(compared, default=(0.0, []))
    return ranges if share >= LEAST_IN_COMMON else []


def _compare(line: str, other: str, is_old: bool) -> tuple[float, Ranges]:
    from tui_agent.history.diff import diff_lines

    words, others = _WORD.findall(line), _WORD.findall(other)
    # Always old against new, so that both lines of a pair get the same alignment.
    if is_old:
        changed = [(hunk.old_start, hunk.old_end) for hunk in diff_lines(words, others)]
    else:
        changed = [(hunk.new_start, hunk.new_end) for hunk in diff_lines(others, words)]
    offsets = [0, *accumulate(map(len, words))]
    ranges: Ranges = []
    common = len(line.strip())
    for first, last in changed:
        start, end = offsets[first], offsets[last]
        common -= len(line[start:end].strip())
        if ranges and line[ranges[-1][1] : start].isspace():
            start = ranges.pop()[0]
        if start < end:
            ranges.append((start, end))
    total = len(line.strip()) + len(other.strip())
    return 2 * common / total if total else 1.0, ranges
