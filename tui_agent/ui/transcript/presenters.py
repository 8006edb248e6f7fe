"""How one block of a transcript becomes parts, and each part rows."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from typing import Protocol, TypeVar

from tui_agent.printable import counted
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, wrapped_rows
from tui_agent.ui.canvas.text_lines import is_continuation, line_at, settled_lines
from tui_agent.ui.transcript.blocks import FactsBlock, NoticeBlock, ReasoningBlock, UserBlock

LONG_LINES, LONG_CHARACTERS = 14, 2000
FOLDED_LINES, FOLDED_CHARACTERS = 6, 600
_LABEL_COLUMN = 14
Result = TypeVar("Result")


class Background(Protocol):
    def __call__(self, job: Callable[[], Result], done: Callable[[Result], object]) -> None:
        """Run `job` in a thread and `done` on the event loop, then lay the block out again."""


class Presenter(ABC):
    expanded = False

    @abstractmethod
    def catch_up(self) -> int:
        """Follow a change to the block or to `expanded`. Returns the first part that changed."""

    @abstractmethod
    def part_count(self) -> int: ...

    @abstractmethod
    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]: ...

    @abstractmethod
    def part_text(self, part: int) -> str:
        """What a search looks through."""

    @abstractmethod
    def whole_text(self) -> str:
        """All the block's source, with what is folded away."""

    def cursor_parts(self, part: int) -> range:
        return range(self.part_count())

    def copied_text(self, part: int) -> str:
        return self.whole_text()


class Growth:
    """Tells text that was appended to from text that was replaced, without keeping a copy."""

    def __init__(self) -> None:
        self._length = 0
        self._tail = ""

    def was_replaced(self, text: str) -> bool:
        replaced = not text.startswith(self._tail, self._length - len(self._tail))
        self._length, self._tail = len(text), text[-256:]
        return replaced


class _TextPresenter(Presenter):
    def __init__(self, block: UserBlock | ReasoningBlock | NoticeBlock) -> None:
        self._text_block = block
        self._growth = Growth()
        self._starts = array("q", [0])

    def catch_up(self) -> int:
        text = self._text_block.text
        if self._growth.was_replaced(text):
            del self._starts[1:]
        self._starts.extend(end for _, end in settled_lines(text, self._starts[-1]))
        return 0

    def _line_count(self) -> int:
        return len(self._starts) - (self._starts[-1] == len(self._text_block.text))

    def part_count(self) -> int:
        return self._line_count()

    def part_text(self, part: int) -> str:
        text = self._text_block.text
        end = self._starts[part + 1] if part + 1 < len(self._starts) else len(text)
        return line_at(text, self._starts[part], end)

    def whole_text(self) -> str:
        return self._text_block.text

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        rows = self._line_rows(self.part_text(part), part == 0, width, palette)
        rows[0].continues = is_continuation(self._text_block.text, self._starts[part])
        return rows

    @abstractmethod
    def _line_rows(self, line: str, first: bool, width: int, palette: Palette) -> list[Row]: ...


class UserPresenter(_TextPresenter):
    """Its last part tells what is folded away, and the block's note."""

    def __init__(self, block: UserBlock) -> None:
        super().__init__(block)
        self._block = block

    def _shown_lines(self) -> int:
        lines = self._line_count()
        if self.expanded or (lines <= LONG_LINES and len(self._block.text) <= LONG_CHARACTERS):
            return lines
        return sum(start < FOLDED_CHARACTERS for start in self._starts[: min(lines, FOLDED_LINES)])

    def part_count(self) -> int:
        return self._shown_lines() + 1

    def part_text(self, part: int) -> str:
        return super().part_text(part) if part < self._shown_lines() else self._block.note

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        if part < self._shown_lines():
            return super().lay_out(part, width, palette)
        notes = [self._block.note] if self._block.note else []
        if part < self._line_count():
            hidden = self._block.text[self._starts[part] :].rstrip("\n")
            lines = hidden.count("\n") + 1
            more = (
                counted(lines, "more line") if lines > 1 else counted(len(hidden), "more character")
            )
            notes.insert(0, f"… {more}")
        fill = palette.code_background
        return (
            [Row([(" · ".join(notes), palette.muted)], [("  ", fill)], fill=fill)] if notes else []
        )

    def _line_rows(self, line: str, first: bool, width: int, palette: Palette) -> list[Row]:
        fill = palette.code_background
        gutter = [("› " if first else "  ", palette.heading + fill)]
        return wrapped_rows([(line, palette.strong)], width, gutter, [("  ", fill)], fill=fill)


class ReasoningPresenter(_TextPresenter):
    def part_count(self) -> int:
        return self._line_count() if self.expanded else min(1, self._line_count())

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        if self.expanded:
            return super().lay_out(part, width, palette)
        opening = " ".join(self.whole_text()[: 2 * width].replace("**", "").split())
        return [Row([(opening, palette.muted)], [("▸ Thinking: ", palette.muted)])]

    def _line_rows(self, line: str, first: bool, width: int, palette: Palette) -> list[Row]:
        bar = [("┊ ", palette.rule)]
        heading = [Row(gutter=[("▾ Thinking", palette.muted)])] if first else []
        return heading + wrapped_rows([(line, palette.muted)], width, bar, bar)


class NoticePresenter(_TextPresenter):
    def __init__(self, block: NoticeBlock) -> None:
        super().__init__(block)
        self._block = block

    def _line_rows(self, line: str, first: bool, width: int, palette: Palette) -> list[Row]:
        marks: dict[str, Span] = {
            "info": ("· ", palette.muted),
            "warning": ("! ", palette.warning),
            "error": ("✗ ", palette.error),
        }
        mark = marks[self._block.level]
        return wrapped_rows([(line, mark[1])], width, [mark if first else ("  ", PLAIN)])


class FactsPresenter(Presenter):
    def __init__(self, block: FactsBlock) -> None:
        self._block = block

    def catch_up(self) -> int:
        return 0

    def part_count(self) -> int:
        return len(self._block.facts)

    def lay_out(self, part: int, width: int, palette: Palette) -> list[Row]:
        fact = self._block.facts[part]
        value = (fact.value, palette.warning if fact.is_problem else PLAIN)
        label = [(fact.label.ljust(_LABEL_COLUMN), palette.accent)]
        return wrapped_rows(
            [value, (fact.remark and f"  {fact.remark}", palette.muted)], width, label
        )

    def part_text(self, part: int) -> str:
        fact = self._block.facts[part]
        return f"{fact.label:<{_LABEL_COLUMN}}{fact.value}  {fact.remark}".rstrip()

    def whole_text(self) -> str:
        return "\n".join(map(self.part_text, range(self.part_count())))
