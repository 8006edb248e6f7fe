"""Between the bytes on the wire and text or JSON.

Text must stay encodable, though JSON escapes and file names can both hold half a surrogate pair.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

DONE = object()
_STRAY_LIMIT = 64 * 1024
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_decode_strictly = msgspec.json.Decoder().decode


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


def decode_json(data: bytes) -> Any:
    try:
        return _decode_strictly(data)
    except ValueError:
        # Slower, but takes lone surrogates, raw control characters and broken UTF-8.
        return json.loads(data.decode(errors="replace"), strict=False)


class EventDecoder:
    """Server-sent events, a batch of bytes at a time.

    The openai package's decoder pulls from the socket itself and yields single events, so it cannot
    say where one read ends. It also fails on bytes that are not UTF-8.
    """

    def __init__(self) -> None:
        self.stray = bytearray()  # lines that belong to no event, such as a plain error body
        self._open_line: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, batch: bytes) -> Iterator[Any]:
        """Yield the JSON, or `DONE`, of each event that `batch` completes."""
        self._open_line.append(batch)
        if b"\n" not in batch:
            return
        *lines, rest = b"".join(self._open_line).split(b"\n")
        self._open_line = [rest]
        data = self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line or line == b"\r":
                payload = b"\n".join(data).strip()
                data.clear()
                if payload:
                    yield DONE if payload == b"[DONE]" else decode_json(payload)
            elif not line.startswith(_OTHER_FIELDS) and len(self.stray) < _STRAY_LIMIT:
                self.stray += line.removeprefix(b"error:") + b"\n"


class StreamedText:
    """Text that arrives in pieces and is handed on in fewer, larger ones."""

    def __init__(self) -> None:
        self._fresh: list[str] = []
        self.add = self._fresh.append  # called once a token

    def take(self, *, last: bool = False) -> str:
        """What was added since the previous call."""
        text = "".join(self._fresh)
        self._fresh.clear()
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            self._fresh.append(text[-1])  # its other half may be in the next piece
            text = text[:-1]
        return mend(text)
