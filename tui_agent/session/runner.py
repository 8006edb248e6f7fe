"""Running an agent on a thread of its own whenever its queue has something."""

import threading
from collections import deque
from collections.abc import Callable

from tui_agent.agent.queue import MessageQueue
from tui_agent.interrupt import Interrupt

Work = Callable[[Interrupt], object]


class Runner:
    def __init__(
        self,
        queue: MessageQueue,
        answer_queue: Work,
        on_busy: Callable[[bool], object],
        on_failure: Callable[[Exception], object],
    ) -> None:
        """It begins paused."""
        self._queue, self._answer_queue = queue, answer_queue
        self._on_busy, self._on_failure = on_busy, on_failure
        self._changed = threading.Condition()
        self._work: deque[Work] = deque()
        self._running: Interrupt | None = None
        self._pauses = 1
        self._stalled = False  # after a failure, until the queue changes: never a hot loop
        self._closed = False
        queue.subscribe(self._wake)
        threading.Thread(target=self._serve, name="agent", daemon=True).start()

    def _wake(self) -> None:
        with self._changed:
            self._stalled = False
            self._changed.notify_all()

    @property
    def busy(self) -> bool:
        return self._running is not None

    @property
    def is_at_rest(self) -> bool:
        return not (self._running or self._pauses or self._work)

    def do(self, work: Work) -> None:
        """Such as a compaction. It starts when the current work has ended."""
        with self._changed:
            self._work.append(work)
            self._changed.notify_all()

    def interrupt(self) -> None:
        with self._changed:
            self._work.clear()
            if self._running:
                self._running.set()

    def pause(self) -> bool:
        """Interrupt, and start nothing until `resume`. True if it is idle already."""
        with self._changed:
            self._pauses += 1
            self.interrupt()
            return self._running is None

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._running is None)

    def resume(self) -> None:
        with self._changed:
            self._pauses -= 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.pause()
            self._changed.notify_all()
        self.wait_until_idle()

    def _has_work(self) -> bool:
        waiting = len(self._queue) and not self._stalled
        return self._closed or (not self._pauses and bool(self._work or waiting))

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._has_work)
                if self._closed:
                    return
                work = self._work.popleft() if self._work else self._answer_queue
                interrupt = self._running = Interrupt()
            self._on_busy(True)
            first = self._queue.waiting[:1]
            try:
                work(interrupt)
            except Exception as error:
                self._on_failure(error)
                with self._changed:
                    nothing_left_the_queue = self._queue.waiting[:1] == first
                    self._stalled = nothing_left_the_queue and work == self._answer_queue
            self._on_busy(False)
            with self._changed:
                self._running = None
                self._changed.notify_all()
