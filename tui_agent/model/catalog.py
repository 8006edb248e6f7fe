"""Reading the model lists that servers publish."""

from collections.abc import Sequence

from tui_agent.model.types import Json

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


def entries(listing: object) -> list[Json] | None:
    """The models in a listing, or None if it is not one."""
    if isinstance(listing, dict) and listing.keys() & {"data", "models"}:
        listing = listing.get("data") or listing.get("models") or []
    if not isinstance(listing, list):
        return None
    return [entry for entry in listing if isinstance(entry, dict) and name_of(entry)]


def name_of(entry: Json) -> str:
    return str(entry.get("id") or entry.get("name") or "")


def find(models: Sequence[Json], name: str) -> Json:
    spellings = (name, f"{name}:latest", f"models/{name}")
    return next((entry for entry in models if name_of(entry) in spellings), {})


def window_of(entry: Json) -> int | None:
    meta = entry.get("meta")
    fields = entry | meta if isinstance(meta, dict) else entry
    sizes = map(fields.get, _WINDOW_FIELDS)
    return next((size for size in sizes if type(size) is int and size > 0), None)
