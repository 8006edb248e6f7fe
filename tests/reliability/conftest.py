import importlib
import sys
from pathlib import Path

import pytest

from tests.reliability.size import FULL

# These tests fork, and use namespaces and capabilities.
collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(scope="session", autouse=True)
def lazy_imports_done():
    """Before any fork, so that faults land in the work rather than in imports."""
    commands = (f"tui_agent.cli.{name}" for name in ("run", "take_back", "browse", "doctor"))
    for module in (*commands, "openai.resources.chat", "bs4", "chardet", "rapidfuzz"):
        importlib.import_module(module)


@pytest.fixture(autouse=True)
def no_translations(monkeypatch):
    """argparse's search for them would be a quarter of a command's I/O steps."""
    monkeypatch.setenv("LANGUAGE", "C")


def pytest_collection_modifyitems(items):
    for item in items if FULL else ():
        item.add_marker(pytest.mark.timeout(0))


def pytest_terminal_summary(terminalreporter):
    for report in sorted(terminalreporter.getreports("passed"), key=lambda each: each.nodeid):
        if report.user_properties and Path(__file__).parent.name in report.nodeid:
            counts = ", ".join(f"{count:,} {what}" for what, count in report.user_properties)
            terminalreporter.write_line(f"{report.head_line}: {counts}")
