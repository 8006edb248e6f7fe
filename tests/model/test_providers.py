"""Each hosted provider's habits, played by the scripted server."""

import re

import pytest

from tests.model.talk import (
    HELLO,
    Remote,
    answer,
    ask,
    call_chunk,
    chunk,
    continued,
    failure,
    sent_back,
    stream_of,
)
from tests.support.model_server import ModelServer, Reply, call, refusal
from tui_agent.model.presets import GENERIC, PRESETS, preset_for
from tui_agent.model.types import (
    AssistantMessage,
    Endpoint,
    Finished,
    ModelError,
    Request,
    ToolCall,
    Usage,
    UserMessage,
)

FOREIGN_REPLY = Finished(AssistantMessage("", "theirs", (ToolCall("functions.a:0", "a", "{}"),)))


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_found_by_name_and_by_url(name: str) -> None:
    url = PRESETS[name].base_url or "https://mine.openai.azure.com/openai/v1/"

    assert preset_for(Endpoint(url, "any")) is PRESETS[name]
    assert preset_for(Endpoint("http://gateway.test", "any", provider=name)) is PRESETS[name]


@pytest.mark.parametrize("url", ["https://api.openai.com.example.test/v1", "http://[", ""])
def test_other_urls_get_chat_completions(url: str) -> None:
    assert preset_for(Endpoint(url, "any")) is GENERIC
    assert GENERIC.protocol == "chat"


def test_openai_stores_nothing_and_gets_its_sealed_reasoning_back(
    server: ModelServer, remote: Remote
) -> None:
    model = remote(provider="openai")
    server.script(Reply(calls=[call("read")], reasoning="Hm"), Reply("ok"))

    ask(model, *continued(ask(model)))

    body = server.requests[1]
    assert server.paths[1] == "/v1/responses"
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["input"][1] == {
        "type": "reasoning",
        "summary": [{"type": "summary_text", "text": "Hm"}],
        "encrypted_content": "sealed",
    }


def test_openai_is_not_asked_again_for_summaries_it_refused(
    server: ModelServer, remote: Remote
) -> None:
    model = remote(provider="openai")
    unverified = refusal(400, "Your organization must be verified.", param="reasoning.summary")
    server.script(unverified, Reply("ok"), unverified)

    ask(model)

    assert not failure(model).retryable
    assert [body["reasoning"] for body in server.requests] == [
        {"effort": "medium", "summary": "auto"},
        {"effort": "medium"},
        {"effort": "medium"},
    ]


@pytest.mark.parametrize(
    ("provider", "name", "effort", "field", "sent"),
    [
        ("openai", "gpt-5.4", None, "reasoning", {"effort": "medium", "summary": "auto"}),
        ("openai", "gpt-5.4", "none", "reasoning", {"effort": "none"}),
        ("openai", "gpt-5.2-pro", None, "reasoning", {"summary": "auto"}),
        ("openai", "gpt-4.1", "high", "reasoning", None),
        ("openrouter", "any", None, "reasoning", {"enabled": True}),
        ("openrouter", "any", "low", "reasoning", {"effort": "low"}),
        (None, "gpt-5.1", None, "reasoning_effort", "medium"),
        (None, "qwen", None, "reasoning_effort", None),
        (None, "qwen", "high", "reasoning_effort", "high"),
    ],
)
def test_reasoning_is_on_unless_turned_off(server, remote, provider, name, effort, field, sent):
    server.script(stream_of())

    failure(remote(provider=provider, model=name, effort=effort))

    assert server.requests[0].get(field) == sent


def test_a_refused_effort_gives_way_only_if_it_was_ours(server, remote):
    refused = refusal(400, "Function tools with reasoning_effort are not supported.")
    server.script(refused, Reply("ok"), refused)

    ask(remote(model="gpt-5.4"))

    assert "reasoning_effort" not in server.requests[1]
    assert "Choose another effort" in str(failure(remote(model="gpt-5.4", effort="max")))


@pytest.mark.parametrize(
    ("endpoint", "fields"),
    [
        ({"provider": "openai"}, {"prompt_cache_key": "talk"}),
        ({"provider": "openai", "protocol": "chat"}, {"prompt_cache_key": "talk"}),
        ({"provider": "openrouter"}, {"session_id": "talk"}),
        (
            {"provider": "openrouter", "model": "anthropic/claude-sonnet-4.5"},
            {"session_id": "talk", "cache_control": {"type": "ephemeral"}},
        ),
        ({"provider": "mistral"}, {}),
    ],
)
def test_caching_is_asked_for_in_each_providers_way(server, remote, endpoint, fields):
    server.script(stream_of())

    with pytest.raises(ModelError):
        answer(remote(**endpoint), Request("", [HELLO], cache_key="talk"))

    body = server.requests[0]
    assert {name: body[name] for name in body if "cache" in name or "session" in name} == fields


def test_two_message_items_stay_apart_each_with_its_phase(server, remote):
    model = remote(provider="openai")
    said = [("Looking.", "commentary"), ("Found it.", "final_answer")]
    events = []
    for text, phase in said:
        item = {"type": "message", "phase": phase, "content": [{"text": text}]}
        events.append({"type": "response.output_text.delta", "delta": text})
        events.append({"type": "response.output_item.done", "item": item})
    server.script(stream_of(*events, {"type": "response.completed", "response": {}}), Reply("ok"))

    finished = ask(model)
    ask(model, *continued(finished), HELLO)

    assert finished.message.text == "Looking.\n\nFound it."
    assert [(each["content"], each["phase"]) for each in server.requests[1]["input"][1:3]] == said


def test_a_refusal_is_shown(server, remote):
    server.script(stream_of(chunk(content=None, refusal="I cannot."), chunk("stop")))

    assert ask(remote()).message.text == "I cannot."


def test_a_call_that_the_server_could_not_parse_is_malformed(server, remote):
    server.script(stream_of(chunk("function_call_filter: MALFORMED_FUNCTION_CALL")))

    assert ask(remote()).malformed


def test_azure_gets_responses_whatever_the_deployment_is_called(server, remote):
    server.script(Reply("ok"))

    ask(remote(provider="azure", base_url=server.url.replace("/v1", "/openai/v1/")))

    assert server.paths == ["/openai/v1/responses"]
    assert server.requests[0]["reasoning"]["effort"] == "medium"


def test_azure_chunks_may_lack_choices_or_a_delta(server: ModelServer, remote: Remote) -> None:
    filtered = {"choices": [{"index": 0, "content_filter_results": {}}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    server.script(stream_of({"choices": []}, chunk(content="Hi"), filtered, chunk("stop"), usage))

    url = server.url.replace("/v1", "/openai/v1/")
    finished = ask(remote(provider="azure", base_url=url, protocol="chat"))

    assert finished == Finished(AssistantMessage("Hi"), Usage(7, 2))
    assert server.paths == ["/openai/v1/chat/completions"]
    assert server.requests[0]["stream_options"] == {"include_usage": True}


def test_openrouter_can_fail_inside_a_200(server: ModelServer, remote: Remote) -> None:
    error = {"code": 502, "message": "Provider error", "metadata": {"raw": "overloaded"}}
    server.script(stream_of(chunk(content="Hi"), {"error": error, **chunk("error")}))

    failed = failure(remote(provider="openrouter"))

    assert failed.retryable and "overloaded" in str(failed)


def test_openrouter_reasoning_details_go_back_merged(server: ModelServer, remote: Remote) -> None:
    model = remote(provider="openrouter")
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    server.script(
        stream_of(
            chunk(reasoning="Let ", reasoning_details=[{**text, "text": "Let ", "signature": ""}]),
            chunk(reasoning="me", reasoning_details=[{**text, "text": "me"}]),
            chunk(reasoning_details=[{**text, "signature": "sig"}, sealed, sealed]),
            call_chunk("read", "{}", index=0, id="a"),
            chunk("tool_calls"),
        )
    )

    finished = ask(model)

    assert finished.message.reasoning == "Let me"
    merged = {**text, "text": "Let me", "signature": "sig"}
    assert sent_back(server, model, finished)["reasoning_details"] == [merged, sealed, sealed]


@pytest.mark.parametrize("provider", ["deepseek", "kimi", None])
def test_reasoning_content_goes_back_with_tool_calls(
    server: ModelServer, remote: Remote, provider: str | None
) -> None:
    model = remote(provider=provider)
    server.script(Reply(calls=[call("read")], reasoning="Hm"))

    assert sent_back(server, model, ask(model))["reasoning_content"] == "Hm"


def test_deepseek_gets_a_blank_for_another_models_reasoning(
    server: ModelServer, remote: Remote
) -> None:
    assert sent_back(server, remote(provider="deepseek"), FOREIGN_REPLY)["reasoning_content"] == " "


def test_gemini_calls_lack_an_index_and_carry_a_signature(
    server: ModelServer, remote: Remote
) -> None:
    model = remote(provider="gemini")
    extra = {"google": {"thought_signature": "sig"}}
    server.script(
        stream_of(
            call_chunk("read", '{"path": "a"}', id="", extra_content=extra),
            call_chunk("read", '{"path": ', id=""),
            call_chunk(None, '"b"}'),
            chunk("stop"),
        )
    )

    finished = ask(model)

    assert [made.arguments for made in finished.message.calls] == ['{"path": "a"}', '{"path": "b"}']
    calls = sent_back(server, model, finished)["tool_calls"]
    assert [made.get("extra_content") for made in calls] == [extra, None]


def test_gemini_is_told_that_another_models_call_is_unsigned(
    server: ModelServer, remote: Remote
) -> None:
    sent = sent_back(server, remote(provider="gemini"), FOREIGN_REPLY)

    assert "skip" in sent["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


def test_gemini_errors_can_be_arrays(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(status=400, body=[{"error": {"message": "API key not valid."}}]))

    message = str(failure(remote(provider="gemini", api_key="a-wrong-key")))

    assert "API key not valid" in message and "GEMINI_API_KEY" in message


def test_anthropic_takes_plain_chat_completions(server: ModelServer, remote: Remote) -> None:
    sent = sent_back(server, remote(provider="anthropic", protocol="chat"), FOREIGN_REPLY)

    assert sent.keys() == {"role", "content", "tool_calls"}
    assert re.fullmatch(r"[\w-]+", sent["tool_calls"][0]["id"])


def test_mistral_gets_short_ids_known_fields_and_no_user_after_a_tool(
    server: ModelServer, remote: Remote
) -> None:
    server.script(Reply("ok"))

    ask(remote(provider="mistral"), *continued(FOREIGN_REPLY), UserMessage("queued"), HELLO)

    body = server.requests[0]
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user", "user"]
    assert re.fullmatch(r"[A-Za-z0-9]{9}", body["messages"][3]["tool_call_id"])
    assert body.keys() == {"model", "stream", "max_tokens", "tools", "messages"}


def test_mistral_content_can_be_a_list(server: ModelServer, remote: Remote) -> None:
    model = remote(provider="mistral")
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "Hi"},
    ]
    server.script(stream_of(chunk(content=parts), chunk("stop")))

    finished = ask(model)

    assert (finished.message.reasoning, finished.message.text) == ("Hm", "Hi")
    assert sent_back(server, model, finished)["content"] == parts


def test_any_server_may_refuse_stream_options(server: ModelServer, remote: Remote) -> None:
    model = remote()
    detail = [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]
    server.script(Reply(status=422, body={"detail": detail}), Reply("ok"))

    ask(model)

    assert "stream_options" not in server.requests[1]
