import contextlib
import threading

import pytest

from tests.support.model_server import Reply, call, refusal
from tests.support.project import save, wait_for
from tests.support.requests import notes, prompts
from tui_agent import Agent, Choice, TuiAgentError, WriteTool, events, load_settings
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.session import commands, take_back
from tui_agent.session.project import Project
from tui_agent.session.replay import replay
from tui_agent.session.session import QueueReturned, Session
from tui_agent.workspace.paths import Workspace


@pytest.fixture(autouse=True)
def polite(server):
    server.respond = lambda body: Reply("Done.")


def writes(path, content="x\n"):
    return Reply(calls=[call("write", path=path, content=content)])


def command(session, line):
    return commands.run(session, *commands.find(line, commands.COMMANDS))


def test_two_sessions_share_a_project_and_keep_their_own_turns(server, root):
    with (
        Project(Workspace(root), load_settings()) as project,
        contextlib.closing(Session(project)) as one,
    ):
        with contextlib.closing(Session(project)) as other:
            server.script(writes("other.txt"))
            other.run("go")
        server.script(writes("one.txt"))
        one.run("go")
        one.undo.undo()
        one.resume(other.conversation.id)

    assert [each.name for each in root.iterdir()] == ["other.txt"]


def test_a_take_back_stops_the_turn_returns_the_queue_and_asks_again_after_a_save(
    agent, server, root
):
    never, asked = threading.Event(), []

    class Decider:
        def settle(self, plan, files, author, *, again):
            asked.append(again)
            if not again:
                save(root, "a.txt", "mine, saved while it asked\n")
            return {"a.txt": Choice.OVERWRITE}

    server.script(writes("a.txt"), Reply("Going on", hold=never))
    agent.start()
    agent.queue.put("write it")
    wait_for(lambda: events.TextStreamed(1, "Going on") in agent.seen)
    waiting = agent.queue.put("and then")
    save(root, "a.txt", "mine\n")
    outcome = agent.take_back(take_back.undo(), Decider())
    never.set()

    assert asked == [False, True] and outcome.plan.prompt == "write it"
    assert QueueReturned((waiting,)) in agent.seen and len(server.requests) == 2
    assert not (root / "a.txt").exists() and agent.branch.entries == []


def test_closing_leaves_the_callers_interrupt_alone(root, server):
    interrupt = Interrupt()
    with Agent(root) as agent:
        agent.run("hi", interrupt)

    assert not interrupt.is_set


@pytest.mark.parametrize("elsewhere", [False, True])
def test_one_tool_serves_two_agents_after_the_second_has_closed(root, server, tmp_path, elsewhere):
    (other := tmp_path / "other").mkdir()
    tool = WriteTool()
    with Agent(root, tools=[tool]) as first:
        with Agent(other if elsewhere else root, tools=[tool]) as second:
            server.script(writes("second.txt"))
            second.run("go")
        server.script(writes("first.txt"))
        first.run("go")

        assert ((other if elsewhere else root) / "second.txt").exists()
        assert [change.path for change in first.undo.undo().changes] == ["first.txt"]


def test_a_held_message_waits_for_the_end_of_a_retried_turn(agent, server):
    server.script(refusal(400, "Not now."), writes("a.txt"))
    with pytest.raises(TuiAgentError):
        agent.run("first")
    agent.queue.put("afterwards", held=True)

    assert agent.retry().turns == (1, 2)
    assert [prompts(each)[-1] for each in server.requests[1:]] == ["first", "first", "afterwards"]


def test_a_waiting_question_is_judged_again_when_the_mode_changes(make_agent, server, root):
    def wait_for_ever(question, interrupt):
        threading.Thread(target=agent.set_mode, args=["edits"]).start()
        interrupt.sleep(30)
        raise Interrupted

    agent = make_agent(wait_for_ever, approve="ask")
    server.script(writes("a.txt"))

    assert not agent.run("go").interrupted and (root / "a.txt").exists()


UNUSABLE = {
    "output limit": Reply("I will now", cut_off=True),
    "empty": Reply(""),
    "could not be used": Reply('<tool_call>{"name": "read", "arguments": {}}</tool_call>'),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_reply_is_asked_for_again_and_then_fails_with_its_cause(
    agent, server, root, cause
):
    server.script(UNUSABLE[cause], writes("a.txt"), *[UNUSABLE[cause]] * 4)
    with pytest.raises(TuiAgentError, match=cause):
        agent.run("go")

    assert (root / "a.txt").exists() and len(server.requests) == 6
    assert "Your last reply" in notes(server.requests[1])[-1]
    assert agent.retry().text == "Done."


def test_an_answer_that_was_cut_off_comes_back_whole(agent, server):
    server.script(Reply("The first half, ", cut_off=True), Reply("and the second."))

    assert agent.run("explain").text == "The first half, and the second."


def test_cost_is_told_for_the_turn_and_the_conversation(agent, server):
    agent.run("one")
    agent.run("two")
    first, second = (e.input_tokens for e in agent.seen if isinstance(e, events.UsageCounted))

    turn, whole = command(agent, "/cost").splitlines()
    assert turn.startswith(f"Turn 2: {second:,} tokens in") and turn.endswith("no price known")
    assert whole.startswith(f"In all: {first + second:,} tokens in (0% cached)")


def test_a_conversation_is_found_by_its_name_and_other_agents_commands_work(agent, server):
    agent.run("one")
    command(agent, "/rename the parser")
    command(agent, "/clear")
    assert agent.branch.entries == []
    command(agent, "/resume the parser")
    agent.run("two")

    assert prompts(server.requests[-1]) == ["one", "two"]


def test_cycling_the_mode_never_reaches_all(agent):
    modes = [command(agent, "/approve") or agent.policy.mode for _ in range(8)]

    assert set(modes) == {"plan", "ask", "edits", "auto"}


def test_a_call_that_failed_has_still_failed_after_a_redo(agent, server):
    server.script(Reply(calls=[call("shell", command="touch x; exit 1")]))
    agent.run("go")
    agent.undo.undo()
    agent.undo.redo()

    assert [each.status for each in agent.undo.effects()] == ["failed"]


def test_the_connection_of_a_replaced_model_is_closed(server, root):
    with (
        Project(Workspace(root), load_settings()) as project,
        contextlib.closing(Session(project)) as session,
    ):
        session.run("one")
        first, earlier = session.model, list(server.connections)
        session.use_model(session.settings)
        session.run("two")

        assert session.model is not first and earlier
        wait_for(lambda: all(each.fileno() < 0 for each in earlier))


def test_cost_says_nothing_of_a_price_before_any_usage(agent, server):
    server.script(refusal(401, "Incorrect key"))
    with pytest.raises(TuiAgentError):
        agent.run("one")

    assert command(agent, "/cost") == "Turn 1: no usage reported yet\nIn all: no usage reported yet"


def test_a_turn_that_never_ended_is_marked_when_shown_again(agent, server):
    def marks():
        return [each.text for each in replay(agent.branch) if isinstance(each, events.Notice)]

    server.script(refusal(401, "Incorrect key"))
    with pytest.raises(TuiAgentError):
        agent.run("one")
    agent.run("two")
    assert not marks()

    agent.store.rows("UPDATE turns SET ended = NULL")  # as a kill leaves it
    assert marks() == ["Turn 1 was cut off before it ended."]
