"""The `grep` tool. Other processes search, so that a bad pattern can be stopped."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Generator
from typing import Annotated, Any

from msgspec import Meta

from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.tools.files.file_tool import Target
from tui_agent.tools.files.glob import MAX_MATCHES, TOO_MANY, SearchArguments, SearchTool, skipped
from tui_agent.workspace.listing import Listing
from tui_agent.workspace.system import own_module

_FILES_PER_PROCESS = 5000  # fewer are not worth starting one
_MOST_PROCESSES = 8
_MOST_CHARS = 30_000
_NOT_SEARCHED = "[Ignored files and likely secrets are searched only if given as path.]"
_SLIPS = {
    r"\n": "[A match never spans lines. Use context.]",
    r"\|": r"[\| is a plain bar. Alternatives are written a|b.]",
}


class GrepArguments(SearchArguments):
    glob: Annotated[str, Meta(description="Only these files, such as *.py")] = ""
    ignore_case: bool = False
    literal: bool = False
    context: Annotated[int, Meta(ge=0, description="Lines around each match")] = 0
    files_only: bool = False


class GrepTool(SearchTool):
    name = "grep"
    description = "Search the lines of files by regular expression."
    arguments_type = GrepArguments
    timeout_seconds = 60.0

    def search(
        self, arguments: GrepArguments, target: Target, context: CallContext
    ) -> ToolResponse:
        place = self.workspace.root / target.path
        if not (place.is_dir() or place.is_file()):
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is not a regular file.")
        if "\0" in arguments.pattern:
            raise ToolError(ErrorCode.INVALID_PARAM, "A pattern cannot hold a NUL character.")
        if "\n" in arguments.pattern:
            raise ToolError(ErrorCode.INVALID_PARAM, "A pattern is matched against single lines.")
        arguments.pattern.encode()  # refuses half a character
        listing, named = Listing(self.workspace, place), place.is_file()
        if named:
            folder, files = os.path.dirname(target.path), [place.name]
        else:
            folder, files = target.path, self.files(listing, arguments.glob, context)
        request = {
            "root": str(self.workspace.root),
            "folder": folder,
            "named": named,
            "pattern": arguments.pattern,
            "literal": arguments.literal,
            "ignore_case": arguments.ignore_case,
            "context": 0 if arguments.files_only else arguments.context,
            "most_in_a_file": 1 if arguments.files_only else MAX_MATCHES + 1,
        }
        lines: list[str] = []
        matches: list[dict[str, Any]] = []
        too_large: list[str] = []
        room, last = min(_MOST_CHARS, context.output_limit - 300), ("", 0)
        with contextlib.closing(self._rows(request, files, context)) as rows:
            for name, number, text, is_match in rows:
                path = self.shown(folder, name)
                if not number:
                    too_large.append(path)
                    continue
                mark = ":" if is_match else "-"
                line = path if arguments.files_only else f"{path}{mark}{number}{mark}{text}"
                if (room := room - len(line) - 4) < 0 or (is_match and len(matches) == MAX_MATCHES):
                    text = "\n".join([*lines, TOO_MANY])
                    return ToolResponse.success(text, matches=matches, truncated=True)
                if request["context"] and lines and last != (name, number - 1):
                    lines.append("--")
                lines.append(line)
                last = (name, number)
                if is_match:
                    matches.append({"path": path, "line": number, "text": text})
        if not lines:
            lines = ["No matches." if files else "No files to search."]
            if not arguments.literal:
                lines += [hint for slip, hint in _SLIPS.items() if slip in arguments.pattern]
            if not named:
                lines += [_NOT_SEARCHED, *self.skipped_folders(listing, folder, arguments.glob)]
        lines += skipped("Too large to search, except with shell", too_large)
        return ToolResponse.success("\n".join(lines), matches=matches, truncated=False)

    def _rows(
        self, request: dict[str, Any], files: list[str], context: CallContext
    ) -> Generator[tuple[str, int, str, bool], None, None]:
        """In the order of `files`, of which each process takes one stretch."""
        count = min(os.cpu_count() or 1, _MOST_PROCESSES, len(files) // _FILES_PER_PROCESS + 1)
        searches: list[subprocess.Popen[bytes]] = []
        timed_out = threading.Event()

        def stop() -> None:
            for search in searches:
                search.kill()

        def give_up() -> None:
            timed_out.set()
            stop()

        with contextlib.ExitStack() as stack:
            for part in range(count):
                stretch = files[len(files) * part // count : len(files) * (part + 1) // count]
                order = stack.enter_context(tempfile.TemporaryFile())
                order.write(json.dumps({**request, "files": stretch}).encode())
                order.seek(0)
                command, pipe = own_module("tools.files.grep_process"), subprocess.PIPE
                search = subprocess.Popen(command, stdin=order, stdout=pipe, stderr=pipe)
                searches.append(stack.enter_context(search))
                stack.callback(search.kill)
            stack.enter_context(context.interrupt.waking(stop))
            (timer := threading.Timer(self.timeout_seconds, give_up)).start()
            stack.callback(timer.cancel)
            for search in searches:
                assert search.stdout and search.stderr
                yield from (json.loads(row) for row in search.stdout if row.endswith(b"\n"))
                complaint = search.stderr.read().decode(errors="replace").strip()
                context.interrupt.check()
                if search.wait() and timed_out.is_set():
                    raise ToolError(ErrorCode.TIMEOUT, "The search took too long. Narrow it.")
                if search.returncode:  # a search that failed must not read as "No matches"
                    message = complaint.rpartition("\n")[2] or "The search was killed."
                    raise ToolError(ErrorCode.INVALID_PARAM, message)
