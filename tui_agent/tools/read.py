"""The `read` tool."""

import functools
import os
import stat
from typing import Annotated

from msgspec import Meta

from tui_agent.text.decoding import TextFile, mark_of
from tui_agent.text.versions import Kind
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.files import FileTool, Target, mtime_ms
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Disk, Reading

MAX_LINE_CHARS = 2000
_HEAD_BYTES = MEGABYTE  # what is looked at of a file over the size limit


class ReadArguments(Arguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="Lines to skip")] = 0
    limit: Annotated[int, Meta(ge=1)] = 2000


class ReadTool(FileTool):
    name = "read"
    description = "Read a text file, with line numbers that are not part of it, or list a folder."
    arguments_type = ReadArguments

    def prepare(self, arguments: ReadArguments, context: CallContext) -> Step:
        target = self.target(arguments.path)
        return Step(target.reading, functools.partial(self._read, arguments, target))

    def _read(self, arguments: ReadArguments, target: Target, context: CallContext) -> ToolResponse:
        disk = Disk(self.workspace.root)
        found = disk.read(target.path)
        status = found.status
        if status is None:
            self.memory(context).forget(target.path)  # the reader now knows it is gone
        notes = []
        if found.state.kind is Kind.FOLDER:
            with os.scandir(disk.absolute(target.path)) as entries:
                text = "".join(sorted(f"{e.name}{'/' if e.is_dir() else ''}\n" for e in entries))
        elif status and stat.S_ISREG(status.st_mode) and status.st_size > MAX_FILE_BYTES:
            with open(disk.absolute(target.path), "rb") as file:
                text = TextFile(_whole_lines(file.read(_HEAD_BYTES))).text
            notes.append(f"Only the start of {status.st_size:,} bytes is counted. Use shell.")
        else:
            self.require_regular(target, found)
            document = TextFile(found.data)
            text = document.text
            if document.encoding != "utf-8":
                notes.append(f"Encoding: {document.encoding}")

        total = text.count("\n") + (not text.endswith("\n") and bool(text))
        first = arguments.offset
        if first and first >= total:
            message = f"offset {first} is past the end: {target.given} has {total} lines."
            raise ToolError(ErrorCode.INVALID_PARAM, " ".join([message, *notes]))
        count = min(arguments.limit, total - first)
        lines, clipped = _fit(text.split("\n", first + count)[first : first + count], context)
        end = first + len(lines)
        if clipped:
            notes.append(f"Lines are cut at {MAX_LINE_CHARS} characters.")
        if end < total:
            notes.append(f"Lines {first + 1}-{end} of {total}. Continue with offset={end}.")
        if found.state.hash:
            self._remember_lines(context, target, found, first, first if clipped else end, total)
        numbered = "".join(f"{number}\t{line}\n" for number, line in enumerate(lines, first + 1))
        final_line_feed = "\n" if lines and (end < total or text.endswith("\n")) else ""
        return ToolResponse.success(
            (numbered or "(empty)\n") + "".join(f"[{note}]\n" for note in notes),
            content="\n".join(lines) + final_line_feed,
            lines=len(lines),
            total_lines=total,
            file_mtime_ms=mtime_ms(status),
            file_size_bytes=status.st_size if status else 0,
        )

    def _remember_lines(
        self, context: CallContext, target: Target, found: Reading, first: int, end: int, total: int
    ) -> None:
        """Pages of one version add up to reading it whole."""
        earlier = self.memory(context).sighting(target.path)
        seen = 0
        if earlier and earlier.hash == found.state.hash:
            seen = total if earlier.whole else earlier.lines_seen
        if first <= seen:
            seen = max(seen, end)
        self.remember(context, target.path, found, whole=seen >= total, lines_seen=seen)


def _whole_lines(head: bytes) -> bytes:
    """A character cut in two would make UTF-8 look like some other encoding."""
    return head if mark_of(head).wide else head[: head.rfind(b"\n") + 1] or head


def _fit(lines: list[str], context: CallContext) -> tuple[list[str], bool]:
    """As many as the model may be sent, and whether any was cut short."""
    shown: list[str] = []
    clipped = False
    room = context.output_limit - 200  # for the notes
    for line in lines:
        room -= min(len(line), MAX_LINE_CHARS) + 10
        if room < 0 and shown:
            break
        clipped |= len(line) > MAX_LINE_CHARS
        shown.append(line if len(line) <= MAX_LINE_CHARS else line[:MAX_LINE_CHARS] + "…")
    return shown, clipped
