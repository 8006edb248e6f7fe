"""Each screen outside the review panes, at the smallest size."""

import re
import threading

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.screens import until_snapshot
from tui_agent.execution.sandbox.sandbox import Sandbox

REPLY = """\
## Plan

Raise the **timeout** in `client.py`:

| Setting | Was | Now |
|---|---|---|
| TIMEOUT | 5 | 30 |

```python
TIMEOUT = 30
```
"""
EDIT = call("edit", path="client.py", old_string="5", new_string="30")


async def first_run(user, server):
    await user.sees("No model is set")


async def conversation(user, server):
    server.script(
        Reply(REPLY, [EDIT], reasoning="It is in client.py."),
        Reply("Testing", hold=threading.Event()),
    )
    await user.sends("Raise the timeout")
    await user.sees("Testing")
    await user.sees("+ TIMEOUT = 30")
    await user.sends("Also note it in the changelog")
    await user.sees("1 message queued")


async def command_question(user, server):
    server.script(Reply("I'll run the tests.", [call("shell", command="pytest -q tests/net")]))
    await user.sends("/approve edits")
    await user.sends("Test it")
    await user.sees("^Y allow once")


async def edit_question(user, server):
    server.script(Reply(calls=[EDIT]))
    await user.sends("/approve ask")
    await user.sends("Raise the timeout")
    await user.sees("+ TIMEOUT = 30")


async def completions(user, server):
    await user.types("/re")
    await user.sees(lambda: "/retry" in user.screen and "/export" not in user.screen)


async def palette(user, server):
    await user.presses("ctrl+p")
    await user.sees("Enter choose")


async def help(user, server):
    await user.presses("f1")
    await user.sees("Esc close")


async def setup(user, server):
    await user.sends("/setup")
    await user.sees("Enter choose")


async def setup_url(user, server):
    await setup(user, server)
    await user.sends("ollama")
    await user.sees("Enter continue")


async def resume(user, server):
    server.script(Reply("Done."))
    await user.sends("Raise the timeout")
    await user.sees("Done.")
    await user.waits_for_the_agent()
    await user.sends("/resume")
    await user.sees("Enter choose")


SCREENS = [
    first_run,
    conversation,
    command_question,
    edit_question,
    completions,
    palette,
    help,
    setup,
    setup_url,
    resume,
]


def steady(text):
    """Without what the clock, the prompt's length or the scratch folder's name changes."""
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "yyyy-mm-dd hh:mm", text)
    text = re.sub("[⠀-⣿]", "*", text)
    text = re.sub(r" +\d+\.\d s$", "", text, flags=re.MULTILINE)
    text = re.sub(r" \d+ s |· [\d.]+k (tokens|in context) ", " ", text)
    return re.sub(
        r"^─.*approve: .*",
        lambda line: re.sub("[─ ]+", " ", line[0]).strip(),
        text,
        flags=re.MULTILINE,
    )


@pytest.mark.parametrize("reach", SCREENS)
async def test_screen(open_app, server, root, reach, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.setattr(Sandbox, "problem", "This test has none.")
    save(root, "client.py", "import urllib\n\nTIMEOUT = 5\n")
    async with open_app(size=(80, 24), model="" if reach is first_run else "scripted") as user:
        await user.sees("Instructions")
        await reach(user, server)
        await until_snapshot(user.pilot, f"app-{reach.__name__}", steady)
