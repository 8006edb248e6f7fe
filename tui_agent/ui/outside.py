"""Following an undo or a redo that another process made to this conversation."""

import contextlib

from tui_agent.agent import events
from tui_agent.agent.agent import Agent
from tui_agent.agent.replay import replay
from tui_agent.errors import TuiAgentError
from tui_agent.ui.blocks import blocks_of
from tui_agent.ui.views.blocks import Block


class Moved(events.Event, frozen=True):
    """The whole transcript as it now is, in order with the agent's own events."""

    blocks: list[Block]


def moved(agent: Agent) -> Moved:
    """On the agent's thread, so that no turn adds to the branch meanwhile."""
    return Moved(blocks_of(agent.store, replay(agent.branch)))


def has_moved(agent: Agent) -> bool:
    """Changes nothing, and so suits any thread. A failure is left for the next turn to report."""
    # An undo holds the lock from its first file until it has moved the head.
    with contextlib.suppress(TuiAgentError, OSError), agent.store.lock():
        last = agent.branch.turns[-1:]
        return agent.conversation.head_turn != (last[0] if last else None)
    return False
