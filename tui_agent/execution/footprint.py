"""What the commands that most often leave the sandbox are known to write.

With no witness, this is all that tells their changes from a save that the user made meanwhile.
"""

import os
import re

from tui_agent.execution.command_line import Part, parse
from tui_agent.execution.programs import installs, without_folder
from tui_agent.workspace.paths import ancestors, is_within

_GIT_IN_PLACE = ("push", "fetch", "tag", "remote", "status", "log", "diff", "show", "rev-parse")
_GIT_ON_ITS_OWN_DATA = ("add", "commit", "branch", *_GIT_IN_PLACE)
_PASSIVE = ("cd", "echo", "head", "tail", "cat", "grep", "ls", "wc", "sleep", "true", "pwd")
_GITHUB = re.compile(r"gh (pr|issue|run) (create|view|list|edit|comment|checks|diff|watch)( |$)")
_ACTIVATES = re.compile(r"(source|\.) \S*bin/activate")
# What each family of installers writes, in the folder that it is run for.
_INSTALLED = {
    r"npm|pnpm|yarn|bun": r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-[\w-]+\.yaml"
    r"|(yarn|bun)\.lockb?|\.pnp\.[\w.]+|(node_modules|\.yarn|\.husky)(/.*)?",
    r"pip3?|uv|poetry": r"(\.?venv|(src/)?[^/]+\.egg-info|build/(lib|bdist|temp)[^/]*)(/.*)?|build",
    r"uv|poetry": r"pyproject\.toml|(uv|poetry)\.lock",
    r"cargo": r"Cargo\.(toml|lock)",
    r"go": r"go\.(mod|sum|work(\.sum)?)",
    r"bundle": r"Gemfile(\.lock)?|(\.bundle|vendor)(/.*)?",
}


class Footprint:
    def __init__(self, command: str, folder: str) -> None:
        """`folder` is where it starts, as a recorded path."""
        line = parse(command)
        parts = [without_folder(part) for part in line.parts] if line else []
        self._command, self._folder = command, folder
        self._is_known = bool(line and not line.writes and all(map(_is_known, parts)))
        self._git_verbs = {
            p.words[1] for p in parts if p.words[1:] and os.path.basename(p.words[0]) == "git"
        }
        words = {os.path.basename(word) for part in filter(installs, parts) for word in part.words}
        self._installed = [
            names
            for by, names in _INSTALLED.items()
            if any(re.fullmatch(by, word) for word in words)
        ]

    @property
    def may_move_git(self) -> bool:
        return not (self._is_known and self._git_verbs.issubset(_GIT_IN_PLACE))

    def may_hold(self, path: str, *, is_the_agents: bool) -> bool:
        """A commit's hook may tidy the agent's work, and an install writes its own lists."""
        if not self._is_known or ("commit" in self._git_verbs and is_the_agents):
            return True
        return any(
            re.fullmatch(names, path[len(folder) :].lstrip("/"))
            for folder in ("", *ancestors(path))
            if not folder
            or is_within(self._folder, folder)
            or os.path.basename(folder) in self._command
            for names in self._installed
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
