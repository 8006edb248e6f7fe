"""What a server says of its models: their names, and how many tokens fit."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import urlencode

from tui_agent.model.encoding import decode_json, encode_json, mend
from tui_agent.model.failures import Failures
from tui_agent.model.presets import Preset
from tui_agent.model.types import Endpoint, Json, ModelError

# In order of trust: the size a model was loaded with comes before the most it could take.
_WINDOW_FIELDS = (
    "n_ctx",
    "max_model_len",
    "loaded_context_length",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
)
# How a local server's list gives it away, wherever it listens.
_OWNERS = {"library": "ollama", "organization_owner": "lmstudio"}
_MOST_PAGES = 100
_WINDOW_TIMEOUT = 3.0
_LIST_TIMEOUT = 15.0


class Catalog:
    def __init__(
        self,
        endpoint: Endpoint,
        preset: Preset,
        failures: Failures,
        fetch: Callable[[str, bytes | None, float], bytes],
    ) -> None:
        self._model = endpoint.model
        self._root = endpoint.base_url.strip().rstrip("/").removesuffix("/v1")
        self._preset = preset
        self._failures = failures
        self._fetch = fetch

    def names(self) -> list[str]:
        return sorted({mend(_name_of(entry)) for entry in self._listing("/models", _LIST_TIMEOUT)})

    def window(self) -> tuple[int | None, bool]:
        """The window, and whether it would be the same once the model has been loaded."""
        dialect: str | None = self._preset.dialect
        if dialect not in _OWNERS.values():
            models = self._listing("/models", _WINDOW_TIMEOUT)
            # A server with a single model answers to any name.
            entry = models[0] if len(models) == 1 else self._find(models)
            dialect = _OWNERS.get(str(entry.get("owned_by")))
            if dialect is None:
                return _window_of(entry), True
        if dialect == "ollama":
            return self._ollama_window()
        entry = self._find(self._listing(f"{self._root}/api/v0/models", _WINDOW_TIMEOUT))
        return _window_of(entry), "loaded_context_length" in entry

    def _ollama_window(self) -> tuple[int | None, bool]:
        is_cloud = self._preset.key_variable == "OLLAMA_API_KEY" or self._model.endswith("cloud")
        if not is_cloud:
            loaded = self._find(self._listing(f"{self._root}/api/ps", _WINDOW_TIMEOUT))
            if window := _window_of(loaded):
                return window, True
        with suppress(ModelError, ValueError, AttributeError, TypeError):
            question = encode_json({"model": self._model})
            shown = decode_json(self._fetch(f"{self._root}/api/show", question, _WINDOW_TIMEOUT))
            if is_cloud or shown.get("remote_host"):  # only these run at the model's full size
                sizes = shown["model_info"].items() if "model_info" in shown else ()
                return next((int(n) for k, n in sizes if k.endswith(".context_length")), None), True
            if chosen := re.search(r"\bnum_ctx\s+(\d+)", shown.get("parameters", "")):
                return int(chosen[1]), False
        return None, False

    def _listing(self, path: str, timeout: float) -> list[Json]:
        models: list[Json] = []
        asked = [path]
        while len(asked) <= _MOST_PAGES:
            body = self._fetch(asked[-1], None, timeout)
            page = None
            with suppress(ValueError, RecursionError):
                page = decode_json(body)
            if (entries := _entries(page)) is None:
                raise self._failures.unexpected_body(body)
            models += entries
            query = _next_page(page, entries)
            if not query or f"{path}?{query}" in asked:
                break
            asked.append(f"{path}?{query}")
        return models

    def _find(self, models: Sequence[Json]) -> Json:
        spellings = (self._model, f"{self._model}:latest", f"models/{self._model}")
        return next((entry for entry in models if _name_of(entry) in spellings), {})


def _entries(page: object) -> list[Json] | None:
    """The models in a page, or None if it is no list of models."""
    if isinstance(page, dict) and page.keys() & {"data", "models"}:
        page = page.get("data") or page.get("models") or []
    if not isinstance(page, list):
        return None
    return [entry for entry in page if isinstance(entry, dict) and _name_of(entry)]


def _next_page(page: object, entries: list[Json]) -> str:
    if not (isinstance(page, dict) and entries):
        return ""
    if page.get("has_more"):
        return urlencode({"after_id": mend(str(page.get("last_id") or _name_of(entries[-1])))})
    token = page.get("nextPageToken")
    return urlencode({"pageToken": mend(str(token))}) if token else ""


def _name_of(entry: Json) -> str:
    return str(entry.get("id") or entry.get("name") or "")


def _window_of(entry: Json) -> int | None:
    meta = entry.get("meta")
    fields = entry | meta if isinstance(meta, dict) else entry
    sizes = map(fields.get, _WINDOW_FIELDS)
    return next((size for size in sizes if type(size) is int and size > 0), None)
