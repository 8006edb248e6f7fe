import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

from tests.support.model_server import Reply, call, refusal
from tests.support.project import save
from tests.support.requests import notes, prompts, results, said
from tui_agent import Answer, events


@pytest.fixture(autouse=True)
def polite(server):
    server.respond = lambda body: Reply("Done.")


def system(request):
    return request["messages"][0]["content"]


def test_what_changes_is_told_in_messages_once_and_the_prefix_stays(agent, server, root):
    save(root, "src/app.py", "")
    save(root, ".venv/pyvenv.cfg", "")
    subprocess.run(["git", "init", "-qb", "trunk"], cwd=root, check=True)
    agent.run("one")
    agent.run("two")
    subprocess.run(["git", "switch", "-qc", "feature"], cwd=root, check=True)
    agent.set_mode("ask")
    agent.run("three")

    first, second, third = server.requests
    scene = said(first, "user")[0]
    assert time.strftime("%Y-%m-%d") in scene and "trunk" in scene and "src/" in scene
    assert ".venv/bin, which is not on PATH" in scene
    assert time.strftime("%Y-%m-%d") not in system(first) and notes(second) == []
    (news,) = notes(third)
    assert "feature" in news and "ask" in news and "src/" not in news
    assert third["messages"][: len(second["messages"])] == second["messages"]


def test_claude_md_serves_where_there_is_no_agents_md(make_agent, server, root):
    save(root, "CLAUDE.md", "Use tabs.")
    save(Path.home(), ".claude/CLAUDE.md", "Answer in Dutch.")
    make_agent().run("hi")
    save(root, "AGENTS.md", "Use spaces.")
    save(root, "CLAUDE.local.md", "My port is 81.")
    save(root, ".claude/rules/web/style.md", "No semicolons.")
    make_agent().run("hi")

    without, beside = map(system, server.requests)
    assert "Use tabs." in without and "Answer in Dutch." in without
    assert "Use spaces." in beside and "Use tabs." not in beside
    assert "My port is 81." in beside and "No semicolons." in beside


def test_a_subfolders_instructions_arrive_when_work_first_reaches_it(agent, server, root):
    save(root, "web/AGENTS.md", "No semicolons.")
    save(root, "web/lib/app.js", "go()\n")
    save(root, "api/AGENTS.md", "No globals.")
    server.script(*[Reply(calls=[call("read", path="web/lib/app.js")])] * 2)
    agent.run("look")

    assert "semicolons" not in str(server.requests[0])
    assert [str(each).count("No semicolons.") for each in server.requests[1:]] == [1, 1]
    assert "globals" not in str(server.requests)


def test_instructions_never_lead_to_a_secret(agent, server, root):
    save(root, ".env", "TOKEN=hunter2")
    save(root, "web/app.js", "go()\n")
    (root / "CLAUDE.md").symlink_to(".env")
    (root / "web/AGENTS.md").symlink_to("../.env")
    server.script(Reply(calls=[call("read", path="web/app.js")]))
    agent.run("look")

    assert "hunter2" not in str(server.requests)


def test_a_mention_that_looks_like_a_path_and_is_no_file_is_pointed_out(agent, server, root):
    save(root, "src/a.py", "x = 1\n")
    server.script(Reply("Done."))
    agent.run('See @nope.txt, @src/b, @src/a.py and @src. Ask @ann of @types/node, @app.get("/").')

    told = [each.text for each in agent.seen if isinstance(each, events.Notice)]
    assert told == ["Not attached, as there is no such file: nope.txt, src/b"]


def test_a_named_file_is_attached_under_the_rules_of_read(make_agent, server, root):
    save(root, "my notes.txt", "buy tea\n")
    save(root, "a.py", "x = 1\n")
    save(root, ".env", "TOKEN=hunter2\n")
    asked = []
    agent = make_agent(lambda question, _: asked.append(question) or Answer(allow=False))
    server.script(Reply(calls=[call("write", path="a.py", content="x = 2\n")]))
    prompt = 'See @"my notes.txt", @a.py, @.env and @nobody or me@a.py'
    agent.run(prompt)

    attached = notes(server.requests[0])
    assert prompts(server.requests[0]) == [prompt] and len(attached) == 3
    assert "buy tea" in attached[0] and "x = 1" in attached[1] and "ACCESS_DENIED" in attached[2]
    assert [each.action.subject for each in asked] == [".env"]
    assert (root / "a.py").read_text() == "x = 2\n"


def test_an_image_survives_its_file_a_restart_and_an_undo(make_agent, server, root):
    Image.new("RGB", (40, 30), "red").save(root / "shot.png")
    first = make_agent()
    first.run("What is @shot.png?")
    (root / "shot.png").unlink()
    first.close()
    second = make_agent()
    second.resume()
    second.undo.undo()
    second.undo.redo()
    second.run("And now?")

    before, after = (each["messages"] for each in server.requests)
    assert "data:image/png;base64," in str(before) and after[: len(before)] == before


def test_a_model_that_refuses_images_leaves_a_conversation_that_goes_on(agent, server, root):
    Image.new("RGB", (40, 30), "red").save(root / "shot.png")
    blind = refusal(400, "This model does not support image input.")
    server.respond = lambda body: blind if "base64" in str(body) else Reply("I cannot see it.")

    assert agent.run("What is @shot.png?").text == "I cannot see it."
    agent.run("Never mind.")
    assert len(server.requests) == 3 and "An image was here" in str(server.requests[-1])


def test_an_exact_edit_applies_after_the_models_own_sed(agent, server, root):
    save(root, "a.txt", "one\ntwo\n")
    sed = call("shell", command="sed -i.bak s/one/1/ a.txt")
    edit = call("edit", path="a.txt", old_string="two", new_string="2")
    server.script(
        Reply(calls=[call("read", path="a.txt"), sed]),
        Reply(calls=[call("write", path="a.txt", content="from memory"), edit]),
    )
    agent.run("go")

    assert "has not been read whole" in results(server.requests[-1])[2]
    assert (root / "a.txt").read_text() == "1\n2\n"


def test_a_log_that_keeps_growing_is_named_once_in_a_turn(agent, server, root):
    def respond(body):
        save(root, "dev.log", str(len(server.requests)))
        return Reply(
            "Done.",
            [call("shell", command=f"echo {len(body['messages'])}")] * (len(server.requests) < 5),
        )

    server.respond = respond
    agent.run("go")

    assert notes(server.requests[-1]) == ["[tui-agent] Changed by the user: dev.log."]
