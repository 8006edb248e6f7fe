"""Commands that browse changes and take them back."""

import asyncio
import shlex
from typing import TYPE_CHECKING

from tui_agent.history.log.words import effects_lines
from tui_agent.ui.commands.command import BadUsage

if TYPE_CHECKING:
    from tui_agent.ui.session import Session


async def undo(session: "Session", text: str) -> None:
    if text not in ("", "--code-only", "--conversation-only"):
        raise BadUsage
    session.review.undo(
        code_only=text == "--code-only", conversation_only=text == "--conversation-only"
    )


async def redo(session: "Session", text: str) -> None:
    session.review.redo()


async def revert(session: "Session", text: str) -> None:
    try:
        turn, *paths = shlex.split(text)
        number = int(turn)
    except ValueError:
        raise BadUsage from None
    session.review.revert(number, [session.agent.workspace.recorded(path) for path in paths])


async def rewind(session: "Session", text: str) -> None:
    session.review.rewind()


async def effects(session: "Session", text: str) -> None:
    turn = await asyncio.to_thread(session.undo.current_turn)
    session.say("\n".join(effects_lines(turn)) if turn else "There is no turn yet.")


async def timeline(session: "Session", text: str) -> None:
    session.review.open()


async def diff(session: "Session", text: str) -> None:
    session.review.show_net_diff()
