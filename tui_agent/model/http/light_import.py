"""Importing openai without the hundreds of response classes that we never use.

They are most of its import time. Any code that asks for one still gets it, as its package then
loads in full.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any


def defer_openai_types() -> None:
    """For our own program only: a library must not arrange its host's imports."""
    package = None if "openai.types" in sys.modules else find_spec("openai")
    types = package and _deferred(package, "types")
    for name in ("responses", "shared"):
        if types and types.__spec__ and (inner := _deferred(types.__spec__, name)):
            vars(types)[name] = inner


def _deferred(parent: ModuleSpec, name: str) -> ModuleType | None:
    """A package whose modules can be imported, and whose own body runs on first use."""
    spec = PathFinder.find_spec(f"{parent.name}.{name}", parent.submodule_search_locations)
    if spec is None or (loader := spec.loader) is None:
        return None
    package = sys.modules[spec.name] = module_from_spec(spec)

    def load(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    return package
