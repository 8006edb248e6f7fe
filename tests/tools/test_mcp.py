import base64
import contextlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import PIL.Image
import psutil
import pytest

from tests.support.model_server import ModelServer, Reply, call
from tests.support.project import wait_for
from tests.support.requests import results
from tests.support.web import serving
from tui_agent import Answer, events
from tui_agent.agent.settings import McpServer
from tui_agent.images import Image
from tui_agent.interrupt import Interrupt
from tui_agent.session.servers import McpServers
from tui_agent.tools.base import ToolRegistry
from tui_agent.workspace.paths import Workspace

COMMAND = (sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_server.py"))


@pytest.fixture(params=["stdio", "http"])
def notes_server(request):
    if request.param == "stdio":
        yield McpServer(command=COMMAND)
        return
    with listening(port := free_port()):
        yield McpServer(url=f"http://127.0.0.1:{port}/mcp")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def listening(port):
    with subprocess.Popen([*COMMAND, str(port)], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running on" in line for line in process.stderr)
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def connected(root, settings):
    registry = ToolRegistry()
    servers = McpServers({"notes": settings}, Workspace(root), registry, lambda event: None)
    with contextlib.closing(servers):
        servers.start()
        servers.wait_until_ready(Interrupt())
        yield registry, servers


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
    assert len([name for name in offered if name.startswith(("my", "nn"))]) == 4 * 5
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


def test_a_server_that_dies_is_started_again_and_no_call_runs_twice(root):
    with connected(root, McpServer(command=COMMAND)) as (registry, _):
        lost = registry.run("notes__crash", {"path": str(root / "mark")})
        assert "may or may not have run" in lost.text
        second = int(registry.run("notes__process", {}).text)
        assert int(registry.run("notes__process", {}).text) == second
        os.kill(second, signal.SIGKILL)
        third = int(registry.run("notes__process", {}).text)
    assert third != second and (root / "mark").read_text() == "ran"
    assert not psutil.pid_exists(third)


def test_a_server_that_restarts_is_connected_again(root):
    url = f"http://127.0.0.1:{(port := free_port())}/mcp"
    with contextlib.ExitStack() as stack:
        with listening(port):
            registry, _ = stack.enter_context(connected(root, McpServer(url=url)))
            first = registry.run("notes__process", {})
        assert "notes is not available" in registry.run("notes__process", {}).text
        with listening(port):
            second = registry.run("notes__process", {})
    assert first.ok and second.ok and first.text != second.text


def test_a_401_is_named(root):
    with (
        serving({"/mcp": (401, {}, b"")}) as web,
        connected(root, McpServer(url=f"{web.url}/mcp")) as (_, servers),
    ):
        assert servers.failed == {"notes"}
        assert "401 Unauthorized; check the token" in servers.states["notes"]


def test_images_structured_content_and_a_changed_list_count(root, notes_server):
    PIL.Image.new("RGB", (9, 9)).save(png := io.BytesIO(), "PNG")
    with connected(root, notes_server) as (registry, _):
        chart = registry.run("notes__chart", {"image": base64.b64encode(png.getvalue()).decode()})
        assert chart.text == 'One row.\n[An image]\n{"rows": [{"city": "Zürich"}]}'
        assert chart.images == (Image("image/png", png.getvalue()),)
        assert "image is not shown" in registry.run("notes__chart", {"image": "AAAA"}).text

        assert registry.run("notes__grow", {}).text == "grew"
        wait_for(lambda: "notes__grown" in registry.tools)
        assert "notes__grow" not in registry.tools
        assert registry.run("notes__grown", {}).text == "new"


def test_an_older_server_loses_its_session_and_changes_its_list(root):
    sessions, names = [], ["first"]

    def answer(request):
        if request.command != "POST":
            return 405, {}, b""
        message = json.loads(request.body)
        method, before = message["method"], []
        if method == "initialize":
            sessions.append(str(len(web.requests)))
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "n", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
        elif request.headers["Mcp-Session-Id"] not in sessions:
            return 404, {}, b""
        elif "id" not in message:
            return 202, {}, b""
        elif method == "tools/list":
            result = {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in names]}
        else:
            names.append("second")
            before, result = [{"method": "notifications/tools/list_changed"}], {"content": []}
        events = [*before, {"id": message["id"], "result": result}]
        body = "".join(f"data: {json.dumps({'jsonrpc': '2.0', **each})}\n\n" for each in events)
        headers = {"Content-Type": "text/event-stream", "Mcp-Session-Id": sessions[-1]}
        return 200, headers, body.encode()

    with (
        serving({"/mcp": answer}) as web,
        connected(root, McpServer(url=f"{web.url}/mcp")) as (registry, _),
    ):
        sessions.clear()
        assert registry.run("notes__first", {}).ok
        wait_for(lambda: "notes__second" in registry.tools)
    assert names == ["first", "second"]
