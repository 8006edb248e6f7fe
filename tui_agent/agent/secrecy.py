"""Keeping the model's key out of commands, messages and the history."""

import os
from collections.abc import Callable

import msgspec

from tui_agent.agent.settings import Settings
from tui_agent.execution.executor import Mask
from tui_agent.model.types import AssistantMessage
from tui_agent.printable import encodable

STAND_IN = "[the model's key]"
_SHORTEST_REAL_KEY = 12  # local servers take any word, such as "ollama", which is no secret


class Secrecy:
    def __init__(self) -> None:
        self.keys: tuple[str, ...] = ()  # longest first, as one may hold another
        self._variables = {"OPENAI_API_KEY"}

    def guard(self, settings: Settings) -> None:
        """Keys stay guarded after a switch to another provider."""
        self._variables.update(each.api_key_env for each in (settings, *settings.models.values()))
        # Not only the one in use: the file's and the environment's may override each other.
        keys = {*settings.api_keys(), *self.keys}
        keys.update(os.environ.get(name, "").strip() for name in self._variables)
        real = (key for key in keys if len(key) >= _SHORTEST_REAL_KEY)
        self.keys = tuple(sorted(real, key=len, reverse=True))

    def environment(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if name not in self._variables and not any(key in value for key in self.keys)
        }

    def clean(self, text: str) -> str:
        """Without the key, and without the lone surrogates that nothing can store or send."""
        for key in self.keys:
            text = text.replace(key, STAND_IN)
        return encodable(text)

    def clean_message(self, message: AssistantMessage) -> AssistantMessage:
        """Its text, its reasoning, its calls, and the provider's own copy of them."""
        if not self.keys:
            return message
        whole = msgspec.json.encode(message).decode()
        cleaned = self.clean(whole)
        return message if cleaned == whole else msgspec.json.decode(cleaned, type=AssistantMessage)


class CleanStream:
    """Cleans text that comes in pieces, holding back an end that may be the start of a key."""

    def __init__(self, secrecy: Secrecy, send: Callable[[str], None]) -> None:
        self._mask, self._send = Mask(secrecy.keys, STAND_IN), send

    def write(self, piece: str, *, last: bool = False) -> None:
        if text := self._mask.feed(encodable(piece), last=last):
            self._send(text)

    def flush(self) -> None:
        self.write("", last=True)
