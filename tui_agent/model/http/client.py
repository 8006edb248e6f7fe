"""Requests through the openai package. Slow to import, so nothing imports this until first use."""

import ssl
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, cast

import httpcore2
import httpx2
import openai

from tui_agent.model.failures import Failures
from tui_agent.model.http.chunks import ChunkJoiner
from tui_agent.model.http.exchange import Exchange
from tui_agent.model.types import Endpoint, ModelError
from tui_agent.proxy import proxy_for

# A local model can take minutes over a long prompt before its first byte.
_TIMEOUT = httpx2.Timeout(600.0, connect=10.0)
_KEEP_ALIVE = 60.0
_DROPPED = (httpcore2.NetworkError, httpcore2.RemoteProtocolError)
_MISCONFIGURED = (
    httpcore2.ProxyError,
    httpcore2.UnsupportedProtocol,
    httpcore2.LocalProtocolError,
    httpx2.InvalidURL,
    httpx2.HTTPError,
    openai.OpenAIError,
    OSError,
    RuntimeError,  # a SOCKS proxy, without the package for it
    ValueError,
)


class _OpenAI(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The inherited ones take in OPENAI_* variables, which are not this endpoint's to see.
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "tui-agent",
        }


class Client:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str], failures: Failures) -> None:
        self._failures = failures
        key = endpoint.api_key.strip()
        if not (key.isascii() and key.isprintable()):
            raise failures.bad_key()
        # The one header that httpx2 keeps from another host. Anthropic takes it too.
        authorization = f"Bearer {key}" if key else openai.omit
        self._options: openai.RequestOptions = {
            "headers": {**headers, "Authorization": authorization}
        }
        try:
            url = httpx2.URL(endpoint.base_url.strip())
            if url.scheme not in ("http", "https") or not url.host:
                raise failures.bad_url()
            self._openai = _OpenAI(
                base_url=url,
                api_key="replaced by the header above",
                admin_api_key="",
                max_retries=0,
                timeout=_TIMEOUT,
                http_client=httpx2.Client(transport=_Transport(url), follow_redirects=True),
            )
        except _MISCONFIGURED as error:
            raise failures.bad_setup(error) from None

    def fetch(self, path: str, body: bytes | None = None) -> Iterator[bytes]:
        """POST `body`, or GET if there is none, and yield the response's body as it arrives."""
        try:
            with closing(self._send(path, body)) as response:
                yield from response.iter_bytes()
        except (httpcore2.TimeoutException, *_DROPPED, *_MISCONFIGURED) as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._openai.close()

    def _send(self, path: str, body: bytes | None) -> httpx2.Response:
        response: httpx2.Response
        if body is None:
            response = self._openai.get(
                path, cast_to=httpx2.Response, options=self._options, stream=True
            )
        else:
            response = self._openai.post(
                path, cast_to=httpx2.Response, content=body, options=self._options, stream=True
            )
        return response

    def _explain(self, error: Exception) -> ModelError:
        if isinstance(error, openai.APIStatusError):
            try:
                body = error.response.content
            except httpx2.ResponseNotRead:
                body = b""
            return self._failures.refused(error.status_code, body, error.response.headers)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return self._failures.bad_setup(error)
        if isinstance(error, httpcore2.ConnectError | httpcore2.ConnectTimeout):
            return self._failures.unreachable(error)
        if isinstance(error, httpcore2.TimeoutException):
            return self._failures.timed_out()
        if isinstance(error, _DROPPED):
            return self._failures.dropped()
        return self._failures.bad_setup(error.__cause__ or error)


def _exchange() -> Exchange:
    return cast(Exchange, threading.current_thread())


class _Stream(httpcore2.NetworkStream):
    def __init__(self, inner: httpcore2.NetworkStream) -> None:
        self._inner = inner
        self._socket = inner.get_extra_info("socket")
        self._chunks = ChunkJoiner()

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        exchange = _exchange()
        while True:
            exchange.before_read(would_wait=not self._inner.get_extra_info("is_readable"))
            with exchange.using(self._socket):
                data = self._inner.read(max_bytes, timeout)
            if not data or (data := self._chunks.join(data)):
                return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._chunks = ChunkJoiner()  # what is read next starts a response
        with _exchange().using(self._socket):
            self._inner.write(buffer, timeout)

    def close(self) -> None:
        self._inner.close()

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore2.NetworkStream:
        return _Stream(self._inner.start_tls(ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)


class _Backend(httpcore2.SyncBackend):
    def connect_tcp(self, *args: Any, **kwargs: Any) -> httpcore2.NetworkStream:
        _exchange().has_connected = True
        return _Stream(super().connect_tcp(*args, **kwargs))


class _Body(httpx2.SyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return iter(cast(Iterable[bytes], self._response.stream))

    def close(self) -> None:
        self._response.close()


class _Transport(httpx2.BaseTransport):
    """A connection pool whose reads and writes answer to the `Exchange` thread that makes them.

    httpx2's own hides its sockets. This one raises httpcore2's exceptions as they are.
    """

    def __init__(self, base_url: httpx2.URL) -> None:
        self._pool = httpcore2.ConnectionPool(
            # Loading certificates takes tens of milliseconds. With None, a redirect still can.
            ssl_context=httpx2.create_ssl_context() if base_url.scheme == "https" else None,
            proxy=_proxy_for(base_url),
            max_connections=None,
            keepalive_expiry=_KEEP_ALIVE,
            network_backend=_Backend(),
        )

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return self._send(request)
        except (httpcore2.NetworkError, httpcore2.RemoteProtocolError):
            if _exchange().has_connected:
                raise
        # The server closed a kept connection just as it was reused, as llama.cpp does.
        return self._send(request)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        response = self._pool.handle_request(
            httpcore2.Request(
                request.method,
                httpcore2.URL(
                    scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
                ),
                headers=request.headers.raw,
                content=cast(Iterator[bytes], request.stream),
                extensions=request.extensions,
            )
        )
        return httpx2.Response(response.status, headers=response.headers, stream=_Body(response))

    def close(self) -> None:
        self._pool.close()


def _proxy_for(url: httpx2.URL) -> httpcore2.Proxy | None:
    if (address := proxy_for(str(url))) is None:
        return None
    proxy = httpx2.Proxy(address)
    return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)
