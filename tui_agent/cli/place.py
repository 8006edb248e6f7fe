"""The workspace and the conversation that a command acts on."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.agent.settings import Settings, SettingsError, load_settings
from tui_agent.cli.output import complain
from tui_agent.errors import TuiAgentError
from tui_agent.workspace.paths import Workspace, find_root

if TYPE_CHECKING:
    from tui_agent.history import Store, UndoManager


def workspace_for(arguments: argparse.Namespace) -> Workspace:
    if arguments.folder:
        return Workspace(Path(arguments.folder).expanduser())
    try:
        here = Path.cwd().resolve()
    except FileNotFoundError:
        raise TuiAgentError("The current folder has been deleted.") from None
    return Workspace(find_root(here), here)


def usable_settings(on_error: Callable[[str], object] = str) -> Settings:
    """A slip in the settings file must not stand between anyone and their history."""
    try:
        return load_settings()
    except SettingsError as error:
        on_error(str(error))
        return Settings()


@contextlib.contextmanager
def opened_store(arguments: argparse.Namespace) -> "Iterator[Store]":
    # Imported here, as the screen needs `workspace_for` before its first paint.
    from tui_agent.history import open_store, take_reports

    budgets = usable_settings(on_error=complain).budgets
    with contextlib.closing(open_store(workspace_for(arguments), budgets)) as store:
        for report in take_reports(store):
            complain(report)
        yield store


def latest(store: "Store") -> "UndoManager":
    from tui_agent.history import Conversation, UndoManager

    if (conversation := Conversation.latest(store)) is None:
        raise TuiAgentError(f"There is no history for {store.workspace.root} yet.")
    return UndoManager(conversation)
