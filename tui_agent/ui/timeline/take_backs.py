"""Take-backs on the screen: which one a key means, and carrying them out in the order asked.

One that cannot apply is refused before it interrupts any turn. Their questions are dialogs.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from textual.app import App
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import NothingToDo, Plan, PlannedFile, Resolution, Standing, Store
from tui_agent.interrupt import Interrupt, wait_on
from tui_agent.session.review import Refusal, is_users_alone
from tui_agent.session.take_back import Cancelled, TakeBack, revert, rewind, undo
from tui_agent.text.diff import Hunk
from tui_agent.text.versions import FileDiff
from tui_agent.ui.dialogs.conflict import ConflictDialog
from tui_agent.ui.dialogs.frame import Dialog
from tui_agent.ui.dialogs.preview import ObstacleDialog, PreviewDialog
from tui_agent.ui.timeline.picture import Host, Picture, Sort, TimelineEntry, read_picture
from tui_agent.ui.timeline.rewind import RewindDialog

_ALREADY_UNDONE = "This is already undone. Redo or rewind brings it back."
_Answer = TypeVar("_Answer")


def undo_at(entry: TimelineEntry, picture: Picture) -> TakeBack:
    number = entry.turn.id
    if not entry.operation and number in picture.branch and number != picture.head:
        raise Refusal(
            f"Undo takes back the latest turn, {picture.head}. "
            f"Revert turn {number}, or rewind to before it."
        )
    return undo()


def revert_entry(entry: TimelineEntry, paths: Sequence[str] = ()) -> TakeBack:
    """All of it, or only some of its paths."""
    if entry.sort is Sort.UNCOVERED:
        raise Refusal("This was not recorded, so it cannot be taken back.")
    if not entry.effects:
        raise Refusal("This changed no files, so there is nothing to revert.")
    if entry.sort is Sort.FILE:
        paths = sorted(entry.paths)
    if operation := entry.operation:
        return TakeBack(
            lambda manager: manager.plan_revert_operation(operation),
            author=f"the {operation.kind}",
            only=frozenset(paths) or None,
        )
    if entry.standings == {Standing.UNDONE}:
        raise Refusal(_ALREADY_UNDONE)
    if any(child.call is not entry.call for child in entry.children) and entry.call:
        effects = [each for each in entry.effects if not paths or each.path in paths]
        title = f"Revert a subagent's work in turn {entry.turn.id}"
        return TakeBack(lambda manager: manager.plan_revert_effects(title, effects))
    return revert(entry.turn.id, paths, entry.call.id if entry.call else None)


def revert_hunk(entry: TimelineEntry, diff: FileDiff, hunk: Hunk | None) -> TakeBack:
    if hunk is None:
        return revert_entry(entry, [diff.path, *filter(None, [diff.renamed_from])])
    if entry.operation:
        raise Refusal("A take-back is reverted by whole files, from the timeline.")
    effects = [effect for effect in entry.effects if effect.path == diff.path]
    if all(effect.standing is Standing.UNDONE for effect in effects):
        raise Refusal(_ALREADY_UNDONE)
    return TakeBack(lambda manager: manager.plan_revert_hunk(entry.turn.id, effects, hunk))


def rewind_to(entry: TimelineEntry, picture: Picture) -> TakeBack:
    if entry.operation:
        raise Refusal("Move to a turn to rewind to it.")
    if entry.checkpoint:
        return rewind(entry.checkpoint)
    turn = entry.turn
    return rewind(turn.end if picture.is_undone(turn) else turn.checkpoints[0])


class _Dialogs:
    """Asks on the screen, for a take-back that is running on another thread."""

    def __init__(self, app: App[object], store: Store) -> None:
        self.gone = Interrupt()
        self._app, self._store, self._loop = app, store, asyncio.get_running_loop()

    def confirm_project(self, plan: Plan) -> None:
        self._ask(lambda: ObstacleDialog(plan, [plan.doubt or ""]))

    def weigh_git(self, plan: Plan) -> bool:
        reasons = [concern.reason for concern in plan.git]
        reasons += filter(None, [plan.git_safeguard])
        return self._ask(lambda: ObstacleDialog(plan, reasons, plan.git_command))

    def pick(self, plan: Plan, ticked: Mapping[str, bool]) -> Mapping[str, bool]:
        return self._ask(lambda: PreviewDialog(self._store, plan, ticked))

    def settle(
        self, plan: Plan, files: Sequence[PlannedFile], author: str, *, again: bool
    ) -> Mapping[str, Resolution]:
        store = self._store
        mixed = {
            f.path
            for f in files
            if f.conflict and not is_users_alone(store, f.conflict.other_change)
        }
        return self._ask(
            lambda: ConflictDialog(store, plan, files, author, again=again, by_others=mixed)
        )

    def _ask(self, dialog: Callable[[], Dialog[_Answer]]) -> _Answer:
        async def ask() -> _Answer | None:
            return await self._app.push_screen_wait(dialog())

        if (answer := wait_on(self._loop, ask(), self.gone)) is None:
            raise Cancelled
        return answer


class TakeBacks:
    """One at a time, in the order asked. `ended` hears of each, with what the user was told."""

    def __init__(self, node: Widget, host: Host, ended: Callable[[str], None]) -> None:
        self._node, self._host, self._ended = node, host, ended
        self._jobs: deque[Callable[[], Awaitable[str]]] = deque()  # the first is running
        self._idle = asyncio.Event()

    def start(self, wish: TakeBack) -> None:
        self._add(partial(self._take_back, wish))

    def pick_and_rewind(self) -> None:
        if self._pick_and_rewind not in self._jobs:
            self._add(self._pick_and_rewind)

    def _add(self, job: Callable[[], Awaitable[str]]) -> None:
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._idle.clear()
            self._node.run_worker(self._work(), description="Take back")

    async def finish(self) -> None:
        if self._jobs:
            await self._idle.wait()

    async def _work(self) -> None:
        while self._jobs:
            try:
                told = await self._jobs[0]()
            except Cancelled as reason:
                if str(reason):
                    self._host.say(str(reason), "warning")
                self._jobs.clear()  # those behind it counted on it
                break
            except (TuiAgentError, OSError) as error:
                told = str(error)
                self._host.say(told, "info" if isinstance(error, NothingToDo) else "error")
            self._jobs.popleft()
            self._ended(told)
        self._idle.set()

    async def _pick_and_rewind(self) -> str:
        picture = await asyncio.to_thread(read_picture, self._host.undo.conversation, Picture())
        if not picture.entries:
            raise NothingToDo("There is no turn to rewind to yet.")
        wish = await self._node.app.push_screen_wait(RewindDialog(picture))
        if wish is None:
            raise Cancelled
        return await self._take_back(wish)

    async def _take_back(self, wish: TakeBack) -> str:
        dialogs = _Dialogs(self._node.app, self._host.undo.conversation.store)
        try:
            outcome = await asyncio.to_thread(self._host.take_back, wish, dialogs)
        finally:
            dialogs.gone.set()  # if the screen closes first, the thread must not wait for ever
        self._host.taken_back(outcome, restore_prompt=wish.restore_prompt)
        return outcome.summary
