"""Running a reply's tool calls, each on the record from start to end."""

import itertools
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from tui_agent.agent.branch import Result
from tui_agent.agent.events import CallFinished, CallOutput, CallStarted, Listener
from tui_agent.agent.policy import Approvals
from tui_agent.agent.secrecy import STAND_IN, CleanStream, Secrecy
from tui_agent.history.log import journal, timeline
from tui_agent.history.log.records import Reversibility, ToolCallRecord
from tui_agent.history.observe.recorder import Recorder
from tui_agent.history.store.database import Store
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.calls import MAX_ARGUMENT_CHARS
from tui_agent.model.types import ToolCall, ToolSpec
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.call import CallContext, ErrorCode, ToolResponse, ToolStatus
from tui_agent.tools.output import cut_middle

_COMMAND_OUTPUT_CHARS = 30_000
_SUMMARY_CHARS = 1000
_CALLS_AT_ONCE = 8
_WOULD_LOSE_THE_KEY = (
    f"{STAND_IN} stands for a secret that you are not shown, and must not be written to a file. "
    "Nothing was changed. Use edit on the text around it, or ask the user."
)


def finished_event(turn: int, result: Result, record: ToolCallRecord | None) -> CallFinished:
    effects, gaps = (record.file_effects, record.uncovered) if record else ((), ())
    return CallFinished(turn, result.record, result.ok, result.text, effects, tuple(map(str, gaps)))


class CallRunner:
    def __init__(
        self,
        store: Store,
        registry: ToolRegistry,
        recorder: Recorder,
        approvals: Approvals,
        secrecy: Secrecy,
        emit: Listener,
    ) -> None:
        self._store, self._registry, self._recorder = store, registry, recorder
        self._approvals, self._secrecy, self._emit = approvals, secrecy, emit
        self._specs: dict[object, ToolSpec] = {}

    def specs(self) -> list[ToolSpec]:
        tools = list(self._registry.tools.values())
        for tool in tools:
            if tool not in self._specs:
                self._specs[tool] = ToolSpec(tool.name, tool.description, tool.parameters())
        return [self._specs[tool] for tool in tools]

    def run_all(
        self, turn: int, calls: Sequence[ToolCall], interrupt: Interrupt, output_limit: int
    ) -> Iterator[Result]:
        """Neighbouring read-only calls run together; every other keeps its place."""

        def run(call: ToolCall) -> Result:
            return self._run(turn, call, interrupt, output_limit, ask=True)

        for read_only, group in itertools.groupby(calls, self._is_read_only):
            together = list(group)
            interrupt.check()
            if read_only and len(together) > 1:
                with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
                    try:
                        results = list(pool.map(run, together))
                    except KeyboardInterrupt:
                        interrupt.set()  # the pool waits for its threads, which Ctrl+C misses
                        raise
                yield from results[:-1]
                yield self._with_sightings(results[-1])
                continue
            for call in together:
                interrupt.check()
                yield self._with_sightings(run(call))

    def run_for_user(
        self, turn: int, command: str, interrupt: Interrupt, output_limit: int
    ) -> Result:
        """The user typed it, so nobody is asked, and only they can say it has run too long."""
        call = ToolCall("", "shell", json.dumps({"command": command, "timeout": 86_400}))
        return replace(self._run(turn, call, interrupt, output_limit, ask=False), call_id=None)

    def _with_sightings(self, result: Result) -> Result:
        return replace(
            result, sightings=self._registry.memory(self._store.workspace).take_unsaved()
        )

    def _is_read_only(self, call: ToolCall) -> bool:
        return self._reversibility(call) is Reversibility.READ_ONLY

    def _reversibility(self, call: ToolCall) -> Reversibility:
        tool = self._registry.tools.get(call.name)
        return tool.reversibility if tool else Reversibility.READ_ONLY

    def _arguments(self, call: ToolCall) -> tuple[dict[str, Any], ToolResponse | None]:
        """And the answer, if the call must not run."""
        arguments, refusal = _parse(call.arguments)
        writes = self._reversibility(call) is Reversibility.FILE_SNAPSHOT
        if writes and self._secrecy.keys and STAND_IN in json.dumps(arguments):
            refusal = ToolResponse.error(ErrorCode.INVALID_PARAM, _WOULD_LOSE_THE_KEY)
        return arguments, refusal

    def _run(
        self, turn: int, call: ToolCall, interrupt: Interrupt, output_limit: int, *, ask: bool
    ) -> Result:
        clean, store = self._secrecy.clean, self._store
        arguments, refusal = self._arguments(call)
        tool = self._registry.tools.get(call.name)
        summary = clean(tool.summary(arguments))[:_SUMMARY_CHARS] if tool else ""
        reversibility = self._reversibility(call)
        stored_arguments = clean(call.arguments)[:MAX_ARGUMENT_CHARS]
        record = journal.begin_call(
            store, turn, call.name, stored_arguments, summary, reversibility
        )
        self._emit(CallStarted(turn, record, call.name, summary, by_user=not ask))
        output = CleanStream(self._secrecy, lambda text: self._emit(CallOutput(turn, record, text)))
        context = CallContext(
            call=record,
            interrupt=interrupt,
            permit=lambda action: self._approvals.permit(action, interrupt) if ask else None,
            observing=lambda: self._recorder.observing(record, interrupt),
            on_output=output.write,
            output_limit=output_limit,
        )
        try:
            response = refusal or self._registry.run(call.name, arguments, context)
        except Interrupted:
            response = ToolResponse(ToolStatus.ERROR, "[Interrupted by the user]")
        except KeyboardInterrupt:
            journal.end_call(store, record, succeeded=False)
            raise
        output.flush()
        changed = reversibility is not Reversibility.READ_ONLY
        if changed:
            output_limit = min(output_limit, _COMMAND_OUTPUT_CHARS)
        whole = clean(response.text)
        text = cut_middle(whole, output_limit, record)
        ok = response.ok and not response.data.get("exit_code")
        journal.end_call(store, record, succeeded=ok, whole_output=None if text is whole else whole)
        result = Result(call.id, record, call.name, summary, ok, text)
        self._emit(finished_event(turn, result, timeline.call(store, record) if changed else None))
        return result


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
