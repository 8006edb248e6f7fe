"""Stopping blocking work from another thread."""

import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

_Result = TypeVar("_Result")


class Interrupted(Exception):
    """The user asked for the work to stop."""


class Interrupt:
    """Set once, from any thread. The work looks at it only where stopping is safe."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._wakers: list[Callable[[], object]] = []

    @property
    def is_set(self) -> bool:
        return self._event.is_set()

    def set(self) -> None:
        with self._lock:
            self._event.set()
            for wake in self._wakers:
                wake()

    def check(self) -> None:
        if self.is_set:
            raise Interrupted

    def sleep(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise Interrupted

    def wait_for(self, future: "Future[Any]", seconds: float | None = None) -> bool:
        """Whether it is done. Being set ends only the wait."""
        if not future.done():
            woken = threading.Event()
            future.add_done_callback(lambda _: woken.set())
            with self.waking(woken.set):
                woken.wait(seconds)
        return future.done()

    @contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake`, which must not block, if this is set before the block ends."""
        with self._lock:
            self._wakers.append(wake)
            if self.is_set:
                wake()
        try:
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)


def wait_on(
    loop: "AbstractEventLoop", work: Coroutine[Any, Any, _Result], interrupt: Interrupt
) -> _Result:
    """For a working thread that cannot go on without an event loop's answer."""
    import asyncio
    import concurrent.futures

    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        with interrupt.waking(future.cancel):
            return future.result()
    except concurrent.futures.CancelledError:
        raise Interrupted from None
