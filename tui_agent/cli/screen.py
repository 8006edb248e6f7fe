"""Opening the screen. Only what its first paint needs is imported before it."""

import argparse
import contextlib
import gc
import os
import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tui_agent.agent.settings import Settings, load_settings
from tui_agent.cli.output import DONE, FAILED, USAGE, complain
from tui_agent.cli.place import workspace_for
from tui_agent.errors import TuiAgentError
from tui_agent.printable import printable_line
from tui_agent.ui.opening import Opening
from tui_agent.workspace.paths import Workspace

if TYPE_CHECKING:
    from tui_agent.ui.app import AgentApp

# Textual reads these once, on import. A key then never waits long for a frame; streamed text
# is paced separately. The second is how long a lone Esc might still be a sequence, in ms.
_TEXTUAL_SETTINGS = {"TEXTUAL_FPS": "2000", "ESCDELAY": "35"}


def open_screen(arguments: argparse.Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        complain("The screen needs a terminal. To work without one: tui-agent run PROMPT")
        return USAGE
    settings = load_settings(
        model=arguments.model, approve=arguments.approve, effort=arguments.effort
    )
    if not arguments.demo:
        app = _run(
            Opening(workspace_for(arguments), settings, bool(arguments.latest), arguments.resume)
        )
        if app.resumable:
            _say_how_to_resume(app.resumable, arguments.folder)
    if arguments.demo or app.return_value == "demo":
        app = _run_demo(settings)
    return FAILED if app.return_code else DONE


def _say_how_to_resume(conversation: int, folder: str | None) -> None:
    words = ["tui-agent", *(["-C", folder] if folder else []), "--resume", str(conversation)]
    with contextlib.suppress(OSError):  # the terminal may have gone
        print(f"To go on with this conversation: {printable_line(shlex.join(words))}", flush=True)


def _run_demo(settings: Settings) -> "AgentApp":
    from tui_agent.session import demo

    with tempfile.TemporaryDirectory(prefix="tui-agent-demo-") as scratch:
        root, data = Path(scratch, "project").resolve(), Path(scratch, "history").resolve()
        demo.make_project(root)
        settings = replace(settings, model=demo.NAME, approve="edits", mcp={})
        return _run(Opening(Workspace(root, data=data), settings, demo=True))


def _run(opening: Opening) -> "AgentApp":
    gc.disable()  # start-up makes little garbage; the app turns collection on once it has loaded
    sys.setswitchinterval(0.0005)  # so that a working thread never holds up a key for long
    ours = {name: value for name, value in _TEXTUAL_SETTINGS.items() if name not in os.environ}
    os.environ.update(ours)
    from tui_agent.ui.app import AgentApp

    for name in ours:
        del os.environ[name]  # commands must not inherit them
    app = AgentApp(opening)
    try:
        app.run()
    finally:
        app.end_session()
    if app.failure:
        raise TuiAgentError(app.failure)
    return app
