import json
import sys
from pathlib import Path

from tests.support.model_server import Reply, call, refusal
from tui_agent.cli.main import main

MCP_SERVER = [sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_server.py")]


def test_doctor_sends_the_tools_that_a_turn_would(server, root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    server.script(Reply("Hi."), Reply(calls=[call("read", path="config.py")]), Reply("Again."))

    assert main(["run", "hello"]) == main(["doctor"]) == main(["run", "--continue", "more"]) == 0

    turn, probe, continued = server.requests
    assert probe["tools"] == turn["tools"]
    assert "Hi." in json.dumps(continued["messages"])
    assert "sandbox: " in capsys.readouterr().out


def test_doctor_fails_when_an_mcp_tool_is_refused(server, root, home, monkeypatch, capsys):
    monkeypatch.chdir(root)
    (home / "config.toml").write_text(f"[mcp.notes]\ncommand = {json.dumps(MCP_SERVER)}")
    server.respond = lambda body: (
        refusal(400, "not a valid schema") if "jot" in json.dumps(body) else Reply("Hi.")
    )

    assert main(["doctor"]) == 1

    output = capsys.readouterr().out
    assert "FAIL  tool calling" in output and "not a valid schema" in output
