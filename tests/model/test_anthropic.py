"""The Messages protocol, against a server that checks signatures and keeps a cache."""

import json

import pytest
from msgspec.structs import replace

from tests.model.talk import HELLO, READ, answer, ask, continued, failure, stream_of
from tests.support.model_server import Reply, call, refusal
from tui_agent.model.types import (
    AssistantMessage,
    Image,
    ModelError,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)

NEW, OLD = "claude-sonnet-5-6", "claude-haiku-4-5-20251001"
SYSTEM = "Be careful. " * 500


class Talk:
    """A conversation in which each reply thinks, then calls."""

    def __init__(self, server, model):
        self.server, self.model = server, model
        self.request = Request(SYSTEM, [HELLO], [READ])

    def step(self, calls=1):
        thought = f"thought {len(self.server.requests)}"
        self.server.respond = lambda _: Reply("Looking.", [call("read")] * calls, thought)
        finished = answer(self.model, self.request)
        self.change(messages=[*self.request.messages, *continued(finished)[1:]])
        return finished.usage

    def change(self, **changes):
        self.request = replace(self.request, **changes)

    def thoughts_sent(self):
        blocks = (b for message in self.server.requests[-1]["messages"] for b in message["content"])
        return [int(block["thinking"].split()[1]) for block in blocks if "thinking" in block]


@pytest.fixture
def claude(remote):
    return lambda model=NEW, **more: remote(protocol="anthropic", model=model, **more)


@pytest.fixture
def talk(server, claude):
    talk = Talk(server, claude())
    for _ in range(3):
        talk.step()
    return talk


def events(*blocks, stop="end_turn", **more):
    starts = (
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    )
    return stream_of(*starts, {"type": "message_delta", "delta": {"stop_reason": stop, **more}})


def test_it_is_the_presets_protocol(server, remote):
    server.script(Reply("ok"))

    ask(remote(provider="anthropic", api_key="a-key"))

    assert server.paths == ["/v1/messages"]
    assert server.headers[0]["Authorization"] == "Bearer a-key"


def test_thinking_goes_back_after_a_restart_and_after_an_undo(talk, claude):
    talk.model = claude()
    talk.step()
    assert talk.thoughts_sent() == [0, 1, 2]

    talk.change(messages=[*talk.request.messages[:3], UserMessage("Another way.")])
    talk.step()
    talk.step()
    assert talk.thoughts_sent() == [0, 4]


@pytest.mark.parametrize("change", ["compaction", "tools", "system", "model"])
def test_thinking_starts_anew_when_what_it_was_bound_to_changes(talk, claude, change):
    if change == "compaction":
        talk.change(messages=[UserMessage("So far: reading."), *talk.request.messages[3:]])
    elif change == "tools":
        talk.change(tools=[READ, ToolSpec("new", "From MCP.", {})])
    elif change == "system":
        talk.change(system="Other.")
    else:
        talk.model = claude("claude-opus-5-6")

    talk.step()
    assert talk.thoughts_sent() == []
    talk.step()
    assert talk.thoughts_sent() == [3]


def test_thinking_before_a_change_stays(talk, claude):
    first, talk.model = talk.model, claude("claude-opus-5-6")
    talk.step()
    talk.model = first
    talk.step()
    talk.step()
    assert talk.thoughts_sent() == [0, 1, 2, 4]

    messages = list(talk.request.messages)
    messages[4] = ToolMessage(messages[4].call_id, "[cleared]")
    talk.change(messages=messages)
    talk.step()
    assert talk.thoughts_sent() == [0, 1]


@pytest.mark.parametrize("model", [NEW, "an-alias"])
def test_a_refused_signature_costs_one_request_and_only_the_old_thinking(server, claude, model):
    talk = Talk(server, claude(model))
    talk.step()
    server.claude.account = "second"

    talk.step()
    talk.step()

    assert "Invalid `signature`" in server.violations.pop()
    assert (len(server.requests), talk.thoughts_sent()) == (4, [1])


def test_each_request_reads_all_of_the_one_before_even_after_many_calls(talk):
    before = talk.step(calls=15)

    after = talk.step()

    assert after.cached_tokens == before.input_tokens
    assert after.cached_tokens + after.cache_write_tokens == after.input_tokens


def test_a_summary_reads_the_cache_and_is_forced_only_if_words_fail(talk, server):
    before = talk.step()
    talk.change(may_call=False)
    server.script(Reply("A summary."), Reply(calls=[call("read")]), Reply("A summary."))

    assert answer(talk.model, talk.request).usage.cached_tokens == before.input_tokens
    with pytest.raises(ModelError) as caught:
        answer(talk.model, talk.request)
    assert caught.value.retry_after == 0
    assert answer(talk.model, talk.request).message.text == "A summary."
    assert server.requests[-1]["tool_choice"] == {"type": "none"}


SUMMARIZED = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "settings", "thinking", "effort"),
    [
        (NEW, {}, SUMMARIZED, None),
        (NEW, {"effort": "minimal"}, SUMMARIZED, {"effort": "low"}),
        (NEW, {"effort": "none"}, {"type": "disabled"}, None),
        (OLD, {}, {"type": "enabled", "budget_tokens": 10_000}, None),
        (
            OLD,
            {"effort": "max", "max_output_tokens": 4000},
            {"type": "enabled", "budget_tokens": 3000},
            None,
        ),
        (OLD, {"max_output_tokens": 1000}, None, None),
    ],
)
def test_thinking_is_on_in_each_models_way(server, claude, model, settings, thinking, effort):
    server.script(Reply("ok"))

    ask(claude(model, **settings))

    body = server.requests[0]
    assert (body.get("thinking"), body.get("output_config")) == (thinking, effort)
    assert ("interleaved" in server.headers[0].get("anthropic-beta", "")) == (model == OLD)


def test_a_model_that_cannot_think_or_write_much_is_asked_for_less(server, claude):
    server.script(
        refusal(400, "'small' does not support thinking."),
        refusal(400, "max_tokens: 32000 > 8192, which is the maximum allowed"),
        Reply("ok"),
    )

    ask(claude("small"))

    assert "thinking" not in server.requests[2] and server.requests[2]["max_tokens"] == 8192


def test_blocks_go_back_in_their_order_without_thinking_that_is_unsigned_or_last(server, claude):
    blocks = [
        {"type": "text", "text": "One."},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "é"}},
        {"type": "text", "text": "Two."},
    ]
    unsigned = {"type": "thinking", "thinking": "Hm"}
    server.script(events(unsigned, *blocks, unsigned | {"signature": "sig"}), Reply("ok"))

    ask(claude(), *continued(ask(claude())))

    assert server.requests[1]["messages"][1]["content"] == blocks


def test_any_history_is_made_sendable(server, claude):
    foreign = AssistantMessage("\n", "theirs", (ToolCall("functions.a:0", "a", "{"),))
    results = [ToolMessage("functions.a:0", ""), UserMessage("queued"), UserMessage(" ")]
    server.script(Reply("ok"))

    ask(claude(), foreign, *results, AssistantMessage("Half a"), AssistantMessage("reply"))

    roles = "".join(message["role"][0] for message in server.requests[0]["messages"])
    assert roles == "uauuauau" and not server.violations


@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn", "model_context_window_exceeded"])
def test_a_reply_that_stops_early_is_cut_off(server, claude, reason):
    server.script(events({"type": "text", "text": "Half"}, stop=reason))

    assert ask(claude()).cut_off


def test_a_refusal_is_final_and_an_overload_is_not(server, claude):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.script(
        events(stop="refusal", stop_details={"explanation": "No."}), stream_of(overloaded)
    )

    refused = failure(claude())

    assert "refusal. No" in str(refused) and not refused.retryable
    assert failure(claude()).retryable


def test_our_requests_fit_anthropics_own_types(talk, server, claude):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from pydantic import TypeAdapter

    picture = (Image("image/png", b"png"),)
    *history, result = talk.request.messages
    talk.change(messages=[*history, replace(result, images=picture), UserMessage("See", picture)])
    talk.step()
    for talk.model in (claude(effort="xhigh"), claude(effort="none"), claude(OLD), claude("other")):
        talk.step()
    talk.change(may_call=False)
    talk.step()
    adapter = TypeAdapter(MessageCreateParamsStreaming)

    def whole(value):
        """Validation of an `Iterable` field waits until it is read."""
        if isinstance(value, dict):
            return {key: whole(each) for key, each in value.items()}
        return value if isinstance(value, str | int) else [whole(each) for each in value]

    # Unknown fields are dropped, so a body that comes out whole has none.
    for body in server.requests:
        assert whole(adapter.validate_python(body)) == body
    wrong = json.loads(json.dumps(server.requests[2]).replace("tool_use_id", "call_id"))
    with pytest.raises(ValueError, match="tool_use_id"):
        whole(adapter.validate_python(wrong))
