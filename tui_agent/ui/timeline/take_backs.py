"""The one flow behind undo, redo, revert and rewind: plan, ask what must be asked, apply."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import NothingToDo, Outcome, Plan, PlannedFile, Resolution
from tui_agent.history.write.transaction import ConflictError
from tui_agent.ui.dialogs.conflict import ConflictDialog
from tui_agent.ui.dialogs.preview import PreviewDialog
from tui_agent.ui.timeline.picture import Host, Picture, read_picture
from tui_agent.ui.timeline.requests import Request
from tui_agent.ui.timeline.rewind import RewindDialog


class _Cancelled(Exception):
    pass


class TakeBacks:
    """One at a time, in the order asked. `ended` hears of each, with what the user was told."""

    def __init__(self, node: Widget, host: Host, ended: Callable[[str], None]) -> None:
        self._node, self._host, self._ended = node, host, ended
        self._jobs: deque[Callable[[], Awaitable[str]]] = deque()  # the first is running
        self._idle = asyncio.Event()

    def start(self, request: Request) -> None:
        self._add(partial(self._take_back, request))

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
            except _Cancelled:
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
        request = await self._node.app.push_screen_wait(RewindDialog(picture))
        if request is None:
            raise _Cancelled
        return await self._take_back(request)

    async def _take_back(self, request: Request) -> str:
        async with self._host.paused():
            manager = self._host.undo
            result = await asyncio.to_thread(_plan_and_apply_if_plain, manager, request)
            if isinstance(result, Plan):
                result = await self._ask_and_apply(manager, request, result)
            await self._host.taken_back(result, restore_prompt=request.restore_prompt)
        return result.summary

    async def _ask_and_apply(self, manager: UndoManager, request: Request, plan: Plan) -> Outcome:
        app, store = self._node.app, manager.conversation.store
        ticked: dict[str, bool] = {}
        settled: dict[str, Resolution] = {}
        again = False
        while True:
            unseen = any(file.path not in ticked for file in plan.files)
            ticked = {f.path: ticked.get(f.path, _starts_ticked(f, request)) for f in plan.files}
            if plan.needs_preview and (unseen or not again):
                if (
                    picked := await app.push_screen_wait(PreviewDialog(store, plan, ticked))
                ) is None:
                    raise _Cancelled
                ticked = picked
            if open_files := [
                f for f in plan.conflicts if ticked[f.path] and f.path not in settled
            ]:
                dialog = ConflictDialog(store, plan, open_files, request.author, again=again)
                if (resolutions := await app.push_screen_wait(dialog)) is None:
                    raise _Cancelled
                settled |= resolutions
            selected = {path for path, is_ticked in ticked.items() if is_ticked}
            try:
                return await asyncio.to_thread(manager.apply, plan, settled, selected)
            except ConflictError:
                stale, plan = plan, await asyncio.to_thread(request.plan, manager)
                if plan.files == stale.files:
                    raise
            # An answer holds only for the file as it was when it was given.
            earlier = {file.path: file for file in stale.files}
            unchanged = {file.path for file in plan.files if file == earlier.get(file.path)}
            settled = {path: answer for path, answer in settled.items() if path in unchanged}
            again = True


def _starts_ticked(file: PlannedFile, request: Request) -> bool:
    return file.selected_by_default if request.only is None else file.path in request.only


def _plan_and_apply_if_plain(manager: UndoManager, request: Request) -> Plan | Outcome:
    """With nothing to ask, the bytes reach the disk without a trip back to the event loop."""
    plan = request.plan(manager)
    if plan.needs_preview or plan.conflicts:
        return plan
    try:
        return manager.apply(plan)
    except ConflictError:
        return request.plan(manager)
