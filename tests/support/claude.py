"""The rules of Anthropic's Messages API that llama.cpp does not hold a client to.

A signature is bound to the model and to all that precedes its block. The cache is written at
markers, and read by looking back 20 blocks from each. Nothing in it expires.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
MOST_MARKERS = 4
LOOK_BACK = 20
SMALLEST_CACHED = 1024  # tokens
CHARS_PER_TOKEN = 4


def _text(block: object) -> str:
    if isinstance(block, dict):
        block = {key: value for key, value in block.items() if key != "cache_control"}
    return json.dumps(block)


def _digest(prefix: str, text: str) -> str:
    return hashlib.sha256((prefix + text).encode(errors="surrogatepass")).hexdigest()


def _listed(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _turns(body: Json) -> list[Json]:
    """Neighbouring messages of one role count as one."""
    return [
        {"role": role, "content": [block for each in run for block in _listed(each["content"])]}
        for role, run in itertools.groupby(body["messages"], lambda each: each["role"])
    ]


def _blocks(body: Json) -> Iterator[tuple[str, Json]]:
    """Each with its place, in the order of the prompt."""
    for tool in body.get("tools", ()):
        yield "tools", tool
    for block in _listed(body.get("system", [])):
        yield "system", block
    for number, message in enumerate(_turns(body)):
        for at, block in enumerate(message["content"]):
            yield f"messages.{number}.content.{at}", block


@dataclass
class Claude:
    account: str = "first"  # signatures hold only for the account that got them
    usages: list[Json] = field(default_factory=list)  # of each request that was answered
    _cache: set[str] = field(default_factory=set)

    @property
    def cached_share(self) -> float:
        read = sum(usage["cache_read_input_tokens"] for usage in self.usages)
        return read / sum(sum(usage.values()) for usage in self.usages)

    def sign(self, body: Json, thinking: str) -> str:
        """For a block that starts the reply to `body`."""
        *_, whole = self._prefixes(body)
        return _digest(whole, thinking)

    def _prefixes(self, body: Json) -> Iterator[str]:
        """A digest of what precedes each block, and then one of the whole."""
        yield (prefix := _digest(self.account, body["model"]))
        for place, block in _blocks(body):
            yield (prefix := _digest(prefix, place + _text(block)))

    def violations(self, body: Json, version: str | None) -> list[str]:
        found = [] if version else ["anthropic-version: header is required"]
        if "max_tokens" not in body:
            found.append("max_tokens: Field required")
        budget = body.get("thinking", {}).get("budget_tokens")
        if budget is not None and not 1024 <= budget < body["max_tokens"]:
            found.append("budget_tokens must be at least 1024, and less than max_tokens")
        for tool in body.get("tools", ()):
            schema = tool["input_schema"]
            if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
                found.append(f"{tool['name']}: input_schema must be a plain object at the top")
        blocks = list(_blocks(body))
        if (
            sum("cache_control" in each for each in [body, *(block for _, block in blocks)])
            > MOST_MARKERS
        ):
            found.append("A maximum of 4 blocks with cache_control may be provided")
        for (place, block), prefix in zip(blocks, self._prefixes(body), strict=False):
            if block.get("type") == "text" and not block["text"].strip():
                found.append(f"{place}: text content blocks must contain non-whitespace text")
            if block.get("type") == "thinking":
                if "cache_control" in block:
                    found.append(f"{place}: cache_control cannot be set on this block")
                if block.get("signature") != _digest(prefix, block["thinking"]):
                    found.append(
                        f"{place}: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation."
                    )
        return found + list(_out_of_turn(_turns(body)))

    def usage(self, body: Json) -> Json:
        """Reads and writes the cache."""
        # A change to any of these loses the cached messages, though not the tools and system.
        options = _text([body.get(key) for key in ("tool_choice", "thinking", "output_config")])
        digest, tokens = hashlib.sha256(body["model"].encode()), 0
        prefixes: list[tuple[str, int]] = []
        markers = []
        for at, (place, block) in enumerate(_blocks(body)):
            text = _text(block)
            digest.update((place + text + options * place.startswith("messages")).encode())
            tokens += len(text) // CHARS_PER_TOKEN
            prefixes.append((digest.hexdigest(), tokens))
            markers += [at] * ("cache_control" in block)
        markers += [len(prefixes) - 1] * ("cache_control" in body)
        in_sight = (each for at in markers for each in prefixes[: at + 1][-LOOK_BACK:])
        read = max((size for key, size in in_sight if key in self._cache), default=0)
        stored = dict(prefixes[at] for at in markers if prefixes[at][1] >= SMALLEST_CACHED)
        self._cache.update(stored)
        written = max([read, *stored.values()]) - read
        self.usages.append(
            {
                "input_tokens": tokens - read - written,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
            }
        )
        return self.usages[-1]


def _out_of_turn(messages: list[Json]) -> Iterator[str]:
    if [each["role"] for each in messages] != ["user", "assistant"] * (len(messages) // 2) + [
        "user"
    ]:
        yield "messages: the user must speak first and last"
    asked: list[str] = []
    for number, message in enumerate(messages):
        blocks = message["content"]
        if not blocks:
            yield f"messages.{number}: content must not be empty"
        answered = [block.get("tool_use_id") for block in blocks]
        if set(answered[: len(asked)]) != set(asked) or any(answered[len(asked) :]):
            yield f"messages.{number}: must start with one tool_result for each tool_use before it"
        calls = [block for block in blocks if block["type"] == "tool_use"]
        asked = [call["id"] for call in calls]
        for call in calls:
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", call["id"]) and type(call["input"]) is dict):
                yield f"messages.{number}: a tool_use needs a plain id, and an object as its input"
