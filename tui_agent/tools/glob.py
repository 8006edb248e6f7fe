"""The `glob` tool."""

from collections.abc import Mapping
from typing import Any

from tui_agent.tools.base import Arguments
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.tools.files import FileTool, Target
from tui_agent.workspace.listing import visible_files
from tui_agent.workspace.sensitive import is_secret

MAX_MATCHES = 300


class SearchArguments(Arguments):
    pattern: str
    path: str = ""


class SearchTool(FileTool):
    arguments_type = SearchArguments

    def summary(self, arguments: Mapping[str, Any]) -> str:
        where = super().summary(arguments) if arguments.get("path") else ""
        return f"{arguments.get('pattern', '')} {where}".strip()

    def place(self, arguments: SearchArguments) -> Target:
        target = self.target(arguments.path or str(self.workspace.root))
        if not (self.workspace.root / target.path).exists():
            raise ToolError(ErrorCode.NOT_FOUND, f"{target.given} does not exist.")
        return target

    def listing(self, lines: list[str], matches: list[Any]) -> ToolResponse:
        truncated = len(lines) > MAX_MATCHES
        more = [f"[Only {MAX_MATCHES} are shown. Narrow the search.]"] if truncated else []
        text = "\n".join(lines[:MAX_MATCHES] + more) or "No matches."
        return ToolResponse.success(text, matches=matches[:MAX_MATCHES], truncated=truncated)


class GlobTool(SearchTool):
    name = "glob"
    description = (
        "Find files by a pattern such as *.py or src/**/test_*.{js,ts}. Skips ignored files."
    )

    def execute(self, arguments: SearchArguments, context: CallContext) -> ToolResponse:
        from wcmatch import glob

        folder = self.place(arguments).path
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.FORCEUNIX
        # Models often give the folder as part of the pattern, in full.
        pattern = arguments.pattern.removeprefix(f"{(self.workspace.root / folder).as_posix()}/")
        try:
            matcher = glob.compile(pattern.removeprefix("./"), flags=flags)
        except Exception as error:  # wcmatch's own class is private
            raise ToolError(ErrorCode.INVALID_PARAM, f"Unusable pattern: {error}") from error
        skip = len(folder) + 1 if folder else 0
        found = []
        for path in visible_files(self.workspace, folder):
            context.interrupt.check()
            if matcher.match(path[skip:]) and not is_secret(path):
                found.append(path)
        shown = [self.workspace.shown(path) for path in sorted(found)[: MAX_MATCHES + 1]]
        return self.listing(shown, shown)
