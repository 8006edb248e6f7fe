"""The slash commands that need no screen. They act at once, and answer with what is to be shown.

To add one, write its function and list it in `COMMANDS`.
"""

import contextlib
import difflib
import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar, get_args

from msgspec.structs import replace

from tui_agent.agent.branch import Branch
from tui_agent.agent.settings import ApprovalMode
from tui_agent.errors import TuiAgentError
from tui_agent.history import effects_lines, headline, list_conversations, local_minute
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Effort
from tui_agent.printable import counted, printable
from tui_agent.session import take_back
from tui_agent.session.replay import as_markdown
from tui_agent.session.session import Session
from tui_agent.session.skills import expand
from tui_agent.session.take_back import TakeBack

_Action = TypeVar("_Action", covariant=True)
# What other agents call them.
ALIASES = {
    "clear": "new",
    "reset": "new",
    "exit": "quit",
    "sessions": "resume",
    "continue": "resume",
    "models": "model",
    "permissions": "allowed",
    "approvals": "approve",
    "usage": "cost",
    "summarize": "compact",
    "name": "rename",
    **dict.fromkeys(("context", "config", "memory", "mcp"), "status"),
}
_CYCLE: tuple[ApprovalMode, ...] = ("auto", "plan", "ask", "edits")
_INIT = """\
Study this project, and write an AGENTS.md at its root for coding agents. If there is one, or a \
CLAUDE.md, improve that instead. Say how to build, test and lint, and how to run one test, trying \
each command first. Then give the layout, and the conventions that a newcomer would get wrong. \
Leave out what is obvious from the code, and keep it under 60 lines."""
_REVIEW = """\
Review the changes that are not committed yet, or if there are none those of this branch, unless \
something else is named below. Change nothing. Read the code around each change. Look for bugs, \
missed cases, security faults and missing tests, and check each suspicion before you report it. \
List the findings, worst first, each with its path, its line and how it goes wrong. If there are \
none, say so."""


class BadUsage(TuiAgentError):
    pass


class UnknownCommand(TuiAgentError):
    pass


@dataclass(frozen=True, slots=True)
class Pick:
    """The command is to be run again, with the value that the user picks."""

    title: str
    choices: Sequence[tuple[str, str, str]]  # the value, its label and a remark


@dataclass(frozen=True, slots=True)
class Command(Generic[_Action]):
    name: str
    run: _Action  # given the text after the name
    description: str
    arguments: str = ""  # as shown in help; a command without any refuses them

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".strip()


CommandResult = str | TakeBack | Pick | None
SessionCommand = Command[Callable[[Session, str], CommandResult]]
PromptCommand = Command[Callable[[str], str]]
_Found = TypeVar("_Found")


def find(line: str, commands: Mapping[str, Command[_Found]]) -> tuple[Command[_Found], str]:
    """The command that a line such as `/revert 3` names, and the text after the name."""
    typed, *rest = line[1:].split(None, 1)
    name, text = typed.lower(), rest[0].strip() if rest else ""
    if (command := commands.get(name) or commands.get(ALIASES.get(name, ""))) is None:
        begun = [each for each in commands if each.startswith(name)]
        near = begun or difflib.get_close_matches(name, commands, 1, 0.5)
        hint = f"Did you mean /{near[0]}?" if near else "/help lists the commands."
        raise UnknownCommand(f"There is no /{typed}. {hint}")
    if text and not command.arguments:
        raise BadUsage(f"Usage: {command.usage}")
    return command, text


def run(session: Session, command: SessionCommand, text: str) -> CommandResult:
    try:
        return command.run(session, text)
    except BadUsage:
        raise BadUsage(f"Usage: {command.usage}") from None


def _prompts_of(session: Session, reserved: Collection[str] = ()) -> dict[str, PromptCommand]:
    """Ours, then the skills and command files. One of those never takes a name that is in use."""
    prompts = dict(_PROMPTS)
    for skill in session.project.skills.all:
        taken = any(skill.name in names for names in (prompts, COMMANDS, reserved))
        name = f"{skill.origin}:{skill.name}" if taken else skill.name
        if skill.is_for_user and name not in prompts:
            arguments = f"[{skill.arguments.strip('[]') or 'TEXT'}]"
            prompts[name] = Command(name, skill.prompt, headline(skill.description, 200), arguments)
    return prompts


def commands_of(session: Session, reserved: Collection[str] = ()) -> dict[str, SessionCommand]:
    return COMMANDS | {
        name: _sending(each) for name, each in _prompts_of(session, reserved).items()
    }


def expansion_of(session: Session, message: str) -> str:
    """The prompt that a message such as `/review auth` stands for, or "". Nothing is run."""
    with contextlib.suppress(UnknownCommand):
        if re.match(r"/\w", message):
            command, text = find(message, _prompts_of(session))
            return command.run(text)
    return ""


def needs_a_front_end(line: str) -> bool:
    """Whether it is a bare command, such as `/undo`, that stands for no prompt."""
    return line[:1] == "/" and line[1:] in COMMANDS.keys() - _PROMPTS.keys()


def _sending(prompt: PromptCommand) -> SessionCommand:
    def send(session: Session, text: str) -> None:
        session.queue.put(f"/{prompt.name} {text}".strip(), expansion=prompt.run(text))

    return Command(prompt.name, send, prompt.description, prompt.arguments)


def _undo(session: Session, text: str) -> TakeBack:
    if text not in ("", "--code-only", "--conversation-only"):
        raise BadUsage
    return take_back.undo(
        code_only=text == "--code-only", conversation_only=text == "--conversation-only"
    )


def _redo(session: Session, text: str) -> TakeBack:
    return take_back.redo()


def _revert(session: Session, text: str) -> TakeBack:
    try:
        turn, *paths = shlex.split(text)
        number = int(turn)
    except ValueError:
        raise BadUsage from None
    return take_back.revert(number, [session.workspace.recorded(path) for path in paths])


def _effects(session: Session, text: str) -> str:
    turn = session.undo.current_turn()
    return "\n".join(effects_lines(turn)) if turn else "There is no turn yet."


def _new(session: Session, text: str) -> str:
    session.new_conversation()
    return "This is a new conversation. /resume returns to an earlier one."


def _resume(session: Session, text: str) -> CommandResult:
    if text.isdecimal() and len(text) <= 18:
        session.resume(int(text))
        return None
    found = list_conversations(session.store)
    if text:
        if (named := next((each for each in found if each.name == text), None)) is None:
            raise TuiAgentError(f"No conversation is named {text}. /resume lists them.")
        session.resume(named.id)
        return None
    choices = [
        (
            str(each.id),
            f"{each.id:>3}  {headline(each.name or each.first_prompt, 200)}",
            f"{local_minute(each.updated)}  {counted(each.turns, 'turn')}",
        )
        for each in found
    ]
    return Pick("Resume", choices) if found else "This workspace has no conversations yet."


def _rename(session: Session, text: str) -> str:
    if not text or text.isdecimal():
        raise BadUsage
    name = headline(session.secrecy.clean(text))
    session.conversation.rename(name)
    return f"This conversation is now named {name}."


def _compact(session: Session, text: str) -> str | None:
    was_busy = session.busy
    session.soon(partial(session.compact, focus=text))
    return "The conversation will be compacted when this turn ends." if was_busy else None


def _retry(session: Session, text: str) -> None:
    session.soon(session.retry)


def _export(session: Session, text: str) -> str:
    name = text or f"conversation-{session.conversation.id}-{time.strftime('%Y%m%d-%H%M%S')}.md"
    file = Path(session.workspace.working_dir, os.path.expanduser(name))
    branch = Branch(session.conversation)  # its own, as the agent may be adding to the other
    branch.follow_head()
    markdown = printable(session.secrecy.clean(as_markdown(branch)))
    try:
        with file.open("x", encoding="utf-8") as stream:  # never over an existing file
            stream.write(markdown)
    except OSError as error:
        raise TuiAgentError(f"Cannot save {file}: {error.strerror}.") from error
    return f"Saved as {file}"


def _jobs(session: Session, text: str) -> str:
    action, _, number = text.partition(" ")
    if text and not (action in ("read", "stop") and number.isdecimal()):
        raise BadUsage
    response = session.registry.run("jobs", {"action": action, "job": number} if text else {})
    if not response.ok:
        raise TuiAgentError(response.text)
    return "\n".join(response.text.split("\n")[-100:])


def _cost(session: Session, text: str) -> str:
    conversation = session.conversation
    if (turn := conversation.newest_turn) is None:
        return "Nothing has been spent in this conversation."
    lines = []
    for title, spent in (
        (f"Turn {turn}", conversation.usage(turn)),
        ("In all", conversation.usage()),
    ):
        if not (spent.input_tokens or spent.output_tokens or spent.cost):
            lines.append(f"{title}: no usage reported yet")
            continue
        cached = spent.cached_tokens / (spent.input_tokens or 1)
        money = "no price known" if spent.cost is None else dollars(spent.cost)
        lines.append(
            f"{title}: {spent.input_tokens:,} tokens in ({cached:.0%} cached), "
            f"{spent.output_tokens:,} out, {money}"
        )
    return "\n".join(lines)


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.4f}"


def switch_model(session: Session, name: str) -> str:
    was, now = session.settings, session.settings.with_model(name)
    session.use_model(now)
    model = name if now.model == name else f"{name} ({now.model})"
    effort = f", at {now.effort or 'default'} effort," if now.effort != was.effort else ""
    return f"Using {model}{effort} from the next turn until you quit. /setup saves a choice."


def _effort(session: Session, text: str) -> CommandResult:
    efforts: tuple[Effort, ...] = get_args(Effort)
    if not text:
        now = session.settings.effort or "default"
        names = ("default", *efforts)
        return Pick("Effort", [(each, each, "now" if each == now else "") for each in names])
    if text not in ("default", *efforts):
        raise TuiAgentError(f"The effort is one of: default, {', '.join(efforts)}.")
    own = None if isinstance(session.model, RemoteModel) else session.model
    session.use_model(replace(session.settings, effort=None if text == "default" else text), own)
    return f"The effort is {text} from the next turn, until you quit or change the profile."


def _approve(session: Session, text: str) -> None:
    modes: tuple[ApprovalMode, ...] = get_args(ApprovalMode)
    if text and text not in modes:
        raise BadUsage
    now = session.policy.mode
    following = _CYCLE[(_CYCLE.index(now) + 1) % len(_CYCLE)] if now in _CYCLE else _CYCLE[0]
    session.set_mode(modes[modes.index(text)] if text else following)


def _plan(session: Session, text: str) -> None:
    session.set_mode("plan")
    if text:
        session.queue.put(text)


def _allowed(session: Session, text: str) -> str:
    if text == "clear":
        session.policy.forget_rules()
    elif text:
        session.policy.allow(text)
    rules = [f"{kind}: {rule}" for kind, rule in session.policy.rules()]
    return (
        "\n  ".join(["Always allowed here:", *rules])
        if rules
        else "Nothing is always allowed here."
    )


def _skills(session: Session, text: str) -> str:
    skills = session.project.skills
    by_place = defaultdict(list)
    for each in skills.all:
        by_place[each.file.parents[each.file.name == "SKILL.md"]].append(each.name)
    lines = [f"{place}: {', '.join(names)}" for place, names in by_place.items()] + skills.problems
    return (
        "\n".join(lines) or "There are none in .agents/skills, .claude/skills or .claude/commands."
    )


_PROMPTS: dict[str, PromptCommand] = {
    "init": Command("init", partial(expand, _INIT), "Have an AGENTS.md written.", "[TEXT]"),
    "review": Command("review", partial(expand, _REVIEW), "Have changes reviewed.", "[WHAT]"),
}
_ALL: Sequence[SessionCommand] = (
    Command("undo", _undo, "Take back the latest turn.", "[--code-only | --conversation-only]"),
    Command("redo", _redo, "Invert the latest undo, revert or rewind."),
    Command("revert", _revert, "Take back an earlier turn, keeping later work.", "TURN [PATH…]"),
    Command("effects", _effects, "List the current turn's calls, paths and hashes."),
    Command("new", _new, "Start a new conversation."),
    Command("resume", _resume, "Go on with an earlier conversation.", "[ID | NAME]"),
    Command("rename", _rename, "Give this conversation a name.", "NAME"),
    Command("compact", _compact, "Summarize the conversation to free context.", "[FOCUS]"),
    Command("retry", _retry, "Ask the model again after a failure."),
    Command("export", _export, "Save the conversation as Markdown.", "[FILE]"),
    Command("cost", _cost, "Show the tokens and money spent."),
    Command("jobs", _jobs, "List background commands.", "[read N | stop N]"),
    Command("effort", _effort, "Set how hard the model thinks.", "[LEVEL]"),
    Command("approve", _approve, "Set what runs unasked.", "[plan | ask | edits | auto | all]"),
    Command("plan", _plan, "Have the model propose, and change nothing.", "[PROMPT]"),
    Command(
        "allowed", _allowed, "List what is always allowed here, or add to it.", "[RULE | clear]"
    ),
    Command("skills", _skills, "List the skills and command files that are loaded."),
    *map(_sending, _PROMPTS.values()),
)
COMMANDS = {each.name: each for each in _ALL}
