"""Keeping the model's key out of commands, messages and the history."""

import os

from tui_agent.agent.settings import Settings
from tui_agent.printable import encodable

_SHORTEST_REAL_KEY = 12  # local servers take any word, such as "ollama", which is no secret


class Secrecy:
    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._variables = {"OPENAI_API_KEY"}

    def guard(self, settings: Settings) -> None:
        """Keys stay guarded after a switch to another provider."""
        self._variables.add(settings.api_key_env)
        keys = (settings.endpoint().api_key, settings.api_key)
        self._keys = self._keys | {key for key in keys if len(key) >= _SHORTEST_REAL_KEY}

    def environment(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if name not in self._variables and not any(key in value for key in self._keys)
        }

    def clean(self, text: str) -> str:
        """Without the key, and without the lone surrogates that nothing can store or send."""
        for key in self._keys:
            text = text.replace(key, "[the model's key]")
        return encodable(text)
