"""The user's own commands at a prompt, around a call and at a turn's end.

They speak the JSON that Claude Code and Codex share, so a script written for those works here. A
hook can only hold the agent back: nothing that it says allows a call.
"""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tui_agent.agent.settings import Hook, HookEvent
from tui_agent.history import headline
from tui_agent.text.decoding import decode
from tui_agent.tools.call import ErrorCode, ToolResponse
from tui_agent.tools.output import cut_middle
from tui_agent.workspace.paths import Workspace

_BLOCKS = 2
_GUARDS = ("UserPromptSubmit", "PreToolUse")
_MOST_BYTES_READ = 2_000_000
_MOST_CHARS = 10_000
_SHARED_NAMES = {
    "shell": "Bash",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "multi_edit": "MultiEdit",
    "grep": "Grep",
    "glob": "Glob",
    "fetch": "WebFetch",
    "task": "Task",
}

RunCommand = Callable[[Hook, str], ToolResponse]


@dataclass
class Verdict:
    objections: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # reasons to ask the user
    context: list[str] = field(default_factory=list)  # for the model
    notices: list[str] = field(default_factory=list)  # for the user
    arguments: dict[str, Any] | None = None  # in place of the call's own
    halts: bool = False  # the whole turn


class Hooks:
    def __init__(
        self, configured: Mapping[HookEvent, Sequence[Hook]], workspace: Workspace
    ) -> None:
        self.configured, self._workspace = configured, workspace

    def fire(self, event: HookEvent, facts: dict[str, Any], run: RunCommand) -> Verdict:
        verdict, names = Verdict(), list[str]()
        facts = {"hook_event_name": event, "cwd": str(self._workspace.working_dir), **facts}
        if tool := facts.get("tool_name"):
            names = [tool, _SHARED_NAMES.get(tool, f"mcp__{tool}" if "__" in tool else tool)]
            names += ["Edit"] * (tool == "multi_edit")  # a guard on edits must see these too
            facts |= {"tool_name": names[1], "tool_input": self._shared(facts["tool_input"])}
        for hook in self.configured.get(event, ()):
            matches_all = not names or hook.matcher in ("", "*")
            if matches_all or any(re.fullmatch(hook.matcher, name) for name in names):
                self._run(event, hook, facts, run, verdict)
        return verdict

    def _shared(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(path := arguments.get("path"), str):
            return arguments
        whole = os.path.join(self._workspace.working_dir, os.path.expanduser(path))
        return {**arguments, "file_path": os.path.normpath(whole)}

    def _run(
        self, event: HookEvent, hook: Hook, facts: object, run: RunCommand, verdict: Verdict
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="tui-agent-hook-") as scratch:
            files = [Path(scratch, name) for name in ("in", "out", "err")]
            files[0].write_text(json.dumps(facts))
            given, out, err = (shlex.quote(file.as_posix()) for file in files)
            root = shlex.quote(self._workspace.root.as_posix())
            start = f"exec <{given} >{out} 2>{err}; export CLAUDE_PROJECT_DIR={root}"
            response = run(hook, f"{start}\n{hook.command}")
            said, complained = map(_text_of, files[1:])
        code = response.data.get("exit_code") if response.ok else None
        if code == _BLOCKS:
            reason = complained or said or f"The hook `{headline(hook.command)}` gave no reason."
            verdict.objections.append(cut_middle(reason, _MOST_CHARS))
        elif code == 0:
            _hear(event, said, verdict)
        else:
            how = f"exited with {code}" if response.ok else f"failed: {headline(response.text)}"
            if response.error_info and response.error_info["code"] is ErrorCode.TIMEOUT:
                how = f"was stopped after {hook.timeout:g} s"
            last_words = headline(complained.rpartition("\n")[2], 200)
            failure = f"The {event} hook `{headline(hook.command)}` {how}. {last_words}".strip()
            verdict.notices.append(failure)
            if event in _GUARDS:
                verdict.objections.append(failure)


def _text_of(file: Path) -> str:
    if not file.exists():
        return ""
    with file.open("rb") as stream:
        return decode(stream.read(_MOST_BYTES_READ)).strip()


def _hear(event: HookEvent, said: str, verdict: Verdict) -> None:
    try:
        answer = json.loads(said)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        if said and event == "UserPromptSubmit":
            verdict.context.append(cut_middle(said, _MOST_CHARS))
        return
    if isinstance(specific := answer.get("hookSpecificOutput"), dict):
        answer |= specific
    names = ("permissionDecisionReason", "reason", "stopReason")
    reason = next((str(answer[name]) for name in names if answer.get(name)), "It gave no reason.")
    decision = answer.get("permissionDecision") or answer.get("decision")
    if message := answer.get("systemMessage"):
        verdict.notices.append(cut_middle(str(message), _MOST_CHARS))
    if isinstance(updated := answer.get("updatedInput"), dict):
        # A hook that hands back what it was given has the path under both names.
        twice = {"path"} if "file_path" in updated else set()
        verdict.arguments = {name: value for name, value in updated.items() if name not in twice}
    if answer.get("continue") is False:
        verdict.halts = event != "Stop"
        verdict.notices.append(f"A hook has stopped the turn. {headline(reason, 500)}")
    elif decision in ("block", "deny"):
        verdict.objections.append(cut_middle(reason, _MOST_CHARS))
    elif decision == "ask":
        verdict.doubts.append(headline(reason, 200))
    if context := answer.get("additionalContext"):
        verdict.context.append(cut_middle(str(context), _MOST_CHARS))
