"""How one block of a transcript becomes parts, and each part rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeVar

from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Row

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
