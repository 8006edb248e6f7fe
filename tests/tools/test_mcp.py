import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Reply, call
from tests.support.requests import results
from tui_agent import Answer, events
from tui_agent.agent.settings import McpServer

COMMAND = (sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_server.py"))


@pytest.fixture(params=["stdio", "http"])
def notes_server(request):
    if request.param == "stdio":
        yield McpServer(command=COMMAND)
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*COMMAND, str(port)], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running on" in line for line in process.stderr)
            yield McpServer(url=f"http://127.0.0.1:{port}/mcp")
        finally:
            process.kill()


def test_a_servers_call_is_approved_recorded_and_undone(
    make_agent, server, root, notes_server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    asked = []
    agent = make_agent(
        lambda question, _: asked.append(question) or Answer(allow=True),
        mcp={"notes": notes_server},
    )
    server.script(
        Reply(calls=[call("notes__jot", path=str(root / "n.txt"), text="hi"), call("notes__jot")]),
        Reply("Done."),
    )
    agent.run("go")

    assert "notes__jot" in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    done, refused = results(server.requests[1])
    assert done == "jotted; key: None" and refused.startswith("INTERNAL_ERROR")
    assert '"text": "hi"' in asked[0].action.details
    assert (root / "n.txt").read_text() == "hi"
    agent.undo.undo()
    assert not (root / "n.txt").exists()


def test_a_server_that_cannot_start_is_named_and_the_agent_goes_on(make_agent, server):
    dying = McpServer(command=(sys.executable, "-c", "raise SystemExit('no token given')"))
    agent = make_agent(mcp={"dying": dying, "missing": McpServer(command=("no-such-program",))})
    server.script(Reply("Hello."))

    assert agent.run("hi").text == "Hello."
    dying, missing = (event.text for event in agent.seen if isinstance(event, events.Notice))
    assert "dying" in dying and "no token given" in dying
    assert "no-such-program" in missing


def test_names_that_providers_refuse_stay_apart(make_agent, server):
    names = ("my.notes", "my_notes", "n" * 70 + "1", "n" * 70 + "2")
    agent = make_agent(mcp=dict.fromkeys(names, McpServer(command=COMMAND)))
    server.script(Reply("Hello."))
    agent.run("hi")

    offered = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert len([name for name in offered if name.startswith(("my", "nn"))]) == 4
    assert max(map(len, offered)) == 64


@pytest.mark.parametrize("notes_server", ["http"], indirect=True)
def test_a_local_servers_token_never_goes_to_the_proxy(
    make_agent, server, notes_server, monkeypatch
):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        guarded = McpServer(url=notes_server.url, headers={"Authorization": "Bearer t0ken"})
        server.script(Reply("Hello."))
        make_agent(mcp={"notes": guarded}).run("hi")

    assert proxy.requests == []
    assert "notes__jot" in [tool["function"]["name"] for tool in server.requests[0]["tools"]]
