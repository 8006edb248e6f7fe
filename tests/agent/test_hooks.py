import json

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save, tree
from tests.support.requests import notes, prompts, results
from tui_agent import Answer, TuiAgentError, events
from tui_agent.agent.settings import Hook


@pytest.fixture
def hooked(make_agent, server):
    server.respond = lambda body: Reply("Done.")

    def make(event, command, approver=None, approve="all", **more):
        return make_agent(approver, approve=approve, hooks={event: (Hook(command, **more),)})

    return make


def notices(agent):
    return [event.text for event in agent.seen if isinstance(event, events.Notice)]


def test_a_guard_written_for_other_agents_gets_its_json_and_can_refuse(
    hooked, server, root, tmp_path
):
    guard = f"cat > {tmp_path}/given; echo 'not in production' >&2; exit 2"
    agent = hooked("PreToolUse", guard, matcher="Edit|Write")
    server.script(
        Reply(calls=[call("write", path="a.txt", content="a"), call("glob", pattern="*")])
    )
    agent.run("go")

    refused, passed = results(server.requests[1])
    assert refused.startswith("ACCESS_DENIED") and "not in production" in refused
    assert "ACCESS_DENIED" not in passed and tree(root) == {}
    given = json.loads((tmp_path / "given").read_text())
    assert (given["hook_event_name"], given["tool_name"]) == ("PreToolUse", "Write")
    assert (given["cwd"], given["tool_input"]["file_path"]) == (str(root), str(root / "a.txt"))


@pytest.mark.parametrize(
    ("command", "told"),
    [("sleep 60", "was stopped after 0.3 s"), ("no-such-guard", "exited with 127")],
)
def test_a_guard_that_hangs_or_crashes_is_named_and_refuses(hooked, server, root, command, told):
    agent = hooked("PreToolUse", command, timeout=0.3 if "sleep" in command else 60)
    server.script(Reply(calls=[call("shell", command="touch x")]))
    agent.run("go")

    assert f"The PreToolUse hook `{command}` {told}" in notices(agent)[-1]
    assert results(server.requests[1])[0].startswith("ACCESS_DENIED") and tree(root) == {}


@pytest.mark.parametrize(
    ("decision", "mode", "asks"), [("deny", "all", 0), ("ask", "all", 1), ("allow", "ask", 1)]
)
def test_a_hooks_json_can_refuse_or_ask_but_never_allow(hooked, server, root, decision, mode, asks):
    asked = []
    answer = json.dumps({"hookSpecificOutput": {"permissionDecision": decision}})
    agent = hooked(
        "PreToolUse", f"echo '{answer}'", lambda q, _: asked.append(q) or Answer(False), mode
    )
    server.script(Reply(calls=[call("shell", command="touch x")]))
    agent.run("go")

    assert len(asked) == asks and tree(root) == {}


def test_what_a_formatter_hook_writes_is_recorded_and_is_no_conflict(hooked, server, root):
    save(root, "a.txt", "one\ntwo\n")
    agent = hooked("PostToolUse", "echo '# formatted' >> a.txt", matcher="edit")
    edits = [call("edit", path="a.txt", old_string=n, new_string=n.upper()) for n in ("one", "two")]
    server.script(Reply(calls=edits))
    agent.run("go")

    assert (root / "a.txt").read_text() == "ONE\nTWO\n# formatted\n# formatted\n"
    assert [each.tool for each in agent.undo.effects() if each.file_effects] == ["edit", "hook"] * 2
    agent.undo.undo()
    assert (root / "a.txt").read_text() == "one\ntwo\n"


def test_a_stop_hook_sends_the_model_back_with_the_failing_output(hooked, server):
    agent = hooked("Stop", "test -e fixed || { echo '1 test failed' >&2; exit 2; }")
    server.script(Reply("All good."), Reply(calls=[call("write", path="fixed", content="")]))

    assert agent.run("go").turns == (1,)
    assert "1 test failed" in notes(server.requests[1])[-1] and len(server.requests) == 3


def test_a_stop_hook_that_is_never_content_fails_the_turn(hooked, server):
    with pytest.raises(TuiAgentError, match="still objects"):
        hooked("Stop", "echo no >&2; exit 2").run("go")
    assert len(server.requests) == 9


def test_a_prompt_hook_adds_context_or_keeps_the_prompt_from_the_model(hooked, server):
    agent = hooked("UserPromptSubmit", "grep -q hunter2 && exit 2; echo 'On call: nobody'")
    with pytest.raises(TuiAgentError, match="not sent"):
        agent.run("my password is hunter2")
    agent.run("hello")

    (request,) = server.requests
    assert prompts(request) == ["hello"] and "hunter2" not in str(request)
    assert notes(request) == ["[tui-agent] On call: nobody"]
    (notice,) = (each.text for each in agent.seen if isinstance(each, events.Notice))
    assert notice.startswith("A hook kept back “my password is hunter2”")


def test_a_hook_can_rewrite_a_call(hooked, server, root):
    answer = json.dumps({"hookSpecificOutput": {"updatedInput": {"command": "touch safe"}}})
    server.script(Reply(calls=[call("shell", command="touch risky")]))
    hooked("PreToolUse", f"echo '{answer}'").run("go")

    assert list(tree(root)) == ["safe"] and "touch safe" in results(server.requests[1])[0]


def test_a_hook_can_halt_the_turn(hooked, server, root):
    answer = json.dumps({"continue": False, "stopReason": "Frozen", "systemMessage": "Careful"})
    agent = hooked("PreToolUse", f"echo '{answer}'")
    server.script(Reply(calls=[call("shell", command="touch x")]))

    assert agent.run("go").interrupted and len(server.requests) == 1 and tree(root) == {}
    assert notices(agent) == ["Careful", "A hook has stopped the turn. Frozen"]
