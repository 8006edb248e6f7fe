"""One chunk of Markdown as rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.style import Style

from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, clip, width_of, wrap, wrapped_rows

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MARKUP = re.compile(r"[\n\\`*_~\[<&]")
# Most chunks: one line that can only be a paragraph, or a bullet with one.
_PLAIN_LINE = re.compile(r"([-*+] )?((?:\*\*|`)?[^\W\d_].*)\n?")
_EMPHASES = {
    "strong_open": Style(bold=True),
    "em_open": Style(italic=True),
    "s_open": Style(strike=True),
}
_UNDERLINE = Style(underline=True)
NARROWEST_COLUMN = 6
DIVIDER = " │ "

Cells = tuple[str, ...]


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML and link definitions stay visible as text: nothing a model wrote may vanish.
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    markdown.disable(["reference", "html_block", "html_inline"])
    markdown.parse("*Compile* the rules before another thread can use them.")
    return markdown


@lru_cache(maxsize=256)
def inline_lines(source: str, style: Style, palette: Palette) -> list[list[Span]]:
    """One list of spans for each line. Models mean their line breaks, so these are kept."""
    if not _MARKUP.search(source):
        return [[(source, style)]]
    markdown = parser()
    lines: list[list[Span]] = [[]]
    styles = [style]
    address = ""
    for token in markdown.inline.parse(source, markdown, {}, []):
        kind = token.type
        if kind in _EMPHASES:
            styles.append(styles[-1] + _EMPHASES[kind])
        elif kind == "link_open":
            styles.append(styles[-1] + palette.link)
            address = "" if token.markup == "autolink" else str(token.attrs["href"])
        elif token.nesting < 0:
            styles.pop()
            if kind == "link_close":
                lines[-1] += _address(address, lines[-1], palette)
        elif kind in ("softbreak", "hardbreak"):
            lines.append([])
        elif kind == "code_inline":
            lines[-1].append((token.content, styles[-1] + palette.inline_code))
        elif kind == "image":
            lines[-1].append((token.content or "image", styles[-1] + palette.link))
            lines[-1] += _address(str(token.attrs["src"]), lines[-1], palette)
        elif token.content:
            lines[-1].append((token.content, styles[-1]))
    return lines


def _address(address: str, line: list[Span], palette: Palette) -> list[Span]:
    address = parser().normalizeLinkText(address)
    is_label = bool(line) and line[-1][0] == address
    return [(f" ({address})", palette.muted)] if address and not is_label else []


def table_rows(table: Sequence[Cells], aligns: Cells, width: int, palette: Palette) -> list[Row]:
    """The first of `table` is its header."""
    styles = [palette.strong] + [PLAIN] * (len(table) - 1)
    natural = [_cell_widths(cells, palette) for cells in table]
    wanted = [max(1, *column) for column in zip(*natural, strict=True)]
    widths = _share(wanted, width - len(DIVIDER) * (len(wanted) - 1))
    if any(got < min(want, NARROWEST_COLUMN) for got, want in zip(widths, wanted, strict=True)):
        return _records(table, width, palette)
    rows = [
        _record_rows(cells, widths, aligns, style, palette)
        for cells, style in zip(table, styles, strict=True)
    ]
    rule = [("─┼─".join("─" * column for column in widths), palette.rule)]
    # Once cells wrap, only a rule tells where one record ends.
    ruled = len(rows) - 1 if any(len(record) > 1 for record in rows[1:]) else 1
    for index in range(ruled):
        rows[index] = (*rows[index], Row(rule, continues=True, source=""))
    return [row for record in rows for row in record]


@lru_cache(maxsize=128)
def _cell_widths(cells: Cells, palette: Palette) -> list[int]:
    return [width_of(inline_lines(cell, PLAIN, palette)[0]) for cell in cells]


def _share(wanted: Sequence[int], room: int) -> tuple[int, ...]:
    """Narrow columns get all they want, and wide ones split the rest."""
    widths = list(wanted)
    for served, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - served))
        room -= widths[index]
    return tuple(widths)


@lru_cache(maxsize=128)
def _record_rows(
    cells: Cells, widths: tuple[int, ...], aligns: Cells, style: Style, palette: Palette
) -> tuple[Row, ...]:
    columns = [
        wrap(inline_lines(cell, style, palette)[0], width)
        for cell, width in zip(cells, widths, strict=True)
    ]
    rows: list[Row] = []
    for pieces in zip_longest(*columns):
        body: list[Span] = []
        for piece, width, align in zip(pieces, widths, aligns, strict=True):
            body += [(DIVIDER, palette.rule), *_aligned(clip(piece or [], width), width, align)]
        source = "" if rows else f"| {' | '.join(cells)} |"
        rows.append(Row(body[1:], continues=bool(rows), source=source))
    return tuple(rows)


def _aligned(spans: Sequence[Span], width: int, align: str) -> list[Span]:
    spare = width - width_of(spans)
    left = spare if align.endswith("right") else spare // 2 if align.endswith("center") else 0
    return [(" " * left, PLAIN), *spans, (" " * (spare - left), PLAIN)]


def _records(table: Sequence[Cells], width: int, palette: Palette) -> list[Row]:
    """With too many columns for the width, each cell gets a line after its heading."""
    rows: list[Row] = []
    for cells in table[1:] or [("",) * len(table[0])]:
        if rows:
            rows.append(Row())
        for heading, cell in zip(table[0], cells, strict=True):
            label = inline_lines(f"{heading}: ", palette.strong, palette)[0]
            rows += wrapped_rows([*label, *inline_lines(cell, PLAIN, palette)[0]], width)
    return rows


def code_rows(spans: Sequence[Span], indent: int, width: int, palette: Palette) -> list[Row]:
    gutter = [(" " * indent, PLAIN), (" ", palette.code_background)]
    return wrapped_rows(spans, width, gutter, gutter, fill=palette.code_background)


def prose_rows(source: str, indent: int, width: int, palette: Palette) -> list[Row]:
    prose = _Prose(indent, width, palette)
    if plain := _PLAIN_LINE.fullmatch(source):
        return prose.lay_out_line(plain[2].strip(), is_item=bool(plain[1]))
    markdown = parser()
    tokens: list[Token] = []
    markdown.block.parse(source, markdown, {}, tokens)
    return prose.lay_out(iter(tokens))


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
                self._open_item(token.info and token.info + token.markup)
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

    def lay_out_line(self, source: str, *, is_item: bool) -> list[Row]:
        if is_item:
            self._open_item("")
        self._add_text(source, PLAIN)
        return self._rows

    def _open_item(self, number: str) -> None:
        nested = any(container.rest[0] for container in self._containers)
        marker = f"{number} " if number else "◦ " if nested else "• "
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
