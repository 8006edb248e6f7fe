"""Syntax colours, one line at a time. Pygments is imported only by `load_language`."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from rich.style import Style

from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Span, divide

if TYPE_CHECKING:
    from pygments.lexer import Lexer

STRIDE = 2048
LONGEST_COLOURED_LINE = 500  # some lexers take quadratic time
_PREFERRED = {"h": "c", "m": "objective-c", "pl": "perl", "txt": "text"}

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


@dataclass(frozen=True, eq=False)
class Language:
    lexer: "Lexer | None" = None
    quoting: Quoting | None = None

    def colour(self, line: str, opener: str, palette: Palette) -> list[Span]:
        """`opener` is the quote that is open where the line starts, if any."""
        if self.lexer is None or len(line) > LONGEST_COLOURED_LINE:
            return [(line, PLAIN)]
        before, after = opener and f"{opener} ", ""
        if self.quoting and (unclosed := self.quoting.open_after(opener, line, 0, len(line))):
            after = f" {self.quoting.closers[unclosed]}"
        whole = f"{before}{line}{after}\n"
        styles = _token_styles(palette)
        spans: list[Span] = []
        start = end = 0
        current = PLAIN
        for _, token, text in self.lexer.get_tokens_unprocessed(whole):
            if (style := styles[token]) is not current and not text.isspace():
                if end:
                    spans.append((whole[start:end], current))
                start, current = end, style
            end += len(text)
        spans.append((whole[start:], current))
        return divide(spans, [len(before), len(before) + len(line)])[1]


PLAIN_TEXT = Language()
_loaded = {"": PLAIN_TEXT}


class _TokenStyles(dict[tuple[str, ...], Style]):
    def __init__(self, palette: Palette) -> None:
        self._syntax = palette.syntax

    def __missing__(self, token: tuple[str, ...]) -> Style:
        self[token] = self._syntax.get(".".join(token)) or (self[token[:-1]] if token else PLAIN)
        return self[token]


_token_styles = cache(_TokenStyles)


def loaded_language(name: str) -> Language | None:
    """What `load_language` gave for `name`, if it has been called."""
    return _loaded.get(name)


def load_language(name: str) -> Language:
    """By alias, extension or file name. The first use of a lexer is too slow for the event loop."""
    if name not in _loaded:
        known = _lexer_names()
        found = known.get(name.lower()) or known.get(name.rpartition(".")[2].lower())
        if found is None:
            _loaded[name] = PLAIN_TEXT
        else:
            _loaded[name] = _language(*found)
    return _loaded[name]


@cache
def _language(module: str, class_name: str) -> Language:
    lexer = getattr(import_module(module), class_name)(startinline=True)
    return Language(lexer, quoting_for(lexer.aliases[0]) if lexer.aliases else None)


@cache
def _lexer_names() -> dict[str, tuple[str, str]]:
    """Pygments' own look-ups scan every installed package for plugins."""
    lexers = import_module("pygments.lexers").LEXERS
    names: dict[str, tuple[str, str]] = {}
    for class_name, (module, _, aliases, patterns, _) in lexers.items():
        names.update(dict.fromkeys(aliases, (module, class_name)))
        for pattern in patterns:
            names.setdefault(pattern.removeprefix("*.").lower(), (module, class_name))
    return names | {extension: names[alias] for extension, alias in _PREFERRED.items()}
