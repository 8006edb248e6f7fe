"""One of `grep`'s searches. Its order comes as JSON on stdin, and each line found leaves as JSON.

It starts for every search, so it imports little.
"""

import json
import math
import os
import stat
import sys
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

import regex

from tui_agent.text.decoding import BinaryFile, TextFile, excerpt, mark_of
from tui_agent.workspace.disk import MAX_FILE_BYTES
from tui_agent.workspace.listing import Listing, is_withheld
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.system import READ_FLAGS

_COLUMNS = 300
_HEAD_BYTES = 65_536
_OUR_SPELLING = {r"\<": r"\m", r"\>": r"\M", "{": r"\{"}
# What would match differently in a whole text than in each of its lines.
_KNOWS_LINE_ENDS = regex.compile(r"\\[AZzGK]|\(\?(?![:i]|P?<\w)|\(\*|[*+?}]\+")


def _translated(pattern: str) -> str:
    """From what grep and ripgrep take. Here `\\<` would be plain, and `x{e}` a fuzzy match."""
    # Repeats are compiled by writing them out, and those of groups may multiply.
    repeats = regex.findall(r"(\)?)\{(\d{1,99})[,}]", pattern)
    of_groups = math.prod(max(1, int(count)) for closing, count in repeats if closing)
    if of_groups * max([1, *(int(count) for closing, count in repeats if not closing)]) > 100_000:
        raise regex.error("a repeat is too large")
    pieces = r"\\[pPN]\{|\\.|\{(?!\d*,?\d*\})"
    return regex.sub(pieces, lambda piece: _OUR_SPELLING.get(piece[0], piece[0]), pattern)


class _Searcher:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        pattern = normalize("NFC", order["pattern"])
        self._has_accents = not pattern.isascii()
        pattern = regex.escape(pattern) if order["literal"] else _translated(pattern)
        flags = regex.MULTILINE | (regex.IGNORECASE if order["ignore_case"] else 0)
        self._search = regex.compile(pattern, flags).search
        self._by_line_only = bool(_KNOWS_LINE_ENDS.search(pattern))
        workspace = Workspace(order["root"])
        self._listing = Listing(workspace, workspace.root / order["folder"])

    def rows(self) -> Iterator[tuple[str, int, str, bool]]:
        folder = self._order["folder"].rstrip("/") + "/" if self._order["folder"] else ""
        named = self._order["named"]
        for name in self._order["files"]:
            # First, as even the time that a pattern takes over a secret tells something of it.
            if not named and is_withheld(folder + name):
                continue
            try:
                text = self._text(name)
            except (OSError, BinaryFile) as error:
                if named:
                    sys.exit(str(error))
                continue
            if text is None:
                yield name, 0, "", False
                continue
            if self._has_accents:  # which have two spellings
                text = normalize("NFC", text)
            if text and self._may_match(text):
                lines = text.removesuffix("\n").split("\n")
                if (found := self._matches(lines)) and not self._is_ignored(name):
                    yield from ((name, *row) for row in self._in_context(lines, found))

    def _may_match(self, text: str) -> bool:
        """One look at a whole text rules out most files."""
        try:
            return self._by_line_only or bool(self._search(text, timeout=0.1))
        except TimeoutError:  # as `[^;]*` runs on from line to line
            return True

    def _is_ignored(self, name: str) -> bool:
        return not self._order["named"] and self._listing.is_ignored(name)

    def _text(self, name: str) -> str | None:
        """None if there is too much of it."""
        descriptor = os.open(self._listing.prefix + name, READ_FLAGS)
        try:
            data = os.read(descriptor, _HEAD_BYTES)
            if b"\0" in data and not mark_of(data).wide:
                raise BinaryFile
            if more := os.read(descriptor, _HEAD_BYTES):
                status = os.fstat(descriptor)
                if self._is_ignored(name) or not stat.S_ISREG(status.st_mode):
                    return ""
                if status.st_size > MAX_FILE_BYTES:
                    return None
                with open(descriptor, "rb", closefd=False) as file:
                    data += more + file.read()
        finally:
            os.close(descriptor)
        if b"\r" not in data and b"\0" not in data:
            try:  # what `TextFile` would give, without loading its library
                return data.decode().removeprefix("\ufeff")
            except UnicodeDecodeError:
                pass
        return TextFile(data).text

    def _matches(self, lines: list[str]) -> dict[int, int]:
        """The column of the first match, by the index of its line."""
        found = {}
        for index, line in enumerate(lines):
            if match := self._search(line):
                found[index] = match.start()
                if len(found) == self._order["most_in_a_file"]:
                    break
        return found

    def _in_context(
        self, lines: list[str], found: dict[int, int]
    ) -> Iterator[tuple[int, str, bool]]:
        around, done = self._order["context"], 0
        for index in found:
            for at in range(max(done, index - around), min(len(lines), index + around + 1)):
                yield at + 1, excerpt(lines[at], found.get(at, 0), _COLUMNS), at in found
                done = at + 1


def main() -> None:
    try:
        search = _Searcher(json.loads(sys.stdin.buffer.read()))
    except (regex.error, OverflowError, RecursionError) as error:
        sys.exit(f"Not a regular expression: {error}. To find plain text, set literal.")
    for row in search.rows():
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
