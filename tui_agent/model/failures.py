"""Turning what went wrong into one line that names the cause and the fix, and never the key."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from tui_agent.model.encoding import decode_json, mend
from tui_agent.model.presets import Preset
from tui_agent.model.types import ContextOverflow, Endpoint, ImagesRefused, Json, ModelError

_DETAIL_LENGTH = 300
_SEARCHED_LENGTH = 2000  # an error can be a whole web page
_SHORTEST_REAL_KEY = 8
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|prompt is too long|too large for model|n_keep.*n_ctx"
    r"|input token count.*exceeds|exceeded model token limit|maximum (prompt|model) length"
    r"|exceed context limit",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)|n_ctx|tokens allowed|token limit|(?:prompt|model) length)"
    r"(?: is| of| only)*[ :(]+(\d+)|(\d+) maximum|tokens per .*: Limit (\d+)",
    re.IGNORECASE,
)
# Reported as a rate limit, but more than a whole minute's allowance: no wait will help.
_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
_IMAGES = re.compile(r"image|\bvision|multi-?modal|content.? must be a string", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"api[ _]key not valid|(invalid|incorrect|valid)[ _]api[ _]key", re.IGNORECASE
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|insufficient (balance|credits)|credit balance is too low", re.IGNORECASE
)
_NO_MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|(invalid|unknown|not a valid) model"
    r"|model\b.*\b(not found|not exist)|not_found_error",
    re.IGNORECASE,
)
_PERMANENT = re.compile(r"invalid_(request|prompt)|content_filter|policy|stopped: refusal")
# The parts of a request that a conversation can do without, and how servers refuse each.
_REFUSALS = {
    "signatures": r"invalid .?signature|signature.* (not valid|invalid)|invalid_encrypted_content"
    r"|thinking.* cannot be modified",
    "stream_options": r"stream_options|include_usage",
    "include": r"encrypted content is not supported|'include'",
    "summary": r"reasoning[. ]summar|parameter:? 'reasoning'|thinking.*\bdisplay",
    "cache": r"cache_control|prompt_cache_key|session_id",
    "effort": r"effort|parameter:? 'reasoning'|thinking|reasoning is",
    "output_limit": r"max_(completion_|output_)?tokens",
}


class RefusedPart(ModelError):
    """The server's words point at these parts of the request, the likeliest first."""

    def __init__(self, message: str, parts: list[str]) -> None:
        super().__init__(message)
        self.parts = parts


class Failures:
    """Every error about an endpoint is worded here, so that one place hides its key."""

    def __init__(self, endpoint: Endpoint, preset: Preset) -> None:
        self._endpoint = endpoint
        self._preset = preset
        self._url = self._clean(re.sub(r"(?<=//)[^/]*@|\?.*", "", endpoint.base_url))

    def bad_url(self) -> ModelError:
        return ModelError(f"'{self._url}' is not a base URL. Give one like https://HOST/v1.")

    def bad_key(self) -> ModelError:
        return ModelError("The API key holds characters that cannot be sent. Copy it again.")

    def bad_setup(self, cause: object) -> ModelError:
        return ModelError(
            f"Cannot connect to {self._url} ({self._clean(cause)}). "
            "Check the base URL, and the proxy and certificate settings."
        )

    def unreachable(self, cause: object) -> ModelError:
        return ModelError(
            f"Cannot reach {self._url} ({self._clean(cause)}). "
            "Check that the server is running and the base URL is right.",
            retryable=True,
        )

    def timed_out(self) -> ModelError:
        return ModelError(f"{self._url} did not answer in time. Try again.", retryable=True)

    def dropped(self) -> ModelError:
        return ModelError(
            f"The connection to {self._url} dropped before the reply ended. Try again.",
            retryable=True,
        )

    def unfinished(self) -> ModelError:
        return ModelError(
            f"{self._url} ended the stream without finishing the reply. Try again.", retryable=True
        )

    def malformed(self) -> ModelError:
        return ModelError(f"{self._url} sent an unreadable reply. Try again.", retryable=True)

    def unexpected_body(self, body: bytes) -> ModelError:
        """For a 200 that holds something other than what was asked for."""
        report = _parse(body)
        if _error_object(report).keys() & {"message", "detail"}:
            return self.reported(report)
        return ModelError(
            f"{self._url} does not answer like a model server. "
            "Check the base URL, which usually ends in /v1."
        )

    def refused(self, status: int, body: bytes, headers: Mapping[str, str]) -> ModelError:
        return self.reported(_parse(body), status, _retry_after(headers))

    def reported(
        self, report: object, status: int | None = None, retry_after: float | None = None
    ) -> ModelError:
        """For an error in the server's own words. `status` is None inside a 200."""
        error = _error_object(report)
        words = _words(error)
        labels = (str(error.get(key, "")) for key in ("type", "code", "param"))
        clues = " ".join([words[:_SEARCHED_LENGTH], *labels])
        if status is None and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
            status = int(error["code"])
        detail = self._clean(words) or f"HTTP {status}"

        if status == 402 or _NO_CREDIT.search(clues):
            return ModelError(f"The account is out of credit ({detail}). Check its billing.")
        is_too_large = status == 413 or _TOO_LARGE.search(clues)
        retry_after = _retry_delay(error) if retry_after is None else retry_after
        if (status == 429 or "rate_limit" in clues) and not is_too_large:
            message = f"Rate limited by {self._url} ({detail}). Wait, then try again."
            return ModelError(message, retryable=True, retry_after=retry_after)
        if is_too_large or _OVERFLOW.search(clues):
            message = f"The conversation does not fit the model's context ({detail})."
            return ContextOverflow(message, window=_window(error, words))
        if status in (401, 403) or _BAD_KEY.search(clues):
            return self._refused_key(detail)
        if _NO_MODEL.search(clues):
            model = self._clean(self._endpoint.model)
            return ModelError(f"{self._url} has no model '{model}' ({detail}). Choose another.")
        # llama.cpp refuses images with a 500, and OpenRouter with a 404.
        is_final = (status or 500) < 500 or "support" in clues
        if is_final and _IMAGES.search(clues.replace(self._endpoint.model, "")):
            return ImagesRefused(f"{self._url} refused the request ({detail}).")
        if status in (404, 405):
            return ModelError(
                f"Nothing answers at {self._url} ({detail}). "
                "Check the base URL, which usually ends in /v1, and the model's name."
            )
        if status is None:
            retryable = not _PERMANENT.search(clues)
            return ModelError(f"{self._url} failed mid-reply ({detail}).", retryable=retryable)
        if status >= 500 or status in (408, 409):
            message = f"{self._url} failed with HTTP {status} ({detail}). Try again."
            return ModelError(message, retryable=True, retry_after=retry_after)
        parts = [part for part, said in _REFUSALS.items() if re.search(said, clues, re.IGNORECASE)]
        return RefusedPart(f"{self._url} refused the request with HTTP {status} ({detail}).", parts)

    def _refused_key(self, detail: str) -> ModelError:
        source = self._preset.key_variable or "the key in your settings"
        if self._endpoint.api_key:
            return ModelError(f"{self._url} refused the API key ({detail}). Check {source}.")
        return ModelError(f"{self._url} needs an API key ({detail}). Set {source}.")

    def _clean(self, value: object) -> str:
        text = mend(str(value))
        key = mend(self._endpoint.api_key.strip())
        if len(key) >= _SHORTEST_REAL_KEY:
            for spelling in (key, quote(key, safe=""), key.replace("/", "\\/")):
                text = text.replace(spelling, "[key]")
        elif key:  # a stand-in such as "x" would otherwise be found inside every other word
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
        text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return text if len(text) <= _DETAIL_LENGTH else f"{text[:_DETAIL_LENGTH]}…"


def _parse(body: bytes) -> Any:
    try:
        return decode_json(body)
    except (ValueError, RecursionError):
        return {"page": re.sub(r"<[^<>]*>", " ", body.decode(errors="replace"))}


def _error_object(report: Any) -> Json:
    if isinstance(report, list) and report:
        report = report[0]
    if isinstance(report, dict) and report.get("error"):
        inner = report["error"]
        return inner if isinstance(inner, dict) else {"message": inner} | report
    return report if isinstance(report, dict) else {"message": report}


def _words(error: Json) -> str:
    words = str(next(filter(None, map(error.get, ("message", "detail", "page", "code"))), ""))
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # a router quoting its upstream
        return f"{words}: {metadata['raw']}"
    return words


def _window(error: Json, words: str) -> int | None:
    if isinstance(size := error.get("n_ctx"), int) and size > 0:
        return size
    found = _WINDOW.search(words)
    return int(found[1] or found[2] or found[3]) if found else None


def _retry_delay(error: Json) -> float | None:
    """Google's way of saying how long to wait."""
    found = re.search(r"'retryDelay': '(\d{1,9}(?:\.\d+)?)s'", str(error.get("details")))
    return float(found[1]) if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime  # slow to import, and rarely needed

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError):
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, moment.timestamp() - time.time())
    return None
