"""The one flow behind undo, redo, revert and rewind: plan, ask what must be asked, apply."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Checkpoint,
    Choice,
    ConflictError,
    Outcome,
    Plan,
    PlannedFile,
    Resolution,
    UndoManager,
    preserving,
)
from tui_agent.workspace.system import end_process_group, shell_name, start_process

_PATIENCE_SECONDS = 60


class Cancelled(Exception):
    """The user backed out of a question. Nothing was changed, unless its text says so."""


@dataclass(frozen=True, slots=True)
class TakeBack:
    plan: Callable[[UndoManager], Plan]  # called again if files change meanwhile
    author: str = "the agent"  # of the change that is taken back
    restore_prompt: bool = False
    only: frozenset[str] | None = None  # the paths ticked at first, if not the plan's own choice
    seen: bool = False  # the user has just pointed at these very changes, and needs no preview


class Decider(Protocol):
    """A front end's way of asking. Each method blocks, and may raise `Cancelled`."""

    def confirm_project(self, plan: Plan) -> None:
        """Returns if, for all the plan's `doubt`, the history is this project's."""

    def weigh_git(self, plan: Plan) -> bool:
        """True to run the plan's `git_command` first, and False to go on regardless."""

    def pick(self, plan: Plan, ticked: Mapping[str, bool]) -> Mapping[str, bool]:
        """Which of the plan's paths are to go back."""

    def settle(
        self, plan: Plan, files: Sequence[PlannedFile], author: str, *, again: bool
    ) -> Mapping[str, Resolution]:
        """What becomes of each file in conflict. `again` says that one changed meanwhile."""


def undo(*, code_only: bool = False, conversation_only: bool = False) -> TakeBack:
    return TakeBack(
        lambda manager: manager.plan_undo(code_only=code_only, conversation_only=conversation_only)
    )


def redo() -> TakeBack:
    return TakeBack(UndoManager.plan_redo, author="the undo")


def revert(turn: int, paths: Sequence[str] = (), call: int | None = None) -> TakeBack:
    return TakeBack(lambda manager: manager.plan_revert(turn, call=call, paths=paths))


def rewind(
    checkpoint: Checkpoint,
    *,
    files: bool = True,
    conversation: bool = True,
    restore_prompt: bool = False,
) -> TakeBack:
    return TakeBack(
        lambda manager: manager.plan_rewind(checkpoint, files=files, conversation=conversation),
        restore_prompt=restore_prompt and bool(checkpoint.prompt),
    )


def carry_out(
    manager: UndoManager,
    wish: TakeBack,
    decider: Decider,
    catch_up: Callable[[], object] = lambda: None,
) -> Outcome:
    """`catch_up` puts the user's latest changes on the record, before git may discard them."""
    ran: list[str] = []
    try:
        return _carry_out(manager, wish, decider, catch_up, ran)
    except Cancelled as reason:
        if not ran:
            raise
        stays = f"No file was taken back, but `{' && '.join(ran)}` has run."
        raise Cancelled(f"{reason}\n{stays}".lstrip()) from None


def _carry_out(
    manager: UndoManager,
    wish: TakeBack,
    decider: Decider,
    catch_up: Callable[[], object],
    ran: list[str],
) -> Outcome:
    plan = wish.plan(manager)
    if plan.doubt:
        decider.confirm_project(plan)
        manager.confirm_project()
    merged: set[str] = set()
    while (plan.git_stops or plan.git_command) and decider.weigh_git(plan):
        catch_up()
        offered, plan = plan, wish.plan(manager)  # as the user may have saved more meanwhile
        if plan.git_command == offered.git_command:
            for concern in plan.git:
                if concern.command:
                    with preserving(manager.conversation.store, concern.rewrites):
                        _run_as_the_user(concern.command, manager)
                    ran.append(concern.command)
                    merged |= concern.merged
        plan = wish.plan(manager)
    accepted = set(plan.git_stops)
    ticked: Mapping[str, bool] = {}
    # The offer said what becomes of a merge's files, so that is not asked again.
    settled: dict[str, Resolution] = {
        file.path: Choice.MERGE if file.conflict.merges_cleanly else Choice.OVERWRITE
        for file in plan.files
        if file.conflict and file.path in merged
    }
    has_asked = False
    while True:
        unseen = any(file.path not in ticked for file in plan.files)
        ticked = {f.path: ticked.get(f.path, _starts_ticked(f, wish)) for f in plan.files}
        again = has_asked
        is_as_seen = wish.seen and all(file.selected_by_default for file in plan.files)
        if plan.needs_preview and not is_as_seen and (unseen or not again):
            ticked, has_asked = decider.pick(plan, ticked), True
        if open_files := [f for f in plan.conflicts if ticked[f.path] and f.path not in settled]:
            settled |= decider.settle(plan, open_files, wish.author, again=again)
            has_asked = True
        try:
            selected = {path for path in ticked if ticked[path]}
            despite_git = accepted.issuperset(plan.git_stops)
            return manager.apply(plan, settled, selected, despite_git=despite_git)
        except ConflictError:
            stale, plan = plan, wish.plan(manager)
            if plan.files == stale.files:
                raise
        # An answer holds only for the file as it was when it was given.
        earlier = {file.path: file for file in stale.files}
        unchanged = {file.path for file in plan.files if file == earlier.get(file.path)}
        settled = {path: answer for path, answer in settled.items() if path in unchanged}


def _run_as_the_user(command: str, manager: UndoManager) -> None:
    """In no turn, as if typed in another terminal. As a turn it would be the next one undone."""
    folder = manager.conversation.store.workspace.working_dir
    with start_process([shell_name(), "-c", command], folder, os.environ) as process:
        try:
            output = process.communicate(timeout=_PATIENCE_SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            end_process_group(process.pid, force=True)
            output = f"It did not end within {_PATIENCE_SECONDS} seconds."
    if process.returncode:
        raise TuiAgentError(
            f"`{command}` failed, so nothing was taken back.\n{output[-2000:].strip()}"
        )


def _starts_ticked(file: PlannedFile, wish: TakeBack) -> bool:
    return file.selected_by_default if wish.only is None else file.path in wish.only
