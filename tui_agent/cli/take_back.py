"""`undo`, `redo` and `revert`."""

import argparse
import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tui_agent.cli.output import CONFLICT, DONE, FAILED, complain, say
from tui_agent.cli.place import latest, opened_store, workspace_for
from tui_agent.history import (
    Choice,
    ConflictError,
    Mismatch,
    OperationKind,
    Origin,
    Outcome,
    Plan,
    PlannedFile,
    Resolution,
    Standing,
    Store,
    change_line,
    timeline,
)
from tui_agent.printable import printable_line
from tui_agent.session import take_back
from tui_agent.session.take_back import Cancelled, TakeBack
from tui_agent.workspace.system import writers

_OBSERVED = "  (observed during a command)"
_MOST_PICKS = 20


def undo(arguments: argparse.Namespace) -> int:
    only = {"code_only": arguments.code_only, "conversation_only": arguments.conversation_only}
    return _take_back(arguments, take_back.undo(**only))


def redo(arguments: argparse.Namespace) -> int:
    return _take_back(arguments, take_back.redo())


def revert(arguments: argparse.Namespace) -> int:
    workspace = workspace_for(arguments)
    paths = [workspace.recorded(path) for path in arguments.path]
    return _take_back(arguments, take_back.revert(arguments.turn, paths))


def _take_back(arguments: argparse.Namespace, wish: TakeBack) -> int:
    with opened_store(arguments) as store:
        manager = latest(store)
        if arguments.dry_run:
            return _print_plan(wish.plan(manager), arguments)
        try:
            outcome = take_back.carry_out(manager, wish, _Terminal(arguments))
        except (Cancelled, ConflictError) as error:
            complain(str(error))
            return CONFLICT
        picks = _picking_commands(store, outcome, arguments.folder)
    say(outcome.summary)
    files = outcome.plan.files
    observed = {file.path for file in files if file.origin is Origin.OBSERVED}
    for change in outcome.changes:
        note = _OBSERVED if change.path in observed else ""
        say(f"  {change_line(change.path, change.before, change.after)}{note}")
    for remark in outcome.remarks:
        say(printable_line(remark))
    for command in picks:
        say(printable_line(f"To take back all the same: {command}"))
    return DONE if outcome.did_something else FAILED


def _picking_commands(store: Store, outcome: Outcome, folder: str | None) -> list[str]:
    """What reverts the first few of the files that stayed unless picked, latest turn first."""
    plan = outcome.plan
    left = [file.path for file in plan.files if file.caution and file.path in outcome.left]
    # One that a program is writing to is no file to paste a command for.
    held = writers([str(store.workspace.root / path) for path in left])
    left = [path for path in left if str(store.workspace.root / path) not in held]
    marked = {mark.effect for mark in plan.marks if mark.standing is Standing.UNDONE}
    options = defaultdict[int, list[str]](list)
    for path in left[:_MOST_PICKS] if plan.kind is not OperationKind.REDO else ():
        logged = [each for each in timeline.authored_effects(store, path) if each.call]
        turns = {each.turn for each in logged if each.effect.id in marked}
        if not turns and logged and logged[-1].effect.origin is Origin.UNATTRIBUTED:
            turns = {logged[-1].turn}
        shown = store.workspace.shown(path)
        for turn in filter(None, turns):
            options[turn] += "--path", f"./{shown}" if shown.startswith("-") else shown
    start = ["tui-agent", *(["-C", folder] if folder else []), "revert"]
    return [shlex.join([*start, str(turn), *options[turn]]) for turn in sorted(options)[::-1]]


class _Terminal:
    """Answers from the options, and asks a person what they leave open, if there is one."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._can_ask = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))

    def confirm_project(self, plan: Plan) -> None:
        if not self._arguments.same_project:
            complain(printable_line(plan.doubt or ""))
            if not (self._can_ask and _answer("Is it the same project? [y/N] ") in ("y", "yes")):
                raise _stopped(plan, ["If it is the same project, add --same-project."])

    def weigh_git(self, plan: Plan) -> bool:
        if self._arguments.despite_git or not plan.git_stops:
            return False
        lines = [concern.reason for concern in plan.git]
        if plan.git_safeguard and self._can_ask:
            for line in (*lines, plan.git_safeguard):
                say(printable_line(line))
            if _answer(printable_line(f"Run `{plan.git_command}`? [y/N] ")) in ("y", "yes"):
                return True
            lines = []
        if plan.git_safeguard:
            lines.append(f"Copy that work elsewhere, run this, then try again:  {plan.git_command}")
        elif plan.git_command:
            lines.append(f"Run this, then try again:  {plan.git_command}")
        raise _stopped(
            plan, [*lines, "With --despite-git, the files go back and git stays as it is."]
        )

    def pick(self, plan: Plan, ticked: Mapping[str, bool]) -> Mapping[str, bool]:
        ticks = dict(ticked)
        files = {str(number): file for number, file in enumerate(plan.files, 1)}
        while self._can_ask and (plan.is_uncertain or plan.whose):
            say(printable_line(f"{plan.title}. {plan.whose}".strip()))
            for number, file in files.items():
                say(f"{number:>4} [{'x' if ticks[file.path] else ' '}] {_planned(file)}")
            answer = _answer(
                "Enter takes back the ticked ones. Numbers tick or untick, n cancels: "
            )
            if answer in ("", "y", "yes"):
                break
            if answer in ("n", "no", "q"):
                raise _stopped(plan, [])
            for number in files.keys() & answer.replace(",", " ").split():
                ticks[files[number].path] ^= True
        return ticks

    def settle(
        self, plan: Plan, files: Sequence[PlannedFile], author: str, *, again: bool
    ) -> Mapping[str, Resolution]:
        on_conflict = self._arguments.on_conflict
        if not (unsettled := _unsettled(files, on_conflict)):
            return {file.path: Choice(on_conflict) for file in files}
        lines = ["These have changed since:"]
        for file in unsettled:
            assert file.conflict is not None
            mismatch = Mismatch(file.path, file.conflict.expected.hash, file.current.hash)
            lines.append(f"  {mismatch}{' (merges cleanly)' if _merges(file) else ''}")
        merge = "merge keeps both changes, " if all(map(_merges, unsettled)) else ""
        options = (
            f"With --on-conflict, {merge}keep leaves these files, and overwrite replaces them."
        )
        raise _stopped(plan, [*lines, options])


def _stopped(plan: Plan, lines: Sequence[str]) -> Cancelled:
    told = (f"{plan.title}: nothing was changed.", plan.whose, *lines)
    return Cancelled("\n".join(map(printable_line, filter(None, told))))


def _answer(question: str) -> str:
    try:
        return input(question).strip().lower()
    except EOFError:
        return "n"


def _unsettled(conflicts: Sequence[PlannedFile], on_conflict: str) -> list[PlannedFile]:
    return [
        file
        for file in conflicts
        if on_conflict == "stop" or (on_conflict == "merge" and not _merges(file))
    ]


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
    for remark in filter(None, (plan.whose, plan.doubt, *plan.notes, *plan.git)):
        say(printable_line(str(remark)))
    stops = (
        (plan.doubt and not arguments.same_project)
        or (plan.git_stops and not arguments.despite_git)
        or _unsettled([f for f in plan.conflicts if f.selected_by_default], arguments.on_conflict)
    )
    return CONFLICT if stops else DONE


def _merges(file: PlannedFile) -> bool:
    return bool(file.conflict and file.conflict.merges_cleanly)
