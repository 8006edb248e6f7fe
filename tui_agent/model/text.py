"""Keeping text encodable: JSON escapes and file names can both hold half a surrogate pair."""

from typing import Any

import msgspec


def mend(text: str) -> str:
    """Join surrogate pairs, and replace lone halves with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def mend_json(value: Any) -> Any:
    if isinstance(value, str):
        return mend(value)
    if isinstance(value, list | tuple):
        return [mend_json(item) for item in value]
    if isinstance(value, dict):
        return {mend_json(key): mend_json(item) for key, item in value.items()}
    return value


def encode_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(mend_json(value))


class StreamedText:
    """Text that arrives in pieces and is handed on in fewer, larger ones."""

    def __init__(self) -> None:
        self._fresh: list[str] = []
        self._taken: list[str] = []
        self.add = self._fresh.append  # called once a token

    def __bool__(self) -> bool:
        return any(self._taken) or any(self._fresh)

    def take(self, *, last: bool = False) -> str:
        """What was added since the previous call."""
        text = "".join(self._fresh)
        self._fresh.clear()
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            self._fresh.append(text[-1])  # its other half may be in the next piece
            text = text[:-1]
        if text:
            text = mend(text)
            self._taken.append(text)
        return text

    def taken(self) -> str:
        return "".join(self._taken)
