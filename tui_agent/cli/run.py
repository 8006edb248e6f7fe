"""`run`: one prompt without the screen."""

import argparse
import contextlib
import json
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator

import msgspec

from tui_agent.agent import events
from tui_agent.agent.policy import BadRule
from tui_agent.agent.queue import MAX_MESSAGE_CHARS
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL, load_settings
from tui_agent.cli.output import DONE, INTERRUPTED, complain, say
from tui_agent.cli.place import workspace_for
from tui_agent.errors import TuiAgentError
from tui_agent.history import headline, net_changes, tally
from tui_agent.interrupt import Interrupt
from tui_agent.session.commands import expansion_of, needs_a_front_end
from tui_agent.session.project import Project
from tui_agent.session.session import Session
from tui_agent.text.decoding import decode
from tui_agent.workspace.system import ENDING_SIGNALS

_MOST_INPUT_BYTES = 4 * MAX_MESSAGE_CHARS + 8  # more than this is surely over the limit


def run(arguments: argparse.Namespace) -> int:
    if not (prompt := _prompt(arguments)):
        arguments.parser.error("give a prompt, as an argument or on standard input")
    if needs_a_front_end(prompt.strip()):  # sent as text, it would seem to a script to have worked
        arguments.parser.error(f"{prompt.strip()} is for the screen. See tui-agent --help")
    settings = load_settings(
        model=arguments.model, approve=arguments.approve, effort=arguments.effort
    )
    if not settings.model:
        raise TuiAgentError(HOW_TO_SET_A_MODEL)
    interrupt = Interrupt()
    for number in (signal.SIGINT, *ENDING_SIGNALS):
        # From a thread, as the signal may land while this one holds the interrupt's lock.
        signal.signal(number, lambda *_: threading.Thread(target=interrupt.set).start())
    with contextlib.ExitStack() as stack:
        project = stack.enter_context(Project(workspace_for(arguments), settings))
        try:
            session = Session(project, allowed=arguments.allow, max_rounds=arguments.max_rounds)
        except BadRule as error:
            arguments.parser.error(str(error))
        stack.callback(session.close)
        if arguments.latest or arguments.resume:
            session.resume(arguments.resume)
        session.subscribe(_print_json if arguments.json else _Printer())
        if arguments.json:
            stack.enter_context(_summed_up(session))
        session.queue.put(prompt, expansion=expansion_of(session, prompt))
        return INTERRUPTED if session.run(interrupt=interrupt).interrupted else DONE


class RunEnded(events.Event, frozen=True):
    """The last line of `run --json`."""

    conversation: int
    outcome: str
    error: str
    usage: dict[str, float | None]
    changed_files: list[str]
    refused_calls: list[dict[str, object]]


@contextlib.contextmanager
def _summed_up(session: Session) -> Iterator[None]:
    seen: list[events.Event] = []
    kinds = (events.CallStarted, events.CallFinished, events.UsageCounted, events.TurnEnded)
    session.subscribe(lambda event: seen.append(event) if isinstance(event, kinds) else None)
    try:
        yield
    finally:
        started = {each.call: each for each in seen if isinstance(each, events.CallStarted)}
        finished = [each for each in seen if isinstance(each, events.CallFinished)]
        counted = [each for each in seen if isinstance(each, events.UsageCounted)]
        ends = [each for each in seen if isinstance(each, events.TurnEnded)]
        end = ends[-1] if ends else events.TurnEnded(0, "failed", str(sys.exception() or ""))
        names = ("input_tokens", "cached_tokens", "output_tokens")
        usage: dict[str, float | None] = {n: sum(getattr(e, n) for e in counted) for n in names}
        costs = [each.cost for each in counted if each.cost is not None]
        usage["cost"] = sum(costs) if costs else None
        changes = net_changes(effect for each in finished for effect in each.file_effects)
        files = [c.path for c in changes if c.before != c.after and (c.before.hash or c.after.hash)]
        refused = [
            {"call": e.call, "tool": started[e.call].tool, "summary": started[e.call].summary}
            for e in finished
            if e.refused
        ]
        facts = (end.outcome, end.error, usage, sorted(files), refused)
        _print_json(RunEnded(session.conversation.id, *facts))


def _prompt(arguments: argparse.Namespace) -> str:
    given: str = "" if arguments.prompt in (None, "-") else arguments.prompt
    if arguments.stdin or arguments.prompt == "-" or arguments.prompt is None:
        if sys.stdin and (arguments.stdin or arguments.prompt or not sys.stdin.isatty()):
            text = decode(sys.stdin.buffer.read(_MOST_INPUT_BYTES)).replace("\r\n", "\n")
            return f"{given}\n\n{text}".strip()
    elif _input_is_waiting():
        # Reading it unasked would hang under any parent that leaves the pipe open.
        complain("Standard input is not sent with a prompt, unless you add --stdin.")
    return given if given.strip() else ""


def _input_is_waiting() -> bool:
    with contextlib.suppress(OSError, ValueError):
        status = os.fstat(0)
        return stat.S_ISFIFO(status.st_mode) or (
            stat.S_ISREG(status.st_mode) and status.st_size > 0
        )
    return False


def _print_json(event: events.Event) -> None:
    sys.stdout.write(json.dumps(msgspec.to_builtins(event)) + "\n")
    sys.stdout.flush()


def _reason(failure: str) -> str:
    """A command's is its last line, such as [Exit code 1]."""
    last_line = failure.strip().rpartition("\n")[2]
    return headline(last_line if last_line.startswith("[") else failure, 200)


class _Printer:
    """Replies go to standard output, whole, so that a retry never repeats text. The rest goes
    to standard error."""

    def __init__(self) -> None:
        self._calls: dict[int, str] = {}

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.ReplyFinished() if event.text.strip():
                say(event.text.replace("\r\n", "\n").rstrip())
                sys.stdout.flush()
            case events.CallStarted():
                self._calls[event.call] = headline(f"{event.tool} {event.summary}")
            case events.CallFinished():
                lines = f"  {tally(event.file_effects)}".rstrip()
                why = "" if event.ok else f"  {_reason(event.text)}"
                complain(f"{'✓' if event.ok else '✗'} {self._calls.pop(event.call)}{lines}{why}")
                for gap in event.not_covered:
                    complain(f"  not covered: {headline(gap, 200)}")
            case events.Retrying():
                complain(f"{event.reason} Retry {event.attempt} in {event.seconds:g} s.")
            case events.Compacted():
                complain("The conversation was compacted.")
            case events.Notice():
                complain(event.text)
