"""The lines of a diff as rows, for the diff view and for a tool call in the transcript."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from tui_agent.printable import counted
from tui_agent.text.versions import FileState, Kind
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, restyle, wrapped_rows
from tui_agent.ui.canvas.syntax import Language

Ranges = list[tuple[int, int]]

LEAST_IN_COMMON = 0.4  # below this share, marking words is only noise

# Scripts without spaces change character by character.
_WORD = re.compile(r"[^\W\u2e80-\U0010ffff]+|\s+|.")


def changed_words(line: str, candidates: Iterable[str], *, is_old: bool) -> Ranges:
    """Ranges of `line` that the most similar of `candidates` lacks."""
    compared = [_compare(line, other, is_old) for other in candidates]
    share, ranges = max(compared, default=(0.0, []))
    return ranges if share >= LEAST_IN_COMMON else []


def _compare(line: str, other: str, is_old: bool) -> tuple[float, Ranges]:
    from tui_agent.text.diff import diff_lines

    words, others = _WORD.findall(line), _WORD.findall(other)
    # Always old against new, so that both lines of a pair get the same alignment.
    if is_old:
        changed = [(hunk.old_start, hunk.old_end) for hunk in diff_lines(words, others)]
    else:
        changed = [(hunk.new_start, hunk.new_end) for hunk in diff_lines(others, words)]
    offsets = [0, *accumulate(map(len, words))]
    ranges: Ranges = []
    common = len(line.strip())
    for first, last in changed:
        start, end = offsets[first], offsets[last]
        common -= len(line[start:end].strip())
        if ranges and line[ranges[-1][1] : start].isspace():
            start = ranges.pop()[0]
        if start < end:
            ranges.append((start, end))
    total = len(line.strip()) + len(other.strip())
    return 2 * common / total if total else 1.0, ranges


_COUNT = re.compile(r"(?<!\S)([+−][\d,]+)(?!\S)")


def count_spans(text: str, palette: Palette) -> list[Span]:
    """Muted text, with counts such as "+3 −1" in colour."""
    styles = {"+": palette.success, "−": palette.error}
    pieces = enumerate(_COUNT.split(text))
    return [(text, styles[text[0]] if at % 2 else palette.muted) for at, text in pieces if text]


def line_counts_text(added: int, removed: int) -> str:
    return " ".join(f"{sign}{count:,}" for sign, count in (("+", added), ("−", removed)) if count)


def letter_of(before: FileState, after: FileState) -> str:
    if Kind.ABSENT in (before.kind, after.kind):
        return "A" if before.kind is Kind.ABSENT else "D"
    return "M"


def letter_span(letter: str, palette: Palette) -> Span:
    """A for added, D for deleted, M for modified or R for renamed."""
    style = {"A": palette.success, "D": palette.error}.get(letter, palette.warning)
    return f"{letter} ", style + palette.strong


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    is_problem: bool = False

    def rows(self, width: int, palette: Palette, indent: int = 0) -> list[Row]:
        style = palette.error if self.is_problem else palette.muted
        return wrapped_rows([(self.text, style)], width, [(" " * indent, PLAIN)])


@dataclass(frozen=True, slots=True)
class FileHeading:
    letter: str
    text: str
    counts: str

    def rows(self, width: int, palette: Palette, indent: int = 0) -> list[Row]:
        gutter = [(" " * indent, PLAIN), letter_span(self.letter, palette)]
        return [Row([(self.text, PLAIN)], gutter, count_spans(self.counts, palette))]


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: str  # "+", "-" or " "
    old_number: int | None
    new_number: int | None
    digits: int
    text: str
    language: Language
    open_quote: str
    counterparts: tuple[str, ...] = ()  # the lines that it may have replaced, or been replaced by
    characters_cut: int = 0
    lacks_newline: bool = False
    author: str = ""  # padded to the width of its column

    def rows(self, width: int, palette: Palette, indent: int = 0) -> list[Row]:
        """Unified. A narrow view has room for one line number only."""
        numbers = [self.old_number, self.new_number]
        if indent or width < (100 if self.author else 70):
            numbers = [self.new_number or self.old_number]
        return self.numbered_rows(numbers, width, palette, " " * indent)

    def numbered_rows(
        self, numbers: list[int | None], width: int, palette: Palette, margin: str = ""
    ) -> list[Row]:
        ink, fill, word, sign = {
            "+": (palette.success, palette.added_line, palette.added_word, "+"),
            "-": (palette.error, palette.removed_line, palette.removed_word, "−"),
            " ": (palette.muted, PLAIN, PLAIN, " "),
        }[self.sign]
        spans = self.language.colour(self.text, self.open_quote, palette)
        changed = changed_words(self.text, self.counterparts, is_old=self.sign == "-")
        label = "".join(f"{number or '':>{self.digits}} " for number in numbers)
        edge = (margin, palette.rule)
        author = (
            self.author,
            palette.warning + palette.strong if "you" in self.author else palette.accent,
        )
        gutter = [edge, author, (label, ink), (f"{sign} ", ink + fill)]
        hanging = [edge, (" " * len(self.author + label), PLAIN), ("↪ ", palette.muted + fill)]
        spans = restyle(spans, changed, word)
        rows = wrapped_rows(spans, width, gutter, hanging, fill=fill)
        remarks = [f"… {counted(self.characters_cut, 'more character')}"] * bool(
            self.characters_cut
        )
        remarks += ["no newline at end of file"] * self.lacks_newline
        blank = [*hanging[:2], ("\\ ", palette.muted)]
        return rows + [
            Row([(remark, palette.muted)], blank, continues=True, source="") for remark in remarks
        ]


DiffPart = Remark | FileHeading | DiffLine


def side_by_side_rows(
    old: DiffLine | None, new: DiffLine | None, width: int, palette: Palette
) -> list[Row]:
    half = width // 2
    left = old.numbered_rows([old.old_number], half, palette) if old else []
    right = new.numbered_rows([new.new_number], width - half, palette, "│") if new else []
    rows = []
    for row, beside in zip_longest(left, right):
        row = row or Row(continues=True)
        row.beside = beside or Row(gutter=[("│", palette.rule)], continues=True)
        rows.append(row)
    return rows
