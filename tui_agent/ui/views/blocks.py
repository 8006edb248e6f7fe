"""What a transcript holds. After changing a block, pass it to `Transcript.changed`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tui_agent.ui.views.command_output import CommandOutput

if TYPE_CHECKING:
    from tui_agent.history.file_diff import FileDiff


@dataclass(eq=False, kw_only=True)
class Block:
    turn: int | None = None
    call: int | None = None


@dataclass(eq=False)
class UserBlock(Block):
    text: str
    note: str = ""


@dataclass(eq=False)
class StreamedBlock(Block):
    text: str = ""

    def append(self, more: str) -> None:
        # With one reference left, CPython grows the string in place rather than copying it.
        text, self.text = self.text, ""
        text += more
        self.text = text


class ReplyBlock(StreamedBlock):
    """Markdown."""


class ReasoningBlock(StreamedBlock):
    """Plain text, folded to one line."""


@dataclass(eq=False)
class ToolBlock(Block):
    name: str
    summary: str
    state: Literal["running", "ok", "failed"] = "running"
    detail: str = ""
    diffs: "Sequence[FileDiff]" = ()  # may be lazy; it is read only off the event loop
    tail: int = 0  # how many last lines of its output still show once it has ended
    output: CommandOutput = field(default_factory=CommandOutput, init=False, repr=False)

    def append_output(self, text: str) -> None:
        self.output.append(text)

    def set_output(self, text: str) -> None:
        self.output = CommandOutput()
        self.output.append(text)


@dataclass(eq=False)
class NoticeBlock(Block):
    text: str
    level: Literal["info", "warning", "error"] = "info"
