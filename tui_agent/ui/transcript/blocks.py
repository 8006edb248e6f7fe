"""What a transcript holds. After changing a block, pass it to `Transcript.changed`."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from tui_agent.text.versions import FileDiff

FIRST_LINES = 200
LAST_LINES = 800
LONGEST_LINE = 1000

# Colours, cursor moves and hyperlinks, or the start of one whose end has not arrived.
_STYLING = re.compile(r"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\)|$)")


def _last_written(line: str) -> str:
    """A progress bar returns to the start of its line and writes over it."""
    line = line.rstrip("\r").rpartition("\r")[2]
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…"


def without_styling(line: str) -> str:
    return _STYLING.sub("", line)


class CommandOutput:
    def __init__(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=LAST_LINES)
        self._ended_lines = 0
        self._unfinished = ""

    def append(self, text: str) -> None:
        text = self._unfinished + text
        self._ended_lines += text.count("\n")
        *first, text = text.split("\n", FIRST_LINES - len(self._first))
        self._first += map(_last_written, first)
        *last, unfinished = text.rsplit("\n", LAST_LINES + 1)
        self._last += map(_last_written, last[-LAST_LINES:])
        self._unfinished = _last_written(unfinished) + "\r" * unfinished.endswith("\r")

    @property
    def line_count(self) -> int:
        return self._ended_lines + bool(self._unfinished)

    def lines(self) -> list[str]:
        """They still hold styling, which is worth removing only from those that are shown."""
        dropped = self._ended_lines - len(self._first) - len(self._last)
        gap = [f"… {dropped:,} lines not kept"] if dropped else []
        unfinished = [self._unfinished.rstrip("\r")] if self._unfinished else []
        return [*self._first, *gap, *self._last, *unfinished]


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
    is_attachment: bool = False  # the read of an `@file`
    parent: "ToolBlock | None" = field(default=None, repr=False)
    children: "list[ToolBlock]" = field(default_factory=list, repr=False)  # not in the transcript
    output: CommandOutput = field(default_factory=CommandOutput, init=False, repr=False)

    @property
    def outermost(self) -> "ToolBlock":
        return self.parent.outermost if self.parent else self

    def holds(self, call: int) -> bool:
        return self.call == call or any(child.holds(call) for child in self.children)

    def append_output(self, text: str) -> None:
        self.output.append(text)

    def set_output(self, text: str) -> None:
        self.output = CommandOutput()
        self.output.append(text)


@dataclass(eq=False)
class NoticeBlock(Block):
    text: str
    level: Literal["info", "warning", "error"] = "info"


class Fact(NamedTuple):
    label: str
    value: str
    remark: str = ""
    is_problem: bool = False


@dataclass(eq=False)
class FactsBlock(Block):
    facts: Sequence[Fact] = ()
