import subprocess
import sys

import genai_prices
import pytest

from tests.model.talk import ask, chunk, stream_of
from tests.support.model_server import Reply
from tui_agent.model import prices
from tui_agent.model.types import Usage


@pytest.mark.parametrize(
    ("provider", "model"), [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-5.4")]
)
@pytest.mark.parametrize("size", [50_000, 200_000, 300_000])
def test_a_cost_is_what_the_table_itself_would_give(provider, model, size):
    theirs = genai_prices.Usage(
        input_tokens=size, output_tokens=700, cache_read_tokens=30_000, cache_write_tokens=4000
    )
    expected = genai_prices.calc_price(theirs, model, provider_id=provider).total_price

    cost = prices.look_up(provider, "", model).cost(Usage(size, 700, 30_000, 4000))

    assert cost == pytest.approx(float(expected))


def test_a_reply_is_priced_from_the_table(server, remote):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    usage["input_tokens_details"] = {"cached_tokens": 800}
    server.script(stream_of({"type": "response.completed", "response": {"usage": usage}}))

    finished = ask(remote(provider="openai", model="gpt-5.4"))

    assert finished.usage.cached_tokens == 800
    assert finished.usage.cost == pytest.approx((200 * 2.5 + 800 * 0.25 + 100 * 15) / 1e6)


@pytest.mark.parametrize(
    ("said", "cost"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.5),
    ],
)
def test_the_providers_own_figure_comes_first(server, remote, said, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **said}
    server.script(stream_of(chunk("stop", content="Hi"), {"usage": usage}))

    assert ask(remote(provider="openai", model="gpt-5.4", protocol="chat")).usage.cost == cost


def test_a_local_model_has_no_price_and_no_size_whatever_its_name(server, remote):
    server.script(Reply("ok"))
    model = remote(model="gpt-5.4")

    assert (ask(model).usage.cost, model.context_window()) == (None, None)


def test_a_gateway_gets_the_models_size_but_not_its_makers_price():
    listed = prices.look_up("", "https://gateway.test/v1", "anthropic/claude-sonnet-4-5")

    assert (listed.window, listed.cost(Usage(10, 10))) == (200_000, None)


@pytest.mark.parametrize(("name", "window"), [("gpt-5", 272_000), ("gpt-5.4", 922_000)])
def test_openais_windows_leave_out_the_replys_share(server, remote, name, window):
    assert remote(provider="openai", model=name).context_window() == window
    assert not server.gets


def test_the_table_stays_out_of_our_process_and_the_workspace_out_of_its(tmp_path):
    (tmp_path / "genai_prices.py").write_text("raise SystemExit(1)")
    script = """
import sys
from tui_agent.model import prices
assert prices.look_up("anthropic", "", "claude-sonnet-5-6").window == 1_000_000
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True, cwd=tmp_path)
