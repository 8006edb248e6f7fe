import threading

import pytest

from tests.model.talk import Remote, ask, request
from tests.support.model_server import MODEL, ModelServer, Reply, refusal
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.types import Json, ModelError


@pytest.mark.parametrize(
    "entry",
    [
        {"id": MODEL, "max_model_len": 9000},
        {"id": MODEL, "meta": {"n_ctx": 9000, "n_ctx_train": 131072}},
        {"id": MODEL, "context_length": 9000},
        {"id": f"models/{MODEL}", "max_context_length": 9000, "meta": None},
    ],
)
def test_the_window_is_asked_for_once(server: ModelServer, remote: Remote, entry: Json) -> None:
    server.pages["/v1/models"] = Reply(body={"data": [{"id": "other", "n_ctx": 1}, entry]})
    model = remote()

    assert model.context_window() == model.context_window() == 9000
    assert len(server.gets) == 1


@pytest.mark.parametrize(
    "page", [refusal(500, "no"), Reply(body=b"<html>"), Reply(body=[1]), Reply(body={"data": 3})]
)
def test_without_an_answer_the_window_is_the_presets(
    server: ModelServer, remote: Remote, page: Reply
) -> None:
    server.pages["/v1/models"] = page

    assert remote().context_window() is None
    assert remote(provider="anthropic").context_window() == 200_000
    assert remote(base_url="http://[").context_window() is None


def test_ollama_tells_its_window_once_the_model_is_loaded(
    server: ModelServer, remote: Remote
) -> None:
    model = remote(provider="ollama")
    server.pages["/api/ps"] = Reply(body={"models": []})
    assert model.context_window() == 4096

    server.script(Reply("ok"))
    ask(model)
    loaded = {"name": f"{MODEL}:latest", "context_length": 32768}
    server.pages["/api/ps"] = Reply(body={"models": [loaded]})

    assert model.context_window() == 32768


def test_ollama_is_recognised_on_any_port(server: ModelServer, remote: Remote) -> None:
    server.pages["/v1/models"] = Reply(body={"data": [{"id": MODEL, "owned_by": "library"}]})
    server.pages["/api/ps"] = Reply(body={"models": [{"name": MODEL, "context_length": 8192}]})

    assert remote().context_window() == 8192


@pytest.mark.parametrize(
    ("name", "more", "window"),
    [
        ("gpt-oss:120b-cloud", {}, 131_072),
        ("my-alias", {"remote_host": "https://ollama.com:443"}, 131_072),
        ("local", {"parameters": "stop x\nnum_ctx   16384"}, 16_384),
        ("local", {}, 4096),
    ],
)
def test_only_ollamas_cloud_models_run_at_their_full_size(server, remote, name, more, window):
    server.pages["/api/ps"] = Reply(body={"models": []})
    server.pages["/api/show"] = Reply(body={"model_info": {"a.context_length": 131_072}, **more})

    assert remote(provider="ollama", model=name).context_window() == window


def test_lm_studio_tells_the_size_that_it_loaded(server, remote):
    listed = {"id": MODEL, "owned_by": "organization_owner"}
    loaded = {"id": MODEL, "max_context_length": 131_072, "loaded_context_length": 12_000}
    server.pages["/v1/models"] = Reply(body={"data": [listed]})
    server.pages["/api/v0/models"] = Reply(body={"data": [loaded]})

    assert remote().context_window() == 12_000


def test_a_paged_list_is_read_whole(server, remote):
    first = {"data": [{"id": "a b"}], "has_more": True, "last_id": "a b"}
    second = {"data": [{"id": MODEL, "max_input_tokens": 1_000_000}], "has_more": False}
    server.pages["/v1/models"] = Reply(body=first)
    server.pages["/v1/models?after_id=a+b"] = Reply(body=second)

    assert remote().list_models() == ["a b", MODEL]
    assert remote().context_window() == 1_000_000
    server.pages["/v1/models?after_id=a+b"] = Reply(body=first)
    assert remote().list_models() == ["a b"]


def test_an_interrupt_ends_the_wait_for_the_window(server, remote):
    model, interrupt, stall = remote(), Interrupt(), threading.Event()
    server.pages["/v1/models"] = Reply(body={"data": [{"id": MODEL, "n_ctx": 9000}]}, stall=stall)
    interrupt.set()

    with pytest.raises(Interrupted):
        model.context_window(interrupt)

    stall.set()
    assert model.context_window() == 9000


def test_the_window_can_be_asked_for_during_a_stream(server: ModelServer, remote: Remote) -> None:
    model, hold = remote(), threading.Event()
    server.context_window = 16_000
    server.script(Reply("Hi", hold=hold))
    stream = model.stream(request(), Interrupt())
    next(stream)

    assert model.context_window() == 16_000
    hold.set()
    assert list(stream)


def test_models_are_listed_by_name(server: ModelServer, remote: Remote) -> None:
    server.pages["/v1/models"] = Reply(body={"data": [{"id": "b"}, {"id": "a"}, {}]})

    assert remote().list_models() == ["a", "b"]


@pytest.mark.parametrize(
    ("page", "advice"), [(refusal(401, "no"), "API key"), (Reply(body=b"<html>"), "base URL")]
)
def test_a_failed_listing_says_why(
    server: ModelServer, remote: Remote, page: Reply, advice: str
) -> None:
    server.pages["/v1/models"] = page

    with pytest.raises(ModelError, match=advice):
        remote().list_models()
