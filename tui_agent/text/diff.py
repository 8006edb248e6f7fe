"""The differences between two versions of a file, as hunks of lines."""

import io
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from tui_agent.text.align import changed_flags
from tui_agent.text.decoding import is_binary, mark_of

_BYTES_PER_BATCH = 1 << 16


@dataclass(frozen=True, slots=True)
class Hunk:
    """`old[old_start:old_end]` became `new[new_start:new_end]`. It holds no context."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their ends. Only a line feed ends one, and a mark stays in the first."""
    mark = mark_of(data)
    if mark.wide:
        return _split_wide(data, "\n".encode(mark.encoding))
    stream = io.BytesIO(data)
    lines: list[bytes] = []
    # In batches, so that a huge file never holds the GIL for long.
    while batch := stream.readlines(_BYTES_PER_BATCH):
        lines += batch
    return lines


def lines_after_mark(data: bytes) -> list[bytes]:
    """A byte-order mark belongs to the file and not to its first line, which may move."""
    lines = split_lines(data)
    lines[:1] = filter(None, [line.removeprefix(mark_of(data).prefix) for line in lines[:1]])
    return lines


def diff_lines(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """Hunks in order, with at least one unchanged line between any two."""
    return _hunks(old, new, *changed_flags(old, new))


def cautious_hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """Like `diff_lines`, but a hunk also covers lines whose partner is a matter of opinion.

    Among repeated lines, several diffs can be equally short. This takes a second one, with
    ties broken from the other end, and leaves out only the lines that both pair alike.
    """
    new_flags, old_flags = changed_flags(new[::-1], old[::-1])
    opinions = diff_lines(old, new), _hunks(old, new, old_flags[::-1], new_flags[::-1])
    hunks: list[Hunk] = []
    shifts = [0, 0]
    for hunk, opinion in interleaved(*opinions):
        joins = hunks and (hunk.old_start <= hunks[-1].old_end or shifts[0] != shifts[1])
        first = hunks.pop() if joins else hunk
        shifts[opinion] = hunk.new_end - hunk.old_end
        end = max(first.old_end, hunk.old_end)
        hunks.append(Hunk(first.old_start, end, first.new_start, end + shifts[opinion]))
    return hunks


def interleaved(*diffs: list[Hunk]) -> list[tuple[Hunk, int]]:
    """The hunks of several diffs of one old text, in its order, each with its diff's number."""
    numbered = [(hunk, number) for number, hunks in enumerate(diffs) for hunk in hunks]
    return sorted(numbered, key=lambda entry: entry[0].old_start)


def grouped(hunks: Iterable[Hunk], context: int = 3) -> list[list[Hunk]]:
    """Hunks gathered wherever their lines of context would touch."""
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * context:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def line_counts(old: bytes, new: bytes) -> tuple[int, int]:
    """Lines added and lines removed. A binary file has neither."""
    if is_binary(old) or is_binary(new):
        return 0, 0
    old_flags, new_flags = changed_flags(split_lines(old), split_lines(new))
    return new_flags.count(1), old_flags.count(1)


def revert_hunk(old: bytes, new: bytes, hunk: Hunk) -> bytes:
    """`new`, with one hunk of the diff of their lines put back as it is in `old`."""
    lines = split_lines(new)
    lines[hunk.new_start : hunk.new_end] = split_lines(old)[hunk.old_start : hunk.old_end]
    return b"".join(lines)


def _split_wide(data: bytes, line_feed: bytes) -> list[bytes]:
    lines: list[bytes] = []
    start = 0
    found = data.find(line_feed)
    while found >= 0:
        # The same bytes can also straddle two other characters.
        if found % len(line_feed) == 0:
            lines.append(data[start : found + len(line_feed)])
            start = found + len(line_feed)
        found = data.find(line_feed, found + 1)
    if start < len(data):
        lines.append(data[start:])
    return lines


def _hunks(
    old: Sequence[Hashable], new: Sequence[Hashable], old_flags: bytearray, new_flags: bytearray
) -> list[Hunk]:
    # A last unchanged entry ends every run, so no search for the end of one can miss.
    old_flags.append(0)
    new_flags.append(0)
    old_runs = _slide(old, old_flags, _runs(new_flags))
    new_runs = _slide(new, new_flags, old_runs)

    hunks: list[Hunk] = []
    removed = added = 0
    for kept in sorted(old_runs | new_runs):
        old_start, new_start = kept + removed, kept + added
        removed += old_runs.get(kept, 0)
        added += new_runs.get(kept, 0)
        hunks.append(Hunk(old_start, kept + removed, new_start, kept + added))
    return hunks


def _runs(flags: bytearray) -> dict[int, int]:
    """The length of each run of changed lines, by the number of unchanged lines above it.

    Both sides have the same unchanged lines, so runs with the same key make up one hunk.
    """
    runs: dict[int, int] = {}
    changed = end = 0
    while (start := flags.find(1, end)) >= 0:
        end = flags.find(0, start)
        runs[start - changed] = end - start
        changed += end - start
    return runs


def _slide(lines: Sequence[Hashable], flags: bytearray, facing: dict[int, int]) -> dict[int, int]:
    """Settle runs that repeated lines would let sit in several places, and return all runs.

    A run joins any other that it can reach. It then rests opposite one of the other side's
    runs if it can, so that the two read as a replacement, and otherwise as low as possible.
    """
    total = len(lines)
    changed = end = 0
    while (start := flags.find(1, end)) >= 0:
        end = flags.find(0, start)
        size = 0
        while size != end - start:
            size = end - start
            while start and lines[start - 1] == lines[end - 1]:
                start, end = start - 1, end - 1
                flags[start], flags[end] = 1, 0
                top = flags.rfind(0, 0, start) + 1
                changed -= start - top
                start = top
            highest = start
            while end < total and lines[start] == lines[end]:
                flags[start], flags[end] = 0, 1
                start, end = start + 1, flags.find(0, end)
        if highest < start:
            places = range(start, highest - 1, -1)
            rest = next((place for place in places if place - changed in facing), start)
            flags[start:end] = bytes(size)
            flags[rest : rest + size] = b"\1" * size
        changed += size
    return _runs(flags)
