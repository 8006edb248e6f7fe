"""One chunk of Markdown as rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rich.style import Style

from tui_agent.ui.views.markdown_inline import inline_lines, parser
from tui_agent.ui.views.markdown_table import table_rows
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import PLAIN, Row, Span, width_of, wrapped_rows

if TYPE_CHECKING:
    from markdown_it.token import Token

_UNDERLINE = Style(underline=True)


def code_rows(spans: Sequence[Span], indent: int, width: int, palette: Palette) -> list[Row]:
    gutter = [(" " * indent, PLAIN), (" ", palette.code_background)]
    return wrapped_rows(spans, width, gutter, gutter, fill=palette.code_background)


def prose_rows(source: str, indent: int, width: int, palette: Palette) -> list[Row]:
    markdown = parser()
    tokens: list[Token] = []
    markdown.block.parse(source, markdown, {}, tokens)
    return _Prose(indent, width, palette).lay_out(iter(tokens))


@dataclass
class _Container:
    """A quote or a list item: what goes before its first row, and before the others."""

    first: Span
    rest: Span
    style: Style
    started: bool = False


class _Prose:
    def __init__(self, indent: int, width: int, palette: Palette) -> None:
        self._width = width
        self._palette = palette
        self._rows: list[Row] = []
        margin = (" " * indent, PLAIN)
        self._containers = [_Container(margin, margin, PLAIN)]

    def lay_out(self, tokens: Iterator["Token"]) -> list[Row]:
        palette = self._palette
        for token in tokens:
            kind, style = token.type, self._containers[-1].style
            if kind == "paragraph_open":
                self._add_text(next(tokens).content, style, spaced=not token.hidden)
            elif kind == "heading_open":
                looks = {"h1": palette.heading + _UNDERLINE, "h2": palette.heading}
                self._add_text(next(tokens).content, looks.get(token.tag, palette.strong))
            elif kind == "list_item_open":
                self._open_item(token)
            elif kind == "blockquote_open":
                self._add([], spaced=True)
                bar = ("▎ ", palette.rule)
                self._containers.append(_Container(bar, bar, palette.muted))
            elif kind in ("list_item_close", "blockquote_close"):
                if not self._containers[-1].started:
                    self._add([Row()], spaced=False)
                self._containers.pop()
            elif kind in ("fence", "code_block"):
                self._add_code(token.content)
            elif kind == "hr":
                self._add([Row([("─" * self._room(), palette.rule)], source=token.markup)])
            elif kind == "table_open":
                self._add_table(tokens)
        return self._rows

    def _open_item(self, token: "Token") -> None:
        nested = any(container.rest[0] for container in self._containers)
        marker = f"{token.info}{token.markup} " if token.info else "◦ " if nested else "• "
        space = (" " * len(marker), PLAIN)
        style = self._containers[-1].style
        self._containers.append(_Container((marker, self._palette.accent), space, style))

    def _room(self) -> int:
        return self._width - width_of(container.rest for container in self._containers)

    def _add_text(self, source: str, style: Style, *, spaced: bool = True) -> None:
        lines, room = inline_lines(source, style, self._palette), self._room()
        self._add([row for line in lines for row in wrapped_rows(line, room)], spaced=spaced)

    def _add_code(self, code: str) -> None:
        lines, room = code.removesuffix("\n").split("\n"), self._room()
        self._add(
            [row for line in lines for row in code_rows([(line, PLAIN)], 0, room, self._palette)]
        )

    def _add_table(self, tokens: Iterator["Token"]) -> None:
        table: list[tuple[str, ...]] = []
        aligns: list[str] = []
        for token in tokens:
            if token.type == "inline":
                table[-1] += (token.content,)
            elif token.type == "tr_open":
                table.append(())
            elif token.type == "th_open":
                aligns.append(str(token.attrs.get("style", "")))
            elif token.type == "table_close":
                break
        self._add(table_rows(table, tuple(aligns), self._room(), self._palette))

    def _add(self, rows: Sequence[Row], *, spaced: bool = True) -> None:
        rest = [container.rest for container in self._containers]
        if spaced and self._containers[-1].started:
            self._rows.append(Row(gutter=rest))
        if rest == [("", PLAIN)]:
            self._rows += rows
        else:
            first = [each.rest if each.started else each.first for each in self._containers]
            for index, row in enumerate(rows):
                self._rows.append(replace(row, gutter=[*(rest if index else first), *row.gutter]))
        for container in self._containers if rows else ():
            container.started = True
