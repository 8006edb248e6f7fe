"""The `history` tool: the model's own diff, and a revert of one of its own calls."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from tui_agent.history import (
    Conversation,
    NothingToDo,
    Origin,
    Plan,
    Reversibility,
    Standing,
    Store,
    ToolCallRecord,
    Turn,
    UndoManager,
    diffs_of,
    diffs_of_plan,
    timeline,
)
from tui_agent.printable import counted
from tui_agent.text.patch import readable_patch
from tui_agent.text.versions import FileState, Kind, digest
from tui_agent.tools.base import Arguments
from tui_agent.tools.call import Action, CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.files.file_tool import FileTool, risk_of_writing, write_changes
from tui_agent.workspace.paths import is_within
from tui_agent.workspace.replace import Change
from tui_agent.workspace.sensitive import is_secret

_CALLS_SHOWN = 40
_FILES_SHOWN = 100
_MAY_BE_THE_USERS = "it changed while a command ran, perhaps by the user's hand"


class HistoryArguments(Arguments):
    action: Literal["diff", "revert"] = "diff"
    scope: Literal["turn", "conversation"] = "turn"
    call: int = 0
    path: str = ""


class HistoryTool(FileTool):
    name = "history"
    description = (
        "Show your own changes with their call numbers, or revert one call. "
        "Unlike git stash or checkout, it keeps the user's work."
    )
    arguments_type = HistoryArguments
    reversibility = Reversibility.FILE_SNAPSHOT

    def summary(self, arguments: Mapping[str, Any]) -> str:
        call = f"call {arguments['call']}" if arguments.get("call") else ""
        words = (str(arguments.get("action", "diff")), call, super().summary(arguments))
        return " ".join(filter(None, words))

    def prepare(self, arguments: HistoryArguments, context: CallContext) -> Step:
        if context.call is None:
            raise ToolError(ErrorCode.INVALID_PARAM, "history works only during a turn.")
        store = self.memory(context).store
        turns = [timeline.turn(store, timeline.call(store, context.call).turn_id)]
        conversation = Conversation(store, turns[0].conversation)
        if arguments.call or arguments.scope == "conversation":
            turns = timeline.turns(store, conversation.id)
        calls = [call for turn in turns for call in _own_changes(turn)]
        if arguments.call:
            calls = [call for call in calls if call.id == arguments.call]
        folder = self.workspace.recorded(arguments.path) if arguments.path else ""
        if arguments.action == "diff":
            return Step(None, lambda _: _diff(store, calls, folder, arguments))
        if not (arguments.call and calls):
            message = "Give as call the number of a call of yours that changed files. See diff."
            raise ToolError(ErrorCode.INVALID_PARAM, message)
        return _Revert(conversation, calls[0], folder, self).step(0, context)


def _own_changes(turn: Turn) -> list[ToolCallRecord]:
    """The calls with changes still in place, but for a command that the user typed."""
    typed = {each.prompt[1:].strip() for each in turn.checkpoints if each.prompt.startswith("!")}

    def is_typed(call: ToolCallRecord) -> bool:
        # A summary is the start of the command.
        return call.tool == "shell" and any(each.startswith(call.summary.strip()) for each in typed)

    return [
        call
        for call in turn.calls
        if any(each.standing is not Standing.UNDONE for each in call.file_effects)
        and not is_typed(call)
    ]


def _diff(
    store: Store, calls: Sequence[ToolCallRecord], folder: str, arguments: HistoryArguments
) -> ToolResponse:
    listed, effects = [], []
    for call in calls:
        own = [
            effect
            for effect in call.file_effects
            if effect.standing is not Standing.UNDONE
            and effect.origin is not Origin.UNATTRIBUTED
            and is_within(effect.path, folder)
        ]
        if own:
            lines = f"+{sum(each.added for each in own)} -{sum(each.removed for each in own)}"
            what = call.summary.partition("\n")[0][:80]
            listed.append(f"call {call.id}: {call.tool} {what} ({lines})\n")
            effects += own
    if not effects:
        where = f"call {arguments.call}" if arguments.call else f"this {arguments.scope}"
        return ToolResponse.success(f"There are no changes of yours in {where}.")
    diffs = diffs_of(store, sorted(effects, key=lambda effect: effect.id))
    parts = listed[-_CALLS_SHOWN:]
    if len(listed) > _CALLS_SHOWN:
        parts.insert(0, f"[{counted(len(listed) - _CALLS_SHOWN, 'earlier call')} not listed.]\n")
    for diff in diffs[:_FILES_SHOWN]:
        if is_secret(diff.path) or is_secret(diff.renamed_from or ""):
            parts.append(f"[{diff.path} changed. It may hold secrets, so use read.]\n")
        else:
            parts.append(readable_patch([diff]))
    if len(diffs) > _FILES_SHOWN:
        parts.append(f"[{counted(len(diffs) - _FILES_SHOWN, 'more path')}. Give a path.]\n")
    return ToolResponse.success("".join(parts) + ("" if diffs else "They cancel out."))


class _Revert:
    """What the undo planner works out, made as an ordinary write of the running call.

    So it is one more change of this turn, and one undo still takes back the whole turn.
    """

    def __init__(
        self, conversation: Conversation, call: ToolCallRecord, folder: str, tool: HistoryTool
    ) -> None:
        self._store, self._call, self._tool = conversation.store, call, tool
        plan = _planned(conversation, call, folder)
        self._remarks = [f"Not taken back: {each}." for each in plan.not_covered]
        self._contents = dict(plan.contents)
        self._changes: list[Change] = []
        self._actions: list[Action] = []
        self._observed = {file.path for file in plan.files if file.origin is not Origin.TOOL}
        for file in plan.files:
            wanted = file.wanted
            if file.caution or file.origin is Origin.UNATTRIBUTED:
                self._remarks.append(f"Left {file.path}: {file.caution or _MAY_BE_THE_USERS}.")
                continue
            if conflict := file.conflict:
                if not (conflict.merge and conflict.merge.clean):
                    who = "The user" if conflict.by_user else "A later call"
                    raise ToolError(
                        ErrorCode.CONFLICT,
                        f"{who} changed the same part of {file.path}. Nothing was reverted. "
                        "Use edit, or revert another path alone.",
                    )
                merged = conflict.merge.result()
                self._contents[digest(merged)] = merged
                wanted = FileState(Kind.FILE, digest(merged), conflict.merged_mode)
                wanted = replace(wanted, hard_linked=file.wanted.hard_linked)
            dated = wanted.modified_ns if file.is_built else None
            self._changes.append(Change(file.path, file.current, wanted, dated))
            if {file.current.kind, wanted.kind} - {Kind.FOLDER, Kind.ABSENT}:
                risk = risk_of_writing(self._store.workspace.root, file.path)
                risk = risk or (_MAY_BE_THE_USERS if file.origin is Origin.OBSERVED else None)
                self._actions.append(Action("write", file.path, risk))
        if not self._changes:
            message = " ".join([f"Nothing of call {call.id} is left to revert.", *self._remarks])
            raise ToolError(ErrorCode.INVALID_PARAM, message)
        if not self._actions:  # only folders
            self._actions.append(Action("write", self._changes[0].path))
        self._plan = plan

    def step(self, allowed: int, context: CallContext) -> Step:
        """Every file passes the policy before any is written."""
        if allowed == len(self._actions):
            return Step(None, self._write)
        action = self._actions[allowed]
        diff = next(iter(diffs_of_plan(self._store, self._plan, [action.subject])), None)
        return Step(replace(action, diff=diff), functools.partial(self.step, allowed + 1))

    def _write(self, context: CallContext) -> ToolResponse:
        assert context.call is not None
        store = self._store
        left = write_changes(store, context.call, self._changes, self._contents, self._observed)
        effects = timeline.call(store, context.call).file_effects
        self._tool.memory(context).follow(effects)
        names = [store.workspace.shown(each.path) for each in effects[:_CALLS_SHOWN]]
        done = f"Reverted call {self._call.id} in {counted(len(effects), 'path')}"
        remarks = [*(f"Left {path}: {why}." for path, why in left.items()), *self._remarks]
        text = "\n".join([f"{done}: {', '.join(names)}", *remarks[:_CALLS_SHOWN]])
        return ToolResponse.success(text, paths=[each.path for each in effects])


def _planned(conversation: Conversation, call: ToolCallRecord, folder: str) -> Plan:
    try:
        paths = [folder] if folder else []
        plan = UndoManager(conversation).plan_revert(call.turn_id, call=call.id, paths=paths)
    except NothingToDo as error:
        raise ToolError(ErrorCode.INVALID_PARAM, str(error)) from error
    if stops := [each.reason for each in plan.git_stops] or list(filter(None, [plan.doubt])):
        raise ToolError(ErrorCode.CONFLICT, " ".join([*stops, "Nothing was reverted."]))
    return plan
