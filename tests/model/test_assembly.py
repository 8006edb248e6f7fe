"""However the network splits a stream's bytes, the reply is the same."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.talk import CAPTURES, call_chunk, chunk, request
from tests.support.model_server import sse
from tui_agent.model.presets import GENERIC
from tui_agent.model.types import CallDelta, Endpoint, Finished, TextDelta, ToolCall
from tui_agent.model.wires.chat import Chat
from tui_agent.model.wires.responses import Responses
from tui_agent.model.wires.wire import Wire

ENDPOINT = Endpoint("http://model.invalid/v1", "any")
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
cut_points = st.lists(st.floats(0, 1), max_size=30)
texts = st.text(st.sampled_from('a é😀\n\r\u2028"\\:') | st.characters(codec="utf-8"), max_size=20)


def assemble(wire: Wire, stream: bytes, cuts: list[float]) -> Finished:
    assembler = wire.assembler("")
    bounds = [0, *sorted(int(cut * len(stream)) for cut in cuts), len(stream)]
    deltas = [delta for a, b in pairwise(bounds) for delta in assembler.feed(stream[a:b])]
    deltas += [*assembler.feed_end(), *assembler.finish(request())]
    finished = deltas.pop()
    assert assembler.is_complete and isinstance(finished, Finished)
    assert "".join(d.text for d in deltas if isinstance(d, TextDelta)) == finished.message.text
    for index, made in enumerate(finished.message.calls):
        shown = (d.arguments for d in deltas if isinstance(d, CallDelta) and d.index == index)
        assert "".join(shown) == made.arguments
    return finished


def pieces(text: str, escaped: bool) -> list[str]:
    """As UTF-16 code units when escaped, so that pairs are torn between events."""
    if not escaped:
        return list(text)
    return list(map(chr, memoryview(text.encode("utf-16")[2:]).cast("H")))


@quick
@given(texts, texts, texts, st.booleans(), st.sampled_from(["\n", "\r\n"]), cut_points)
def test_any_split_of_any_reply(
    text: str, reasoning: str, path: str, escaped: bool, newline: str, cuts: list[float]
) -> None:
    arguments = json.dumps({"path": path}, ensure_ascii=False)
    events = [
        *(chunk(reasoning_content=piece) for piece in pieces(reasoning, escaped)),
        *(chunk(content=piece) for piece in pieces(text, escaped)),
        call_chunk("read", "", index=0, id="a"),
        *(call_chunk(None, piece, index=0) for piece in pieces(arguments, escaped)),
        chunk("tool_calls"),
    ]
    lines = [f"data: {json.dumps(event, ensure_ascii=escaped)}" for event in events]
    stream = (newline * 2).join([": keep-alive", *lines]).encode()

    message = assemble(Chat(ENDPOINT, GENERIC), stream, cuts).message

    assert (message.text, message.reasoning) == (text, reasoning)
    assert message.calls == (ToolCall("a", "read", arguments),)


@pytest.mark.parametrize("name", sorted(path.name for path in CAPTURES.glob("*.sse")))
@quick
@given(cuts=cut_points)
def test_any_split_of_a_captured_stream(name: str, cuts: list[float]) -> None:
    wire = (Responses if "responses" in name else Chat)(ENDPOINT, GENERIC)
    stream = (CAPTURES / name).read_bytes()

    assert assemble(wire, stream, cuts) == assemble(wire, stream, [])


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nSo <think> is a tag", "a < b", "So <think> is a tag"),
        ("<think></think>Hi", "", "Hi"),
        ("<think>cut off </th", "cut off </th", ""),
        ("<thin", "", "<thin"),
        ("  <table>", "", "  <table>"),
        ("Use <think>a</think>", "", "Use <think>a</think>"),
    ],
)
@settings(quick, max_examples=10)
@given(cuts=cut_points)
def test_a_reply_that_starts_with_think_starts_with_reasoning(written, reasoning, text, cuts):
    stream = sse(*(chunk(content=letter) for letter in written), chunk("stop"))

    for each in (cuts, [at / 200 for at in range(200)]):
        message = assemble(Chat(ENDPOINT, GENERIC), stream, each).message
        assert (message.reasoning, message.text) == (reasoning, text)
