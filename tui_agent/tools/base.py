"""What every tool shares: checked arguments in, a response out, and never an exception."""

import contextlib
import copy
import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, ClassVar, Self, TypedDict, TypeVar

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history import ConflictError, Reversibility, Store, WriteError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.text.decoding import BinaryFile, Unencodable, UnsafeEdit
from tui_agent.tools import aliases
from tui_agent.tools.call import Action, CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.memory import FileMemory
from tui_agent.workspace.paths import OutOfBounds, StrPath, Workspace

Result = TypeVar("Result")
_LIBRARY_ONLY = "file_mtime_ms"


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """A tool's arguments. The model is given their schema."""


class Tool:
    name: str
    description: str
    arguments_type: ClassVar[type[Any]] = Arguments
    # PARTIAL is the safe default: the call needs approval, and the workspace is watched.
    reversibility = Reversibility.PARTIAL
    watches_itself = False  # it enters `context.observing` on its own
    _was_given_a_root = _has_joined = False

    def __init__(
        self,
        project_root: StrPath = ".",
        working_dir: StrPath | None = None,
        registry: "ToolRegistry | None" = None,
    ) -> None:
        self.workspace = Workspace(project_root, working_dir)
        self.registry = registry or shared_registry(self.workspace.root)
        self._was_given_a_root = project_root != "."

    def join(self, workspace: Workspace) -> Self:
        """Work in an agent's workspace, since changes anywhere else could not be undone."""
        tool = self
        if not self._was_given_a_root:
            if self._has_joined and self.workspace.working_dir != workspace.working_dir:
                tool = copy.copy(self)  # it goes on serving the first agent where it is
            tool.workspace, tool._has_joined = workspace, True
        elif self.reversibility is not Reversibility.READ_ONLY and (
            self.workspace.root != workspace.root
        ):
            raise TuiAgentError(
                f"The tool {self.name} works in {self.workspace.root}, and the agent in "
                f"{workspace.root}, so its changes could not be undone. Give it no project_root."
            )
        return tool

    @property
    def runs_together(self) -> bool:
        """Whether its calls may run at the same time as their neighbours in a reply."""
        return self.reversibility is Reversibility.READ_ONLY

    def memory(self, context: CallContext) -> FileMemory:
        return context.memory or self.registry.memory(self.workspace)

    def prepare(self, arguments: Any, context: CallContext) -> Step:
        """Work out what the call would do, and change nothing."""
        return Step(self.action(arguments), functools.partial(self.execute, arguments))

    def execute(self, arguments: Any, context: CallContext) -> ToolResponse:
        """`arguments` is an `arguments_type`. Raise `ToolError` to fail."""
        raise NotImplementedError(f"The tool {self.name} has no `execute`.")

    @functools.cached_property
    def _schema(self) -> dict[str, Any]:
        schema = msgspec.json.schema(self.arguments_type)
        definitions = schema.get("$defs", {})
        name = schema.get("$ref", "").rpartition("/")[2]
        if name not in definitions:
            return schema
        root = {key: value for key, value in definitions[name].items() if key != "title"}
        if f'"{schema["$ref"]}"' not in json.dumps(definitions):  # unless it holds its own kind
            del definitions[name]
        return {**root, "$defs": definitions} if definitions else root

    def parameters(self) -> dict[str, Any]:
        schema = copy.deepcopy(self._schema)
        schema.get("properties", {}).pop(_LIBRARY_ONLY, None)
        return schema

    def summary(self, arguments: Mapping[str, Any]) -> str:
        """One line for the transcript, from arguments that may not be valid."""
        return next((value for value in arguments.values() if isinstance(value, str)), "")

    def action(self, arguments: Any) -> Action | None:
        """What the policy is asked to allow, if anything."""
        if self.reversibility is Reversibility.READ_ONLY:
            return None
        details = json.dumps(msgspec.to_builtins(arguments), indent=2, ensure_ascii=False)
        return Action("tool", self.name, details=details)

    def run(self, arguments: Mapping[str, Any], context: CallContext | None = None) -> ToolResponse:
        """The pipeline of every call: prepare, ask the policy, execute, record."""
        context = context or CallContext()
        is_watched = self.reversibility is Reversibility.PARTIAL and not self.watches_itself
        try:
            step: Step | ToolResponse = self.prepare(self._check(arguments), context)
            while isinstance(step, Step):
                if step.action and (executor := context.permit(step.action)):
                    context = dataclasses.replace(context, executor=executor)
                with context.observing() if is_watched else contextlib.nullcontext():
                    step = step.execute(context)
            return step
        except Interrupted:
            raise
        except Exception as error:
            return ToolResponse.error(*_explain(error))

    def canonical(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments under our own names, where they came under another agent's."""
        if self.arguments_type is dict:
            return dict(arguments)
        return aliases.canonical(arguments, self._schema)

    def _check(self, arguments: Mapping[str, Any]) -> Any:
        if is_object := isinstance(arguments, Mapping):
            arguments = self.canonical(arguments)
        try:
            return msgspec.convert(arguments, self.arguments_type, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            schema = self.parameters()
            names = ", ".join(schema.get("properties", ())) or "none"
            hints = aliases.hints(arguments, schema) if is_object else []
            message = " ".join([f"{error}. The arguments of {self.name} are: {names}.", *hints])
            raise ToolError(ErrorCode.INVALID_PARAM, message) from error


class ReadMetadata(TypedDict):
    file_mtime_ms: int
    file_size_bytes: int
    content_hash: str
    read_whole: bool


class ToolRegistry:
    def __init__(self, store: Store | None = None) -> None:
        self.tools: dict[str, Tool] = {}
        self._memories = {store.workspace.root: FileMemory(store.workspace, store)} if store else {}

    def register_tool(self, tool: Tool) -> None:
        tool.registry = self
        self.tools[tool.name] = tool

    def find(self, name: str) -> Tool | None:
        """The tool of that name, or the one that another agent calls so."""
        if tool := self.tools.get(name):
            return tool
        key = aliases.folded(name.removeprefix("functions."))
        alike = [tool for tool in list(self.tools.values()) if aliases.folded(tool.name) == key]
        if alike:
            return alike[0] if len(alike) == 1 else None
        return self.tools.get(aliases.TOOLS.get(key, ""))

    def memory(self, workspace: Workspace) -> FileMemory:
        known = self._memories.get(workspace.root)
        return known or self._memories.setdefault(workspace.root, FileMemory(workspace))

    def run(
        self, name: str, arguments: Mapping[str, Any], context: CallContext | None = None
    ) -> ToolResponse:
        if (tool := self.find(name)) is None:
            hint = aliases.TOOL_HINTS.get(aliases.folded(name), f"Use: {', '.join(self.tools)}.")
            return ToolResponse.error(ErrorCode.NOT_FOUND, f"No tool is named {name}. {hint}")
        # The memory goes with the call, so that one tool can serve several registries.
        memory = self.memory(tool.workspace)
        return tool.run(arguments, dataclasses.replace(context or CallContext(), memory=memory))

    def get_read_metadata(self, path: StrPath) -> ReadMetadata | None:
        """`path` as it would be given to a tool. None if no tool has read or written it."""
        places = [tool.workspace for tool in self.tools.values()]
        for workspace in places or [each.workspace for each in self._memories.values()]:
            with contextlib.suppress(OutOfBounds):
                if seen := self.memory(workspace).sighting(workspace.resolve(os.fspath(path))):
                    return ReadMetadata(
                        file_mtime_ms=seen.mtime_ms,
                        file_size_bytes=seen.size,
                        content_hash=seen.hash,
                        read_whole=seen.whole,
                    )
        return None


@functools.cache
def shared_registry(root: Path) -> ToolRegistry:
    return ToolRegistry()


def result_of(future: "Future[Result]", seconds: float | None, interrupt: Interrupt) -> Result:
    """Wait for another thread's work, but not past Esc or the time."""
    if not interrupt.wait_for(future, seconds):
        interrupt.check()
        raise ToolError(ErrorCode.TIMEOUT, f"There was no whole answer in {seconds:g} s.")
    return future.result()


def _explain(error: Exception) -> tuple[ErrorCode, str]:
    match error:
        case ToolError():
            return error.code, str(error)
        case ConflictError():
            return ErrorCode.CONFLICT, f"{error}. Nothing was written. Read it again, then retry."
        case OutOfBounds():
            return ErrorCode.ACCESS_DENIED, str(error)
        case BinaryFile():
            return ErrorCode.BINARY_FILE, f"{error} Use shell to inspect or replace it."
        case Unencodable() | UnsafeEdit() | UnicodeEncodeError():
            return ErrorCode.INVALID_PARAM, str(error)
        case PermissionError() | WriteError(denied=True):
            return ErrorCode.PERMISSION_DENIED, str(error)
        case TuiAgentError() | OSError():
            return ErrorCode.INTERNAL_ERROR, str(error)
        case _:
            return ErrorCode.INTERNAL_ERROR, f"{type(error).__name__}: {error}"
