"""Streamed Markdown, split into small chunks that can each be parsed alone.

Where a chunk starts depends only on the text before it and its own first line. So only the last
chunk ever changes, and the result is the same however the text arrived.
"""

import re
from typing import NamedTuple

from tui_agent.ui.canvas.text_lines import is_continuation, line_at, settled_lines

PROSE_CHARACTERS = 1200
TABLE_CHARACTERS = 5000  # more goes in a further table under the same header

_MARKER = r"(?:[-+*]|\d{1,9}[.)])"
_ITEM = re.compile(rf"{_MARKER}(?:[ \t]|$)")
_HEADING = re.compile(r"#{1,6}(?:[ \t]|$)")
_FENCE = re.compile(rf"({_MARKER} +)?(`{{3,}}(?=[^`]*$)|~{{3,}})\s*([\w+#.-]*)")
_TABLE_HEAD = re.compile(r"^(?=.*\|).*\n[ \t|:]*-[-:| \t\r]*\n", re.MULTILINE)


class Fence(NamedTuple):
    marker: str
    bullet: str  # a list marker on the opening line
    language: str
    code_start: int


class Chunk(NamedTuple):
    """Some prose, or a fence's opening line, or one line of its code."""

    start: int
    end: int
    indent: int
    after_gap: bool
    run: int  # the index of the first chunk of this fence, or of this stretch between fences
    fence: Fence | None = None
    table_head: str = ""


class _Context(NamedTuple):
    in_fence: bool = False
    in_list: bool = False
    after_blank: bool = False


class MarkdownChunks:
    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self._context = _Context()
        # The unfinished last line is read again from this state each time.
        self._settled = (0, self._context, 0, list[Chunk]())

    def read(self, text: str) -> int:
        """Catch up with `text`, which has only grown. Returns the first chunk that changed."""
        offset, self._context, kept, last = self._settled
        before = self.chunks[kept:]
        self.chunks[kept:] = last
        for start, end in settled_lines(text, offset):
            self._read_line(text, start, end)
            offset = end
        self._settled = (offset, self._context, max(0, len(self.chunks) - 1), self.chunks[-1:])
        if offset < len(text) and not self._may_close_fence(text[offset:]):
            self._read_line(text, offset, len(text))
        for old, new in zip(before, self.chunks[kept : kept + len(before)], strict=False):
            if old != new:
                break
            kept += 1
        return kept

    def _may_close_fence(self, unfinished: str) -> bool:
        """Shown as code, the start of a closing fence would flicker."""
        fence = self.chunks[-1].fence if self._context.in_fence else None
        return fence is not None and not unfinished.lstrip().strip(fence.marker[0])

    def _read_line(self, text: str, start: int, end: int) -> None:
        line = line_at(text, start, end)
        content = line.lstrip(" \t")
        if is_continuation(text, start):
            if content:
                self.chunks.append(self._continued(start, end))
            return
        indent = len(line[: len(line) - len(content)].expandtabs(4))
        if self._context.in_fence:
            self._read_code(content.rstrip(), indent, start, end)
        elif not content:
            self._context = _Context(False, self._context.in_list, after_blank=True)
        else:
            self._read_prose(text, content, indent, start, end)

    def _continued(self, start: int, end: int) -> Chunk:
        if not self.chunks or (self.chunks[-1].fence and not self._context.in_fence):
            return Chunk(start, end, 0, False, len(self.chunks))
        return self.chunks[-1]._replace(start=start, end=end, after_gap=False, table_head="")

    def _read_code(self, content: str, indent: int, start: int, end: int) -> None:
        last = self.chunks[-1]
        assert last.fence
        marker = last.fence.marker
        if content.startswith(marker) and not content.strip(marker[0]) and indent < last.indent + 4:
            self._context = _Context(False, self._context.in_list, after_blank=True)
        else:
            self.chunks.append(Chunk(start, end, last.indent, False, last.run, last.fence))

    def _read_prose(self, text: str, content: str, indent: int, start: int, end: int) -> None:
        _, in_list, after_blank = self._context
        last = self.chunks[-1] if self.chunks else None
        is_code = indent >= 4 and not in_list
        opening = None if is_code else _FENCE.match(content)
        is_item = not is_code and _ITEM.match(content) is not None
        is_heading = not is_code and _HEADING.match(content) is not None
        if is_item or (indent == 0 and (after_blank or is_heading or opening)):
            in_list = is_item
        self._context = _Context(opening is not None, in_list)
        gap = last is not None and (after_blank or is_heading)
        if opening:
            fence = Fence(opening[2], opening[1] or "", opening[3], end)
            indent += len(fence.bullet)
            self.chunks.append(Chunk(start, end, indent, gap, len(self.chunks), fence))
            return
        run = len(self.chunks) if last is None or last.fence else last.run
        chunk = Chunk(start, end, indent if in_list else 0, gap, run)
        if last is None or last.fence or gap or is_item:
            self.chunks.append(chunk)
            return
        head = ""
        if start - last.start > PROSE_CHARACTERS:
            match = _TABLE_HEAD.search(text, last.start, last.start + PROSE_CHARACTERS)
            head = last.table_head or (match[0] if match else "")
        if start - last.start <= (TABLE_CHARACTERS if head else PROSE_CHARACTERS):
            self.chunks[-1] = last._replace(end=end)
        else:
            self.chunks.append(chunk._replace(table_head=head, after_gap=bool(head)))
