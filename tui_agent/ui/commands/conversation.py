"""Commands on the conversation as a whole."""

import asyncio
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.agent.branch import Branch
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.conversation import ConversationSummary, list_conversations
from tui_agent.history.log.words import headline, local_minute
from tui_agent.printable import counted, printable
from tui_agent.session.replay import as_markdown
from tui_agent.ui.commands.command import BadUsage

if TYPE_CHECKING:
    from tui_agent.ui.session import Session


async def new(session: "Session", text: str) -> None:
    async with session.paused():
        await asyncio.to_thread(session.agent.new_conversation)
        await session.show_conversation()
    session.say("This is a new conversation. /resume returns to an earlier one.")


async def resume(session: "Session", text: str) -> None:
    from tui_agent.ui.dialogs.picker import Choice, Picker

    if not text:
        found = await asyncio.to_thread(list_conversations, session.agent.store)
        if not found:
            session.say("This workspace has no conversations yet.")
            return
        choices = [
            Choice(str(each.id), f"{each.id:>3}  {headline(each.first_prompt, 200)}", _about(each))
            for each in found
        ]
        chosen = await session.screen.app.push_screen_wait(Picker("Resume", choices))
        text = chosen or ""
    if not text:
        return
    if not text.isdecimal() or len(text) > 18:
        raise BadUsage
    async with session.paused():
        await asyncio.to_thread(session.agent.resume, int(text))
        await session.show_conversation()


def _about(conversation: ConversationSummary) -> str:
    when = local_minute(conversation.updated)
    return f"{when}  {counted(conversation.turns, 'turn')}"


async def compact(session: "Session", text: str) -> None:
    if session.busy:
        session.say("The conversation will be compacted when this turn ends.")
    session.runner.do(session.agent.compact)


async def retry(session: "Session", text: str) -> None:
    session.runner.do(session.agent.retry)


async def export(session: "Session", text: str) -> None:
    agent = session.agent
    name = text or f"conversation-{agent.conversation.id}-{time.strftime('%Y%m%d-%H%M%S')}.md"
    file = Path(agent.workspace.working_dir, os.path.expanduser(name))

    def write() -> None:
        branch = Branch(agent.conversation)  # its own, as the agent may be adding to the other
        branch.follow_head()
        markdown = printable(agent.secrecy.clean(as_markdown(branch)))
        with file.open("x", encoding="utf-8") as stream:  # never over an existing file
            stream.write(markdown)

    try:
        await asyncio.to_thread(write)
    except OSError as error:
        raise TuiAgentError(f"Cannot save {file}: {error.strerror}.") from error
    session.say(f"Saved as {file}")


async def jobs(session: "Session", text: str) -> None:
    action, _, number = text.partition(" ")
    if text and not (action in ("read", "stop") and number.isdecimal()):
        raise BadUsage
    arguments = {"action": action, "job": number} if text else {}
    response = await asyncio.to_thread(session.agent.registry.run, "jobs", arguments)
    session.say("\n".join(response.text.split("\n")[-100:]), "info" if response.ok else "error")
    session.screen.status.set(jobs=session.agent.jobs.running)
