"""A terminal coding agent that you can always take back.

The names here are the library. Each loads on first use, so that starting up stays quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tui_agent.library import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tui-agent")
    if name[:1].isupper() or name in ("events", "load_settings", "__all__"):
        return getattr(importlib.import_module("tui_agent.library"), name)
    raise AttributeError(f"module 'tui_agent' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
