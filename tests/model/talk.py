"""Shorthand for talking to the scripted server."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import pytest

from tests.support.model_server import MODEL, ModelServer, Reply, sse
from tui_agent.interrupt import Interrupt
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import (
    AssistantMessage,
    Delta,
    Endpoint,
    Finished,
    Json,
    Message,
    ModelError,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

HELLO = UserMessage("hello")
READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {}})
CAPTURES = Path(__file__).parent / "streams"


class Remote:
    """Makes models that point at the server, and closes them."""

    def __init__(self, server: ModelServer) -> None:
        self._endpoint = Endpoint(server.url, MODEL)
        self._made: list[RemoteModel] = []

    def __call__(self, **changes: Any) -> RemoteModel:
        self._made.append(RemoteModel(replace(self._endpoint, **changes)))
        return self._made[-1]

    def close(self) -> None:
        for model in self._made:
            model.close()


def request(*messages: Message) -> Request:
    return Request("Be brief.", messages or [HELLO], [READ])


def deltas(model: RemoteModel, *messages: Message) -> list[Delta]:
    return list(model.stream(request(*messages), Interrupt()))


def answer(model: RemoteModel, asked: Request) -> Finished:
    *_, last = model.stream(asked, Interrupt())
    assert isinstance(last, Finished)
    return last


def ask(model: RemoteModel, *messages: Message) -> Finished:
    return answer(model, request(*messages))


def failure(model: RemoteModel, *messages: Message) -> ModelError:
    with pytest.raises(ModelError) as caught:
        ask(model, *messages)
    assert "\n" not in str(caught.value)
    return caught.value


def continued(finished: Finished) -> list[Message]:
    """The conversation after this reply was stored, loaded again, and its calls answered."""
    message = msgspec.json.decode(msgspec.json.encode(finished.message), type=AssistantMessage)
    return [HELLO, message, *(ToolMessage(call.id, "ok") for call in message.calls)]


def sent_back(server: ModelServer, model: RemoteModel, finished: Finished) -> Json:
    """A reply as the next Chat Completions request carries it."""
    server.script(Reply("ok"))
    ask(model, *continued(finished))
    message: Json = server.requests[-1]["messages"][2]
    return message


def chunk(finish: str | None = None, **delta: object) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call_chunk(name: str | None, arguments: object, **fields: object) -> Json:
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def stream_of(*events: object) -> Reply:
    return Reply(raw=sse(*events))


def captured(name: str) -> bytes:
    return (CAPTURES / f"llamacpp-{name}").read_bytes()
