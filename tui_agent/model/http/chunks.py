"""Joining the HTTP chunks of one read, before the HTTP parser sees them.

Servers send a chunk for each token, and the parser's work on a chunk is most of what a fast stream
costs. Whatever is not plainly a run of sound chunks is left as it came, for the parser to judge.
"""

import re

_CHUNKED_HEAD = re.compile(
    rb"HTTP/1\.1 200 [^\r\n]*\r\n(?:[^\r\n]+\r\n)*?"
    rb"(?i:transfer-encoding: chunked)\r\n(?:[^\r\n]+\r\n)*\r\n"
)
_SIZE_LINE = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n").match
_START_OF_A_SIZE_LINE = re.compile(rb"(?:[1-9a-fA-F][0-9a-fA-F]{0,7}\r?)?").fullmatch


class ChunkJoiner:
    """For one response, from its first byte."""

    def __init__(self) -> None:
        self._has_head = False
        self._has_stopped = False
        self._owed = 0  # of a chunk that was passed on unfinished
        self._held = b""

    def join(self, data: bytes) -> bytes:
        """Empty if it needs more."""
        if not self._has_head:
            head = _CHUNKED_HEAD.match(data)
            self._has_head, self._has_stopped = True, head is None
            self._owed = head.end() if head else 0
        if self._has_stopped:
            return data
        data, self._held = self._held + data, b""
        start = at = min(self._owed, len(data))
        self._owed -= start
        payloads = []
        while size := _SIZE_LINE(data, at):
            end = size.end() + int(size[1], 16)
            if not data.startswith(b"\r\n", end):
                self._owed = end + 2 - len(data)
                self._has_stopped = self._owed <= 0
                break
            payloads.append(data[size.end() : end])
            at = end + 2
        else:
            if _START_OF_A_SIZE_LINE(data, at):
                data, self._held = data[:at], data[at:]
            else:
                self._has_stopped = True
        joined = b"".join(payloads)
        chunk = b"%x\r\n%b\r\n" % (len(joined), joined) if joined else b""
        return data[:start] + chunk + data[at:]
