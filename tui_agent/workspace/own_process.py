"""Running one of our own modules in another process."""

import sys
from pathlib import Path

_START = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def own_module(name: str, *arguments: str) -> list[str]:
    # -P keeps the workspace off the import path, so that its files never run in place of ours.
    package_parent = str(Path(__file__).parents[2])
    python = [sys.executable, "-P", "-X", "utf8"]
    return [*python, "-c", _START, package_parent, f"tui_agent.{name}", *arguments]
