"""What every command does first: open the store and finish what a crash left."""

import contextlib

from tui_agent.history.log import baseline, journal
from tui_agent.history.observe.scan import TooManyFiles, scan_everything
from tui_agent.history.store.database import Store
from tui_agent.history.write import recovery
from tui_agent.history.write.recovery import RollbackWaits
from tui_agent.history.write.transaction import exclusive
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import Workspace


def open_store(workspace: Workspace, budgets: Budgets) -> Store:
    store = Store(workspace)
    try:
        _finish_what_was_left(store, budgets)
    except BaseException:
        store.close()
        raise
    return store


def _finish_what_was_left(store: Store, budgets: Budgets) -> None:
    try:
        with exclusive(store):
            journal.fail_abandoned_calls(store)
    except RollbackWaits as reason:
        # The history stays readable meanwhile. Every write tries the rollback again first.
        recovery.report(store, [str(reason)])
        return
    if baseline.abandoned_commands(store):
        # Too many files is noted on their records; after other failures a later scan settles them.
        with contextlib.suppress(TooManyFiles, OSError):
            scan_everything(store, budgets)
