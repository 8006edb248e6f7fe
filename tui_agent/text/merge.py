"""A line-based three-way merge. It works on bytes, so encodings and line ends survive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tui_agent.text.decoding import TextFile, decode, is_binary, mark_of
from tui_agent.text.diff import Hunk, cautious_hunks, interleaved, lines_after_mark

_MARKERS = ("<<<<<<< the file as it is now", "=======", ">>>>>>> with the change applied")


@dataclass(frozen=True, slots=True)
class Clash:
    """Lines that the two sides changed differently. `line` is their place in `current`."""

    base: bytes
    current: bytes
    wanted: bytes
    line: int


@dataclass(frozen=True, slots=True)
class Merge:
    regions: tuple[bytes | Clash, ...]

    @property
    def clashes(self) -> tuple[Clash, ...]:
        return tuple(region for region in self.regions if isinstance(region, Clash))

    @property
    def clean(self) -> bool:
        return not self.clashes

    def result(self, take_wanted: Sequence[bool] = ()) -> bytes:
        """The merged file, given one choice for each clash."""
        if len(take_wanted) != len(self.clashes):
            raise ValueError(f"{len(self.clashes)} clashes, but {len(take_wanted)} choices.")
        choices = iter(take_wanted)
        return b"".join(
            (region.wanted if next(choices) else region.current)
            if isinstance(region, Clash)
            else region
            for region in self.regions
        )

    def with_markers(self) -> bytes:
        """Both sides of each clash between marker lines, for the user to settle in an editor."""
        current = self.result([False] * len(self.clashes))
        mark = mark_of(current)
        line_feed, crlf = "\n".encode(mark.encoding), "\r\n".encode(mark.encoding)
        line_end = crlf if 2 * current.count(crlf) > current.count(line_feed) else line_feed
        opening, middle, closing = (text.encode(mark.encoding) + line_end for text in _MARKERS)

        def ended(side: bytes) -> bytes:
            return side + line_end if side and not side.endswith(line_feed) else side

        pieces: list[bytes] = []
        for region in self.regions:
            if isinstance(region, bytes):
                pieces.append(region)
                continue
            ours, theirs = region.current, region.wanted
            if len(self.regions) == 1:
                # Only a clash over the whole file can hold a mark, or a second encoding.
                pieces.append(mark.prefix)
                ours, theirs = ours.removeprefix(mark.prefix), _spelled_like(ours, theirs)
            pieces += opening, ended(ours), middle, ended(theirs), closing
        return b"".join(pieces)


def merge(base: bytes, current: bytes, wanted: bytes) -> Merge:
    """Make the change from `base` to `wanted` in `current`, which has changes of its own."""
    if current == base:
        return Merge((wanted,))
    if wanted in (base, current):
        return Merge((current,))
    sides = (base, current, wanted)
    if any(map(is_binary, sides)) or not share_an_encoding(*sides):
        return Merge((Clash(base, current, wanted, 0),))

    mark = mark_of(current)
    regions: list[bytes | Clash] = []
    settled = [mark.prefix]
    for region in _regions(*map(lines_after_mark, sides)):
        if isinstance(region, Clash):
            regions += b"".join(settled), region
            settled = []
        else:
            settled.append(region)
    regions.append(b"".join(settled))
    return Merge(tuple(region for region in regions if region))


def _regions(
    base: list[bytes], current: list[bytes], wanted: list[bytes]
) -> Iterator[bytes | Clash]:
    done = current_shift = wanted_shift = 0
    # A merge that rests on one reading of repeated lines can make a shared change twice.
    stretches = _stretches(cautious_hunks(base, current), cautious_hunks(base, wanted))
    for start, end, ours, theirs in stretches:
        yield b"".join(base[done:start])
        done = end
        current_start, wanted_start = start + current_shift, start + wanted_shift
        if ours:
            current_shift = ours[-1].new_end - ours[-1].old_end
        if theirs:
            wanted_shift = theirs[-1].new_end - theirs[-1].old_end
        was = b"".join(base[start:end])
        now = b"".join(current[current_start : end + current_shift])
        goal = b"".join(wanted[wanted_start : end + wanted_shift])
        if now == was:
            yield goal
        elif goal in (was, now):
            yield now
        else:
            yield Clash(was, now, goal, current_start)
    yield b"".join(base[done:])


def _stretches(
    ours: list[Hunk], theirs: list[Hunk]
) -> Iterator[tuple[int, int, list[Hunk], list[Hunk]]]:
    """Spans of the base with each side's hunks in them. Hunks that touch share a span."""
    waiting = interleaved(ours, theirs)[::-1]
    while waiting:
        start = end = waiting[-1][0].old_start
        taken: tuple[list[Hunk], list[Hunk]] = [], []
        while waiting and waiting[-1][0].old_start <= end:
            hunk, side = waiting.pop()
            taken[side].append(hunk)
            end = max(end, hunk.old_end)
        yield start, end, *taken


def share_an_encoding(*sides: bytes) -> bool:
    """Whether lines of these can be mixed, as far as can be told without guessing."""
    marks = {mark_of(side) for side in sides}
    if len(marks) > 1:
        return False
    return marks.pop().wide or len({_is_utf8(side) for side in sides if not side.isascii()}) < 2


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _spelled_like(model: bytes, data: bytes) -> bytes:
    """`data` with no mark, in the encoding of `model`."""
    if is_binary(model) or is_binary(data) or share_an_encoding(model, data):
        return data.removeprefix(mark_of(data).prefix)
    return decode(data).encode(TextFile(model).encoding, "backslashreplace")
