"""The first scan of a run, in a process of its own so that it cannot slow the screen.

Arguments: the root, the data folder, and the budgets as JSON.
It prints "done total" lines as it goes, or "!" and a reason.
"""

import sys
from pathlib import Path

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history.observe.scan import TOO_MANY_FILES, TooManyFiles, scan_everything
from tui_agent.history.store.database import Store
from tui_agent.history.write.prune import prune_if_due
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.system import lower_priority


def main(root: str, data_folder: str, budgets_json: str) -> int:
    lower_priority()
    budgets = msgspec.json.decode(budgets_json, type=Budgets)
    try:
        store = Store(Workspace(root, data=Path(data_folder)))
        prune_if_due(store, budgets)
        # If the parent has died, printing fails, which ends this process too.
        scan_everything(store, budgets, lambda done, total: print(done, total, flush=True))
    except (TuiAgentError, OSError) as error:
        print("!", error, flush=True)
        return TOO_MANY_FILES if isinstance(error, TooManyFiles) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
