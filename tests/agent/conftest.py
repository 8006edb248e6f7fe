import contextlib

import pytest
from msgspec.structs import replace

from tui_agent import Agent, load_settings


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
