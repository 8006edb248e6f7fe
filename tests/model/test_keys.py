import traceback

import pytest

from tests.model.talk import Remote, ask, failure, stream_of
from tests.support.model_server import ModelServer, Reply, refusal

KEY = "sk-test/0123456789"


@pytest.mark.parametrize("key", [KEY, ""])
def test_only_the_endpoints_key_is_sent(
    server: ModelServer, remote: Remote, monkeypatch: pytest.MonkeyPatch, key: str
) -> None:
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: Bearer ambient")
    model = remote(api_key=key)
    server.script(Reply("ok"))

    ask(model)
    model.list_models()

    for headers in (server.headers[0], server.gets[0][1]):
        assert "ambient" not in str(headers)
        assert headers.get_all("Authorization") == ([f"Bearer {key}"] if key else None)


@pytest.mark.parametrize(
    "reply",
    [
        refusal(401, f"Incorrect API key provided: {KEY}."),
        refusal(400, "x" * 290 + KEY),
        Reply(status=502, body=f"<p>Bearer {KEY}</p>".encode()),
        stream_of({"error": {"message": f"{KEY} exceeds the context length"}}),
        Reply(raw=f"data: {KEY}\n\n".encode()),
    ],
)
def test_an_echoed_key_stays_out_of_the_error(
    server: ModelServer, remote: Remote, reply: Reply
) -> None:
    server.script(reply)

    error = failure(remote(api_key=KEY))

    assert KEY[:7] not in "".join(traceback.format_exception(error))


def test_the_key_does_not_follow_a_redirect(server: ModelServer, remote: Remote) -> None:
    with ModelServer() as elsewhere:
        elsewhere.script(Reply("ok"))
        server.script(Reply(status=307, headers={"Location": f"{elsewhere.url}/chat/completions"}))

        assert ask(remote(api_key=KEY)).message.text == "ok"
        assert "Authorization" not in elsewhere.headers[0]


def test_a_badly_pasted_key_is_trimmed_or_refused(server: ModelServer, remote: Remote) -> None:
    server.script(Reply("ok"))

    ask(remote(api_key=f" {KEY}\n"))

    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "Copy it again" in str(failure(remote(api_key=f"“{KEY}”")))


def test_a_password_in_the_url_stays_out_of_the_error(server: ModelServer, remote: Remote) -> None:
    assert "hunter2" not in str(failure(remote(base_url=server.url.replace("//", "//me:hunter2@"))))


def test_the_proxy_variable_is_honoured_except_for_loopback(
    server: ModelServer, remote: Remote, monkeypatch: pytest.MonkeyPatch
) -> None:
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        proxy.script(Reply("by proxy"))
        server.script(Reply("direct"))

        assert ask(remote(base_url="http://model.invalid/v1")).message.text == "by proxy"
        assert ask(remote()).message.text == "direct"
