"""Take-backs on the screen: in the order asked, with their questions as dialogs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from textual.app import App
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import NothingToDo, Plan, PlannedFile, Resolution, Store
from tui_agent.interrupt import Interrupt, wait_on
from tui_agent.session.take_back import Cancelled, TakeBack
from tui_agent.ui.dialogs.conflict import ConflictDialog
from tui_agent.ui.dialogs.frame import Dialog
from tui_agent.ui.dialogs.obstacle import ObstacleDialog
from tui_agent.ui.dialogs.preview import PreviewDialog
from tui_agent.ui.timeline.picture import Host, Picture, read_picture
from tui_agent.ui.timeline.rewind import RewindDialog

_Answer = TypeVar("_Answer")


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
        return self._ask(lambda: ConflictDialog(self._store, plan, files, author, again=again))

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
            except Cancelled:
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
