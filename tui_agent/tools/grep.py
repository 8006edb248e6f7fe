"""The `grep` tool. The search is another process, so that a bad pattern can be stopped."""

import functools
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from tui_agent.text.decoding import decode
from tui_agent.tools.call import CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.files import Target
from tui_agent.tools.glob import MAX_MATCHES, SearchArguments, SearchTool
from tui_agent.workspace.listing import NEVER_SEARCHED
from tui_agent.workspace.sensitive import is_secret
from tui_agent.workspace.system import own_module

_COLUMNS = 300
_RIPGREP_OPTIONS = (
    *("--no-config", "--hidden", "--no-require-git", "--crlf"),
    *("--no-messages", "--no-ignore-messages"),
    *("--null", "--line-number", "--with-filename", "--no-heading"),
    *(f"--max-columns={_COLUMNS}", "--max-columns-preview"),
    *(f"--glob=!{pattern}" for pattern in NEVER_SEARCHED),
)


class GrepTool(SearchTool):
    name = "grep"
    description = (
        "Search file contents by regular expression; (?i) ignores case. Skips ignored files."
    )
    timeout_seconds = 60.0

    def prepare(self, arguments: SearchArguments, context: CallContext) -> Step:
        target = self.place(arguments)
        return Step(target.reading, functools.partial(self._search, arguments, target))

    def _search(
        self, arguments: SearchArguments, target: Target, context: CallContext
    ) -> ToolResponse:
        place = self.workspace.root / target.path
        if not (place.is_dir() or place.is_file()):
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is not a regular file.")
        if "\0" in arguments.pattern:
            raise ToolError(ErrorCode.INVALID_PARAM, "A pattern cannot hold a NUL character.")
        command = self._command(arguments.pattern, target.path)
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            ) as search,
            context.interrupt.waking(search.kill),
        ):
            deadline = time.monotonic() + self.timeout_seconds
            timer = threading.Timer(self.timeout_seconds, search.kill)
            timer.start()
            try:
                found = self._collect(search.stdout or (), named=target.path)
            finally:
                timer.cancel()
                search.kill()
            complaints.seek(0)
            complaint = decode(complaints.read(2000)).strip()
        context.interrupt.check()
        if time.monotonic() >= deadline:
            raise ToolError(ErrorCode.TIMEOUT, "The search took too long. Narrow it.")
        if complaint and not found:  # a search that failed must not read as "No matches"
            raise ToolError(ErrorCode.INVALID_PARAM, complaint)
        matches = [{"path": path, "line": line, "text": text} for path, line, text in sorted(found)]
        return self.listing(["{path}:{line}:{text}".format(**each) for each in matches], matches)

    def _command(self, pattern: str, place: str) -> list[str]:
        root, ripgrep = self.workspace.root, shutil.which("rg")
        # A search asks nobody, so it must not start a program that came with the workspace.
        if ripgrep and not Path(ripgrep).parent.resolve().is_relative_to(root):
            return [ripgrep, *_RIPGREP_OPTIONS, "--regexp", pattern, str(root / place)]
        return own_module("tools.grep_process", pattern, str(root), place, str(_COLUMNS))

    def _collect(self, records: Iterable[bytes], named: str) -> list[tuple[str, int, str]]:
        found = []
        for record in records:
            name, _, rest = record.partition(b"\0")
            number, _, text = rest.partition(b":")
            file = Path(os.fsdecode(name))
            if not (number.isdigit() and file.is_relative_to(self.workspace.root)):
                continue  # a remark about a binary file, or the tail of a name with a line feed
            path = self.workspace.relative(file)
            if self.workspace.is_own(file) or (is_secret(path) and path != named):
                continue
            found.append((self.workspace.shown(path), int(number), decode(text).rstrip("\r\n")))
            if len(found) > MAX_MATCHES:
                break
        return found
