"""Which items of two sequences fall outside a long subsequence common to both.

rapidfuzz finds the longest one, but in time and memory that grow with the product of the
lengths, and it holds the GIL meanwhile. So long inputs are first cut where they surely match.
Work on a whole input is either a Python loop or done in batches, which lets other threads run.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count, pairwise

_BATCH = 8192
_EXACT_AREA = 6000 * 6000  # about 3 ms and 5 MB in rapidfuzz
_PIECE = 500
_WINDOW = 2000
_SAMPLE_STRIDE = 32
_ORDER_SAMPLES = 1024

_Pair = tuple[int, int]


def changed_flags(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[bytearray, bytearray]:
    """One byte for each item of each side: 1 if it has no partner on the other."""
    head, tail = _common_ends(old, new)
    old_span, new_span = range(head, len(old) - tail), range(head, len(new) - tail)
    before, after = bytearray(head), bytearray(tail)
    if _is_shuffled(old, old_span, new, new_span):
        return before + b"\1" * len(old_span) + after, before + b"\1" * len(new_span) + after

    # Numbers compare exactly, where rapidfuzz would trust hashes. An item that only one side
    # has can match nothing, and leaving those out makes most diffs trivial.
    numbers: dict[Hashable, int] = {}
    fresh = count(1)
    old_numbers: list[int] = []
    for batch in _batches(old, old_span):
        old_numbers += map(numbers.setdefault, batch, fresh)
    new_numbers: list[int | None] = []
    in_new: set[int | None] = set()
    for batch in _batches(new, new_span):
        found = list(map(numbers.get, batch))
        new_numbers += found
        in_new.update(found)
    old_flags = bytearray([number not in in_new for number in old_numbers])
    new_flags = bytearray([number is None for number in new_numbers])

    old_shared = [number for number in old_numbers if number in in_new]
    new_shared = [number for number in new_numbers if number]
    if old_shared != new_shared:
        old_places, new_places = _unflagged(old_flags), _unflagged(new_flags)
        for is_old, place in _unmatched(old_shared, new_shared, len(in_new)):
            if is_old:
                old_flags[old_places[place]] = 1
            else:
                new_flags[new_places[place]] = 1
    return before + old_flags + after, before + new_flags + after


def _common_ends(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    shorter = min(len(old), len(new))
    head = tail = 0
    for step in (_BATCH, 64, 1):
        while head + step <= shorter and old[head : head + step] == new[head : head + step]:
            head += step
    for step in (_BATCH, 64, 1):
        while head + tail + step <= shorter and (
            old[-tail - step : -tail or None] == new[-tail - step : -tail or None]
        ):
            tail += step
    return head, tail


def _is_shuffled(
    old: Sequence[Hashable], old_span: range, new: Sequence[Hashable], new_span: range
) -> bool:
    """As after a sort. Seeking the few items that happen to be in order would take seconds."""
    if min(len(old_span), len(new_span)) < _SAMPLE_STRIDE * _ORDER_SAMPLES:
        return False
    sampled = {old[at]: at for at in old_span[:: len(old_span) // _ORDER_SAMPLES]}
    found: dict[int, int | None] = {}
    for start, batch in zip(new_span[::_BATCH], _batches(new, new_span), strict=True):
        for at in compress(count(start), map(sampled.__contains__, batch)):
            old_at = sampled[new[at]]
            found[old_at] = None if old_at in found else at
    points = sorted((old_at, at) for old_at, at in found.items() if at is not None)
    return len(points) > _ORDER_SAMPLES // 2 and len(_longest_chain(points)) < len(points) // 10


def _batches(items: Sequence[Hashable], span: range) -> Iterator[Sequence[Hashable]]:
    return (items[start : min(start + _BATCH, span.stop)] for start in span[::_BATCH])


def _unflagged(flags: bytearray) -> list[int]:
    return list(compress(count(), flags.translate(bytes.maketrans(b"\0\1", b"\1\0"))))


def _unmatched(old: list[int], new: list[int], variety: int) -> Iterator[tuple[bool, int]]:
    """For each item with no partner: whether it is in `old`, and its place there or in `new`."""
    from rapidfuzz.distance import LCSseq

    cuts = _cuts(old, new, variety) if len(old) * len(new) > _EXACT_AREA else []
    for (old_at, new_at), (old_end, new_end) in pairwise([(0, 0), *cuts, (len(old), len(new))]):
        # A piece that is still too large has no landmarks: move a window along it.
        while old_at < old_end or new_at < new_end:
            old_size, new_size = old_end - old_at, new_end - new_at
            exact = old_size * new_size <= _EXACT_AREA
            if not exact:
                scale = _WINDOW / max(old_size, new_size)
                old_size, new_size = math.ceil(old_size * scale), math.ceil(new_size * scale)
            # From new to old, rapidfuzz breaks ties more often as git does.
            window = new[new_at : new_at + new_size], old[old_at : old_at + old_size]
            for edit in LCSseq.editops(*window):
                old_offset, new_offset = edit.dest_pos, edit.src_pos
                # A window's far corner is arbitrary, so only its near half is believed.
                if not exact and max(old_offset, new_offset) > _WINDOW // 2:
                    old_size, new_size = old_offset, new_offset
                    break
                is_old = edit.tag == "insert"
                yield is_old, old_at + old_offset if is_old else new_at + new_offset
            old_at += old_size
            new_at += new_size


def _cuts(old: list[int], new: list[int], variety: int) -> list[_Pair]:
    """Landmarks far enough apart that the pieces between them are worth a call each."""
    cuts = [(0, 0)]
    for point in _longest_chain(_landmarks(old, new, variety)):
        if point[0] - cuts[-1][0] >= _PIECE:
            cuts.append(point)
    return cuts[1:]


def _landmarks(old: list[int], new: list[int], variety: int) -> list[_Pair]:
    """Places of sampled runs of `old` that occur just once in `new`, in the order of `old`."""
    # The fewer different items there are, the longer a run must be to mean something.
    length = math.ceil(math.log(len(old) * len(new), max(variety, 2)))
    old_bytes, new_bytes = array("I", old).tobytes(), array("I", new).tobytes()
    unit = array("I").itemsize
    width = length * unit

    sampled: dict[bytes, int | None] = {}
    for at in range(0, len(old_bytes) - width + 1, _SAMPLE_STRIDE * unit):
        run = old_bytes[at : at + width]
        sampled[run] = None if run in sampled else at // unit
    unique = {run: at for run, at in sampled.items() if at is not None}
    if not unique:
        return []
    first_items = {old[at] for at in unique.values()}
    found: dict[int, int | None] = {}
    for new_at, item in enumerate(new):
        if item in first_items:
            old_at = unique.get(new_bytes[new_at * unit : new_at * unit + width])
            if old_at is not None:
                found[old_at] = None if old_at in found else new_at
    return sorted((old_at, new_at) for old_at, new_at in found.items() if new_at is not None)


def _longest_chain(points: list[_Pair]) -> list[_Pair]:
    """The most points that are in order on both sides, which drops those of moved blocks."""
    lowest_ends: list[int] = []
    lengths: list[int] = []
    for _, new_at in points:
        length = bisect_left(lowest_ends, new_at)
        lowest_ends[length : length + 1] = [new_at]
        lengths.append(length)
    chain: list[_Pair] = []
    for point, length in zip(reversed(points), reversed(lengths), strict=True):
        if length == len(lowest_ends) - len(chain) - 1:
            chain.append(point)
    return chain[::-1]
