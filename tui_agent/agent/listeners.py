"""Handing each event to whoever listens."""

from collections.abc import Callable

from tui_agent.agent.events import Event, Listener


class Listeners:
    """A listener's exception never unwinds through the work, where it could leave a message or a
    call half recorded. It is kept for `raise_failure`, and `on_failure` stops the work."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        self._on_failure = on_failure
        self._listeners: dict[object, Listener] = {}
        self._failure: Exception | None = None

    def add(self, listener: Listener) -> Callable[[], None]:
        def remove() -> None:
            self._listeners.pop(remove, None)

        self._listeners[remove] = listener
        return remove

    def emit(self, event: Event) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception as error:
                self._failure = self._failure or error
                self._on_failure()

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
