"""What every tool shares: checked arguments in, a response out, and never an exception."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history.log.records import Reversibility
from tui_agent.history.write.transaction import ConflictError, WriteError
from tui_agent.interrupt import Interrupted
from tui_agent.text.decoding import BinaryFile, Unencodable, UnsafeEdit
from tui_agent.tools.call import Action, CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.tools.registry import ToolRegistry, shared_registry
from tui_agent.workspace.paths import OutOfBounds, StrPath, Workspace

_LIBRARY_ONLY = "file_mtime_ms"


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """A tool's arguments. The model is given their schema."""


class Tool(ABC):
    name: str
    description: str
    arguments_type: ClassVar[type[Any]] = Arguments
    # PARTIAL is the safe default: the call needs approval, and the workspace is watched.
    reversibility = Reversibility.PARTIAL
    _asks_and_records_itself = False
    _was_given_a_root = False

    def __init__(
        self,
        project_root: StrPath = ".",
        working_dir: StrPath | None = None,
        registry: ToolRegistry | None = None,
    ) -> None:
        self.workspace = Workspace(project_root, working_dir)
        self.registry = registry or shared_registry(self.workspace.root)
        self._was_given_a_root = project_root != "."

    def join(self, workspace: Workspace) -> None:
        """Work in an agent's workspace, since changes anywhere else could not be undone."""
        if not self._was_given_a_root:
            self.workspace = workspace
        elif self.reversibility is not Reversibility.READ_ONLY and (
            self.workspace.root != workspace.root
        ):
            raise TuiAgentError(
                f"The tool {self.name} works in {self.workspace.root}, and the agent in "
                f"{workspace.root}, so its changes could not be undone. Give it no project_root."
            )

    @abstractmethod
    def execute(self, arguments: Any, context: CallContext) -> ToolResponse:
        """`arguments` is an `arguments_type`. Raise `ToolError` to fail."""

    def parameters(self) -> dict[str, Any]:
        schema = msgspec.json.schema(self.arguments_type)
        inlined: dict[str, Any] = _inline(schema, schema.pop("$defs", {}))
        inlined.get("properties", {}).pop(_LIBRARY_ONLY, None)
        return inlined

    def summary(self, arguments: Mapping[str, Any]) -> str:
        """One line for the transcript, from arguments that may not be valid."""
        return next((value for value in arguments.values() if isinstance(value, str)), "")

    def action(self, arguments: Any) -> Action:
        details = json.dumps(msgspec.to_builtins(arguments), indent=2, ensure_ascii=False)
        return Action("tool", self.name, details=details)

    def run(self, arguments: Mapping[str, Any], context: CallContext | None = None) -> ToolResponse:
        context = context or CallContext()
        try:
            checked = self._check(arguments)
            if self.reversibility is Reversibility.READ_ONLY or self._asks_and_records_itself:
                return self.execute(checked, context)
            context.permit(self.action(checked))
            with context.observing():
                return self.execute(checked, context)
        except Interrupted:
            raise
        except Exception as error:
            return ToolResponse.error(*_explain(error))

    def _check(self, arguments: Mapping[str, Any]) -> Any:
        if isinstance(arguments, Mapping) and self.arguments_type is not dict:
            # Models send null for "not given".
            arguments = {name: value for name, value in arguments.items() if value is not None}
        try:
            return msgspec.convert(arguments, self.arguments_type, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            names = ", ".join(self.parameters().get("properties", ()))
            message = f"{error}. The arguments of {self.name} are: {names}."
            raise ToolError(ErrorCode.INVALID_PARAM, message) from error


def _inline(node: Any, definitions: Mapping[str, Any]) -> Any:
    """Several providers refuse `$ref`, and Moonshot an enum with no type."""
    if isinstance(node, list):
        return [_inline(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        target = definitions[node["$ref"].rpartition("/")[2]]
        node = {key: value for key, value in target.items() if key != "title"}
    if isinstance(values := node.get("enum"), list) and all(isinstance(v, str) for v in values):
        node = {"type": "string", **node}
    return {key: _inline(value, definitions) for key, value in node.items()}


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
