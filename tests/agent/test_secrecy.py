import json

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import results
from tui_agent import events
from tui_agent.agent.secrecy import STAND_IN, CleanStream, Secrecy
from tui_agent.agent.settings import Settings
from tui_agent.session.replay import as_markdown

KEY = "sk-" + "s3cret" * 5


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def streamed(agent, kind):
    return "".join(event.text for event in agent.seen if isinstance(event, kind))


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_a_key_in_the_models_own_words_goes_no_further(make_agent, server, root, home, protocol):
    agent = make_agent(approve="all", protocol=protocol)
    use = call("shell", command=f"test {KEY} = sk-$(printf s3cret%.0s 1 2 3 4 5)")
    server.script(
        Reply(chunks=["It is ", KEY[:9], KEY[9:], ", yes"], reasoning=KEY, calls=[use]), Reply(KEY)
    )
    result = agent.run("go")

    assert streamed(agent, events.TextStreamed) == f"It is {STAND_IN}, yes{STAND_IN}"
    assert streamed(agent, events.CallFinished) == "[Exit code 0]"
    everything = [json.dumps(server.requests), as_markdown(agent.branch), agent.seen, result]
    assert KEY not in repr(everything)
    assert not [f for f in home.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]


def test_a_key_printed_in_two_halves_is_hidden_in_live_output(agent, server, root):
    command = f"printf {KEY[:9]}; until [ -e seen ]; do sleep 0.01; done; echo {KEY[9:]}"
    agent.subscribe(lambda e: isinstance(e, events.CallOutput) and save(root, "seen", ""))
    server.script(Reply(calls=[call("shell", command="printf is:; " + command)]), Reply("Done."))
    agent.run("go")

    assert streamed(agent, events.CallOutput) == f"is:{STAND_IN}\n"


@pytest.mark.parametrize("size", range(1, 40, 3))
def test_pieces_of_any_size_are_cleaned_as_the_whole_is(size):
    secrecy, sent = Secrecy(), []
    secrecy.guard(Settings())
    text, stream = f"ss{KEY}sk-s3 {KEY}{KEY} sk", CleanStream(secrecy, sent.append)
    for at in range(0, len(text), size):
        stream.write(text[at : at + size])
    stream.flush()

    assert "".join(sent) == secrecy.clean(text)


def test_a_file_written_back_whole_never_loses_the_key(agent, server, root):
    save(root, "app.ini", f"key = {KEY}\ndebug = no\n")
    server.script(
        Reply(calls=[call("read", path="app.ini")]),
        Reply(calls=[call("write", path="app.ini", content=f"key = {STAND_IN}\ndebug = yes\n")]),
        Reply(calls=[call("edit", path="app.ini", old_string="= no", new_string="= yes")]),
        Reply("Done."),
    )
    agent.run("turn on debug")

    assert results(server.requests[-1])[1].startswith("INVALID_PARAM")
    assert (root / "app.ini").read_text() == f"key = {KEY}\ndebug = yes\n"


def test_a_key_that_the_environment_overrides_is_guarded_too(make_agent, server, monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", "another-long-secret")
    secrecy = make_agent(provider="mistral", base_url="").secrecy

    assert "MISTRAL_API_KEY" not in secrecy.environment()
    assert secrecy.clean("another-long-secret") == STAND_IN
