"""`doctor`: check each part, and say how to fix it."""

import argparse
import contextlib
import difflib
from collections.abc import Callable

from tui_agent.agent import probe
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL, Settings, load_settings, settings_path
from tui_agent.cli.output import DONE, FAILED, say
from tui_agent.cli.place import workspace_for
from tui_agent.errors import TuiAgentError
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.execution.witness import client as witness
from tui_agent.history import blobs, open_store, stored_size, take_reports
from tui_agent.interrupt import Interrupt
from tui_agent.model.remote import RemoteModel
from tui_agent.printable import counted
from tui_agent.session.project import Project
from tui_agent.session.servers import McpServers
from tui_agent.session.session import Session
from tui_agent.tools.base import ToolRegistry
from tui_agent.workspace.coverage import too_broad
from tui_agent.workspace.disk import MEGABYTE
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.watcher import Watcher

_SMALL_WINDOW = 16_000


def doctor(arguments: argparse.Namespace) -> int:
    workspace = workspace_for(arguments)
    passed = []

    def check(name: str, look: Callable[[], str]) -> bool:
        try:
            say(f"ok    {name}: {look()}")
            passed.append(True)
        except (TuiAgentError, OSError) as error:
            say(f"FAIL  {name}: {error}")
            passed.append(False)
        return passed[-1]

    settings = Settings()
    if check("settings", _settings):
        settings = load_settings(model=arguments.model)
    served = ToolRegistry()
    if settings.mcp:
        check("MCP", lambda: _mcp(workspace, settings, served))
    if check("model", lambda: _model(settings)):
        with contextlib.closing(RemoteModel(settings.endpoint())) as model:
            check("server", lambda: _server(model, settings))
            check("tool calling", lambda: _tool_calling(model, workspace, settings, served))
    sandbox = Sandbox(workspace)  # without one, commands ask, which is no failure
    say(f"{'warn' if sandbox.problem else 'ok':<6}sandbox: {sandbox.status()}")
    problem = witness.problem()  # without it, an undo of a command shows its plan first
    say(f"warn  witness: {problem}" if problem else f"ok    witness: {witness.reach()}")
    check("watcher", lambda: _watcher(workspace))
    check("store", lambda: _store(workspace, settings))
    return DONE if all(passed) else FAILED


def _settings() -> str:
    load_settings()
    return f"{settings_path()}{'' if settings_path().exists() else ' (not there; using defaults)'}"


def _model(settings: Settings) -> str:
    if not settings.model:
        raise TuiAgentError(HOW_TO_SET_A_MODEL)
    return f"{settings.model}, {'with a' if settings.endpoint().api_key else 'with no'} key"


def _server(model: RemoteModel, settings: Settings) -> str:
    names = model.list_models()
    report = f"it lists {counted(len(names), 'model')}"
    if model.name not in names:
        nearest = difflib.get_close_matches(model.name, names, 3, 0)
        report += f", but not {model.name}. The nearest: {', '.join(nearest) or 'none'}"
    window = settings.context_window or model.context_window()
    if window is None:
        return f"{report}. It does not tell its context size: set context_window"
    small = " That is small: raise it on the server (OLLAMA_CONTEXT_LENGTH, or -c)."
    return f"{report}. The context is {window:,} tokens.{small if window < _SMALL_WINDOW else ''}"


def _tool_calling(
    model: RemoteModel, workspace: Workspace, settings: Settings, served: ToolRegistry
) -> str:
    """With the tools of a real turn, since one refused schema fails every request."""
    with Project(workspace, settings) as project, contextlib.closing(Session(project)) as session:
        tools = session.registry.tools
        tools = tools | {name: each for name, each in served.tools.items() if name not in tools}
        if not probe.calls_tools(model, Interrupt(), tools.values()):
            raise TuiAgentError(probe.NO_TOOL_CALL)
    return f"the server took all {len(tools)} tools, and the model called one"


def _mcp(workspace: Workspace, settings: Settings, served: ToolRegistry) -> str:
    workspace.data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    servers = McpServers(settings.mcp, workspace, served, lambda _: None)
    with contextlib.closing(servers):
        servers.start()
        servers.wait_until_ready(Interrupt())
    report = "; ".join(f"{name}: {state}" for name, state in servers.states.items())
    if servers.failed:
        raise TuiAgentError(f"{report}. Check its entry in {settings_path()}.")
    return report


def _watcher(workspace: Workspace) -> str:
    if too_broad(workspace.root):
        raise TuiAgentError("commands are not covered in the home folder. Start in a project.")
    watcher = Watcher(workspace, lambda _: None)
    try:
        watcher.start()
        caught_up = "" not in watcher.take()
    finally:
        watcher.stop()
    if not caught_up:
        raise TuiAgentError(
            f"{watcher.problem or 'no events arrived'}. Commands are still recorded, by a slower "
            "walk. On Linux, raise fs.inotify.max_user_watches and max_user_instances with sysctl."
        )
    return f"events arrive from {workspace.root}"


def _store(workspace: Workspace, settings: Settings) -> str:
    with contextlib.closing(open_store(workspace, settings.budgets)) as store:
        for report in take_reports(store):
            say(f"      {report}")
        if damage := store.faults() or list(blobs.faults(store)):
            raise TuiAgentError(
                f"{counted(len(damage), 'fault')} in {store.path}. {' '.join(damage[:5])} "
                "An undo that needs these will refuse. To start anew, move that file away."
            )
        count = counted(blobs.count(store), "stored version")
        return f"{count} verified, {stored_size(store) / MEGABYTE:.1f} MB in {store.path}"
