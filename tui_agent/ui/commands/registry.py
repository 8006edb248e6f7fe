"""Every slash command. They act at once, and never reach the model."""

import difflib
from typing import TYPE_CHECKING

from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupted
from tui_agent.ui.commands import conversation, history, settings
from tui_agent.ui.commands.command import BadUsage, Command
from tui_agent.ui.input.completions import Suggestion

if TYPE_CHECKING:
    from tui_agent.ui.session import Session


async def _help(session: "Session", text: str) -> None:
    from tui_agent.ui.help import Help, key_sections

    entries = [
        (f"/{each.name}", f"{each.description} {each.arguments}".strip())
        for each in COMMANDS.values()
    ]
    sections = key_sections(session.screen.remapped)
    sections.insert(2, ("Commands", entries))
    await session.screen.app.push_screen(Help(sections))


async def _palette(session: "Session", text: str) -> None:
    from tui_agent.ui.dialogs.picker import Choice, Picker

    choices = [Choice(each.name, f"/{each.name}", each.description) for each in COMMANDS.values()]
    if name := await session.screen.app.push_screen_wait(Picker("Commands", choices)):
        if COMMANDS[name].arguments[:1].isupper():  # it needs one
            session.screen.composer.fill(f"/{name} ")
        else:
            await run_command(session, f"/{name}")


COMMANDS = {
    each.name: each
    for each in (
        Command(
            "undo",
            history.undo,
            "Take back the latest turn.",
            "[--code-only | --conversation-only]",
        ),
        Command("redo", history.redo, "Invert the latest undo, revert or rewind."),
        Command(
            "revert",
            history.revert,
            "Take back an earlier turn, keeping later work.",
            "TURN [PATH…]",
        ),
        Command("rewind", history.rewind, "Return to any checkpoint, on any branch."),
        Command("effects", history.effects, "List the current turn's calls, paths and hashes."),
        Command("timeline", history.timeline, "Review every turn and its diff."),
        Command("diff", history.diff, "Show all that this conversation has changed."),
        Command("new", conversation.new, "Start a new conversation."),
        Command("resume", conversation.resume, "Go on with an earlier conversation.", "[ID]"),
        Command("compact", conversation.compact, "Summarize the conversation to free context."),
        Command("retry", conversation.retry, "Ask the model again after a failure."),
        Command("export", conversation.export, "Save the conversation as Markdown.", "[FILE]"),
        Command("jobs", conversation.jobs, "List background commands.", "[read N | stop N]"),
        Command("setup", settings.setup, "Connect a model, test it and save it."),
        Command("model", settings.model, "Switch to another of the server's models.", "[NAME]"),
        Command("approve", settings.approve, "Set what runs unasked.", "[ask | edits | all]"),
        Command("allowed", settings.allowed, "List what is always allowed here.", "[clear]"),
        Command("theme", settings.theme, "Switch between light and dark.", "[light | dark]"),
        Command("demo", settings.demo, "Take a tour with a scripted model."),
        Command("commands", _palette, "Pick from every command."),
        Command("help", _help, "List every key and command."),
        Command("quit", settings.quit, "Leave. What you have not sent is kept."),
    )
}


def suggest_commands(typed: str) -> list[Suggestion]:
    letters = typed[1:].lower()
    found = [each for each in COMMANDS.values() if letters in each.name]
    found.sort(key=lambda each: not each.name.startswith(letters))
    return [Suggestion(f"/{each.name}", each.description) for each in found]


async def run_command(session: "Session", line: str) -> None:
    name, *rest = line[1:].split(None, 1)
    text = rest[0].strip() if rest else ""
    if (command := COMMANDS.get(name.lower())) is None:
        begun = [each for each in COMMANDS if each.startswith(name.lower())]
        near = begun or difflib.get_close_matches(name.lower(), COMMANDS, 1, 0.5)
        hint = f"Did you mean /{near[0]}?" if near else "/help lists the commands."
        session.say(f"There is no /{name}. {hint}", "warning")
        session.screen.composer.fill(line if text else "")  # it may have been a message
        return
    try:
        if text and not command.arguments:
            raise BadUsage
        await command.run(session, text)
        await session.review.finish_taking_back()
    except BadUsage:
        session.say(f"Usage: {command.usage}", "warning")
    except Interrupted:
        pass
    except (TuiAgentError, OSError) as error:
        session.say(str(error), "error")
