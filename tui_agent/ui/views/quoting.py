"""Whether a line of code starts inside a multi-line string or comment.

Pygments can only tell by lexing everything above, which takes seconds for a large file. Knowing
just the open quote lets any line be lexed alone.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping
from functools import cache

STRIDE = 2048

_DOUBLE = r'"(?:\\.|[^"\\\n])*"'
_SINGLE = r"'(?:\\.|[^'\\\n])*'"
_HASHED = rf"#[^\n]*|{_DOUBLE}|{_SINGLE}"
_SLASHED = rf"//[^\n]*|{_DOUBLE}|{_SINGLE}"

# Pygments aliases, their multi-line quotes, and one-line text in which those mean nothing.
_FAMILIES = (
    ("python cython toml elixir", {'"""': '"""', "'''": "'''"}, _HASHED),
    ("javascript typescript jsx tsx go", {"/*": "*/", "`": "`"}, _SLASHED),
    ("java kotlin scala swift csharp dart groovy", {"/*": "*/", '"""': '"""'}, _SLASHED),
    ("c cpp objective-c php css scss less protobuf", {"/*": "*/"}, _SLASHED),
    ("rust", {"/*": "*/", '"': '"'}, r"//[^\n]*|'\\?.'"),
    ("sql postgresql mysql", {"/*": "*/"}, rf"--[^\n]*|{_SINGLE}"),
    ("html xml vue", {"<!--": "-->"}, _DOUBLE),
)


class Quoting:
    def __init__(self, closers: Mapping[str, str], inert: str) -> None:
        self.closers = closers
        openers = "|".join(map(re.escape, closers))
        self._to_opener = re.compile(
            rf"""(?:[^"'`/#<-]+|(?!{openers})(?:{inert}|.))*({openers})?""", re.DOTALL
        )
        self._to_closer = {opener: _up_to(closer) for opener, closer in closers.items()}

    def open_after(self, opener: str, text: str, start: int, end: int) -> str:
        """The quote open at `end`, given the one open at `start`."""
        while True:
            pattern = self._to_closer[opener] if opener else self._to_opener
            match = pattern.match(text, start, end)
            if match is None or match[1] is None:
                return opener
            opener, start = "" if opener else match[1], match.end()


def _up_to(closer: str) -> re.Pattern[str]:
    escaped = r"\\.|" if closer[0] in "\"'`" else ""
    first, whole = re.escape(closer[0]), re.escape(closer)
    return re.compile(rf"(?:[^\\{first}]+|{escaped}(?!{whole}).)*({whole})?", re.DOTALL)


@cache
def quoting_for(alias: str) -> Quoting | None:
    for aliases, closers, inert in _FAMILIES:
        if alias in aliases.split():
            return Quoting(closers, inert)
    return None


class OpenQuotes:
    """Answers for any offset of one text, which may grow, scanning each stretch of it once."""

    def __init__(self, quoting: Quoting | None, start: int = 0) -> None:
        self._quoting = quoting
        self._offsets = [start]
        self._openers = [""]

    def at(self, text: str, offset: int) -> str:
        if self._quoting is None:
            return ""
        while (start := self._offsets[-1]) + STRIDE <= offset:
            end = text.rfind("\n", start, start + STRIDE) + 1 or start + STRIDE
            self._openers.append(self._quoting.open_after(self._openers[-1], text, start, end))
            self._offsets.append(end)
        known = bisect_right(self._offsets, offset) - 1
        return self._quoting.open_after(self._openers[known], text, self._offsets[known], offset)
