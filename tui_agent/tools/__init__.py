"""What the model can do: a registry, and one file per tool."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """The library's tool names can be imported from here too."""
    if name.startswith("Tool") or name.endswith("Tool") or name in ("Arguments", "ErrorCode"):
        return getattr(importlib.import_module("tui_agent"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
