"""The `tui-agent` command. Each subcommand is imported only when it is the one asked for."""

import argparse
import importlib
import importlib.util
import io
import os
import sys
from collections.abc import Sequence

from tui_agent.cli.arguments import parser
from tui_agent.cli.output import DONE, FAILED, INTERRUPTED, complain
from tui_agent.errors import TuiAgentError
from tui_agent.model.http.light_import import defer_openai_types


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # the terminal may not speak UTF-8
    grammar = parser()
    if "_ARGCOMPLETE" in os.environ:  # a shell is asking for completions
        import argcomplete

        argcomplete.autocomplete(grammar)
    arguments: argparse.Namespace = grammar.parse_args(argv)
    defer_openai_types()
    module, function = arguments.handler.split(":")
    try:
        code: int = getattr(importlib.import_module(f"tui_agent.cli.{module}"), function)(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (TuiAgentError, OSError) as error:
        complain(str(error))
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def completions(arguments: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["tui-agent"], shell=arguments.shell))
    return DONE


def serve_acp(arguments: argparse.Namespace) -> int:
    import asyncio

    from tui_agent.agent.settings import load_settings

    if importlib.util.find_spec("acp") is None:
        raise TuiAgentError('This needs the acp extra: uv tool install ".[acp]" in a clone.')
    from tui_agent.acp.server import Server

    chosen = {name: getattr(arguments, name) for name in ("model", "approve", "effort")}
    asyncio.run(Server(lambda: load_settings(**chosen)).serve())
    return DONE
