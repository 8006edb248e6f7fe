"""What the commands that most often leave the sandbox are known to write.

With no witness, this is all that tells their changes from a save that the user made meanwhile.
"""

import os
import re

from tui_agent.execution.command_line import Part, parse
from tui_agent.execution.programs import installs, without_folder

_GIT_ON_ITS_OWN_DATA = (
    *("add", "commit", "push", "fetch", "tag", "branch", "remote", "status", "log", "diff"),
    *("show", "rev-parse"),
)
_PASSIVE = ("cd", "echo", "head", "tail", "cat", "grep", "ls", "wc", "sleep", "true", "pwd")
_GITHUB = re.compile(r"gh (pr|issue|run) (create|view|list|edit|comment|checks|diff|watch)( |$)")
_ACTIVATES = re.compile(r"(source|\.) \S*bin/activate")
_OF_PACKAGES = re.compile(
    r"(^|/)(package\.json|npm-shrinkwrap\.json|pnpm-[\w-]+\.yaml|[\w.-]*[.-]lock(b|\.\w+)?"
    r"|pyproject\.toml|Pipfile|Cargo\.toml|go\.(mod|sum|work(\.sum)?)|Gemfile|\.pnp\.[\w.]+)$"
    r"|(^|/)(node_modules|\.?venv|vendor|\.yarn|\.bundle|\.husky|build|target|[^/]+\.egg-info)(/|$)"
)


class Footprint:
    def __init__(self, command: str) -> None:
        line = parse(command)
        parts = [without_folder(part) for part in line.parts] if line else []
        self._is_known = bool(line and not line.writes and all(map(_is_known, parts)))
        self._installs = any(map(installs, parts))
        self._commits = any(part.words[:2] == ("git", "commit") for part in parts)
        self._runs_git = any(part.words[0] in ("git", "gh") for part in parts)

    @property
    def may_move_git(self) -> bool:
        return self._runs_git or not self._is_known

    def may_hold(self, path: str, *, is_the_agents: bool) -> bool:
        """A commit's hook may tidy the agent's work, and an install writes its own lists."""
        return (
            not self._is_known
            or (self._commits and is_the_agents)
            or (self._installs and bool(_OF_PACKAGES.search(path)))
        )


def _is_known(part: Part) -> bool:
    program, text = os.path.basename(part.words[0]), " ".join(part.words)
    if program == "git":
        return bool(part.words[1:]) and part.words[1] in _GIT_ON_ITS_OWN_DATA
    return (
        program in _PASSIVE
        or installs(part)
        or bool(_GITHUB.match(text) or _ACTIVATES.fullmatch(text))
    )
