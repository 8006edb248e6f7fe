"""A scripted model and a scratch project, for trying the real tools without a key."""

import json
import os
import re
import shutil
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

from tui_agent.agent.queue import MessageQueue
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import AssistantMessage, Delta, Finished, Request, TextDelta, ToolCall

NAME = "scripted demo model"
CLIENT = "net/client.py"
FILES = {
    CLIENT: '''"""A small HTTP client."""

import urllib.request

TIMEOUT = 5
RETRIES = 3


def fetch(url: str) -> bytes:
    """Try a few times before giving up."""
    for attempt in range(RETRIES):
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
                return response.read()
        except TimeoutError:
            if attempt == RETRIES - 1:
                raise
''',
    "check.py": """from net.client import fetch

assert fetch("data:,hello") == b"hello", "fetch returned nothing"
""",
    "CHANGELOG.md": "# Changelog\n\n- Retry requests that time out.\n",
}
_TEST = """from net import client


def test_slow_servers_get_half_a_minute():
    assert client.TIMEOUT == 30
"""
_SLIP = "range(TIMEOUT, RETRIES)"  # for the bisect to find
_WORD_SECONDS = 0.02
_PATIENCE_SECONDS = 60


def _call(name: str, **arguments: str) -> ToolCall:
    return ToolCall(f"demo{os.urandom(4).hex()}", name, json.dumps(arguments))


def _script() -> list[AssistantMessage]:
    entry = "- Retry requests that time out.\n"
    return [
        AssistantMessage(
            "I'll read `net/client.py` first.\n\nYou can **keep typing while I work**. "
            "I'll go on as soon as a message of yours is in the queue.",
            calls=(_call("read", path=CLIENT),),
        ),
        AssistantMessage(
            "Now I'll raise the timeout, add a test and note it in the changelog.",
            calls=(
                _call("edit", path=CLIENT, old_string="TIMEOUT = 5", new_string="TIMEOUT = 30"),
                _call("write", path="tests/test_client.py", content=_TEST),
                _call("edit", path=CLIENT, old_string="range(RETRIES)", new_string=_SLIP),
                _call(
                    "edit",
                    path="CHANGELOG.md",
                    old_string=entry,
                    new_string=f"{entry}- Wait 30 s, not 5.\n",
                ),
            ),
        ),
        AssistantMessage(
            "Done. The timeout is now **30 seconds**, with a test and a changelog entry."
        ),
    ]


def check_command() -> str:
    """It passes before the scripted turn, and fails after it."""
    python = "python3" if os.name == "posix" and shutil.which("python3") else f'"{sys.executable}"'
    return f"{python} -B check.py"


def make_project(root: Path) -> None:
    for path, text in FILES.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


class DemoModel:
    name = NAME

    def __init__(self, queue: MessageQueue) -> None:
        self._queue = queue

    def context_window(self) -> int:
        return 128_000

    def stream(self, request: Request, interrupt: Interrupt) -> Generator[Delta, None, None]:
        step = sum(
            isinstance(each, AssistantMessage) and bool(each.calls) for each in request.messages
        )
        script = _script()
        reply = script[min(step, len(script) - 1)]
        if any(
            isinstance(each, AssistantMessage) and each.text == script[-1].text
            for each in request.messages
        ):
            reply = AssistantMessage(
                "That is the end of my script. A real model would answer here."
            )
        yield from _spoken(reply.text, interrupt)
        if step == 0:
            for _ in range(int(_PATIENCE_SECONDS / _WORD_SECONDS)):
                if len(self._queue):
                    interrupt.sleep(1)  # long enough to see it wait
                    break
                interrupt.sleep(_WORD_SECONDS)
        yield Finished(reply)


def _spoken(text: str, interrupt: Interrupt) -> Iterator[TextDelta]:
    for word in re.findall(r"\S+\s*", text):
        interrupt.sleep(_WORD_SECONDS)
        yield TextDelta(word)
