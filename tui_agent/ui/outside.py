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


def look(agent: Agent) -> tuple[bool, int | None]:
    """Whether the head has moved, and the last take-back, which may have changed only files.

    It changes nothing, and so suits any thread. A failure is left for the next turn to report.
    """
    # An undo holds the lock from its first file until it has moved the head.
    with contextlib.suppress(TuiAgentError, OSError), agent.store.lock():
        conversation, last = agent.conversation, agent.branch.turns[-1:]
        return conversation.head_turn != (last[0] if last else None), conversation.last_take_back
    return False, None
