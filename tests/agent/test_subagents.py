import threading

from tests.support.model_server import Reply, call
from tests.support.project import save, tree
from tests.support.requests import prompts, results
from tui_agent import Answer, events
from tui_agent.session.replay import replay


def of_kind(seen, kind):
    return [event for event in seen if isinstance(event, kind)]


def test_three_at_once_are_each_credited_and_one_undo_takes_all_back(agent, server, root):
    for name in "abc":
        save(root, f"{name}.txt", "old\n")
    before = tree(root)

    def respond(body):
        (name,), answers = prompts(body), results(body)
        if name == "all three":
            return (
                Reply("Done.") if answers else Reply(calls=[call("task", prompt=n) for n in "abc"])
            )
        assert "task" not in [tool["function"]["name"] for tool in body["tools"]]
        # Each command ends only once all three have begun.
        meet = f"touch {name}.out; until [ -e a.out -a -e b.out -a -e c.out ]; do sleep 0.01; done"
        edit = call("edit", path=f"{name}.txt", old_string="old", new_string=name)
        if answers:
            return Reply(f"Finished {name}.")
        return Reply("Thinking aloud.", [edit, call("shell", command=meet, timeout=20)])

    server.respond = respond
    assert agent.run("all three").turns == (1,)

    assert results(server.requests[-1]) == ["Finished a.", "Finished b.", "Finished c."]
    assert "aloud" not in str(server.requests[-1]) + str(of_kind(agent.seen, events.TextStreamed))
    calls = agent.undo.effects()
    credited = {
        task.summary: [
            e.path for each in calls if each.parent == task.id for e in each.file_effects
        ]
        for task in calls
        if task.tool == "task"
    }
    assert credited == {name: [f"{name}.txt", f"{name}.out"] for name in "abc"}
    counted = of_kind(agent.seen, events.UsageCounted)
    assert len(counted) == 8
    assert agent.conversation.usage(1).input_tokens == sum(each.input_tokens for each in counted)
    live, again = (
        {(each.call, each.parent) for each in of_kind(seen, events.CallStarted)}
        for seen in (agent.seen, replay(agent.branch))
    )
    assert live == again and len(live) == 9
    agent.undo.undo()
    assert tree(root) == before


def test_a_subagents_call_meets_the_same_policy(make_agent, server, root):
    asked = []
    agent = make_agent(lambda question, _: asked.append(question) or Answer(False), approve="ask")
    server.script(
        Reply(calls=[call("task", prompt="write it")]),
        Reply(calls=[call("write", path="a.txt", content="a"), call("task", prompt="deeper")]),
        Reply("I was refused."),
        Reply("Done."),
    )
    agent.run("go")

    refused, unknown = results(server.requests[2])
    assert refused.startswith("ACCESS_DENIED") and unknown.startswith("NOT_FOUND")
    write = next(e for e in of_kind(agent.seen, events.CallStarted) if e.tool == "write")
    assert [each.call for each in asked] == [write.call]
    assert write.arguments == {"path": "a.txt", "content": "a"} and not (root / "a.txt").exists()


def test_an_interrupt_stops_every_subagent(agent, server):
    never = threading.Event()
    server.script(Reply(calls=[call("task", prompt=name) for name in "ab"]))
    server.respond = lambda body: Reply("Still going", hold=never)
    threading.Thread(target=lambda: (server.wait_for_requests(3), agent.interrupt())).start()

    assert agent.run("go").interrupted
    assert [each.ok for each in of_kind(agent.seen, events.CallFinished)] == [False, False]
    never.set()
