"""`undo`, `redo` and `revert`."""

import argparse
from collections.abc import Callable

from tui_agent.cli.output import CONFLICT, DONE, FAILED, complain, say
from tui_agent.cli.place import latest, opened_store
from tui_agent.history.log.records import Origin
from tui_agent.history.log.words import change_line
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Plan, PlannedFile
from tui_agent.history.write.transaction import ConflictError
from tui_agent.printable import printable_line


def undo(arguments: argparse.Namespace) -> int:
    only = {"code_only": arguments.code_only, "conversation_only": arguments.conversation_only}
    return _take_back(arguments, lambda manager: manager.plan_undo(**only))


def redo(arguments: argparse.Namespace) -> int:
    return _take_back(arguments, UndoManager.plan_redo)


def revert(arguments: argparse.Namespace) -> int:
    def plan(manager: UndoManager) -> Plan:
        workspace = manager.conversation.store.workspace
        paths = [workspace.recorded(path) for path in arguments.path]
        return manager.plan_revert(arguments.turn, paths=paths)

    return _take_back(arguments, plan)


def _take_back(arguments: argparse.Namespace, make_plan: Callable[[UndoManager], Plan]) -> int:
    with opened_store(arguments) as store:
        manager = latest(store)
        plan = make_plan(manager)
        if arguments.dry_run:
            return _print_plan(plan, arguments.on_conflict)
        try:
            outcome = manager.apply_all(plan, arguments.on_conflict)
        except ConflictError as error:
            _explain(plan, error)
            return CONFLICT
    say(outcome.summary)
    observed = {file.path for file in plan.files if file.origin is Origin.OBSERVED}
    for change in outcome.changes:
        note = "  (observed during a command)" if change.path in observed else ""
        say(f"  {change_line(change.path, change.before, change.after)}{note}")
    for remark in outcome.remarks:
        say(printable_line(remark))
    return DONE if outcome.did_something else FAILED


def _standing(file: PlannedFile) -> str:
    if not file.selected_by_default:
        return "  (unattributed: left unless named with revert --path)"
    if file.conflict:
        return f"  (conflict: {'merges' if _merges(file) else 'does not merge'} cleanly)"
    return "  (observed during a command)" if file.origin is Origin.OBSERVED else ""


def _print_plan(plan: Plan, on_conflict: str) -> int:
    say(f"{plan.title} (dry run)")
    for file in plan.files:
        say(f"  {change_line(file.path, file.current, file.wanted)}{_standing(file)}")
    if plan.moves_conversation:
        say("  The conversation would move.")
    for gap in plan.not_covered:
        say(f"Cannot be taken back: {printable_line(gap)}.")
    stopping = [
        file
        for file in plan.conflicts
        if file.selected_by_default
        and (on_conflict == "stop" or (on_conflict == "merge" and not _merges(file)))
    ]
    return CONFLICT if stopping else DONE


def _merges(file: PlannedFile) -> bool:
    return bool(file.conflict and file.conflict.merges_cleanly)


def _explain(plan: Plan, error: ConflictError) -> None:
    complain(f"{plan.title}: nothing was changed, as these have changed since:")
    clean = {file.path for file in plan.conflicts if _merges(file)}
    for mismatch in error.mismatches:
        note = " (merges cleanly)" if mismatch.path in clean else ""
        complain(f"  {printable_line(str(mismatch))}{note}")
    merge = "merge keeps both changes, " if all(m.path in clean for m in error.mismatches) else ""
    complain(f"With --on-conflict, {merge}keep leaves these files, and overwrite replaces them.")
