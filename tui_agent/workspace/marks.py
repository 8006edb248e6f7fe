"""Byte-order marks: what the first bytes of a file say about the rest."""

import codecs
from typing import NamedTuple


class Mark(NamedTuple):
    """`encoding` spells ASCII, such as a line feed, the way a file with this prefix does."""

    prefix: bytes
    encoding: str

    @property
    def wide(self) -> bool:
        return self.encoding != "utf-8"


# The little-endian UTF-32 mark starts with the UTF-16 one, so it is tried first.
_MARKS = (
    Mark(codecs.BOM_UTF32_LE, "utf-32le"),
    Mark(codecs.BOM_UTF32_BE, "utf-32be"),
    Mark(codecs.BOM_UTF16_LE, "utf-16le"),
    Mark(codecs.BOM_UTF16_BE, "utf-16be"),
    Mark(codecs.BOM_UTF8, "utf-8"),
    Mark(b"", "utf-8"),
)


def mark_of(data: bytes) -> Mark:
    return next(mark for mark in _MARKS if data.startswith(mark.prefix))
