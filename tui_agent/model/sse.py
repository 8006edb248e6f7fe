"""Server-sent events, a batch of bytes at a time.

The openai package's decoder pulls from the socket itself and yields single events, so it cannot
say where one read ends. It also fails on bytes that are not UTF-8.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

DONE = object()
_STRAY_LIMIT = 64 * 1024
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_decode_strictly = msgspec.json.Decoder().decode


def decode_json(data: bytes) -> Any:
    try:
        return _decode_strictly(data)
    except ValueError:
        # Slower, but takes lone surrogates, raw control characters and broken UTF-8.
        return json.loads(data.decode(errors="replace"), strict=False)


class EventDecoder:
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
