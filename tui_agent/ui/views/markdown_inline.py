"""Markdown's parser, and its inline text as spans."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rich.style import Style

from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Span

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MARKUP = re.compile(r"[\n\\`*_~\[<&]")
_EMPHASES = {
    "strong_open": Style(bold=True),
    "em_open": Style(italic=True),
    "s_open": Style(strike=True),
}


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
