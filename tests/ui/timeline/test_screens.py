"""Each screen, as text."""

import pytest

from tests.support.screens import assert_snapshot
from tests.support.timeline import NARROW, WIDE, reviewing
from tui_agent.session import take_back

CLIENT = '''"""A small HTTP client."""

import time


class Client:
    timeout = 5
    retries = 0

    def __init__(self, url):
        self.url = url

    def get(self, path):
        return self.send("GET", path)

    def close(self):
        self.socket.close()
'''


@pytest.fixture
def story(project):
    project.save("net/client.py", CLIENT)
    project.save("README.md", "# Client\n")
    project.turn("add retries")
    project.edit("net/client.py", "retries = 0", "retries = 3")
    project.turn("rename Client to Session")
    project.edit("net/client.py", "class Client", "class Session")
    project.undo.undo()
    project.turn("raise the timeout and add a test")
    project.edit("net/client.py", "timeout = 5", "timeout = 30")
    project.write("test_net.py", "def test_timeout():\n    assert Client.timeout == 30\n")
    project.shell("echo ok >> README.md; mkdir node_modules")
    project.save("net/client.py", project.text("net/client.py").replace("socket", "connection"))
    return project


async def timeline(user):
    await user.opens_timeline()
    await user.sees("changed since")
    await user.presses("down")
    await user.sees("turn 3, edit: net/client.py")


async def preview(user):
    user.review.take_back(take_back.revert(3))
    await user.sees("Enter apply")
    await user.presses("down")
    await user.sees("timeout = 5")


async def conflict(user):
    user.review.take_back(take_back.revert(3, ["net/client.py"]))
    await user.follows_hint("Enter apply", "enter")
    await user.sees("Result: merge")


async def overlap(user):
    project = user.app.project
    project.save("net/client.py", project.text("net/client.py").replace("30", "60"))
    project.save("README.md", b"\0binary now")
    user.review.take_back(take_back.undo())
    await user.follows_hint("] next file", "]")
    await user.sees("Result: hunk by hunk")


async def hunk_by_hunk(user):
    await overlap(user)
    await user.presses("enter")
    await user.follows_hint("Overlap 1 of 1", "down")
    await user.sees("Result: take back")


async def rewind(user):
    user.review.rewind()
    await user.sees("Enter rewind")


SCREENS = [timeline, preview, conflict, overlap, hunk_by_hunk, rewind]


@pytest.mark.parametrize(
    ("reach", "size"),
    [*((reach, NARROW) for reach in SCREENS), (timeline, WIDE)],
    ids=lambda value: getattr(value, "__name__", None),
)
async def test_screen(story, reach, size):
    async with reviewing(story, size) as user:
        await reach(user)
        await user.settles()
        assert_snapshot(f"review-{reach.__name__.replace('_', '-')}-{size[0]}", user.screen)
