"""The `tui-agent` command. Each subcommand is imported only when it is the one asked for."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from tui_agent.cli.arguments import parser
from tui_agent.cli.output import FAILED, INTERRUPTED, complain
from tui_agent.errors import TuiAgentError
from tui_agent.model.light_import import defer_openai_types


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # the terminal may not speak UTF-8
    arguments: argparse.Namespace = parser().parse_args(argv)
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
