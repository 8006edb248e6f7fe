"""Bytes as text, and edits to that text as the smallest change to those bytes."""

import codecs
import io
import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tui_agent.errors import TuiAgentError
from tui_agent.text.align import changed_flags

Edit = tuple[int, int, str]


class ByteOrderMark(NamedTuple):
    """`encoding` spells ASCII, such as a line feed, the way a file with this prefix does."""

    prefix: bytes
    encoding: str

    @property
    def wide(self) -> bool:
        return self.encoding != "utf-8"


# The little-endian UTF-32 mark starts with the UTF-16 one, so it is tried first.
_MARKS = (
    ByteOrderMark(codecs.BOM_UTF32_LE, "utf-32le"),
    ByteOrderMark(codecs.BOM_UTF32_BE, "utf-32be"),
    ByteOrderMark(codecs.BOM_UTF16_LE, "utf-16le"),
    ByteOrderMark(codecs.BOM_UTF16_BE, "utf-16be"),
    ByteOrderMark(codecs.BOM_UTF8, "utf-8"),
    ByteOrderMark(b"", "utf-8"),
)


def mark_of(data: bytes) -> ByteOrderMark:
    return next(mark for mark in _MARKS if data.startswith(mark.prefix))


# Never believed from a guess or an XML declaration: in these (wide Unicode, EBCDIC), ASCII
# is not ASCII, so a wrong one garbles the whole file. Only a byte-order mark can vouch for one.
_NOT_ASCII_BASED = frozenset(
    [f"utf{dash}{bits}{order}" for dash in ("", "-") for bits in (16, 32)
     for order in ("", "le", "be", "-le", "-be")]
    + ["cp037", "cp273", "cp424", "cp500", "cp875", "cp1026", "cp1140"]
)  # fmt: skip
_CHARACTERS_PER_STEP = 2048
_MAX_BYTES_PER_CHARACTER = 4

# It warns on stderr about every empty or undecodable file, which would tear the screen.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class BinaryFile(TuiAgentError):
    def __init__(self) -> None:
        super().__init__("The file is binary, not text.")


class Unencodable(TuiAgentError):
    def __init__(self, character: str, encoding: str) -> None:
        super().__init__(
            f"The character {character!r} (U+{ord(character):04X}) cannot be written in {encoding}."
        )


class UnsafeEdit(TuiAgentError):
    def __init__(self, encoding: str) -> None:
        super().__init__(
            f"This edit cannot be made in {encoding} without changing the text around it. "
            "Replace a longer span, or write the whole file."
        )


def decode(data: bytes) -> str:
    """Text for display: no byte-order mark, and line ends as they are."""
    return _detect(data)[0]


def is_binary(data: bytes) -> bool:
    """Whether the text has a NUL. Zero bytes are part of other characters only after a mark."""
    mark = mark_of(data)
    if not mark.wide:
        return b"\0" in data
    try:
        return "\0" in data.decode(mark.encoding)
    except UnicodeDecodeError:
        return True


def encode_new(text: str) -> bytes:
    return _encode(text, "utf-8")


class TextFile:
    """A file's bytes and `text`, the view of them with no mark and with line feeds as ends."""

    def __init__(self, data: bytes) -> None:
        if is_binary(data):
            raise BinaryFile
        self._data = data
        self._mark = mark_of(data).prefix
        self._decoded, self.encoding = _detect(data)
        self.text = self._decoded.replace("\r\n", "\n")

        crlf_count = len(self._decoded) - len(self.text)
        mostly_crlf = crlf_count > 0 and 2 * crlf_count > self.text.count("\n")
        self._line_end = "\r\n" if mostly_crlf else "\n"
        # Beside line feeds a lone CR is content, as in a log with a progress bar.
        if "\n" not in self.text and "\r" in self.text:
            self.text, self._line_end = self.text.replace("\r", "\n"), "\r"

    def as_seen(self, text: str) -> str:
        """A piece of the file as `text` has it, whichever line ends it was given with."""
        text = text.replace("\r\n", "\n")
        return text.replace("\r", "\n") if self._line_end == "\r" else text

    def splice(self, edits: Sequence[Edit]) -> bytes:
        """Apply sorted, disjoint `(start, end, new_text)` spans of `text`. Other bytes stay."""
        pieces: list[bytes] = []
        intended: list[str] = []
        kept_from = offset = index = 0
        position = len(self._mark)
        for start, end, new in self._changes(edits):
            start_index = self._index_after(index, start - offset)
            end_index = self._index_after(start_index, end - start)
            cut = self._position_after(position, index, start_index)
            pieces += self._data[kept_from:cut], _encode(new, self.encoding)
            intended += self._decoded[index:start_index], new
            kept_from = position = self._position_after(cut, start_index, end_index)
            offset, index = end, end_index
        result = b"".join([*pieces, memoryview(self._data)[kept_from:]])

        # Shift states and stray bytes can make an edit change how its neighbours read.
        intended.append(self._decoded[index:])
        if self._read(result, len(self._mark), len(result)) != "".join(intended):
            raise UnsafeEdit(self.encoding)
        return result

    def rewrite(self, text: str) -> bytes:
        """Whole new content, in this file's encoding, mark and usual line end."""
        return self._mark + _encode(self._with_line_ends(self._plain(text)), self.encoding)

    def _changes(self, edits: Sequence[Edit]) -> Iterator[Edit]:
        reached = 0
        for start, end, new in edits:
            if not reached <= start <= end <= len(self.text):
                raise ValueError("Edits must be sorted, disjoint and inside the text.")
            reached = end
            old = self.text[start:end]
            # CR CR LF is shown as CR LF. There, a CR in the new text is content to keep.
            wanted = new if "\r\n" in old else self._plain(new)
            for change_start, change_end, change in narrowed(start, old, wanted):
                yield change_start, change_end, self._with_line_ends(change)

    def _plain(self, text: str) -> str:
        # A file with no line end yet has no usual one, so the new text decides.
        return text.replace("\r\n", "\n") if "\r\n" in text and "\n" in self.text else text

    def _with_line_ends(self, text: str) -> str:
        return text.replace("\n", self._line_end)

    def _index_after(self, index: int, count: int) -> int:
        """The index in the decoded text that is `count` characters of `text` past `index`."""
        while count:
            end = index + count
            index, count = end, self._decoded.count("\r\n", index, end + 1)
        return index

    def _position_after(self, position: int, start: int, end: int) -> int:
        """Where the bytes of the decoded characters `start:end`, found at `position`, stop."""
        while start < end:
            piece = self._decoded[start : min(start + _CHARACTERS_PER_STEP, end)]
            encoded = piece.encode(self.encoding, "replace")
            if self._data.startswith(encoded, position):
                position += len(encoded)
            else:
                position = self._search_end(position, len(piece))
            start += len(piece)
        return position

    def _search_end(self, position: int, count: int) -> int:
        """For bytes that do not round-trip: the longest run that reads as `count` characters."""
        limit = min(position + count * _MAX_BYTES_PER_CHARACTER, len(self._data))
        ends = range(position, limit + 1)
        fitting = bisect_right(
            ends, count, key=lambda end: len(self._read(self._data, position, end))
        )
        return ends[fitting - 1]

    def _read(self, data: bytes, start: int, end: int) -> str:
        return str(memoryview(data)[start:end], self.encoding, "replace")


def _detect(data: bytes) -> tuple[str, str]:
    """The text and the name of its encoding."""
    mark = mark_of(data)
    if data == mark.prefix:
        return "", mark.encoding

    from bs4 import UnicodeDammit

    found = UnicodeDammit(
        data, user_encodings=["utf-8"], exclude_encodings=_NOT_ASCII_BASED - {mark.encoding}
    )
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def _encode(text: str, encoding: str) -> bytes:
    try:
        data = text.encode(encoding)
    except UnicodeEncodeError as error:
        raise Unencodable(text[error.start], encoding) from None
    # Some codecs write a look-alike without complaint, as Shift JIS turns ¥ into a backslash.
    written = data.decode(encoding, "replace")
    if written != text:
        lost = (wanted for wanted, got in zip(text, written, strict=False) if wanted != got)
        raise Unencodable(next(lost, text[-1]), encoding)
    return data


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
