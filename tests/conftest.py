import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace

from tests.support.model_server import ModelServer
from tests.support.project import Project
from tui_agent import Agent, load_settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's own settings, keys or history."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "TUI_AGENT_")) or name in ("NO_COLOR", "VISUAL", "EDITOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))  # for skills and CLAUDE.md
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TUI_AGENT_HOME", str(folder))
    return folder


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.fixture
def project(root):
    with Project(root) as opened:
        yield opened


@pytest.fixture
def server(monkeypatch):
    """A scripted model that the environment points at. It must never see an invalid request."""
    with ModelServer() as scripted:
        monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
        monkeypatch.setenv("TUI_AGENT_MODEL", "scripted")
        yield scripted
    assert scripted.violations == []


@pytest.fixture
def make_agent(root, server):
    with contextlib.ExitStack() as stack:

        def make(approver=None, tools=(), **settings):
            settings = replace(load_settings(), **{"retry_seconds": (0, 0), **settings})
            agent = stack.enter_context(
                Agent(root, settings=settings, approver=approver, tools=tools)
            )
            agent.seen = []
            agent.subscribe(agent.seen.append)
            return agent

        yield make


@pytest.fixture
def agent(make_agent):
    return make_agent(approve="all")
