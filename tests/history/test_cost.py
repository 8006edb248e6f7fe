"""What a turn asks of the store, counted in SQLite's own steps, so that no clock is involved."""

import contextlib

from tests.reliability.size import FULL
from tests.support.model_server import Reply, call
from tests.support.project import save
from tui_agent.history.log import journal
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.records import OperationKind, Origin, Reversibility
from tui_agent.text.versions import ABSENT, FileState, Kind
from tui_agent.workspace.replace import Change


@contextlib.contextmanager
def counting(store):
    steps = []
    store._db.set_progress_handler(lambda: steps.append(1), 10)
    yield steps
    store._db.set_progress_handler(None, 0)


def add_turns(conversation, count):
    store = conversation.store
    changes = [Change("a.txt", ABSENT, FileState(Kind.FOLDER))]
    with store.write():
        for _ in range(count):
            turn = conversation.begin_turn("old")
            conversation.append(turn, b'{"type": "prompt", "text": "old"}')
            conversation.add_usage(turn, 1, 1, 1, None)
            made = journal.begin_call(store, turn, "write", "{}", "", Reversibility.FILE_SNAPSHOT)
            journal.append_operation(store, OperationKind.WRITE, changes, Origin.TOOL, call=made)
            journal.append_operation(store, OperationKind.OUTSIDE, changes, Origin.USER)
            journal.end_call(store, made, succeeded=True)
            Conversation.start(store)


def test_a_turn_costs_the_same_however_long_the_history(root, agent, server):
    def cost():
        save(root, "a.txt", "mine\n")
        calls = (
            call("read", path="a.txt"),
            call("edit", path="a.txt", old_string="mine", new_string="ours"),
            call("shell", command="echo more >> a.txt"),
        )
        server.script(Reply("On it.", calls), Reply("Done."))
        with counting(agent.store) as steps:
            agent.run("go")
        assert (root / "a.txt").read_text() == "ours\nmore\n"
        return len(steps)

    costs = []
    for turns in (100, 10_000 if FULL else 1000):
        add_turns(agent.conversation, turns)
        cost()  # which reads the added messages
        costs.append(cost())

    assert costs[1] < 1.3 * costs[0]


def test_ten_times_the_calls_cost_ten_times_as_much(root, agent, server):
    def cost(count):
        calls = [call("write", path=f"{count}/{n}.txt", content=f"{n}\n") for n in range(count)]
        server.script(Reply("On it.", calls), Reply("Done."))
        with counting(agent.store) as steps:
            agent.run("go")
        assert len(agent.undo.current_turn().file_effects) == count + 1
        return len(steps)

    few = 50 if FULL else 15
    assert cost(few) * 10.5 > cost(few * 10)
