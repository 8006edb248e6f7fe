"""`undo`, `redo` and `revert`."""

import argparse
import sys
from collections.abc import Callable

from tui_agent.cli.output import CONFLICT, DONE, FAILED, complain, say
from tui_agent.cli.place import latest, opened_store
from tui_agent.history.log.records import Origin
from tui_agent.history.log.words import change_line
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Plan, PlannedFile
from tui_agent.history.write.transaction import ConflictError
from tui_agent.printable import printable_line

_OBSERVED = "  (observed during a command)"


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
            return _print_plan(plan, arguments)
        if plan.doubt and not _is_same_project(plan.doubt, manager, arguments):
            return CONFLICT
        if plan.git_stops and not arguments.despite_git:
            _explain_git(plan)
            return CONFLICT
        selected = _pick(plan) if plan.is_uncertain and _has_terminal() else plan.default_selection
        if selected is None:
            complain(f"{plan.title}: nothing was changed.")
            return CONFLICT
        try:
            outcome = manager.apply_all(plan, arguments.on_conflict, selected, despite_git=True)
        except ConflictError as error:
            _explain(plan, error)
            return CONFLICT
    say(outcome.summary)
    observed = {file.path for file in plan.files if file.origin is Origin.OBSERVED}
    for change in outcome.changes:
        note = _OBSERVED if change.path in observed else ""
        say(f"  {change_line(change.path, change.before, change.after)}{note}")
    for remark in outcome.remarks:
        say(printable_line(remark))
    if any(file.caution and file.path not in selected for file in plan.files):
        say("To take one back all the same: tui-agent revert TURN --path PATH")
    return DONE if outcome.did_something else FAILED


def _has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _answer(question: str) -> str:
    try:
        return input(question).strip().lower()
    except EOFError:
        return "n"


def _is_same_project(doubt: str, manager: UndoManager, arguments: argparse.Namespace) -> bool:
    if not arguments.same_project:
        complain(printable_line(doubt))
        if not _has_terminal():
            complain("Nothing was changed. If it is the same project, add --same-project.")
            return False
        if _answer("Is it the same project? [y/N] ") not in ("y", "yes"):
            return False
    return True


def _pick(plan: Plan) -> frozenset[str] | None:
    """None if the user cancels."""
    ticked = plan.default_selection
    paths = {str(number): file.path for number, file in enumerate(plan.files, 1)}
    while True:
        say(printable_line(f"{plan.title}. {plan.whose}".strip()))
        for number, file in zip(paths, plan.files, strict=True):
            say(f"{number:>4} [{'x' if file.path in ticked else ' '}] {_planned(file)}")
        answer = _answer("Enter takes back the ticked ones. Numbers tick or untick, n cancels: ")
        if answer in ("", "y", "yes"):
            return ticked
        if answer in ("n", "no", "q"):
            return None
        ticked ^= {paths[word] for word in answer.replace(",", " ").split() if word in paths}


def _planned(file: PlannedFile) -> str:
    note = _OBSERVED if file.origin is Origin.OBSERVED else ""
    if file.caution:
        note = f"  (stays unless picked: {printable_line(file.caution)})"
    elif file.conflict:
        note = f"  (conflict: {'merges' if _merges(file) else 'does not merge'} cleanly)"
    return change_line(file.path, file.current, file.wanted) + note


def _print_plan(plan: Plan, arguments: argparse.Namespace) -> int:
    say(f"{plan.title} (dry run)")
    for file in plan.files:
        say(f"  {_planned(file)}")
    if plan.moves_conversation:
        say("  The conversation would move.")
    for gap in plan.not_covered:
        say(f"Cannot be taken back: {printable_line(gap)}.")
    for remark in filter(None, (plan.whose, plan.doubt, *plan.git)):
        say(printable_line(str(remark)))
    on_conflict = arguments.on_conflict
    stops = (
        (plan.doubt and not arguments.same_project)
        or (plan.git_stops and not arguments.despite_git)
        or any(
            on_conflict == "stop" or (on_conflict == "merge" and not _merges(file))
            for file in plan.conflicts
            if file.selected_by_default
        )
    )
    return CONFLICT if stops else DONE


def _explain_git(plan: Plan) -> None:
    complain(f"{plan.title}: nothing was changed.")
    for stop in plan.git_stops:
        complain(printable_line(stop.reason))
        if stop.command:
            complain(f"Run this, then try again:  {printable_line(stop.command)}")
    complain("With --despite-git, the files go back and git stays as it is.")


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
