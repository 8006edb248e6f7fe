"""The record of every change, and the ways to take one back. Others use only these names."""

from tui_agent.history.log import diffs, journal, timeline, trees
from tui_agent.history.log.authors import (
    NOBODY,
    YOU,
    Author,
    Line,
    Lineage,
    Role,
    authors_of,
    cause_of,
    partners,
)
from tui_agent.history.log.conversation import (
    Conversation,
    adopt_unsent,
    list_conversations,
    recent_prompts,
    save_unsent,
)
from tui_agent.history.log.diffs import Diffs, diffs_between, diffs_of, diffs_of_trees, net_changes
from tui_agent.history.log.notes import Comment, Notes, follow, version_of
from tui_agent.history.log.records import (
    Checkpoint,
    FileEffect,
    Operation,
    OperationKind,
    Origin,
    Reversibility,
    Standing,
    Status,
    ToolCallRecord,
    Turn,
    UsageTotal,
    action_between,
)
from tui_agent.history.log.words import (
    change_line,
    effects_lines,
    headline,
    local_minute,
    shown_path,
    tally,
)
from tui_agent.history.observe.opening import open_store
from tui_agent.history.observe.recorder import Coverage, Recorder
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store, StoreError
from tui_agent.history.undo.apply import preserving, spare_other_names
from tui_agent.history.undo.manager import UndoManager, not_redone, recent_take_backs
from tui_agent.history.undo.plan import (
    Choice,
    Conflict,
    NothingToDo,
    Outcome,
    Plan,
    PlannedFile,
    Resolution,
    diffs_of_plan,
)
from tui_agent.history.write.prune import prune, stored_size
from tui_agent.history.write.recovery import take_reports
from tui_agent.history.write.transaction import (
    ConflictError,
    Mismatch,
    WriteError,
    exclusive,
    transact,
)

__all__ = [
    "NOBODY",
    "YOU",
    "Author",
    "Checkpoint",
    "Choice",
    "Comment",
    "Conflict",
    "ConflictError",
    "Conversation",
    "Coverage",
    "Diffs",
    "FileEffect",
    "Line",
    "Lineage",
    "Mismatch",
    "Notes",
    "NothingToDo",
    "Operation",
    "OperationKind",
    "Origin",
    "Outcome",
    "Plan",
    "PlannedFile",
    "Recorder",
    "Resolution",
    "Reversibility",
    "Role",
    "Standing",
    "Status",
    "Store",
    "StoreError",
    "ToolCallRecord",
    "Turn",
    "UndoManager",
    "UsageTotal",
    "WriteError",
    "action_between",
    "adopt_unsent",
    "authors_of",
    "blobs",
    "cause_of",
    "change_line",
    "diffs",
    "diffs_between",
    "diffs_of",
    "diffs_of_plan",
    "diffs_of_trees",
    "effects_lines",
    "exclusive",
    "follow",
    "headline",
    "journal",
    "list_conversations",
    "local_minute",
    "net_changes",
    "not_redone",
    "open_store",
    "partners",
    "preserving",
    "prune",
    "recent_prompts",
    "recent_take_backs",
    "save_unsent",
    "scan_everything",
    "shown_path",
    "spare_other_names",
    "stored_size",
    "take_reports",
    "tally",
    "timeline",
    "transact",
    "trees",
    "version_of",
]
