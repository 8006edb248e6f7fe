"""Running a reply's tool calls, each on the record from start to end."""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from tui_agent.agent import events
from tui_agent.agent.branch import Branch, Result
from tui_agent.agent.hooks import Hooks, Verdict
from tui_agent.agent.policy import Policy
from tui_agent.agent.secrecy import STAND_IN, CleanStream, Secrecy
from tui_agent.agent.settings import Hook, HookEvent
from tui_agent.execution.executor import MASKED, Mask
from tui_agent.execution.special_files import findings
from tui_agent.history import Recorder, Reversibility, Store, ToolCallRecord, journal, timeline
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.types import MAX_ARGUMENT_CHARS, ToolCall, ToolSpec
from tui_agent.tools.base import Tool, ToolRegistry
from tui_agent.tools.call import Action, CallContext, ErrorCode, ToolError, ToolResponse, ToolStatus
from tui_agent.tools.output import cut_middle

_COMMAND_OUTPUT_CHARS = 30_000
_SUMMARY_CHARS = 1000
_CALLS_AT_ONCE = 8
_WOULD_LOSE_A_SECRET = (
    "{} stands for a secret that you are not shown, and must not be written to a file. "
    "Nothing was changed. Use edit on the text around it, or ask the user."
)


def started_event(record: ToolCallRecord, *, by_user: bool = False) -> events.CallStarted:
    facts = (record.tool, record.summary, by_user, _parse(record.arguments)[0], record.parent)
    return events.CallStarted(record.turn_id, record.id, *facts)


def finished_event(
    turn: int, call: int, ok: bool, text: str, record: ToolCallRecord | None
) -> events.CallFinished:
    effects, gaps = (record.file_effects, record.uncovered) if record else ((), ())
    refused = not ok and text.startswith(ErrorCode.ACCESS_DENIED)
    return events.CallFinished(turn, call, ok, text, effects, tuple(map(str, gaps)), refused)


@dataclass(frozen=True, kw_only=True)
class Toolkit:
    """All that a session's calls run with."""

    store: Store
    registry: ToolRegistry
    recorder: Recorder
    policy: Policy
    hooks: Hooks
    secrecy: Secrecy
    _specs: dict[Tool, ToolSpec] = dataclasses.field(default_factory=dict)

    def specs(self) -> list[ToolSpec]:
        tools = list(self.registry.tools.values())
        for tool in tools:
            if tool not in self._specs:
                self._specs[tool] = ToolSpec(tool.name, tool.description, tool.parameters())
        return [self._specs[tool] for tool in tools]


@dataclass(frozen=True)
class CallRunner:
    """The calls of one turn, or of one subagent within it."""

    kit: Toolkit
    branch: Branch
    turn: int
    interrupt: Interrupt
    emit: events.Listener
    parent: int | None = None

    def run_all(self, calls: Sequence[ToolCall], output_limit: int) -> Iterator[Result]:
        """Neighbours that may run together do; every other call keeps its place."""
        run = partial(self._run, output_limit=output_limit)
        for may_overlap, group in itertools.groupby(calls, self._runs_together):
            together = list(group)
            self.interrupt.check()
            if may_overlap and len(together) > 1:
                with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
                    try:
                        results = list(pool.map(run, together))
                    except KeyboardInterrupt:
                        self.interrupt.set()  # the pool waits for its threads, which Ctrl+C misses
                        raise
                yield from results[:-1]
                yield self._with_sightings(results[-1])
                continue
            for call in together:
                self.interrupt.check()
                yield self._with_sightings(run(call))

    def run_command_of_user(self, command: str, output_limit: int) -> Result:
        """The user typed it, so nobody is asked, and only they can say it has run too long."""
        call = ToolCall("", "shell", json.dumps({"command": command, "timeout": 86_400}))
        return self._with_sightings(self._run(call, output_limit, by_user=True, judged=False))

    def attach(self, path: str, output_limit: int) -> Result:
        """An `@` may come from pasted text, so it is judged as any read is."""
        call = ToolCall("", "read", json.dumps({"path": path}))
        return self._with_sightings(self._run(call, output_limit, by_user=True))

    def fire(self, event: HookEvent, call: int | None = None, **facts: Any) -> Verdict:
        if event not in self.kit.hooks.configured:
            return Verdict()
        facts["session_id"] = self.branch.conversation.key
        facts["permission_mode"] = self.kit.policy.mode
        verdict = self.kit.hooks.fire(event, facts, partial(self._run_hook, call or self.parent))
        for notice in verdict.notices:
            self.emit(events.Notice(self.kit.secrecy.clean(notice), "warning"))
        if verdict.halts:
            self.interrupt.set()
        self.interrupt.check()
        return verdict

    def _run_hook(self, parent: int | None, hook: Hook, command: str) -> ToolResponse:
        """On the record like a command, but shown only if it changed something."""
        store, summary = self.kit.store, self.kit.secrecy.clean(hook.command)
        facts = ("hook", "{}", summary, Reversibility.PARTIAL)
        call = journal.begin_call(store, self.turn, *facts, parent=parent)
        arguments = {"command": command, "timeout": hook.timeout}
        response = ToolResponse(ToolStatus.ERROR, "")
        try:
            response = self.kit.registry.run("shell", arguments, self._context(call))
        finally:
            journal.end_call(store, call, succeeded=_succeeded(response))
        record = timeline.call(store, call)
        if record.file_effects or record.uncovered:
            self.kit.registry.memory(store.workspace).follow(record.file_effects)
            self.emit(started_event(record))
            self.emit(finished_event(self.turn, call, _succeeded(response), "", record))
        return response

    def _with_sightings(self, result: Result) -> Result:
        memory = self.kit.registry.memory(self.kit.store.workspace)
        return replace(result, sightings=memory.take_unsaved())

    def _runs_together(self, call: ToolCall) -> bool:
        tool = self.kit.registry.find(call.name)
        return tool is None or tool.runs_together

    def _context(self, call: int) -> CallContext:
        observing = partial(self.kit.recorder.observing, call, self.interrupt)
        return CallContext(call=call, interrupt=self.interrupt, observing=observing)

    def _run(
        self, call: ToolCall, output_limit: int, *, by_user: bool = False, judged: bool = True
    ) -> Result:
        kit, turn, clean = self.kit, self.turn, self.kit.secrecy.clean
        arguments, refusal = _parse(call.arguments)
        name, summary, reversibility = call.name, "", Reversibility.READ_ONLY
        if tool := kit.registry.find(call.name):
            name, arguments, reversibility = (
                tool.name,
                tool.canonical(arguments),
                tool.reversibility,
            )
            summary = clean(tool.summary(arguments))[:_SUMMARY_CHARS]
        masked = set(kit.policy.values_to_mask())  # now too, as the call may change their file
        if not judged:
            masked |= kit.policy.sandbox.values_within_reach(arguments.get("command", ""))
        if reversibility is Reversibility.FILE_SNAPSHOT and (lost := self._stand_in(arguments)):
            refusal = ToolResponse.error(ErrorCode.INVALID_PARAM, _WOULD_LOSE_A_SECRET.format(lost))
        stored = clean(call.arguments)[:MAX_ARGUMENT_CHARS]
        facts = (name, stored, summary, reversibility)
        number = journal.begin_call(kit.store, turn, *facts, parent=self.parent)
        shown = arguments if stored == call.arguments else _parse(stored)[0]
        self.emit(events.CallStarted(turn, number, name, summary, by_user, shown, self.parent))
        output = CleanStream(
            kit.secrecy, lambda text: self.emit(events.CallOutput(turn, number, text))
        )
        context = dataclasses.replace(
            self._context(number), on_output=output.write, output_limit=output_limit
        )
        try:
            run = self._run_judged if judged else kit.registry.run
            response = refusal or run(name, arguments, context)
        except Interrupted:
            response = ToolResponse(ToolStatus.ERROR, "[Interrupted by the user]")
        except KeyboardInterrupt:
            journal.end_call(kit.store, number, succeeded=False)
            raise
        output.flush()
        changed = reversibility is not Reversibility.READ_ONLY
        if changed:
            output_limit = min(output_limit, _COMMAND_OUTPUT_CHARS)
        record = timeline.call(kit.store, number) if changed else None
        # First, so that the policy knows which likely secrets are only the call's own.
        remark = kit.policy.remark_on(record) if record and judged else ""
        unmasked, ok = clean(response.text), _succeeded(response)
        whole = Mask(masked | kit.policy.values_to_mask()).feed(unmasked, last=True)
        text = cut_middle(whole, output_limit, number)
        cut = None if text is whole else whole
        journal.end_call(kit.store, number, succeeded=ok, whole_output=cut)
        shows_more = not judged and whole != unmasked  # users may see their own secrets
        displayed = cut_middle(unmasked, output_limit, number) if shows_more else text
        self.emit(finished_event(turn, number, ok, displayed, record))
        if shows_more:
            self.emit(events.Notice(f"The model gets {MASKED} for each secret value in this."))
        if record and judged:
            kit.registry.memory(kit.store.workspace).follow(record.file_effects)
        if remark:
            self.emit(events.Notice(remark, "warning"))
        images = self.branch.hold(response.images)
        return Result(None if by_user else call.id, number, name, summary, ok, text, images=images)

    def _stand_in(self, arguments: dict[str, Any]) -> str | None:
        """One that the arguments hold, if the model may have been shown it for a secret."""
        kit, text = self.kit, json.dumps(arguments)
        if STAND_IN in text and kit.secrecy.keys:
            return STAND_IN
        if MASKED in text and (
            kit.policy.values_to_mask() or findings(kit.store.workspace).secrets
        ):
            return MASKED
        return None

    def _run_judged(
        self, name: str, arguments: dict[str, Any], context: CallContext
    ) -> ToolResponse:
        assert context.call is not None
        permit = partial(self.kit.policy.permit, call=context.call, interrupt=self.interrupt)
        facts = {"tool_name": name, "tool_input": arguments, "tool_use_id": str(context.call)}
        before = self.fire("PreToolUse", context.call, **facts)
        if before.objections:
            reasons = "\n".join(before.objections)
            return ToolResponse.error(ErrorCode.ACCESS_DENIED, f"A hook refused this: {reasons}")
        if before.arguments is not None:
            facts["tool_input"] = arguments = before.arguments
            before.context.append(f"The call was made with {json.dumps(arguments)[:2000]}")
        try:
            for doubt in before.doubts:
                details = json.dumps(arguments, indent=2, ensure_ascii=False)
                permit(Action("tool", name, doubt, details), insist=True)
        except ToolError as error:
            return ToolResponse.error(error.code, str(error))
        context = dataclasses.replace(context, permit=permit)
        response = self.kit.registry.run(name, arguments, context)
        remarks = before.context
        if response.ok:
            answer = {"success": _succeeded(response), "output": response.text}
            answer |= {"stdout": response.data.get("output", response.text), "stderr": ""}
            after = self.fire("PostToolUse", context.call, **facts, tool_response=answer)
            remarks += after.objections + after.context
        text = response.text + "".join(f"\n[A hook says: {each}]" for each in remarks)
        return dataclasses.replace(response, text=text) if remarks else response


def _succeeded(response: ToolResponse) -> bool:
    return response.ok and not response.data.get("exit_code")


def _parse(text: str) -> tuple[dict[str, Any], ToolResponse | None]:
    if len(text) > MAX_ARGUMENT_CHARS:
        problem = f"are over the limit of {MAX_ARGUMENT_CHARS:,} characters"
    else:
        try:
            if isinstance(arguments := json.loads(text or "{}"), dict):
                return arguments, None
            problem = "must be a JSON object"
        except (ValueError, RecursionError) as error:
            problem = f"are not valid JSON ({error})"
    message = f"The arguments {problem}. Nothing was run. They began: {text[:200]}"
    return {}, ToolResponse.error(ErrorCode.INVALID_PARAM, message)
