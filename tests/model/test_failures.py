import socket

import pytest

from tests.model.talk import Remote, ask, chunk, failure, request, stream_of
from tests.support.model_server import ModelServer, Reply, call, refusal, sse
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import ContextOverflow, ModelError, TextDelta, WireProtocol


@pytest.mark.parametrize(
    ("reply", "words", "retryable"),
    [
        (refusal(401, "Unauthorized"), "needs an API key", False),
        (refusal(404, "The model `scripted` does not exist"), "no model 'scripted'", False),
        (Reply(status=404, body=b"<h1>Not\nFound</h1>"), "Check the base URL", False),
        (refusal(429, "Slow down"), "Rate limited", True),
        (refusal(429, "Quota", code="insufficient_quota"), "out of credit", False),
        (refusal(400, "Bad \x1b[2J\ud800 tool"), "HTTP 400 (Bad [2J\ufffd tool)", False),
        (Reply(status=503, body=b""), "HTTP 503", True),
        (Reply("Hi", [call("read")], drop=True), "dropped", True),
        (Reply(raw=b""), "without finishing", True),
        (Reply(raw=b'data: {"cho'), "without finishing", True),
        (Reply(raw=b"data: [DONE]\n\n"), "without finishing", True),
        (Reply(raw=b"data: {oops}\n\n"), "unreadable", True),
        (Reply(raw=b"data: 3\n\n"), "unreadable", True),
        (stream_of({"error": {"message": "Overloaded"}}), "Overloaded", True),
        (Reply(body=b"<html>Welcome</html>"), "Check the base URL", False),
    ],
)
def test_one_attempt_ends_in_one_clear_line(
    server: ModelServer,
    remote: Remote,
    protocol: WireProtocol,
    reply: Reply,
    words: str,
    retryable: bool,
) -> None:
    server.script(reply)

    error = failure(remote(protocol=protocol))

    assert words in str(error)
    assert error.retryable == retryable
    assert len(server.requests) == 1


def test_an_unreachable_server(remote: Remote) -> None:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        error = failure(remote(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"))

    assert error.retryable and "server is running" in str(error)


@pytest.mark.parametrize("url", ["", "localhost:8080/v1", "http://", "http://127.0.0.1:port"])
def test_a_base_url_that_is_none(remote: Remote, url: str) -> None:
    error = failure(remote(base_url=url))

    assert not error.retryable and "base URL" in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "Retry-After-Ms": "500"}, 0.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(
    server: ModelServer, remote: Remote, headers: dict[str, str], seconds: float | None
) -> None:
    server.script(Reply(status=429, headers=headers))

    error = failure(remote())

    assert error.retry_after == seconds and "scripted failure" in str(error)


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("This model's maximum context length is 8192 tokens. You requested 9000.", 8192),
        ("Your input exceeds the context window of this model.", None),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        ("Prompt has 40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", 7424),
    ],
)
def test_overflow_in_each_providers_words(
    server: ModelServer, remote: Remote, message: str, window: int | None
) -> None:
    server.script(refusal(400, message))

    error = failure(remote())

    assert isinstance(error, ContextOverflow) and error.window == window


def test_gemini_says_how_long_to_wait_in_the_body(server, remote):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "45s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    server.script(Reply(status=429, body=[{"error": error}]))

    assert failure(remote()).retry_after == 45


@pytest.mark.parametrize(
    ("status", "start", "window"),
    [
        (413, "Request too large for model `llama`", 6000),
        (429, "Request too large for gpt-4o", 6000),
        (429, "Rate limit reached for gpt-4o", None),
    ],
)
def test_more_than_a_minutes_allowance_is_an_overflow(server, remote, status, start, window):
    message = f"{start} in organization org-1 on tokens per min (TPM): Limit 6000, Requested 9000."
    server.script(refusal(status, message, type="tokens", code="rate_limit_exceeded"))

    error = failure(remote())

    assert (getattr(error, "window", None), error.retryable) == (window, window is None)


@pytest.mark.parametrize("code", ["cyber_policy", "content_policy_violation", "invalid_prompt"])
def test_a_policy_block_is_final(server, remote, code):
    error = {"code": code, "message": "This was flagged."}
    server.script(stream_of({"type": "response.failed", "response": {"error": error}}))

    assert not failure(remote(protocol="responses")).retryable


def test_a_failed_response_is_an_error(server: ModelServer, remote: Remote) -> None:
    error = {"code": "server_error", "message": "It broke"}
    server.script(stream_of({"type": "response.failed", "response": {"error": error}}))

    assert "It broke" in str(failure(remote(protocol="responses")))


def test_a_filtered_reply_is_not_worth_retrying(server: ModelServer, remote: Remote) -> None:
    server.script(stream_of(chunk("content_filter")))

    assert not failure(remote()).retryable


@pytest.mark.parametrize("ending", [b"", sse({"error": "boom"})])
def test_text_before_a_failure_is_delivered(
    server: ModelServer, remote: Remote, ending: bytes
) -> None:
    server.script(Reply(raw=sse(chunk(content="Hi")) + ending, drop=True))
    stream = remote().stream(request(), Interrupt())

    assert next(stream) == TextDelta("Hi")
    with pytest.raises(ModelError):
        next(stream)


def test_a_drop_after_the_finish_loses_only_the_usage(server: ModelServer, remote: Remote) -> None:
    server.script(Reply(raw=sse(chunk("stop", content="Hi")), drop=True))

    assert ask(remote()).message.text == "Hi"
