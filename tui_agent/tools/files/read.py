"""The `read` tool."""

import functools
import os
import stat
from dataclasses import dataclass, field, replace
from typing import Annotated

from msgspec import Meta

from tui_agent.images import UnusableImage, is_image, prepare_image
from tui_agent.text.decoding import TextFile, mark_of
from tui_agent.text.notebook import Notebook
from tui_agent.text.versions import Kind
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.files.file_tool import FileTool, Target, mtime_ms, read_on
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Reading
from tui_agent.workspace.system import READ_FLAGS

MAX_LINE_CHARS = 2000  # what is shown of a line over twice as long, unless it is asked for
PAGE_CHARS = 50_000
_HEAD_BYTES = MEGABYTE  # what is looked at of a file over the size limit
_NOTEBOOK = "A notebook. Use edit on a cell's text as shown here, and shell to add or move cells."

_Offset = tuple[int, int]  # so many whole lines, and so many characters of the next


class ReadArguments(Arguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="Lines to skip")] = 0
    limit: Annotated[int, Meta(ge=1)] = 2000
    column: Annotated[int, Meta(ge=0)] = 0


@dataclass(slots=True)
class _Page:
    end: _Offset
    lines: list[str] = field(default_factory=list)
    first_cut: _Offset | None = None


class ReadTool(FileTool):
    name = "read"
    description = (
        "Read a file (the line numbers are not part of it), an image or a notebook, "
        "or list a folder."
    )
    arguments_type = ReadArguments

    def prepare(self, arguments: ReadArguments, context: CallContext) -> Step:
        target = self.target(arguments.path)
        return Step(target.reading, functools.partial(self._read, arguments, target))

    def _read(self, arguments: ReadArguments, target: Target, context: CallContext) -> ToolResponse:
        found = self.look_at(target)
        status = found.status
        if status is None:
            self.memory(context).forget(target.path)  # the reader now knows it is gone
        facts = {"file_mtime_ms": mtime_ms(status), "file_size_bytes": status and status.st_size}
        if found.state.kind is Kind.FILE and is_image(found.data):
            try:
                image = prepare_image(found.data)
            except UnusableImage as error:
                raise ToolError(ErrorCode.BINARY_FILE, str(error)) from error
            response = ToolResponse.success(f"[The image {target.given}]", **facts)
            return replace(response, images=(image,))

        text, notes = self._text(target, found)
        total = text.count("\n") + (not text.endswith("\n") and bool(text))
        first = arguments.offset
        if first and first >= total:
            message = f"offset {first} is past the end: {target.given} has {total} lines."
            raise ToolError(ErrorCode.INVALID_PARAM, " ".join([message, *notes]))
        last = min(first + arguments.limit, total)
        room = min(PAGE_CHARS, context.output_limit - 400)  # less the notes
        page = _page(text.split("\n", last)[first:last], (first, arguments.column), room)
        if page.first_cut:
            notes.append(f"Long lines are cut. To see them whole: {read_on(*page.first_cut)}.")
        if has_more := page.end < (total, 0):
            shown = f"Lines {first + 1}-{first + len(page.lines)} of {total}"
            notes.append(f"{shown}. Continue with {read_on(*page.end)}.")
        if found.state.hash:
            start = (first, arguments.column)
            self._remember_page(context, target, found, start, page.first_cut or page.end, total)
        numbered = "".join(f"{n}\t{line}\n" for n, line in enumerate(page.lines, first + 1))
        ends_a_line = page.lines and not page.end[1] and (has_more or text.endswith("\n"))
        return ToolResponse.success(
            (numbered or "(empty)\n") + "".join(f"[{note}]\n" for note in notes),
            content="\n".join(page.lines) + ("\n" if ends_a_line else ""),
            lines=len(page.lines),
            total_lines=total,
            **facts,
        )

    def _text(self, target: Target, found: Reading) -> tuple[str, list[str]]:
        """And what the model should know about it."""
        absolute, status = self.workspace.root / target.path, found.status
        if found.state.kind is Kind.FOLDER:
            with os.scandir(absolute) as entries:
                names = sorted(f"{each.name}{'/' if each.is_dir() else ''}\n" for each in entries)
            return "".join(names), []
        if status and stat.S_ISREG(status.st_mode) and status.st_size > MAX_FILE_BYTES:
            with open(os.open(absolute, READ_FLAGS), "rb") as file:
                text = TextFile(_whole_lines(file.read(_HEAD_BYTES))).text
            return text, [f"Only the start of {status.st_size:,} bytes is counted. Use shell."]
        self.require_regular(target, found)
        document = TextFile(found.data)
        if notebook := Notebook.of(target.path, document.text):
            return notebook.text, [_NOTEBOOK]
        is_usual = document.encoding == "utf-8"
        return document.text, [] if is_usual else [f"Encoding: {document.encoding}"]

    def _remember_page(
        self,
        context: CallContext,
        target: Target,
        found: Reading,
        start: _Offset,
        end: _Offset,
        total: int,
    ) -> None:
        """Pages of one version add up to reading it whole."""
        earlier = self.memory(context).sighting(target.path)
        seen = (0, 0)
        if earlier and earlier.hash == found.state.hash:
            seen = (total, 0) if earlier.whole else (earlier.lines_seen, earlier.columns_seen)
        if start <= seen:
            seen = max(seen, end)
        self.remember(context, target.path, found, whole=seen >= (total, 0), seen_to=seen)


def _whole_lines(head: bytes) -> bytes:
    """A character cut in two would make UTF-8 look like some other encoding."""
    return head if mark_of(head).wide else head[: head.rfind(b"\n") + 1] or head


def _page(lines: list[str], start: _Offset, room: int) -> _Page:
    """As much as fits. Whoever starts inside a line wants long lines whole."""
    page = _Page(start)
    cuts = not start[1]
    for line in lines:
        number, column = page.end
        is_cut = cuts and len(line) > 2 * MAX_LINE_CHARS
        shown = line[:MAX_LINE_CHARS] if is_cut else line[column:]
        if len(shown) + 10 > room:
            if not page.lines:
                page.lines.append(shown := shown[: max(1, room - 10)])
                page.end = (number, column + len(shown))
            break
        if is_cut:
            page.first_cut = page.first_cut or (number, MAX_LINE_CHARS)
        page.lines.append(shown + "…" * is_cut)
        page.end = (number + 1, 0)
        room -= len(shown) + 10
    return page
