"""A Jupyter notebook as the text of its cells, and edits to that text as edits to its JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from tui_agent.text.decoding import Edit, applied

_OUTPUT_CHARACTERS = 2000
_STYLING = re.compile(r"\x1b\[[0-9;]*m")


class _Output(msgspec.Struct):
    text: str | list[str] = ""
    traceback: list[str] = []
    data: dict[str, Any] = {}

    def __str__(self) -> str:
        media = [f"[{kind}]" for kind in self.data if not kind.startswith("text/")]
        plain = self.text or self.data.get("text/plain") or self.data.get("text/markdown") or ""
        parts = ["".join(map(str, plain)).rstrip("\n"), *self.traceback, *media]
        text = _STYLING.sub("", "\n".join(filter(None, parts)))
        half = _OUTPUT_CHARACTERS // 2
        return text if len(text) <= 2 * half else f"{text[:half]}\n[cut]\n{text[-half:]}"


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str]
    outputs: list[_Output] = []


class _Document(msgspec.Struct):
    cells: list[_Cell]


class Notebook:
    def __init__(self, raw: str, cells: list[_Cell]) -> None:
        self._raw, self._cells = raw, cells
        pieces = list(self._pieces())
        self.text = "".join(piece for piece, _ in pieces)
        # The same offsets and lines, with nothing to match but the cells' own source.
        self.sources = "".join(
            piece if is_source else re.sub("[^\n]", "\0", piece) for piece, is_source in pieces
        )

    @classmethod
    def of(cls, path: str, raw: str) -> "Notebook | None":
        """None for any other file, and for a notebook that has to be mended as text."""
        if not path.lower().endswith(".ipynb"):
            return None
        try:
            cells = msgspec.convert(json.loads(raw), _Document).cells
        except (ValueError, RecursionError, msgspec.ValidationError):
            return None
        return cls(raw, cells) if cells else None

    def _pieces(self) -> Iterator[tuple[str, bool]]:
        for number, cell in enumerate(self._cells, 1):
            yield f"[Cell {number}: {cell.cell_type}]\n", False
            yield "".join(cell.source), True
            output = "\n".join(filter(None, map(str, cell.outputs)))
            yield (f"\n[Output]\n{output}\n" if output else "\n"), False

    def as_json_edits(self, edits: Sequence[Edit]) -> list[Edit] | None:
        """Edits of the file for sorted edits of `text`. None if one is not inside a cell."""
        result, placed, at = [], 0, 0
        places = self._places()
        for piece, is_source in self._pieces():
            if is_source:
                start, end = next(places)
                inside = [(a - at, b - at, new) for a, b, new in edits if at <= a < at + len(piece)]
                if inside and inside[-1][1] <= len(piece):
                    placed += len(inside)
                    result.append((start, end, self._spelled(applied(piece, inside), start, end)))
            at += len(piece)
        return result if placed == len(edits) else None

    def _places(self) -> Iterator[tuple[int, int]]:
        """Where each cell's source is. Metadata may have keys of that name too."""
        cells = dict(self._members(self._raw.index("{")))["cells"]
        for _, (start, _) in self._members(cells[0]):
            yield dict(self._members(start))["source"]

    def _members(self, opening: int) -> Iterator[tuple[str, tuple[int, int]]]:
        """The name and extent of each value in the object or array that opens there."""
        decode, gap = json.JSONDecoder().raw_decode, re.compile(r"[\s,:]*").match
        name, at = "", opening + 1

        def skip(at: int) -> int:
            return found.end() if (found := gap(self._raw, at)) else at

        while self._raw[at := skip(at)] not in "]}":
            if self._raw[opening] == "{":
                name, at = decode(self._raw, at)
            start = skip(at)
            at = decode(self._raw, start)[1]
            yield name, (start, at)

    def _spelled(self, source: str, start: int, end: int) -> str:
        """In the layout of the JSON that it replaces."""
        old = self._raw[start:end]
        escaped = old.isascii() and bool(re.search(r"\\u(?!00[01])", old))
        if old.startswith('"'):
            return json.dumps(source, ensure_ascii=escaped)
        lines = re.findall(r"[^\n]*\n|[^\n]+", source)
        opening, closing = old[: old.index('"')], old[old.rindex('"') + 1 :]
        spelled = f",{opening[1:]}".join(json.dumps(line, ensure_ascii=escaped) for line in lines)
        return opening + spelled + closing if lines else "[]"
