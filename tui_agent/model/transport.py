"""A connection pool whose reads and writes answer to the `Exchange` that makes them.

httpx2's own transport hides its sockets, and takes no network backend.
"""

import ssl
import threading
from collections.abc import Iterable, Iterator
from typing import Any, cast

import httpcore2
import httpx2

from tui_agent.model.exchange import Exchange
from tui_agent.proxy import proxy_for

_KEEP_ALIVE = 60.0


def _exchange() -> Exchange:
    return cast(Exchange, threading.current_thread())


class _Stream(httpcore2.NetworkStream):
    def __init__(self, inner: httpcore2.NetworkStream) -> None:
        self._inner = inner
        self._socket = inner.get_extra_info("socket")

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        exchange = _exchange()
        exchange.before_read(would_wait=not self._inner.get_extra_info("is_readable"))
        with exchange.using(self._socket):
            return self._inner.read(max_bytes, timeout)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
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


class Transport(httpx2.BaseTransport):
    """Usable only on an `Exchange` thread. Raises httpcore2's exceptions as they are."""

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
