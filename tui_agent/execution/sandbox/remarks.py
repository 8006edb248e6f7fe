"""What the model is told of a command that the sandbox may have blocked or misled."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tui_agent.execution.programs import Judge
from tui_agent.workspace.paths import Workspace

_BLOCKED = (
    (
        r"network is unreachable|name resolution|could not resolve|name or service not known"
        r"|nodename nor servname|\benotfound|eai_again|enetunreach|dns error|dial (tcp|udp)"
        r"|network (connectivity is|was) disabled|failed to establish a new connection"
        r"|from versions: none",
        "it has no network",
    ),
    (
        r"connection refused|econnrefused|failed to connect|cannot connect|\.sock\b|\.s\.pgsql",
        "it reaches no server but those that you started in it, with background=true",
    ),
    (
        r"read-only file system|erofs|operation not permitted",
        "it cannot write outside the workspace, or to version control data, installed packages "
        "and files that would run unasked",
    ),
    (
        r"resource busy|ebusy",
        "it cannot move or delete a protected file, or a folder that holds a secret or a .git",
    ),
    (
        r"permission denied|eacces",
        "it hides likely secrets, credentials and the host's sockets (the user can let commands "
        "read one file by typing /allowed secret:PATH)",
    ),
    (r"no new privileges|must be setuid|sudo\.conf is owned", "it cannot gain privileges"),
    (r"\Abwrap: |\Asandbox-exec: ", "it could not be set up"),
)
_LOOKS_FOR_PROCESSES = re.compile(r"(^|[;&|(\n])\s*(ps|pgrep|pidof|pkill|killall|lsof|fuser)\b")
_SHOWS_CHANGES = re.compile(r"\bgit\b.*\b(status|diff|add|commit|stash|ls-files)\b")
_IN_TMP = re.compile(r"""(?<![\w/])/tmp/[^\s'":\0]{1,1000}""")
_MOST_NAMES = 10


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + (" and more" if len(names) > _MOST_NAMES else "")


@dataclass(frozen=True, slots=True)
class Ending:
    command: str
    workspace: Workspace
    read_only: bool
    unseen_by_git: Sequence[str]  # hidden files that have changed
    unkept: Callable[[], Iterable[str]]

    def explain(self, output: str, exit_code: int) -> str:
        said = [self._blocked(output, exit_code)]
        if self.read_only and not Judge(self.command, self.workspace).only_reads():
            said.append("Plan mode: any change that this made to the workspace was dropped.")
        if self.unseen_by_git and _SHOWS_CHANGES.search(self.command):
            said.append(
                f"Git cannot see it in the sandbox, but {listed(self.unseen_by_git)} changed "
                "too, and may hold secrets. Outside, `git add -A` or `commit -a` would include it."
            )
        missed = (line for line in output[-2000:].splitlines() if "no such file" in line.lower())
        if theirs := [at for line in missed for at in _IN_TMP.findall(line) if os.path.exists(at)]:
            said.append(f"The user's {theirs[0]} is there only for a command that spells it out.")
        if _LOOKS_FOR_PROCESSES.search(self.command):
            said.append("A command sees only its own processes. For background ones, use jobs.")
        return " ".join(filter(None, said))

    def _blocked(self, output: str, exit_code: int) -> str:
        # After a success too, as `| tail` hides a failure; but only for what its end says.
        ending = output[-20_000:] if exit_code else "\n".join(output[-2000:].splitlines()[-8:])
        causes = [cause for signs, cause in _BLOCKED if re.search(signs, ending.lower())]
        if exit_code and not causes and re.search(r"\bgit stash\b(?! list| show)", self.command):
            # Which git does not say.
            return "git stash cannot write to .git here. To set your changes aside, use history."
        if not causes:
            return ""
        large = () if self.read_only else self.unkept()
        if named := [path for path in large if path and os.path.basename(path) in ending]:
            causes = [f"it keeps read-only what is too large for undo to keep: {listed(named)}"]
        advice = (
            "In plan mode nothing runs outside it, so put this step in your plan."
            if self.read_only
            else 'If so, run it again with outside="the reason", which asks the user.'
        )
        return f"The sandbox may have blocked this: {'; '.join(causes)}. {advice}"
