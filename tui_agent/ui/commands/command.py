"""What a slash command is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tui_agent.ui.session import Session


class BadUsage(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    run: Callable[["Session", str], Awaitable[None]]  # given the text after the name
    description: str
    arguments: str = ""  # as shown in help; a command without any refuses them

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".strip()
