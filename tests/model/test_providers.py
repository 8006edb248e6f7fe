"""Each hosted provider's habits, played by the scripted server."""

import re

import pytest

from tests.model.talk import (
    HELLO,
    Remote,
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
    server.script(unverified, unverified)

    assert failure(model).retryable
    assert not failure(model).retryable
    assert "reasoning" in server.requests[0] and "reasoning" not in server.requests[1]


def test_azure_chunks_may_lack_choices_or_a_delta(server: ModelServer, remote: Remote) -> None:
    filtered = {"choices": [{"index": 0, "content_filter_results": {}}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    server.script(stream_of({"choices": []}, chunk(content="Hi"), filtered, chunk("stop"), usage))

    finished = ask(remote(provider="azure", base_url=server.url.replace("/v1", "/openai/v1/")))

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
    sent = sent_back(server, remote(provider="anthropic"), FOREIGN_REPLY)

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
    assert body.keys() == {"model", "stream", "tools", "messages"}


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

    assert failure(model).retry_after == 0
    ask(model)

    assert "stream_options" not in server.requests[1]
