"""What every command does first: open the store and finish what a crash left."""

import contextlib

from tui_agent.history import baseline, journal
from tui_agent.history.scan import TooManyFiles, scan_everything
from tui_agent.history.store import Store
from tui_agent.history.transaction import exclusive
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import Workspace


def open_store(workspace: Workspace, budgets: Budgets) -> Store:
    store = Store(workspace)
    try:
        with exclusive(store):
            journal.fail_abandoned_calls(store)
        if baseline.abandoned_commands(store):
            with contextlib.suppress(TooManyFiles):  # which their records then say
                scan_everything(store, budgets)
    except BaseException:
        store.close()
        raise
    return store
