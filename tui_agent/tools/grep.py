"""The `grep` tool. The search is another process, so that a bad pattern can be stopped."""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

from tui_agent.tools.context import CallContext
from tui_agent.tools.glob import MAX_MATCHES, SearchArguments, SearchTool
from tui_agent.tools.response import ErrorCode, ToolError, ToolResponse
from tui_agent.workspace.listing import NEVER_SEARCHED
from tui_agent.workspace.own_process import own_module
from tui_agent.workspace.sensitive import is_secret
from tui_agent.workspace.text import decode

_TIMEOUT_SECONDS = 60
_COLUMNS = 300
_RIPGREP_OPTIONS = (
    *("--no-config", "--hidden", "--no-require-git", "--no-messages", "--crlf"),
    *("--null", "--line-number", "--with-filename", "--no-heading"),
    *(f"--max-columns={_COLUMNS}", "--max-columns-preview"),
    *(f"--glob=!{pattern}" for pattern in NEVER_SEARCHED),
)


class GrepTool(SearchTool):
    name = "grep"
    description = (
        "Search file contents by regular expression; (?i) ignores case. Skips ignored files."
    )

    def execute(self, arguments: SearchArguments, context: CallContext) -> ToolResponse:
        target = self.place(arguments)
        target.permit_reading(context)
        place = self.workspace.root / target.path
        if not (place.is_dir() or place.is_file()):
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is not a regular file.")
        if ripgrep := shutil.which("rg"):
            command = [ripgrep, *_RIPGREP_OPTIONS, "--regexp", arguments.pattern, str(place)]
        else:
            root, columns = str(self.workspace.root), str(_COLUMNS)
            command = own_module(
                "tools.grep_process", arguments.pattern, root, target.path, columns
            )
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            ) as search,
            context.interrupt.waking(search.kill),
        ):
            timer = threading.Timer(_TIMEOUT_SECONDS, search.kill)
            timer.start()
            try:
                found = self._collect(search.stdout or (), named=target.path)
                timed_out = timer.finished.is_set()
            finally:
                timer.cancel()
                search.kill()
            complaints.seek(0)
            complaint = decode(complaints.read(2000)).strip()
        context.interrupt.check()
        if timed_out:
            raise ToolError(ErrorCode.TIMEOUT, "The search took too long. Narrow it.")
        if complaint and not found and "regex" in complaint:
            raise ToolError(ErrorCode.INVALID_PARAM, complaint)
        matches = [{"path": path, "line": line, "text": text} for path, line, text in sorted(found)]
        return self.listing(["{path}:{line}:{text}".format(**each) for each in matches], matches)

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
