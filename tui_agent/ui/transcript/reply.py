"""A reply: each chunk of its Markdown is one part."""

import re
from bisect import bisect_right
from functools import partial

from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import GAP, PLAIN, Row, Span
from tui_agent.ui.canvas.syntax import OpenQuotes, load_language, loaded_language
from tui_agent.ui.canvas.text_lines import is_continuation, line_at
from tui_agent.ui.transcript.blocks import ReplyBlock
from tui_agent.ui.transcript.markdown_chunks import Chunk, Fence, MarkdownChunks
from tui_agent.ui.transcript.markdown_rows import code_rows, prose_rows
from tui_agent.ui.transcript.presenters import Background, Growth, Presenter


class ReplyPresenter(Presenter):
    def __init__(self, block: ReplyBlock, background: Background) -> None:
        self._block = block
        self._background = background
        self._growth = Growth()
        self._markdown = MarkdownChunks()
        self._open_quotes: dict[Fence, OpenQuotes] = {}
        self._requested_languages: set[str] = set()

    def catch_up(self) -> int:
        if self._growth.was_replaced(self._block.text):
            self._markdown, self._open_quotes = MarkdownChunks(), {}
        return self._markdown.read(self._block.text)

    def part_count(self) -> int:
        return len(self._markdown.chunks)

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        chunk = self._markdown.chunks[part]
        indent = min(chunk.indent, width // 2)
        if chunk.fence is None:
            source = _dedent(chunk.table_head + self.part_text(part), chunk.indent)
            rows = prose_rows(source.replace("\r\n", "\n"), indent, width, palette)
        elif part == chunk.run:
            rows = _fence_label(chunk.fence, indent, palette)
        else:
            rows = code_rows(self._coloured(chunk, chunk.fence, palette), indent, width, palette)
        if rows and is_continuation(self._block.text, chunk.start):
            rows[0].continues = True
        return [GAP, *rows] if chunk.after_gap else rows

    def _coloured(self, chunk: Chunk, fence: Fence, palette: Palette) -> list[Span]:
        text = self._block.text
        line = line_at(text, chunk.start, chunk.end)
        if not is_continuation(text, chunk.start):
            line = _dedent(line, chunk.indent)
        language = loaded_language(fence.language)
        if language is None:
            if fence.language not in self._requested_languages:
                self._requested_languages.add(fence.language)
                self._background(partial(load_language, fence.language), lambda _: None)
            return [(line, PLAIN)]
        if fence not in self._open_quotes:
            self._open_quotes[fence] = OpenQuotes(language.quoting, fence.code_start)
        return language.colour(line, self._open_quotes[fence].at(text, chunk.start), palette)

    def part_text(self, part: int) -> str:
        chunk = self._markdown.chunks[part]
        return self._block.text[chunk.start : chunk.end]

    def whole_text(self) -> str:
        return self._block.text

    def cursor_parts(self, part: int) -> range:
        chunks = self._markdown.chunks
        if not chunks:
            return range(0)
        run = chunks[part].run
        return range(run, bisect_right(chunks, run, key=lambda chunk: chunk.run))

    def copied_text(self, part: int) -> str:
        parts = self.cursor_parts(part)
        if parts and (last := self._markdown.chunks[parts[-1]]).fence:
            code = line_at(self._block.text, last.fence.code_start, last.end)
            return _dedent(code, last.indent)
        return self._block.text


def _dedent(text: str, indent: int) -> str:
    margin = rf"(?m)^(?: {{1,{indent}}}|\t{{0,{indent // 4}}})"
    return re.sub(margin, "", text) if indent else text


def _fence_label(fence: Fence, indent: int, palette: Palette) -> list[Row]:
    if not (fence.language or fence.bullet):
        return []
    label = Row(
        gutter=[(fence.bullet.rjust(indent), palette.accent)],
        right=[(f"{fence.language} ", palette.muted)],
        fill=palette.code_background,
        continues=True,
    )
    return [label]
