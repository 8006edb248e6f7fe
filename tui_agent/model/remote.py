"""A model behind an OpenAI-compatible endpoint."""

import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from tui_agent.interrupt import Interrupt
from tui_agent.model import catalog
from tui_agent.model.chat import Chat
from tui_agent.model.exchange import Exchange
from tui_agent.model.failures import Failures, RefusedField
from tui_agent.model.presets import preset_for
from tui_agent.model.responses import Responses
from tui_agent.model.sse import decode_json
from tui_agent.model.text import encode_json, mend
from tui_agent.model.types import Delta, Endpoint, Json, ModelError, Request
from tui_agent.model.wire import Assembler, MalformedStream, StreamError

if TYPE_CHECKING:
    from tui_agent.model.client import Client

_WINDOW_TIMEOUT = 3.0
_LIST_TIMEOUT = 15.0
# A connection can be reused only once its body has ended, which trails the last event.
_BODY_END_TIMEOUT = 0.25


class RemoteModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._preset = preset_for(endpoint)
        protocol = endpoint.protocol or self._preset.protocol
        self._wire = (Responses if protocol == "responses" else Chat)(endpoint, self._preset)
        self._failures = Failures(endpoint, self._preset)
        self._client: Client | None = None
        self._client_lock = threading.Lock()
        self._window: int | None = None
        self._window_lock = threading.Lock()
        self._window_is_settled = False
        self._window_was_asked = False
        self._has_replied = False

    @property
    def name(self) -> str:
        return self._endpoint.model

    def warm_up(self) -> None:
        """Do the slow part of first use ahead of time. Sends nothing, and leaves errors to use."""
        with suppress(ModelError):
            self._connect()

    def close(self) -> None:
        """Close the connections, once no stream is running. Later use opens new ones."""
        client, self._client = self._client, None
        if client:
            client.close()

    def stream(self, request: Request, interrupt: Interrupt) -> Generator[Delta, None, None]:
        interrupt.check()
        body = encode_json(self._wire.body(request))
        assembler = self._wire.assembler()
        try:
            exchange = self._exchange(self._wire.path, body)
            with exchange, interrupt.waking(exchange.abandon):
                yield from self._receive(exchange, assembler)
        except RefusedField as refusal:
            if self._wire.optional_fields.pop(refusal.field, None) is None:
                raise ModelError(str(refusal)) from None
            raise
        except StreamError as error:
            raise self._failures.reported(error.report) from None
        except MalformedStream:
            raise self._failures.malformed() from None
        self._has_replied = True
        yield from assembler.finish(request.messages)

    def list_models(self) -> list[str]:
        models = self._listing("/models", _LIST_TIMEOUT)
        return sorted({mend(catalog.name_of(entry)) for entry in models})

    def context_window(self) -> int | None:
        """Asks once. A server that was down, or had not loaded the model, is asked a second time
        after its first reply."""
        with self._window_lock:
            if not self._window_is_settled and (self._has_replied or not self._window_was_asked):
                self._window_was_asked = True
                self._window_is_settled = self._has_replied
                with suppress(ModelError):
                    self._window, is_final = self._ask_window()
                    self._window_is_settled |= is_final
            return self._window or self._preset.context_window

    def _connect(self) -> "Client":
        with self._client_lock:
            client = self._client
            if client is None:
                from tui_agent.model.client import Client

                client = self._client = Client(self._endpoint, self._preset, self._failures)
            return client

    def _exchange(self, path: str, body: bytes | None = None) -> Exchange:
        return Exchange(lambda: self._connect().fetch(path, body))

    def _receive(self, exchange: Exchange, assembler: Assembler) -> Iterator[Delta]:
        try:
            for batch in exchange.batches():
                yield from assembler.feed(batch)
                if assembler.is_over:
                    for _ in exchange.batches(_BODY_END_TIMEOUT):
                        pass
                    break
            else:
                yield from assembler.feed_end()
        except (ModelError, TimeoutError):
            # Once the reply is whole, losing the connection loses at most the usage figures.
            if not (assembler.is_complete or assembler.is_over):
                raise
        if not assembler.is_complete:
            stray = assembler.stray_bytes
            raise self._failures.unexpected_body(stray) if stray else self._failures.unfinished()

    def _listing(self, path: str, timeout: float) -> list[Json]:
        self._connect()  # the import is not the server's time
        try:
            with self._exchange(path) as exchange:
                body = b"".join(exchange.batches(timeout))
        except TimeoutError:
            raise self._failures.timed_out() from None
        with suppress(ValueError, RecursionError):
            if (models := catalog.entries(decode_json(body))) is not None:
                return models
        raise self._failures.unexpected_body(body)

    def _ask_window(self) -> tuple[int | None, bool]:
        """The window, and whether asking again would give the same answer."""
        if not self._preset.lists_loaded_models:
            models = self._listing("/models", _WINDOW_TIMEOUT)
            # A server with a single model answers to any name.
            entry = models[0] if len(models) == 1 else catalog.find(models, self.name)
            if entry.get("owned_by") != "library":  # Ollama's mark, wherever it listens
                return catalog.window_of(entry), True
        address = self._endpoint.base_url.strip().rstrip("/").removesuffix("/v1") + "/api/ps"
        window = catalog.window_of(catalog.find(self._listing(address, _WINDOW_TIMEOUT), self.name))
        return window, window is not None
