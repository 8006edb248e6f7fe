import asyncio
import contextlib
import threading

import pytest

import tui_agent
from tests.support.model_server import Reply, call, refusal
from tests.support.project import save
from tests.support.requests import prompts, results
from tui_agent import Agent, Reversibility, Tool, ToolResponse, TuiAgentError, events
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.store.database import StoreError


class Stamp(Tool):
    name, description = "stamp", "Leave a mark."

    def execute(self, arguments, context):
        save(self.workspace.root, "stamp.txt", "")
        return ToolResponse.success("Stamped.")


def test_the_package_lists_its_names_and_its_version():
    assert "Agent" in dir(tui_agent) and "Agent" in tui_agent.__all__
    assert tui_agent.__version__[0].isdigit()


def test_a_model_can_be_named_and_closing_twice_is_harmless(root, server):
    server.script(Reply("Hello."))
    with Agent(root, model="other") as agent:
        agent.run("hi")
        agent.close()

    assert server.requests[0]["model"] == "other"


def test_a_tool_given_no_root_works_in_the_agents(make_agent, server, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent = make_agent(tools=[Stamp()], approve="all")
    server.script(Reply(calls=[call("stamp")]), Reply("Done."))
    agent.run("go")

    assert (root / "stamp.txt").exists()
    agent.undo.undo()
    assert not (root / "stamp.txt").exists()
    with pytest.raises(TuiAgentError, match="could not be undone"):
        make_agent(tools=[Stamp(tmp_path)])


@pytest.mark.parametrize(
    "kind", [Reversibility.FILE_SNAPSHOT, Reversibility.PARTIAL, Reversibility.IRREVERSIBLE]
)
def test_only_a_read_only_tool_of_your_own_runs_unasked(make_agent, server, root, kind):
    tool = Stamp(root)
    tool.reversibility = kind
    server.script(Reply(calls=[call("stamp")]), Reply("Done."))
    make_agent(tools=[tool]).run("go")

    assert results(server.requests[1])[0].startswith("ACCESS_DENIED")


@pytest.mark.parametrize(
    "kind", [events.MessageDelivered, events.CallStarted, events.CallOutput, events.CallFinished]
)
def test_a_listener_that_raises_stops_the_turn_and_leaves_it_whole(agent, server, kind):
    def listen(event):
        if isinstance(event, kind):
            raise LookupError

    stop = agent.subscribe(listen)
    server.respond = lambda _: Reply(calls=[call("shell", command="echo hi")])
    with pytest.raises(LookupError):
        agent.run("first")
    stop()
    server.respond = lambda _: Reply("Done.")
    agent.run("second")

    assert prompts(server.requests[-1]) == ["first", "second"]
    assert not agent.store.rows("SELECT id FROM calls WHERE owner NOT NULL")


@pytest.mark.parametrize("kind", [events.TextStreamed, events.CallOutput])
def test_ctrl_c_keeps_the_partial_reply_and_ends_the_call(agent, server, kind):
    def listen(event):
        if isinstance(event, kind):
            raise KeyboardInterrupt

    stop = agent.subscribe(listen)
    server.script(Reply("Partly", calls=[call("shell", command="echo hi; sleep 60")]), Reply("Ok."))
    with pytest.raises(KeyboardInterrupt):
        agent.run("first")
    stop()
    agent.run("second")

    assert "Partly" in repr(server.requests[-1])
    assert not agent.store.rows("SELECT id FROM calls WHERE owner NOT NULL")


def test_a_read_that_could_not_be_stored_does_not_count(agent, server, root, monkeypatch):
    save(root, "a.txt", "mine\n")
    append = Conversation.append

    def fail_on_results(conversation, turn, body, blobs):
        if b'"result"' in body:
            raise StoreError("The disk is full.")
        return append(conversation, turn, body, blobs)

    server.script(Reply(calls=[call("read", path="a.txt")]))
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Conversation, "append", fail_on_results)
        agent.run("go")
    server.script(Reply(calls=[call("write", path="a.txt", content="blind")]), Reply("Done."))
    agent.retry()

    assert (root / "a.txt").read_text() == "mine\n"


def test_events_can_be_iterated_and_leaving_interrupts(agent, server):
    server.script(Reply("Partly", hold=threading.Event()), refusal(401, "no"), Reply("Whole."))
    with contextlib.closing(agent.stream("first")) as stream:
        next(event for event in stream if isinstance(event, events.TextStreamed))
    assert events.TurnEnded(1, "interrupted") in agent.seen
    with pytest.raises(TuiAgentError):
        list(agent.stream("second"))

    async def third():
        return [event async for event in agent.astream("third")]

    assert events.TurnEnded(3, "done") in asyncio.run(third())


def test_every_argument_that_the_model_is_offered_has_a_type(agent, server):
    server.script(Reply("Hello."))
    agent.run("hi")

    offered = [tool["function"]["parameters"] for tool in server.requests[0]["tools"]]
    assert {"type" in each for tool in offered for each in tool["properties"].values()} == {True}
