"""Carrying what other threads report to the event loop, one batch a frame."""

import asyncio
import contextlib
import contextvars
import math
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

FRAME_SECONDS = 1 / 30
_Item = TypeVar("_Item")


class Frames(Generic[_Item]):
    """A batch waits for the end of its frame, so the agent's next step goes before drawing.
    In a steady stream the frames follow each other, and a batch that is late is drawn at once."""

    def __init__(self, draw: Callable[[list[_Item]], None], seconds: float = FRAME_SECONDS) -> None:
        self._draw, self._seconds = draw, seconds
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()  # in which Textual finds its app
        self._lock = threading.Lock()
        self._waiting: list[_Item] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_drawn = -math.inf

    def put(self, item: _Item, *, urgent: bool = False) -> None:
        with self._lock:
            self._waiting.append(item)
            opens_frame = len(self._waiting) == 1
        if urgent or opens_frame:
            with contextlib.suppress(RuntimeError):  # the screen has closed
                draw = self.flush if urgent else self._schedule
                self._loop.call_soon_threadsafe(draw, context=self._context)

    def _schedule(self) -> None:
        since = self._loop.time() - self._last_drawn
        wait = self._seconds - since if since < 2 * self._seconds else self._seconds
        if wait <= 0:
            self.flush()
        else:
            self._timer = self._timer or self._loop.call_later(wait, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        with self._lock:
            batch, self._waiting = self._waiting, []
        if batch:
            self._last_drawn = self._loop.time()
            self._draw(batch)
