"""One request, run on a thread of its own and read in batches.

A name lookup, a TLS handshake or an import cannot be stopped from outside, so the caller never
makes one: it waits on a queue, which an interrupt can always end.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Self

from tui_agent.interrupt import Interrupted

# Waking for every token costs more than handling it, so a fast stream is read about once a frame.
_PACE = 0.036
# A short reply, such as a tool call that arrives at once, ends before any pacing starts.
_UNPACED_WAITS = 16


class Exchange(threading.Thread):
    def __init__(self, fetch: Callable[[], Iterable[bytes]]) -> None:
        super().__init__(name="model request", daemon=True)
        self.has_connected = False  # rather than reusing a connection
        self._fetch = fetch
        self._batches: SimpleQueue[bytes | BaseException | None] = SimpleQueue()
        self._chunks: list[bytes] = []
        self._guard = threading.Lock()
        self._busy_socket: socket.socket | None = None
        self._abandoned = False
        self._waits = 0
        self._next_batch_at = 0.0

    # The caller's side.

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.abandon()

    def batches(self, timeout: float | None = None) -> Iterator[bytes]:
        """The rest of the body. Raises `TimeoutError` unless all of it comes within `timeout`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            left = None if deadline is None else max(0.0, deadline - time.monotonic())
            try:
                batch = self._batches.get(timeout=left)
            except Empty:
                raise TimeoutError from None
            if self._abandoned:
                raise Interrupted
            if batch is None:
                return
            if isinstance(batch, BaseException):
                raise batch
            yield batch

    def abandon(self) -> None:
        """Wake the caller and hang up, so that the server stops generating. Never blocks."""
        with self._guard:
            self._abandoned = True
            if self._busy_socket is not None:
                with suppress(OSError):
                    # Not the TLS socket's own method, which unwraps it under the reader's feet.
                    socket.socket.shutdown(self._busy_socket, socket.SHUT_RDWR)
        self._batches.put(None)

    # The request thread's side.

    def run(self) -> None:
        ending: BaseException | None = None
        try:
            for chunk in self._fetch():
                self._chunks.append(chunk)
        except BaseException as error:
            ending = error
        self._hand_over()
        self._batches.put(ending)

    @contextmanager
    def using(self, connection: socket.socket) -> Iterator[None]:
        """Wraps each read and write. Between them, the connection may pass to another request."""
        with self._guard:
            if self._abandoned:
                raise Interrupted
            self._busy_socket = connection
        try:
            yield
        finally:
            with self._guard:
                self._busy_socket = None

    def before_read(self, *, would_wait: bool) -> None:
        """Everything from earlier reads has been unwrapped by now, so a batch can end here."""
        early_by = self._next_batch_at - time.monotonic()
        if not self._chunks or (early_by > 0 and not would_wait):
            return
        self._hand_over()
        if would_wait:
            self._waits += 1
            if early_by > 0 and self._waits > _UNPACED_WAITS:
                time.sleep(early_by)
        self._next_batch_at = time.monotonic() + _PACE

    def _hand_over(self) -> None:
        if self._chunks:
            self._batches.put(b"".join(self._chunks))
            self._chunks.clear()
