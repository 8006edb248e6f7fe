"""Carrying what other threads report to the event loop, one batch a frame."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from tui_agent.interrupt import Interrupt, Interrupted

FRAME_SECONDS = 1 / 30
_Item = TypeVar("_Item")


class Frames(Generic[_Item]):
    """A batch waits for the end of its frame, so the agent's next step goes before drawing."""

    def __init__(self, draw: Callable[[list[_Item]], None], seconds: float = FRAME_SECONDS) -> None:
        self._draw, self._seconds = draw, seconds
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._waiting: list[_Item] = []
        self._timer: asyncio.TimerHandle | None = None

    def put(self, item: _Item, *, urgent: bool = False) -> None:
        with self._lock:
            self._waiting.append(item)
            opens_frame = len(self._waiting) == 1
        if urgent or opens_frame:
            with contextlib.suppress(RuntimeError):  # the screen has closed
                self._loop.call_soon_threadsafe(self.flush if urgent else self._schedule)

    def _schedule(self) -> None:
        self._timer = self._timer or self._loop.call_later(self._seconds, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        with self._lock:
            batch, self._waiting = self._waiting, []
        if batch:
            self._draw(batch)


def wait_on(
    loop: asyncio.AbstractEventLoop, asking: Coroutine[Any, Any, _Item], interrupt: Interrupt
) -> _Item:
    """For a working thread that cannot go on without the user's answer."""
    future = asyncio.run_coroutine_threadsafe(asking, loop)
    try:
        with interrupt.waking(future.cancel):
            return future.result()
    except concurrent.futures.CancelledError:
        raise Interrupted from None
