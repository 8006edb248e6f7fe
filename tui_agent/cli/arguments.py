"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

import tui_agent

_EXIT_CODES = (
    "Exit codes: 0 done, 1 failed or nothing to do, 2 usage, 3 stopped with nothing changed, "
    "130 interrupted."
)
_MODES = ("plan", "ask", "edits", "auto", "all")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print("tui-agent", tui_agent.__version__)
        parser.exit()


def _number(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**62):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


class _Print(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        parser.error("to answer one prompt without the screen, use: tui-agent run PROMPT")


def _turn_or_start(text: str) -> int:
    return 0 if text == "0" else _number(text)


def _span(text: str) -> tuple[int, ...]:
    first, dots, last = text.partition("..")
    return (_turn_or_start(first), _turn_or_start(last)) if dots else (_number(text),)


def _add_folder(to: argparse.ArgumentParser, default: object) -> None:
    to.add_argument("-C", dest="folder", metavar="DIR", default=default, help="the workspace")


def _add_mode_and_model(to: argparse.ArgumentParser, default: object) -> None:
    add = to.add_argument
    add("--approve", choices=_MODES, default=default, help="what runs unasked")
    add(
        "--model",
        metavar="M",
        default=default,
        help="a profile, or the model's name at its provider",
    )
    add("--effort", choices=_EFFORTS, default=default, help="how hard the model thinks")


def _add_agent_options(to: argparse.ArgumentParser, default: object) -> None:
    _add_mode_and_model(to, default)
    which = to.add_mutually_exclusive_group().add_argument
    which(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        default=default,
        help="go on with the latest conversation",
    )
    # On the screen it may stand alone, and 0 then opens the list.
    alone: dict[str, Any] = {"nargs": "?", "const": 0} if default is None else {}
    purpose = "go on with this one"
    which("-r", "--resume", metavar="ID", type=_number, default=default, help=purpose, **alone)


def _add_take_back_options(to: argparse.ArgumentParser) -> None:
    choices = ("stop", "merge", "keep", "overwrite")
    to.add_argument(
        "--on-conflict",
        choices=choices,
        default="stop",
        help="for a file that has changed since (default: stop)",
    )
    to.add_argument(
        "--despite-git", action="store_true", help="go on where git's state would stop it"
    )
    to.add_argument(
        "--same-project", action="store_true", help="the history is this project's, if in doubt"
    )
    to.add_argument("--dry-run", action="store_true", help="print the plan and change nothing")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="tui-agent",
        description="A terminal coding agent that you can always take back. "
        "With no command, it opens the screen.",
        epilog=_EXIT_CODES,
    )
    top.set_defaults(handler="screen:open_screen")
    _add_folder(top, None)
    _add_agent_options(top, None)
    top.add_argument("--demo", action="store_true", help="a guided tour with a scripted model")
    top.add_argument("--version", action=_Version, nargs=0, help="print the version")
    top.add_argument("-p", "--print", action=_Print, nargs="?", help=argparse.SUPPRESS)
    commands = top.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, handler: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)
        sub.set_defaults(handler=handler, parser=sub)
        # Suppressed, so that an option given before the command is not reset after it.
        _add_folder(sub, argparse.SUPPRESS)
        return sub

    run = command("run", "run:run", "answer one prompt without the screen")
    run.add_argument(
        "prompt", nargs="?", metavar="PROMPT", help="by default, or with -, standard input"
    )
    run.add_argument("--stdin", action="store_true", help="send standard input after PROMPT")
    _add_agent_options(run, argparse.SUPPRESS)
    run.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="RULE",
        help="a command's first words, or such as write:PATH, read:PATH, fetch:HOST, tool:NAME",
    )
    run.add_argument("--max-rounds", type=_number, metavar="N", help="fail after so many requests")
    run.add_argument("--json", action="store_true", help="print one event a line")

    undo = command("undo", "take_back:undo", "take back the latest turn")
    only = undo.add_mutually_exclusive_group().add_argument
    only("--code-only", action="store_true", help="its files, and keep its messages")
    only("--conversation-only", action="store_true", help="its messages, and keep its files")
    _add_take_back_options(undo)

    _add_take_back_options(command("redo", "take_back:redo", "invert the latest undo or revert"))

    revert = command("revert", "take_back:revert", "take back an earlier turn, keeping later work")
    revert.add_argument("turn", type=_number, metavar="TURN")
    revert.add_argument(
        "--path", action="append", default=[], metavar="P", help="only this file or folder"
    )
    _add_take_back_options(revert)

    effects = command("effects", "browse:effects", "list the current turn's calls and changes")
    effects.add_argument("--json", action="store_true", help="with whole hashes")
    log = command("log", "browse:log", "list the turns of the latest conversation")
    log.add_argument("--json", action="store_true", help="with their calls")
    diff = command("diff", "browse:diff", "print what a turn changed")
    what = diff.add_mutually_exclusive_group().add_argument
    what("span", type=_span, nargs="?", metavar="TURN|A..B", help="default: the current turn")
    what("--all", action="store_true", help="all that the conversation changed")
    blame = command("blame", "browse:blame", "print a file with the author of each line")
    blame.add_argument("path", metavar="PATH")
    blame.add_argument("--json", action="store_true", help="with each author's call and prompt")
    at = command("at", "past:at", "run a command on the tree after a turn")
    at.add_argument("turn", type=_turn_or_start, metavar="TURN", help="0 is before the first")
    bisect = command("bisect", "past:bisect", "find the first change after which a command fails")
    for each in (at, bisect):
        each.add_argument("command", nargs="+", metavar="-- COMMAND")
    _add_mode_and_model(
        command("acp", "main:serve_acp", "serve an editor over stdio"), argparse.SUPPRESS
    )
    show = command("show", "browse:show", "print a stored version of a file")
    show.add_argument("hash", metavar="HASH", help="four or more of its digits")
    command("doctor", "doctor:doctor", "check the settings, the server, the watcher and the store")
    command("gc", "browse:gc", "drop the history that is over its budgets")
    completions = command("completions", "main:completions", "print a shell's completion script")
    completions.add_argument("shell", choices=("bash", "zsh", "fish", "powershell"))
    return top
