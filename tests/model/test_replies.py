"""What holds for every protocol."""

import json
import subprocess
import sys
import threading

import pytest

from tests.model.talk import HELLO, READ, Remote, answer, ask, continued, deltas, failure, request
from tests.support.model_server import Call, ModelServer, Reply, call, raw_call, refusal
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import (
    AssistantMessage,
    CallDelta,
    Image,
    ImagesRefused,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolCall,
    ToolMessage,
    UserMessage,
    WireProtocol,
)


def test_a_reply_has_reasoning_text_calls_and_usage(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    calls = [call("read", path="a"), call("read", path="b")]
    server.script(Reply(chunks=["Let me ", "look."], reasoning="Two files.", calls=calls))

    finished = ask(remote(protocol=protocol))

    assert (finished.message.reasoning, finished.message.text) == ("Two files.", "Let me look.")
    assert [json.loads(made.arguments)["path"] for made in finished.message.calls] == ["a", "b"]
    assert finished.usage and finished.usage.input_tokens > 0
    assert not finished.cut_off


def test_deltas_arrive_before_the_reply_ends(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    hold = threading.Event()
    server.script(Reply("Hi", reasoning="Hm", hold=hold))
    stream = remote(protocol=protocol).stream(request(), Interrupt())

    assert [next(stream), next(stream)] == [ReasoningDelta("Hm"), TextDelta("Hi")]
    hold.set()
    assert len(list(stream)) == 1


def test_a_fast_stream_comes_in_fewer_deltas_than_tokens(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    tokens = [f"{number} " for number in range(3000)]
    server.script(Reply(chunks=tokens))

    texts = [d.text for d in deltas(remote(protocol=protocol)) if isinstance(d, TextDelta)]

    assert "".join(texts) == "".join(tokens)
    assert len(texts) < len(tokens)


@pytest.mark.parametrize("arguments", ['{"path": "conf', "{'path': 1}", "[1]", '{"a": "\\ud800"}'])
def test_broken_arguments_are_returned_as_written_but_not_sent_back(
    server: ModelServer, remote: Remote, protocol: WireProtocol, arguments: str
) -> None:
    model = remote(protocol=protocol)
    server.script(Reply(calls=[raw_call("read", arguments)]), Reply("ok"))

    finished = ask(model)
    ask(model, *continued(finished))

    assert finished.message.calls[0].arguments == arguments
    empty = '"input": {}' if protocol == "anthropic" else '"arguments": "{}"'
    assert empty in json.dumps(server.requests[1])


def test_a_call_cut_off_by_length_is_left_out(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    server.script(Reply(calls=[call("read", path="a"), call("shell", command="rm")], cut_off=True))

    finished = ask(remote(protocol=protocol))

    assert finished.cut_off
    assert [made.name for made in finished.message.calls] == ["read"]


def test_missing_and_repeated_call_ids_are_made_unique(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    model = remote(protocol=protocol)
    reply = Reply(calls=[Call("read", "{}", call_id) for call_id in ("", "", "same", "same")])
    server.script(reply, reply)

    first = ask(model)
    second = ask(model, *continued(first))

    ids = {made.id for made in first.message.calls + second.message.calls}
    assert len(ids) == 8 and all(ids)


def test_surrogates_from_the_server_are_joined_or_replaced(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    chunks = ["a\ud83d", "\ude00 \udc00 \u2028", "\ud83d"]
    server.script(Reply(chunks=chunks, reasoning="\ud800!", calls=[raw_call("read", "\udfff")]))

    message = ask(remote(protocol=protocol)).message

    assert message.text == "a😀 \ufffd \u2028\ufffd"
    assert (message.reasoning, message.calls[0].arguments) == ("\ufffd!", "\ufffd")


def test_an_undecodable_file_name_can_be_sent(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    server.script(Reply("ok"))

    ask(remote(protocol=protocol), UserMessage("caf\udce9.txt"))

    assert "caf\ufffd.txt" in json.dumps(server.requests[0], ensure_ascii=False)


def test_each_request_extends_the_one_before(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    server.script(Reply("é", [Call("read", "{", "")], "Hm"), Reply("ok"), Reply("ok"))
    history = continued(ask(remote(protocol=protocol)))

    ask(remote(protocol=protocol), *history)
    ask(remote(protocol=protocol), *history, AssistantMessage("ok"), UserMessage("\udce9"))

    marker = ', "cache_control": {"type": "ephemeral"}'
    bodies = (json.dumps(body).replace(marker, "") for body in server.requests)
    first, second, third = (body.removesuffix("]}") for body in bodies)
    assert second.startswith(first) and third.startswith(second)


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_user_messages_stay_apart_and_empty_replies_are_skipped(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    server.script(Reply("ok"))

    ask(remote(protocol=protocol), HELLO, AssistantMessage(reasoning="Hm"), UserMessage("more"))

    body = server.requests[0]
    assert (body.get("messages") or body["input"])[-2:] == [
        {"role": "user", "content": "hello"},
        {"role": "user", "content": "more"},
    ]


@pytest.mark.parametrize("change", ["model", "protocol", "base_url"])
def test_reasoning_goes_back_only_to_where_it_came_from(
    server: ModelServer, remote: Remote, protocol: WireProtocol, change: str
) -> None:
    server.script(Reply(calls=[call("read")], reasoning="private"), Reply("ok"), Reply("ok"))
    history = continued(ask(remote(protocol=protocol)))
    other = {
        "model": "another",
        "protocol": "chat" if protocol == "responses" else "responses",
        "base_url": server.url.replace("/v1", "/v2"),
    }

    ask(remote(protocol=protocol), *history)
    ask(remote(**{"protocol": protocol, change: other[change]}), *history)

    assert "private" in json.dumps(server.requests[1])
    assert "private" not in json.dumps(server.requests[2])


def test_a_calls_arguments_show_as_they_arrive(server, remote, protocol):
    calls = [call("write", path="a"), call("read", path="b")]
    server.script(Reply(calls=calls))

    shown = [each for each in deltas(remote(protocol=protocol)) if isinstance(each, CallDelta)]

    assert shown == [CallDelta(at, made.name, made.arguments) for at, made in enumerate(calls)]


@pytest.mark.parametrize(
    ("text", "is_malformed"),
    [
        ('Let me look. <tool_call>{"name": "read"}</tool_call>', True),
        ("<tool_call>\n<function=read>\n<parameter=path>a", True),
        ('[TOOL_CALLS]read{"path": "a"}', True),
        ("The parser looks for a <tool_call> tag.", False),
        ('It writes `<tool_call>{"name": "x"}`, or:\n```\n<tool_call>\n{}\n```', False),
    ],
)
def test_a_call_written_as_text_is_malformed(server, remote, protocol, text, is_malformed):
    server.script(Reply(text))

    assert bool(ask(remote(protocol=protocol)).malformed) == is_malformed


def test_tagged_reasoning_does_not_go_back_as_text(server, remote, protocol):
    model = remote(protocol=protocol)
    server.script(Reply("<think>private</think>Looking.", [call("read")]), Reply("ok"))

    ask(model, *continued(ask(model)))

    sent = json.dumps(server.requests[1])
    assert "Looking." in sent and "private" not in sent


def test_asking_for_text_keeps_the_tools_and_yields_no_call(server, remote, protocol):
    model = remote(protocol=protocol)
    server.script(Reply("ok"), Reply(calls=[call("read")]))
    ask(model)

    finished = answer(model, Request("Be brief.", [HELLO], [READ], may_call=False))

    usual, text_only = server.requests
    assert text_only.pop("tool_choice") in ("none", {"type": "none"})
    assert text_only == usual
    assert finished.malformed and not finished.message.calls


def test_the_output_limit_and_extra_fields_are_sent(server, remote, protocol):
    extra = {"top_k": 20, "stream_options": {"extra": 1}}
    server.script(Reply("ok"))

    ask(remote(protocol=protocol, max_output_tokens=999, extra_body=extra))

    body = server.requests[0]
    assert body["max_output_tokens" if protocol == "responses" else "max_tokens"] == 999
    assert (body["top_k"], body["stream_options"]["extra"]) == (20, 1)
    assert ("include_usage" in body["stream_options"]) == (protocol == "chat")


PICTURE = (Image("image/png", b"\x89PNG"),)
WITH_PICTURES = (
    UserMessage("", PICTURE),
    AssistantMessage(calls=(ToolCall("a", "read", "{}"), ToolCall("b", "read", "{}"))),
    ToolMessage("a", "a.png", PICTURE),
    ToolMessage("b", "b.png", PICTURE),
)


def test_images_go_with_user_messages_and_results(server, remote, protocol):
    server.script(Reply("ok"))

    ask(remote(protocol=protocol), *WITH_PICTURES)

    url = "data:image/png;base64,iVBORw=="
    source = {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}
    part = {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
        "anthropic": {"type": "image", "source": source},
    }[protocol]
    assert json.dumps(server.requests[0]).count(json.dumps(part).removesuffix("}")) == 3


@pytest.mark.parametrize(
    "reply",
    [
        refusal(500, "image input is not supported - hint: you may need to provide the mmproj"),
        refusal(404, "No endpoints found that support image input"),
        refusal(400, "this model does not support image input"),
        refusal(400, "messages[1]: unknown variant `image_url`, expected `text`"),
        refusal(400, "scripted is not a multimodal model"),
    ],
)
def test_a_server_may_refuse_images(server, remote, reply):
    server.script(reply, reply)

    assert isinstance(failure(remote(), *WITH_PICTURES), ImagesRefused)
    assert not isinstance(failure(remote()), ImagesRefused)


def test_a_changed_history_is_sent_as_a_new_model_would_send_it(server, remote, protocol):
    model = remote(protocol=protocol)
    server.respond = lambda _: Reply("ok")
    long = [HELLO, AssistantMessage("one"), UserMessage("two"), AssistantMessage("three"), HELLO]

    for history in (long, long[:3], [*long[:2], UserMessage("other"), *long[3:]], long):
        ask(model, *history)
        ask(remote(protocol=protocol), *history)
        assert server.requests[-1] == server.requests[-2]


def test_one_connection_serves_every_request(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    model = remote(protocol=protocol)
    server.respond = lambda _: Reply("ok")

    for _ in range(5):
        ask(model)

    assert len(server.connections) == 1


def test_warming_up_sends_nothing(server: ModelServer, remote: Remote) -> None:
    remote().warm_up()
    remote(base_url="not a URL").warm_up()

    assert not server.connections


def test_openai_is_imported_on_first_use_only() -> None:
    script = """
import sys
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Endpoint

model = RemoteModel(Endpoint("http://127.0.0.1/v1", "any"))
model.close()
assert not {"openai", "httpx2", "httpcore2", "anthropic"} & sys.modules.keys()
model.warm_up()
assert "openai" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
