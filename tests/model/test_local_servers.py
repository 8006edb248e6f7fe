"""Each local server's habits. The llama.cpp streams were captured from a real one."""

import json

import pytest

from tests.model.talk import (
    Remote,
    ask,
    call_chunk,
    captured,
    chunk,
    failure,
    sent_back,
    stream_of,
)
from tests.support.model_server import ModelServer, Reply
from tui_agent.model.types import ContextOverflow, ToolCall, Usage


def test_llamacpp_text(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(raw=captured("chat-text.sse")))

    finished = ask(remote())

    assert finished.message.text.startswith("Done. DEBUG is")
    assert finished.usage == Usage(721, 13)


def test_llamacpp_tool_call(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(raw=captured("chat-tool-call.sse")))

    (made,) = ask(remote()).message.calls

    assert (made.id, made.name) == ("S1mej9l5SwTNXdv7T9uqQOyQA5wRdhaU", "edit")
    assert json.loads(made.arguments).keys() == {"path", "old", "new"}


def test_llamacpp_tool_call_cut_by_length(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(raw=captured("chat-tool-call-cut-by-length.sse")))

    finished = ask(remote())

    assert finished.cut_off and not finished.message.calls


def test_llamacpp_responses_tool_call(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(raw=captured("responses-tool-call.sse")))

    finished = ask(remote(protocol="responses"))

    call_id = "fc_m1zOYTrbNI2ATA1wuE4oAzeCjwpilBP6"
    assert finished.message.calls == (ToolCall(call_id, "read", '{"path": "config.py"}'),)
    assert finished.usage == Usage(577, 31, cached_tokens=576)


def test_llamacpp_overflow(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(status=400, body=captured("error-400-context-overflow.json")))

    error = failure(remote())

    assert isinstance(error, ContextOverflow) and error.window == 4096


def test_llamacpp_server_error(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(status=500, body=captured("error-500-bad-arguments-in-history.json")))

    assert "Failed to parse tool call arguments" in str(failure(remote()))


def test_ollama_gives_every_call_index_zero(server: ModelServer, remote: Remote) -> None:
    first = call_chunk("read", '{"path":"a"}', index=0, id="one")
    second = call_chunk("read", {"path": "b"}, index=0, id="two")
    server.script(stream_of(first, second, chunk("tool_calls")))

    assert ask(remote(provider="ollama")).message.calls == (
        ToolCall("one", "read", '{"path":"a"}'),
        ToolCall("two", "read", '{"path":"b"}'),
    )


def test_a_name_and_id_repeated_in_every_piece_make_one_call(
    server: ModelServer, remote: Remote
) -> None:
    pieces = [call_chunk("read", piece, index=0, id="one") for piece in ('{"a":{}', "}", "")]
    server.script(stream_of(*pieces, chunk("tool_calls")))

    assert ask(remote()).message.calls == (ToolCall("one", "read", '{"a":{}}'),)


@pytest.mark.parametrize(("arguments", "is_cut"), [('{"path": "co', True), ("{path: 1}", False)])
def test_vllm_can_call_a_cut_off_call_finished(
    server: ModelServer, remote: Remote, arguments: str, is_cut: bool
) -> None:
    server.script(stream_of(call_chunk("read", arguments, index=0, id="a"), chunk("tool_calls")))

    finished = ask(remote(provider="vllm"))

    assert finished.cut_off == is_cut
    assert len(finished.message.calls) == (0 if is_cut else 1)


def test_vllm_reasoning_has_its_own_field(server: ModelServer, remote: Remote) -> None:
    model = remote(provider="vllm")
    server.script(stream_of(chunk(reasoning="Hm"), call_chunk("read", "", id="a"), chunk("stop")))

    finished = ask(model)

    assert finished.message.calls == (ToolCall("a", "read", "{}"),)
    assert finished.message.reasoning == sent_back(server, model, finished)["reasoning"] == "Hm"


@pytest.mark.parametrize("as_stream", [True, False])
def test_lm_studio_overflows_inside_a_200(
    server: ModelServer, remote: Remote, as_stream: bool
) -> None:
    report = {"error": "The model is loaded with context length of only 32768 tokens."}
    server.script(stream_of(report) if as_stream else Reply(body=report))

    error = failure(remote(provider="lmstudio"))

    assert isinstance(error, ContextOverflow) and error.window == 32768
