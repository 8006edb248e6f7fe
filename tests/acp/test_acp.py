"""The real program, driven by the protocol's own client."""

import asyncio
import base64
import contextlib
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import acp
import pytest
from acp import schema
from PIL import Image

from tests.support.model_server import Reply, call
from tests.support.project import numbered, save
from tests.support.requests import results


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choices = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, [each.option_id for each in options]))
        is_preview = options[0].option_id == "go"  # as where there is no witness
        choice = "go" if is_preview else self.choices.pop(0)
        chosen = schema.AllowedOutcome(outcome="selected", option_id=choice)
        return schema.RequestPermissionResponse(outcome=chosen)

    async def sends(self, *blocks):
        prompt = [schema.TextContentBlock(text=e) if isinstance(e, str) else e for e in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason

    async def sees(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.01)

    def of_kind(self, kind):
        return [each for each in self.updates if isinstance(each, kind)]

    @property
    def text(self):
        return "".join(each.content.text for each in self.of_kind(schema.AgentMessageChunk))

    @property
    def diffs(self):
        content = [c for each in self.of_kind(schema.ToolCallProgress) for c in each.content or ()]
        return [(Path(c.path).name, c.old_text, c.new_text) for c in content if c.type == "diff"]


@contextlib.asynccontextmanager
async def editing(root, load=None, servers=()):
    editor, program = Editor(), (sys.executable, "-m", "tui_agent", "acp", "--approve", "edits")
    async with acp.spawn_agent_process(editor, *program, env=os.environ) as (agent, _):
        editor.agent, editor.session = agent, load
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if load:
            await agent.load_session(cwd=str(root), session_id=load, mcp_servers=[])
        else:
            opened = await agent.new_session(cwd=str(root), mcp_servers=list(servers))
            editor.session = opened.session_id
        yield editor


async def test_an_edit_a_command_a_cancel_and_after_a_restart_an_undo(root, server):
    save(root, "a.txt", numbered(9))
    server.context_window, never = 50_000, threading.Event()
    edit = call("edit", path="a.txt", old_string="line 1\n", new_string="one\n")
    commands = [call("shell", command=f"echo made > {name}") for name in ("b.txt", "c.txt")]
    server.script(Reply(calls=[edit, *commands]), Reply("Done."), Reply("Slowly", hold=never))
    async with editing(root) as editor:
        editor.choices = ["once", "deny"]
        assert await editor.sends("Change it") == "end_turn"
        slow = asyncio.create_task(editor.sends("More"))
        await editor.sees(lambda: "Slowly" in editor.text)
        await editor.agent.cancel(session_id=editor.session)
        assert await slow == "cancelled"
        await editor.sees(lambda: editor.of_kind(schema.AvailableCommandsUpdate))
    never.set()

    made = [("a.txt", numbered(9), numbered(9, line_1="one")), ("b.txt", None, "made\n")]
    assert editor.diffs == made and not (root / "c.txt").exists()
    started = [each.tool_call_id for each in editor.of_kind(schema.ToolCallStart)]
    assert [each.tool_call_id for each, _ in editor.asked] == started[1:]
    assert editor.of_kind(schema.UsageUpdate)[-1].size == 50_000
    (offered,) = editor.of_kind(schema.AvailableCommandsUpdate)
    assert {"undo", "redo", "revert"} <= {each.name for each in offered.available_commands}

    save(root, "a.txt", numbered(9, line_1="one", line_9="mine"))
    async with editing(root, load=editor.session) as later:
        await later.sees(lambda: "Slowly" in later.text)
        said = [each.content.text for each in later.of_kind(schema.UserMessageChunk)]
        assert said == ["Change it", "More"] and later.diffs == made
        await later.sends("/undo")
        later.choices = ["cancel"]
        await later.sends("/undo")
        assert (root / "b.txt").exists()
        later.choices = ["merge"]
        await later.sends("/undo")

    assert later.asked[-1][1] == ["merge", "keep", "overwrite", "cancel"]
    assert (root / "a.txt").read_text() == numbered(9, line_9="mine")
    assert not (root / "b.txt").exists() and len(server.requests) == 3


async def test_images_links_modes_and_the_clients_mcp_servers(root, server):
    save(root, "my notes.txt", "buy tea\n")
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "PNG")
    script = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
    notes = schema.McpServerStdio(name="notes", command=sys.executable, args=[script], env=[])
    unsaved = schema.TextResourceContents(uri="file:///draft.py", text="x = 'unsaved'")
    server.script(Reply(calls=[call("notes__jot", path=str(root / "n"), text="hi")]), Reply("Ok."))
    async with editing(root, servers=[notes]) as editor:
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="all")
        await editor.sends(
            "/login fails, see",
            schema.ResourceContentBlock(name="notes", uri=(root / "my notes.txt").as_uri()),
            schema.EmbeddedResourceContentBlock(resource=unsaved),
            schema.ImageContentBlock(
                data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png"
            ),
        )
        with pytest.raises(acp.RequestError, match="the script ran out"):
            await editor.sends("again")

    sent = str(server.requests[0])
    assert all(each in sent for each in ("/login fails", "buy tea", "unsaved", "image/png;base64"))
    assert results(server.requests[1])[0].startswith("jotted") and editor.asked == []
    assert editor.diffs == [("n", None, "hi")]


async def test_an_editor_that_allows_everything_does_not_get_past_git(root, server):
    save(root, "a.txt", "one\n")
    git = "git -c user.name=me -c user.email=me@example.invalid"
    setting_up = f"git init -q && git add . && {git} commit -qm one && echo mine > a.txt"
    subprocess.run(f"{setting_up} && {git} stash -q", shell=True, cwd=root, check=True)
    server.script(Reply(calls=[call("shell", command="git stash pop")]), Reply("Done."))
    async with editing(root) as editor:
        editor.choices = ["once", "stop"]
        await editor.sends("Pop it")
        await editor.sends("/undo")

    assert editor.asked[-1][1][0] == "stop" and "stash" in editor.text
    assert (root / "a.txt").read_text() == "mine\n"
