"""The one flow behind undo, redo, revert and rewind: plan, ask what must be asked, apply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tui_agent.history.log.records import Checkpoint
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Outcome, Plan, PlannedFile, Resolution
from tui_agent.history.write.transaction import ConflictError


class Cancelled(Exception):
    """The user backed out of a question, and nothing was changed."""


@dataclass(frozen=True, slots=True)
class TakeBack:
    plan: Callable[[UndoManager], Plan]  # called again if files change meanwhile
    author: str = "the agent"  # of the change that is taken back
    restore_prompt: bool = False
    only: frozenset[str] | None = None  # the paths ticked at first, if not the plan's own choice


class Decider(Protocol):
    """A front end's way of asking. Each method blocks, and may raise `Cancelled`."""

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


def carry_out(manager: UndoManager, wish: TakeBack, decider: Decider) -> Outcome:
    plan = wish.plan(manager)
    ticked: Mapping[str, bool] = {}
    settled: dict[str, Resolution] = {}
    has_asked = False
    while True:
        unseen = any(file.path not in ticked for file in plan.files)
        ticked = {f.path: ticked.get(f.path, _starts_ticked(f, wish)) for f in plan.files}
        again = has_asked
        if plan.needs_preview and (unseen or not again):
            ticked, has_asked = decider.pick(plan, ticked), True
        if open_files := [f for f in plan.conflicts if ticked[f.path] and f.path not in settled]:
            settled |= decider.settle(plan, open_files, wish.author, again=again)
            has_asked = True
        try:
            return manager.apply(plan, settled, {path for path in ticked if ticked[path]})
        except ConflictError:
            stale, plan = plan, wish.plan(manager)
            if plan.files == stale.files:
                raise
        # An answer holds only for the file as it was when it was given.
        earlier = {file.path: file for file in stale.files}
        unchanged = {file.path for file in plan.files if file == earlier.get(file.path)}
        settled = {path: answer for path, answer in settled.items() if path in unchanged}


def _starts_ticked(file: PlannedFile, wish: TakeBack) -> bool:
    return file.selected_by_default if wish.only is None else file.path in wish.only
