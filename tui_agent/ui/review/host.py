"""What the review panes need of the app around them."""

from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

from tui_agent.history.plan import Outcome
from tui_agent.history.undo import UndoManager


class Host(Protocol):
    @property
    def undo(self) -> UndoManager:
        """Of the conversation on screen, which can change."""

    def paused(self) -> AbstractAsyncContextManager[None]:
        """Interrupts a running turn, and starts none until the block ends."""

    async def taken_back(self, outcome: Outcome, *, restore_prompt: bool) -> None:
        """Tell the user, and bring the transcript up to date. Call while paused."""

    def say(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None: ...

    def focus_input(self) -> None: ...
