"""A model behind an HTTP endpoint."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from tui_agent.interrupt import Interrupt
from tui_agent.model import prices
from tui_agent.model.catalog import Catalog
from tui_agent.model.failures import Failures, RefusedPart
from tui_agent.model.http.exchange import Exchange
from tui_agent.model.presets import preset_for
from tui_agent.model.types import (
    AssistantMessage,
    Delta,
    Endpoint,
    Finished,
    ImagesRefused,
    ModelError,
    Request,
    WireProtocol,
)
from tui_agent.model.wires.anthropic import Anthropic
from tui_agent.model.wires.chat import Chat
from tui_agent.model.wires.responses import Responses
from tui_agent.model.wires.wire import Assembler, MalformedStream, StreamError, Wire

if TYPE_CHECKING:
    from tui_agent.model.http.client import Client

_Value = TypeVar("_Value")
WIRES: dict[WireProtocol, Callable[..., Wire]] = {
    "chat": Chat,
    "responses": Responses,
    "anthropic": Anthropic,
}
# A connection can be reused only once its body has ended, which trails the last event.
_BODY_END_TIMEOUT = 0.25
# From the start of the look-up, which runs beside the first request and takes about 0.2 s.
_PRICE_TIMEOUT = 5.0
# OpenAI's large windows include this much that only the reply may use.
_GPT_OUTPUT_SHARE = 128_000


class RemoteModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._preset = preset_for(endpoint)
        self._wire = WIRES[endpoint.protocol or self._preset.protocol](endpoint, self._preset)
        self._failures = Failures(endpoint, self._preset)
        self._catalog = Catalog(endpoint, self._preset, self._failures, self._fetch)
        self._client: Client | None = None
        self._client_lock = threading.Lock()
        self._look_up_lock = threading.Lock()
        self._listed: Future[prices.Listed] | None = None
        self._listed_by = 0.0
        self._window: Future[tuple[int | None, bool]] | None = None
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
        while True:
            interrupt.check()
            body, assembler = self._wire.write(request)
            has_begun = False
            try:
                with closing(self._attempt(body, assembler, interrupt)) as deltas:
                    for delta in deltas:
                        has_begun = True
                        yield delta
                break
            except RefusedPart as refusal:
                if not has_begun and self._wire.do_without(refusal.parts, request):
                    continue
                if "effort" in refusal.parts and self._endpoint.effort:
                    raise ModelError(f"{refusal} Choose another effort, or unset it.") from None
                raise
            except ImagesRefused as refusal:
                said = (each for each in request.messages if not isinstance(each, AssistantMessage))
                if any(each.images for each in said):
                    raise
                raise ModelError(str(refusal)) from None
        self._has_replied = True
        for delta in assembler.finish(request):
            yield self._priced(delta, interrupt) if isinstance(delta, Finished) else delta

    def list_models(self) -> list[str]:
        return self._catalog.names()

    def context_window(self, interrupt: Interrupt | None = None) -> int | None:
        """Asks once. A server that was down, or had not loaded the model, is asked a second time
        after its first reply."""
        with self._look_up_lock:
            asked = self._window
            if asked is None or (self._has_replied and asked.done() and not asked.result()[1]):
                asked = self._window = _in_background(self._find_window)
        if not (interrupt or Interrupt()).wait_for(asked) and interrupt:
            interrupt.check()
        return asked.result()[0]

    def _find_window(self) -> tuple[int | None, bool]:
        """And whether that is the last word."""
        window, is_final, is_last_try = None, False, self._has_replied
        listed = self._look_up_prices()
        # OpenAI's own list has no sizes, so it is not worth the wait.
        if not (self._preset.dialect == "openai" and listed.result().window):
            with suppress(ModelError):
                window, is_final = self._catalog.window()
        if window is None and (window := listed.result().window):
            is_final = True
            if "gpt-" in self.name and window > 3 * _GPT_OUTPUT_SHARE:
                window -= _GPT_OUTPUT_SHARE
        return window or self._preset.context_window, is_final or is_last_try

    def _look_up_prices(self) -> Future[prices.Listed]:
        with self._look_up_lock:
            if self._listed is None:
                self._listed = _in_background(self._read_price_table)
                self._listed_by = time.monotonic() + _PRICE_TIMEOUT
            return self._listed

    def _read_price_table(self) -> prices.Listed:
        """The table knows nothing of a model that runs on the user's own machine."""
        if self._preset.priced_as:
            return prices.look_up(self._preset.priced_as, "", self.name)
        with suppress(ValueError):
            url = urlsplit(self._endpoint.base_url.strip())
            if url.scheme == "https" and not self._preset.base_url:
                return prices.look_up("", f"https://{url.hostname}{url.path}", self.name)
        return prices.Listed()

    def _priced(self, finished: Finished, interrupt: Interrupt) -> Finished:
        usage, listed = finished.usage, self._look_up_prices()
        if usage is None or usage.cost is not None:
            return finished
        if not interrupt.wait_for(listed, self._listed_by - time.monotonic()):
            return finished
        return replace(finished, usage=replace(usage, cost=listed.result().cost(usage)))

    def _connect(self) -> "Client":
        with self._client_lock:
            client = self._client
            if client is None:
                from tui_agent.model.http.client import Client

                client = self._client = Client(self._endpoint, self._wire.headers, self._failures)
            return client

    def _exchange(self, path: str, body: bytes | None) -> Exchange:
        return Exchange(lambda: self._connect().fetch(path, body))

    def _attempt(
        self, body: bytes, assembler: Assembler, interrupt: Interrupt
    ) -> Generator[Delta, None, None]:
        try:
            exchange = self._exchange(self._wire.path, body)
            with exchange, interrupt.waking(exchange.abandon):
                self._look_up_prices()
                yield from self._receive(exchange, assembler)
        except StreamError as error:
            raise self._failures.reported(error.report) from None
        except MalformedStream:
            raise self._failures.malformed() from None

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

    def _fetch(self, path: str, body: bytes | None, timeout: float) -> bytes:
        self._connect()  # the import is not the server's time
        try:
            with self._exchange(path, body) as exchange:
                return b"".join(exchange.batches(timeout))
        except TimeoutError:
            raise self._failures.timed_out() from None


def _in_background(work: Callable[[], _Value]) -> Future[_Value]:
    """On a daemon thread, unlike an executor's: a silent server must not hold up quitting."""
    outcome: Future[_Value] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="model look-up", daemon=True).start()
    return outcome
