"""`run`: one prompt without the screen."""

import argparse
import json
import signal
import sys
import threading

import msgspec

from tui_agent.agent import events
from tui_agent.agent.agent import Agent
from tui_agent.agent.queue import MAX_MESSAGE_CHARS
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL, load_settings
from tui_agent.cli.output import DONE, INTERRUPTED, complain, say
from tui_agent.cli.place import workspace_for
from tui_agent.errors import TuiAgentError
from tui_agent.history.words import headline, tally
from tui_agent.interrupt import Interrupt
from tui_agent.workspace.system import ENDING_SIGNALS
from tui_agent.workspace.text import decode

_MOST_INPUT_BYTES = 4 * MAX_MESSAGE_CHARS + 8  # more than this is surely over the limit


def run(arguments: argparse.Namespace) -> int:
    prompt = arguments.prompt
    if prompt == "-" or (prompt is None and not sys.stdin.isatty()):
        prompt = decode(sys.stdin.buffer.read(_MOST_INPUT_BYTES)).replace("\r\n", "\n").strip()
    if not (prompt and prompt.strip()):
        arguments.parser.error("give a prompt, as an argument or on standard input")
    settings = load_settings(model=arguments.model, approve=arguments.approve)
    if not settings.model:
        raise TuiAgentError(HOW_TO_SET_A_MODEL)
    interrupt = Interrupt()
    for number in (signal.SIGINT, *ENDING_SIGNALS):
        # From a thread, as the signal may land while this one holds the interrupt's lock.
        signal.signal(number, lambda *_: threading.Thread(target=interrupt.set).start())
    with Agent(workspace_for(arguments), settings=settings) as agent:
        if arguments.latest or arguments.resume:
            agent.resume(arguments.resume)
        agent.subscribe(_print_json if arguments.json else _Printer())
        return INTERRUPTED if agent.run(prompt, interrupt).interrupted else DONE


def _print_json(event: events.Event) -> None:
    sys.stdout.write(json.dumps(msgspec.to_builtins(event)) + "\n")
    sys.stdout.flush()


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
                last_line = event.text.strip().rpartition("\n")[2]
                why = (
                    ""
                    if event.ok
                    else "  "
                    + headline(last_line if last_line.startswith("[") else event.text, 200)
                )
                complain(f"{'✓' if event.ok else '✗'} {self._calls.pop(event.call)}{lines}{why}")
                for gap in event.not_covered:
                    complain(f"  not covered: {headline(gap, 200)}")
            case events.Retrying():
                complain(f"{event.reason} Retry {event.attempt} in {event.seconds:g} s.")
            case events.Compacted():
                complain("The conversation was compacted.")
            case events.Notice():
                complain(event.text)
