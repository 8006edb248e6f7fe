"""The model looks at its own changes, and takes one back."""

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import Project, numbered
from tests.support.requests import results
from tui_agent.tools.call import CallContext, ErrorCode, ToolError


@pytest.fixture(autouse=True)
def files(project):
    project.save("a.txt", numbered())
    project.turn()


def edit(project, old, new):
    project.edit("a.txt", f"line {old}\n", f"{new}\n")
    return project.last_call().id


def revert(project, number, **more):
    return project.call("history", action="revert", call=number, **more)


def test_the_diff_has_only_the_models_own_work_and_no_secret(project):
    assert "no changes of yours in this turn" in project.call("history").text
    edit(project, 1, "earlier")
    project.turn()
    first = edit(project, 10, "ten")
    project.save("a.txt", project.text("a.txt").replace("line 25\n", "mine\n"))
    edit(project, 40, "forty")
    project.write(".env", "KEY=hunter2\n")

    text = project.call("history").text
    assert text.startswith(f"call {first}: edit a.txt (+1 -1)\n") and ".env changed" in text
    assert "\n+ten\n" in text and "\n+forty\n" in text
    assert not any(word in text for word in ("mine", "earlier", "hunter2"))
    assert "+earlier" in project.call("history", scope="conversation").text
    assert "forty" not in project.call("history", call=first).text
    assert ".env" not in project.call("history", path="a.txt").text


def test_a_revert_keeps_all_else_and_one_undo_takes_back_the_turn(project):
    wrong = edit(project, 10, "wrong")
    edit(project, 30, "right")
    project.save("a.txt", project.text("a.txt") + "mine\n")

    assert revert(project, wrong).text == f"Reverted call {wrong} in 1 path: a.txt"
    assert project.text("a.txt") == numbered(line_30="right") + "mine\n"
    assert "left to revert" in revert(project, wrong).text
    assert "wrong" not in project.call("history").text
    project.undo.undo(on_conflict="merge")
    assert project.text("a.txt") == numbered() + "mine\n"


def test_a_command_of_an_earlier_turn_is_reverted_and_work_goes_on(project):
    before = project.tree()
    project.shell("mkdir -p d/e && echo x > d/e/f && sed -i.bak 1d a.txt")
    command, after = project.last_call().id, project.tree()
    project.turn()
    project.call("read", path="a.txt")

    assert revert(project, command).ok and project.tree() == before
    assert project.call("edit", path="a.txt", old_string="line 50", new_string="end").ok
    project.undo.undo()
    assert project.tree() == after


def test_the_users_edit_of_the_same_line_stops_it(project):
    number = edit(project, 10, "ten")
    project.save("a.txt", mine := numbered(line_10="my ten"))
    assert "CONFLICT: The user changed the same part" in revert(project, number).text
    assert project.text("a.txt") == mine


def test_every_file_passes_the_policy_before_any_is_written(project):
    def permit(action):
        asked.append(action)
        if action.subject == "z/.envrc":
            raise ToolError(ErrorCode.ACCESS_DENIED, "No.")

    project.shell("mkdir z; echo x > z/.envrc; echo x >> a.txt")
    number, before, asked = project.last_call().id, project.tree(), []
    assert not revert(project, number, context=CallContext(permit=permit)).ok
    assert [(each.kind, each.subject) for each in asked] == [
        ("write", "a.txt"),
        ("write", "z/.envrc"),
    ]
    assert asked[0].diff.new == numbered().encode() and asked[1].risk
    assert project.tree() == before
    assert revert(project, number, path="a.txt").data["paths"] == ["a.txt"]


def test_another_conversations_call_is_not_the_models(project, root):
    with Project(root) as other:
        other.turn()
        number = edit(other, 1, "theirs")
    for wanted in (number, 0, 10**30):
        assert revert(project, wanted).error_info["code"] == "INVALID_PARAM"
    assert project.text("a.txt") == numbered(line_1="theirs")


def test_a_command_that_the_user_typed_is_not_the_models(agent, server, root):
    agent.queue.put('echo "é" > typed.txt', is_command=True)
    agent.run()
    number = agent.undo.turns()[-1].calls[0].id
    calls = [call("history", scope="conversation"), call("history", action="revert", call=number)]
    server.script(Reply(calls=calls), Reply("Done."))
    agent.run("tidy up")

    diff, refused = results(server.requests[-1])
    assert "no changes of yours" in diff and refused.startswith("INVALID_PARAM")
    assert (root / "typed.txt").exists()
