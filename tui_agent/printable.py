"""Text from models, files and commands, made fit to show: safe for a terminal, and short."""

import re
from collections.abc import Sequence

# Controls but tab and line feed, lone surrogates, and the marks that reorder or break a line.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def printable(text: str) -> str:
    """Replace each unsafe character with one visible character, so offsets still hold."""
    return _UNSAFE.sub(_picture, text)


def printable_line(text: str) -> str:
    """The same, for a path or a title that must stay on one line."""
    return printable(text).replace("\n", "␊").replace("\t", "␉")


def encodable(text: str) -> str:
    """Without lone surrogates, as in a file name that is not UTF-8: JSON and SQLite refuse them."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def fence_for(text: str) -> str:
    """A Markdown fence that nothing in `text` can close."""
    return "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))


def fenced(text: str) -> str:
    fence = fence_for(text)
    return f"{fence}text\n{text.rstrip()}\n{fence}"
