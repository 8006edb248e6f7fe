"""Syntax colours, one line at a time. Pygments is imported only by `load_language`."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from rich.style import Style

from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.quoting import Quoting, quoting_for
from tui_agent.ui.views.rows import PLAIN, Span, divide

if TYPE_CHECKING:
    from pygments.lexer import Lexer

LONGEST_COLOURED_LINE = 500  # some lexers take quadratic time
_PREFERRED = {"h": "c", "m": "objective-c", "pl": "perl", "txt": "text"}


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
