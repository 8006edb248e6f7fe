"""The `glob` tool, and what `grep` shares with it."""

import functools
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tui_agent.printable import some_of
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.files.file_tool import FileTool, Target
from tui_agent.workspace.coverage import VERSION_CONTROL
from tui_agent.workspace.listing import MOST_FILES, Listing, is_withheld

MAX_MATCHES = 300
TOO_MANY = "[There are more. Narrow the search.]"
_NAMES_SHOWN = 5


class SearchArguments(Arguments):
    pattern: str
    path: str = ""


class SearchTool(FileTool):
    def summary(self, arguments: Mapping[str, Any]) -> str:
        where = super().summary(arguments) if arguments.get("path") else ""
        return f"{arguments.get('pattern', '')} {where}".strip()

    def prepare(self, arguments: Any, context: CallContext) -> Step:
        target = self.target(arguments.path or str(self.workspace.root))
        if not (self.workspace.root / target.path).exists():
            raise ToolError(ErrorCode.NOT_FOUND, f"{target.given} does not exist.")
        return Step(target.reading, functools.partial(self.search, arguments, target))

    @abstractmethod
    def search(self, arguments: Any, target: Target, context: CallContext) -> ToolResponse: ...

    def files(self, listing: Listing, pattern: str, context: CallContext) -> list[str]:
        """Those that match the pattern, if there is one, in order. Some may be ignored."""
        if len(found := listing.files(context.interrupt.check)) > MOST_FILES:
            message = f"There are over {MOST_FILES:,} files there. Give a narrower path."
            raise ToolError(ErrorCode.INVALID_PARAM, message)
        return sorted(filter(_matcher(pattern, listing), found) if pattern else found)

    def shown(self, folder: str, name: str) -> str:
        path = joined(folder, name)
        return path if os.path.isabs(path) else self.workspace.shown(path)

    def skipped_folders(self, listing: Listing, folder: str, pattern: str) -> list[str]:
        """Those that the pattern could have reached into."""
        fixed = _fixed_folder(pattern.removeprefix("./"))
        reached = [
            f"{self.shown(folder, each)}/"
            for each in sorted(listing.skipped_folders, key=lambda each: each.count("/"))
            if (each.startswith(fixed) or fixed.startswith(each))
            and Path(each).name not in (*VERSION_CONTROL, "__pycache__")
        ]
        return skipped("Ignored folders, searched only if given as path", reached)


class GlobTool(SearchTool):
    name = "glob"
    description = "Find files by a pattern such as *.py or src/**/test_*.{js,ts}."
    arguments_type = SearchArguments

    def prepare(self, arguments: SearchArguments, context: CallContext) -> Step:
        # Models often give the folder as part of the pattern, in full.
        if os.path.isabs(arguments.pattern) or arguments.pattern.startswith(("~/", "../")):
            folder = _fixed_folder(arguments.pattern)
            rest = arguments.pattern.removeprefix(folder)
            arguments = SearchArguments(f"./{rest}", os.path.join(arguments.path, folder))
        return super().prepare(arguments, context)

    def search(
        self, arguments: SearchArguments, target: Target, context: CallContext
    ) -> ToolResponse:
        if not (top := self.workspace.root / target.path).is_dir():
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is not a folder.")
        listing = Listing(self.workspace, top)
        found: list[str] = []
        ignored: list[str] = []
        secret: list[str] = []
        for name in self.files(listing, arguments.pattern or "*", context):
            context.interrupt.check()
            if is_withheld(joined(target.path, name)):
                secret.append(self.shown(target.path, name))
            elif listing.is_ignored(name):
                ignored.append(self.shown(target.path, name))
            elif len(found) < MAX_MATCHES:
                found.append(self.shown(target.path, name))
            else:
                text = "\n".join([*found, TOO_MANY])
                return ToolResponse.success(text, matches=found, truncated=True)
        lines = [
            *(found or ["No matches."]),
            *skipped("Also matching, but ignored", ignored),
            *skipped("Also matching, but likely secrets, which ask before a read", secret),
            *([] if found else self.skipped_folders(listing, target.path, arguments.pattern)),
        ]
        return ToolResponse.success("\n".join(lines), matches=found, truncated=False)


def joined(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder else name


def skipped(why: str, names: list[str]) -> list[str]:
    return [f"[{why}: {some_of(names, _NAMES_SHOWN)}]"] if names else []


def _fixed_folder(pattern: str) -> str:
    """The folders before its first wildcard, with a slash at the end."""
    fixed = re.split(r"[*?\[{!]", pattern)[0]
    return fixed[: fixed.rfind("/") + 1]


def _matcher(pattern: str, listing: Listing) -> Callable[[str], object]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    pattern = pattern.removeprefix(Path(listing.prefix).as_posix() + "/")
    # As in an ignore file, a pattern with no slash is for a name in any folder.
    flags |= glob.NEGATE | glob.NEGATEALL | (0 if "/" in pattern else glob.MATCHBASE)
    try:
        return glob.compile(pattern.removeprefix("./"), flags=flags).match
    except Exception as error:  # wcmatch's own class is private
        raise ToolError(ErrorCode.INVALID_PARAM, f"Unusable pattern: {error}") from error
