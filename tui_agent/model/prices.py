"""Context sizes and prices from genai-prices.

Its table takes 21 MiB, so a short-lived process reads it: this file, run as a script.
"""

import functools
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from tui_agent.model.types import Usage

_KINDS = ("input", "cache_read", "cache_write", "output")
_HALF_HOUR = 1800
_SLOTS = 48
# Dollars for a million tokens, each for prompts of more than so many tokens.
_Tiers = list[tuple[int, float]]


class Listed(msgspec.Struct, frozen=True):
    """What the table says of a model."""

    window: int | None = None
    rates: list[dict[str, _Tiers]] = []  # for each half hour of the UTC day: some have peak hours

    def cost(self, usage: "Usage") -> float | None:
        rates = self.rates[int(time.time()) // _HALF_HOUR % _SLOTS] if self.rates else {}
        if "input" not in rates:
            return None
        read, written = usage.cached_tokens, usage.cache_write_tokens
        counts = (max(0, usage.input_tokens - read - written), read, written, usage.output_tokens)
        dollars = 0.0
        for kind, count in zip(_KINDS, counts, strict=True):
            tiers = rates.get(kind, rates["input"])
            dollars += count * max(tier for tier in tiers if usage.input_tokens > tier[0])[1]
        return dollars / 1e6


@functools.cache
def look_up(provider: str, url: str, model: str) -> Listed:
    """Slow the first time. A provider that the table lacks gets a model's size, but no price."""
    try:
        # -P, and a folder of our own: nothing in the workspace may be imported.
        answer = subprocess.run(
            [sys.executable, "-P", __file__],
            input=msgspec.json.encode([provider, url, model]),
            capture_output=True,
            cwd=sys.prefix,
            timeout=30,
            check=True,
        )
        return msgspec.json.decode(answer.stdout, type=Listed)
    except (OSError, ValueError, subprocess.SubprocessError):
        return Listed()


def _read_table(provider: str, url: str, model: str) -> Listed:
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import TieredPrices

    find = get_snapshot().find_provider_model
    try:
        _, entry = find(model, None, provider or None, url or None)
    except LookupError:
        try:
            return Listed(find(model.rpartition("/")[2], None, None, None)[1].context_window)
        except LookupError:
            return Listed()
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0)
    rates: list[dict[str, _Tiers]] = []
    for slot in range(_SLOTS):
        prices = entry.get_prices(midnight + timedelta(seconds=slot * _HALF_HOUR))
        rates.append({})
        for kind in _KINDS:
            price = getattr(prices, f"{kind}_mtok")
            if isinstance(price, TieredPrices):
                higher = [(tier.start, float(tier.price)) for tier in price.tiers]
                rates[-1][kind] = [(-1, float(price.base)), *higher]
            elif price is not None:
                rates[-1][kind] = [(-1, float(price))]
    return Listed(entry.context_window, rates)


if __name__ == "__main__":
    question = msgspec.json.decode(sys.stdin.buffer.read())
    sys.stdout.buffer.write(msgspec.json.encode(_read_table(*question)))
