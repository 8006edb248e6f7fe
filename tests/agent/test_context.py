import cProfile
import itertools
import json
import re

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import notes, prompts, results, said, wants_summary
from tui_agent import TuiAgentError, events
from tui_agent.agent.branch import Prompt, Summary
from tui_agent.model.types import ContextOverflow


def compactions(agent):
    return sum(isinstance(event, events.Compacted) for event in agent.seen)


def test_500_turns_never_overflow_a_small_window_and_undo_reaches_the_first(agent, server, root):
    server.context_window = 16_000
    save(root, "count.txt", "turn 0\n" + "filler text of a line\n" * 100)
    original = (root / "count.txt").read_bytes()
    numbers = itertools.count()

    def respond(body):
        if wants_summary(body):
            return Reply("What happened so far. " * 100)
        if [m for m in body["messages"] if "[tui-" not in str(m["content"])][-1]["role"] == "tool":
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
    server.respond = lambda body: Reply("Answer." if not wants_summary(body) else "The gist.")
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
        if wants_summary(body) and not compactions(agent):
            agent.queue.put("meanwhile")
        return Reply("word " * 3000 if len(server.requests) == 1 else "Short.")

    server.respond = respond
    agent.run("first")
    agent.run("second")

    assert compactions(agent) == 1
    assert prompts(server.requests[-1]) == ["second", "meanwhile"]


def test_an_overflow_that_nobody_foresaw_is_compacted_away(make_agent, server):
    server.context_window = 6000
    server.respond = lambda body: Reply("word " * 2500 if not wants_summary(body) else "The gist.")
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


@pytest.mark.parametrize("unusable", [Reply(""), Reply("The user wants to impl", cut_off=True)])
def test_an_empty_or_cut_off_summary_loses_nothing(agent, server, unusable):
    server.script(Reply("Answer."), *[unusable] * 2, Reply("Again."))
    agent.run("first")
    with pytest.raises(TuiAgentError, match="empty or cut off"):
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
        Reply("More.", calls=next(rounds)) if not wants_summary(body) else Reply("The gist. " * 50)
    )
    agent.run("read them")

    assert compactions(agent) and server.overflows == 0
    for request in [each for each in server.requests if not wants_summary(each)][1:]:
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


def test_the_users_words_and_the_changed_files_survive_any_summary(agent, server, root):
    task = "Rename fetch to load, and never touch vendor/."
    server.script(Reply(calls=[call("write", path="net.py", content="x")]))
    server.respond = lambda body: Reply("Nothing much." if wants_summary(body) else "Done.")
    agent.run(task)
    for number in range(3):
        agent.run(f"and step {number}")
        agent.compact()
    agent.run("go on")

    (summary,) = [each for each in notes(server.requests[-1]) if "Nothing much." in each]
    assert task in summary and "and step 2" in summary
    assert "Files changed so far: net.py" in summary
    assert any("Today is" in each for each in said(server.requests[-1], "user"))


def test_a_summary_is_asked_for_at_the_end_of_the_cached_prefix(agent, server):
    server.respond = lambda body: Reply("Fine.")
    agent.run("first")
    agent.compact(focus="keep the tests")

    usual, summing = server.requests
    assert summing["tools"] == usual["tools"]
    assert summing["messages"][: len(usual["messages"])] == usual["messages"]
    assert re.search("(?s)Next:.*keep the tests", summing["messages"][-1]["content"])


def test_instructions_that_fill_the_window_are_named_and_not_summarized_around(agent, server, root):
    server.context_window = 8192
    save(root, "AGENTS.md", "Always do the right thing, please.\n" * 515)
    save(root, "a.txt", "a line\n" * 100)
    reads = (Reply(calls=[call("read", path="a.txt", limit=90 + n)]) for n in range(10))
    server.respond = lambda body: Reply("Gist.") if wants_summary(body) else next(reads, Reply("."))

    with pytest.raises(TuiAgentError, match="Shorten AGENTS"):
        agent.run("read it")
    assert compactions(agent) == 0


def test_a_late_turn_does_no_more_work_than_an_early_one(make_agent, server, root):
    """Counted in Python calls on the agent's thread, which no load on the machine changes."""
    server.respond = lambda body: Reply("Gist." if wants_summary(body) else "word " * 300)
    agent = make_agent(context_window=6000)

    def calls_in(turns):
        with cProfile.Profile() as profile:
            for _ in range(turns):
                agent.run("go on")
        return sum(each.callcount for each in profile.getstats())

    calls_in(30)
    early = calls_in(30)
    for _ in range(1000):
        turn = agent.conversation.begin_turn("old")
        for entry in (Prompt("old"), Prompt("older"), Summary("Gist.", 1)):
            agent.branch.append(turn, entry)
    calls_in(30)

    assert calls_in(30) < early * 1.15
