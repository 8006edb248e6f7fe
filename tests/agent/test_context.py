import itertools
import json

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import notes, prompts, results
from tui_agent import TuiAgentError, events
from tui_agent.model.types import ContextOverflow


def compactions(agent):
    return sum(isinstance(event, events.Compacted) for event in agent.seen)


def test_500_turns_never_overflow_a_small_window_and_undo_reaches_the_first(agent, server, root):
    server.context_window = 16_000
    save(root, "count.txt", "turn 0\n" + "filler text of a line\n" * 100)
    original = (root / "count.txt").read_bytes()
    numbers = itertools.count()

    def respond(body):
        if not body.get("tools"):
            return Reply("What happened so far. " * 100)
        if body["messages"][-1]["role"] == "tool":
            return Reply("Counted. " * 40)
        n = next(numbers)
        change = call(
            "edit", path="count.txt", old_string=f"turn {n}\n", new_string=f"turn {n + 1}\n"
        )
        return Reply(calls=[call("read", path="count.txt"), change])

    server.respond = respond
    for turn in range(500):
        agent.run(f"count {turn}")

    assert server.overflows == 0
    assert compactions(agent) > 20
    assert (root / "count.txt").read_text().startswith("turn 500\n")
    for _ in range(500):
        agent.undo.undo()
    assert (root / "count.txt").read_bytes() == original
    assert agent.conversation.head is None


def test_undo_and_redo_cross_a_compaction(agent, server):
    server.respond = lambda body: Reply("Answer." if body.get("tools") else "The gist.")
    agent.run("first")
    agent.run("second")
    agent.compact()
    agent.undo.undo()
    agent.undo.redo()
    agent.run("third")
    assert prompts(server.requests[-1]) == ["third"]
    assert "The gist." in notes(server.requests[-1])[0]

    agent.undo.undo()
    agent.undo.undo()
    agent.run("other")
    assert prompts(server.requests[-1]) == ["first", "other"]
    assert "gist" not in json.dumps(server.requests[-1])


def test_a_message_queued_during_a_compaction_arrives_once(make_agent, server):
    agent = make_agent(context_window=5000)

    def respond(body):
        if not body.get("tools") and not compactions(agent):
            agent.queue.put("meanwhile")
        return Reply("word " * 3000 if len(server.requests) == 1 else "Short.")

    server.respond = respond
    agent.run("first")
    agent.run("second")

    assert compactions(agent) == 1
    assert prompts(server.requests[-1]) == ["second", "meanwhile"]


def test_an_overflow_that_nobody_foresaw_is_compacted_away(make_agent, server):
    server.context_window = 6000
    server.respond = lambda body: Reply("word " * 2500 if body.get("tools") else "The gist.")
    agent = make_agent(context_window=1_000_000)
    for prompt in ("first", "second", "third", "fourth", "fifth"):
        agent.run(prompt)

    assert server.overflows == 1
    assert prompts(server.requests[-1])[-1] == "fifth"


def test_one_message_too_long_for_the_window_does_not_spoil_the_next(agent, server):
    server.context_window = 6000
    server.respond = lambda body: Reply("Fine.")
    with pytest.raises(ContextOverflow):
        agent.run("word " * 20_000)

    assert agent.run("a short one").text == "Fine."


def test_an_empty_summary_loses_nothing(agent, server):
    server.script(Reply("Answer."), Reply(""), Reply("Again."))
    agent.run("first")
    with pytest.raises(TuiAgentError, match="empty summary"):
        agent.compact()
    agent.run("second")

    assert prompts(server.requests[-1]) == ["first", "second"]


@pytest.mark.parametrize("window", [4096, 16_000])
@pytest.mark.parametrize("files", [1, 5])
def test_the_model_sees_each_result_that_it_asked_for(agent, server, root, window, files):
    server.context_window = window
    for n in range(files):
        save(root, f"{n}.txt", f"top of {n}\n" + "filler text of a line\n" * 2000)
    reads = [call("read", path=f"{n}.txt") for n in range(files)]
    rounds = iter([reads] * 6 + [[]])
    server.respond = lambda body: (
        Reply("More.", calls=next(rounds)) if body.get("tools") else Reply("The gist. " * 50)
    )
    agent.run("read them")

    assert compactions(agent) and server.overflows == 0
    for request in [each for each in server.requests if each.get("tools")][1:]:
        assert all(f"top of {n}" in str(results(request)[-files:]) for n in range(files))


def test_a_read_that_was_compacted_away_allows_no_overwrite(agent, server, root):
    save(root, "a.txt", "mine\n")
    server.script(Reply(calls=[call("read", path="a.txt")]), Reply("Read."), Reply("The gist."))
    agent.run("read it")
    agent.compact()
    server.script(Reply(calls=[call("write", path="a.txt", content="from memory")]), Reply("Oh."))
    agent.run("rewrite it")

    assert "has not been read whole" in results(server.requests[-1])[0]
    assert (root / "a.txt").read_text() == "mine\n"


def test_the_model_is_not_told_what_it_knows(agent, server, root):
    save(root, "a.txt", "one\n")
    read = call("read", path="a.txt")
    server.script(
        Reply(calls=[read, call("shell", command="rm a.txt; touch b.txt"), read]),
        Reply(calls=[call("write", path="c.txt", content="c")]),
        *[Reply("Done.")] * 3,
    )
    agent.run("first")
    agent.run("second")
    assert notes(server.requests[-1]) == []

    agent.undo.undo()
    agent.undo.undo()
    agent.run("third")
    assert "Changed by the user" not in str(notes(server.requests[-1]))
