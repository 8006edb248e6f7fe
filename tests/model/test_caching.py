"""Whole tasks on Claude's protocol, where a changed prefix costs money and thinking."""

import pytest

from tests.support.model_server import Reply, call
from tui_agent import Arguments, Tool, ToolResponse

CLAUDE = {"protocol": "anthropic", "model": "claude-sonnet-5-6", "context_window": 200_000}
SOURCE = "".join(f"value_{n} = {n}\n" for n in range(30))


def script_turn(server, root, turn, files):
    """Two requests a file, and two more."""
    server.script(Reply(calls=[call("glob", pattern="*.py")], reasoning="First, look."))
    for number in range(files):
        path = f"part_{turn}_{number}.py"
        (root / path).write_text(SOURCE)
        edit = call("edit", path=path, old_string="value_7 =", new_string="seven =")
        server.script(
            Reply(calls=[call("read", path=path)], reasoning=f"Read {path}."),
            Reply("Renaming.", [edit], reasoning=f"Edit {path}."),
        )
    server.script(Reply("Done.", reasoning="That is all."))


def thoughts(body):
    return sum("signature" in block for each in body["messages"] for block in each["content"])


def test_fifty_requests_with_an_undo_are_nine_tenths_read_from_the_cache(make_agent, server, root):
    agent = make_agent(**CLAUDE)
    for turn in range(5):
        script_turn(server, root, turn, files=4)
        agent.run(f"Rename value_7 in part {turn}.")
        if turn == 2:
            agent.undo.undo()

    assert len(server.requests) == 50
    assert (root / "part_2_0.py").read_text() == SOURCE != (root / "part_3_0.py").read_text()
    assert server.claude.cached_share >= 0.9
    before_undone_turn, after_undo = server.claude.usages[19], server.claude.usages[30]
    assert after_undo["cache_read_input_tokens"] >= sum(before_undone_turn.values())
    assert thoughts(server.requests[-1]) == 39


class Extra(Tool):
    name, description, arguments_type = "extra", "One more.", Arguments

    def execute(self, arguments, context):
        return ToolResponse.success("ok")


@pytest.mark.parametrize("change", ["rewind", "compaction", "tools", "model"])
def test_a_conversation_goes_on_thinking_after_any_change(make_agent, server, root, change):
    agent = make_agent(**CLAUDE)
    for turn in range(3):
        script_turn(server, root, turn, files=1)
        agent.run(f"Part {turn}.")

    if change == "rewind":
        agent.undo.apply(agent.undo.plan_rewind(agent.undo.turns()[1].checkpoints[0]))
    elif change == "compaction":
        server.script(Reply("Task: rename."))
        agent.compact()
        summary, before = server.claude.usages[-1], server.claude.usages[-2]
        assert summary["cache_read_input_tokens"] == sum(before.values())
    elif change == "tools":
        agent.registry.register_tool(Extra(root))
    else:
        agent.use_model(agent.settings.with_model("claude-opus-5-6"))
    script_turn(server, root, 3, files=1)
    agent.run("Part 3.")

    assert not server.violations
    assert thoughts(server.requests[-1]) == (7 if change == "rewind" else 3)
