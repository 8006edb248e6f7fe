"""What someone who comes from another agent expects of the screen."""

import json
import os
import shlex
import stat
import subprocess
import threading
from pathlib import Path

import pytest
from PIL import Image
from textual import events

from tests.support.model_server import Reply, call, sse
from tests.support.project import save
from tests.support.requests import prompts
from tui_agent.agent.settings import load_settings
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.ui.clipboard import image_mentions


def status_line(user):
    return user.line_with("approve: ")


async def test_the_start_says_where_i_am_and_what_is_loaded(open_app, agent, server, root):
    subprocess.run(["git", "init", "-qb", "trunk", root], check=True)
    save(root, "CLAUDE.md", "Be brief.")
    for number in range(200):
        save(root, f".claude/skills/s{number:03}/SKILL.md", "---\ndescription: x\n---\nDo it.")
    server.script(Reply("Done."))
    agent.run("Fix the [b]login")
    async with open_app(effort="high") as user:
        await user.sees("/resume 1  Fix the [b]login")
        for fact in ("trunk", "scripted  high effort", "CLAUDE.md", "s003 and 196 more"):
            assert fact in user.screen
        await user.sends("/approve ask")
        await user.sees("every edit and command asks")
        await user.sees("project (trunk)")
        await user.sends("!git symbolic-ref HEAD refs/heads/topic")
        await user.sees("project (topic)")
        await user.sends("/rename Login work")
        await user.sees(lambda: "Login work" in status_line(user))


async def test_with_no_sandbox_the_status_line_leads_to_how_to_get_one(
    open_app, server, monkeypatch
):
    monkeypatch.setattr(Sandbox, "problem", "Install it like so.")
    async with open_app(approve="auto") as user:
        await user.sees("no sandbox: /status")
        await user.sends("/status")
        await user.sees(lambda: user.screen.count("Install it like so.") == 2)


def costing(text, cost):
    usage = {"prompt_tokens": 9000, "completion_tokens": 1000, "cost": cost}
    usage["prompt_tokens_details"] = {"cached_tokens": 8100}
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": "stop"}
    return Reply(raw=sse({"choices": [choice], "usage": usage}) + b"data: [DONE]\n\n")


async def test_the_status_line_counts_tokens_and_money_for_each_conversation(open_app, server):
    server.script(costing("One.", 0.25), costing("Two.", 0.5))
    async with open_app(size=(160, 20)) as user:
        await user.sends("a")
        await user.sees("10.0k tokens · 90% cached · $0.25")
        await user.sends("b")
        await user.sees("20.0k tokens · 90% cached · $0.75 · turn $0.50")
        await user.waits_for_the_agent()
        await user.types("/clear")
        await user.follows_hint("(/new)", "enter")
        await user.sees(lambda: "$" not in status_line(user))
        await user.sends("/resume 1")
        await user.sees("$0.75")


async def test_one_key_accepts_a_plan_and_goes_on_in_the_earlier_mode(open_app, server, root):
    write = call("write", path="a.txt", content="a\n")
    server.script(Reply("I would add a.txt."), Reply(calls=[write]), Reply("Added."))
    async with open_app(approve="edits") as user:
        await user.sends("/plan")
        await user.sees("approve: plan")
        await user.presses("ctrl+y")
        await user.sends("add a")
        await user.follows_hint("^Y accept plan", "ctrl+y")
        await user.sees("Added.")
        assert "approve: edits" in user.screen and "accept plan" not in user.screen

    assert prompts(server.requests[1]) == ["add a", "Go ahead with the plan."]
    assert (root / "a.txt").exists()


async def test_model_lists_the_profiles_and_setup_works_from_one(open_app, server, home):
    profile = '[models.quick]\nmodel = "small"\neffort = "low"\n'
    (home / "config.toml").write_text(f"{profile}base_url = {json.dumps(server.url + '/old')}\n")
    server.script(Reply(calls=[call("read", path="x")]), Reply("Hello."))
    async with open_app() as user:
        await user.sends("/model")
        await user.sees("Another…")
        assert "small" in user.line_with("quick")
        await user.sends("quick")
        await user.sees("small · low effort")
        for screen, typed in [
            ("Ask for", "/setup"),
            ("Where does", "another"),
            ("server's URL", server.url),
            ("API key", ""),
            ("Which model?", ""),
        ]:
            await user.sees(screen)
            await user.sends(typed)
        await user.sees("scripted is ready")
        await user.sends("hi")
        await user.sees("Hello.")

    assert (server.requests[-1]["model"], server.paths[-1]) == ("scripted", "/v1/chat/completions")
    assert load_settings().models["quick"].model == "small"


@pytest.mark.parametrize("text", ["/login returns 500", "/new users cannot log in"])
async def test_a_second_enter_sends_what_only_looked_like_a_command(open_app, server, text):
    server.script(Reply("Looking."))
    async with open_app() as user:
        await user.sends(text)
        await user.follows_hint("Enter sends it as a message", "enter")
        await user.sees("Looking.")

    assert prompts(server.requests[0]) == [text]


async def test_a_command_file_may_have_a_colon_and_a_dot_in_its_name(open_app, server, root):
    save(root, ".claude/commands/git/v1.2.md", "Release $1.")
    server.script(Reply("Released."))
    async with open_app() as user:
        await user.types("/git:v1.")
        await user.follows_hint("/git:v1.2  Release", "tab")
        await user.sends("today")
        await user.sees("Released.")

    assert "Release today." in json.dumps(server.requests[0])


async def test_earlier_prompts_are_searched_across_conversations(open_app, agent, server):
    server.respond = lambda body: Reply("Done.")
    for prompt in ("fix the\nflaky test", "!important is overused", "add a flag"):
        agent.run(prompt)
    async with open_app() as user:
        for query, found in [
            ("test fla", "fix the\nflaky test"),
            ("imp", " !important is overused"),
        ]:
            await user.presses("ctrl+r")
            await user.sees("Earlier prompts")
            await user.sends(query)
            await user.sees(lambda found=found: user.draft == found)
            await user.presses("ctrl+c")


async def test_a_burst_of_keys_in_a_diff_is_a_search(open_app, server, root, monkeypatch):
    monkeypatch.setenv("EDITOR", "touch opened")
    server.script(Reply(calls=[call("write", path="a.txt", content="redo\n")]), Reply("Done."))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("Done.")
        await user.presses("ctrl+t")
        await user.follows_hint("hunk 1/1", "enter")
        await user.sees(lambda: user.app.focused.id == "diff")
        for key in "/redo":
            user.app.post_message(events.Key("slash" if key == "/" else key, key))
        await user.sees("/ redo")

    assert (root / "a.txt").exists()


async def test_a_long_write_shows_its_path_and_progress_while_it_streams(open_app, server):
    start = json.dumps({"path": "src/big.py", "content": "x = 1\n" * 480})[:-2]
    made = {"index": 0, "id": "c", "function": {"name": "write", "arguments": start}}
    chunk = {"choices": [{"index": 0, "delta": {"tool_calls": [made]}}]}
    server.script(Reply(raw=sse(chunk), hold=threading.Event()))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("write src/big.py, 480 lines")


async def test_the_start_of_a_long_edit_shows(open_app, server):
    lines = "".join(f"step {n}\n" for n in range(1, 18))
    server.script(Reply(calls=[call("write", path="a.txt", content=lines)]), Reply("Done."))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("more changed lines")
        assert "+ step 1\n" in user.screen and "step 17" not in user.screen


async def test_the_input_shows_on_a_tiny_screen_whatever_is_above_it(open_app, server):
    server.script(Reply(calls=[call("shell", command="echo " + "long " * 60)]))
    async with open_app(size=(40, 10), approve="ask") as user:
        await user.sends("go")
        await user.sees("Run this command?")
        for text in "abc":
            await user.sends(text)
        await user.types("/re")
        await user.sees(lambda: all(each in user.screen for each in ("› /re", "queued", "^Y")))


def picture(file):
    file.parent.mkdir(exist_ok=True)
    Image.new("RGB", (4, 4), "red").save(file, "PNG")
    return file


def test_a_dropped_image_is_known_however_the_terminal_writes_its_path(tmp_path):
    one, other = picture(tmp_path / "Screen shot (é) 1.png"), picture(tmp_path / "it's.png")
    escaped = "".join(f"\\{each}" if each in " ()" else each for each in str(one))
    for pasted in (str(one), f"'{one}' ", f'"{one}"', escaped, one.as_uri() + "\r\n"):
        assert image_mentions(pasted) == f'@"{one}" '
    for pasted in (shlex.join(map(str, (one, other))), f"{one}\n{other}\n"):
        assert image_mentions(pasted) == f'@"{one}" @"{other}" '
    (text := tmp_path / "text.png").write_text("no picture")
    os.mkfifo(tmp_path / "pipe.png")
    for pasted in (f"{other} is blurred", str(text), f"{tmp_path}/pipe.png", "/a\0b", "'/"):
        assert image_mentions(pasted) == ""


async def test_a_dropped_image_reaches_the_model_and_shows_as_one_line(open_app, server, tmp_path):
    file = picture(tmp_path / "a b.png")
    server.script(Reply("Red."))
    async with open_app(size=(160, 30)) as user:
        await user.types("see")
        await user.pastes(shlex.quote(str(file)))
        await user.sees(lambda: user.draft == f'see @"{file}" ')
        await user.presses("enter")
        await user.sees("Red.")
        assert f"attached {file}" in user.screen and "✓ read" not in user.screen

    assert "data:image/png" in json.dumps(server.requests[0])


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="it stands in for xclip")
async def test_the_clipboards_image_is_saved_privately_and_sent(
    open_app, server, tmp_path, monkeypatch
):
    save(tmp_path, "bin/xclip", f"#!/bin/sh\ncat {tmp_path}/copied\n")
    (tmp_path / "bin/xclip").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", "none")
    server.script(Reply("Red."))
    async with open_app() as user:
        save(tmp_path, "copied", "only text")
        await user.presses("ctrl+v")
        await user.is_told("has no image")
        picture(tmp_path / "copied")
        await user.presses("ctrl+v")
        await user.sees(lambda: user.draft)
        assert stat.S_IMODE(Path(user.draft.strip('@" ')).parent.stat().st_mode) == 0o700
        await user.presses("enter")
        await user.sees("Red.")

    assert "data:image/png" in json.dumps(server.requests[0])


async def test_a_subagents_calls_fold_under_it_live_and_after_a_restart(open_app, server, root):
    save(root, "a.txt", "tea\n")
    edit = call("edit", path="a.txt", old_string="tea", new_string="coffee")
    server.script(
        Reply(calls=[call("task", prompt="Swap the drink")]),
        Reply(calls=[call("read", path="a.txt")]),
        Reply(calls=[edit]),
        Reply("Swapped.", hold=(go_on := threading.Event())),
        Reply("All done."),
    )
    for latest in (False, True):
        async with open_app(latest=latest) as user:
            if not latest:
                await user.sends("go")
                await user.sees("   ✓ read  a.txt")
                go_on.set()
            await user.sees("All done.")
            await user.sees("… 1 other call")
            assert user.line_with("✓ task  Swap the drink").endswith("+1 −1")
            assert "   ✓ edit  a.txt" in user.screen and "coffee" not in user.screen
            await user.presses("ctrl+o")
            await user.sees("+ coffee")
            assert "   ✓ read  a.txt" in user.screen
