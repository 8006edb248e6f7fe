"""Requests through the openai package. Slow to import, so nothing imports this until first use."""

from collections.abc import Iterator
from contextlib import closing

import httpcore2
import httpx2
import openai

from tui_agent.model.failures import Failures
from tui_agent.model.presets import Preset
from tui_agent.model.transport import Transport
from tui_agent.model.types import Endpoint, ModelError

# A local model can take minutes over a long prompt before its first byte.
_TIMEOUT = httpx2.Timeout(600.0, connect=10.0)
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
    def __init__(self, endpoint: Endpoint, preset: Preset, failures: Failures) -> None:
        self._failures = failures
        key = endpoint.api_key.strip()
        if not (key.isascii() and key.isprintable()):
            raise failures.bad_key()
        authorization = f"Bearer {key}" if key else openai.omit
        self._options: openai.RequestOptions = {
            "headers": {**preset.headers, "Authorization": authorization}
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
                # httpx2 drops the Authorization header when a redirect leaves the origin.
                http_client=httpx2.Client(transport=Transport(url), follow_redirects=True),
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
