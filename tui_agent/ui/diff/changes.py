"""One file's diff, worked out off the event loop so that any line of it is then cheap to get."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from tui_agent.errors import TuiAgentError
from tui_agent.printable import counted
from tui_agent.text.decoding import TextFile, decode, is_binary, mark_of
from tui_agent.text.diff import Hunk, diff_lines, lines_after_mark
from tui_agent.text.versions import FileDiff, FileState, Kind, short
from tui_agent.ui.canvas.syntax import PLAIN_TEXT, Language, OpenQuotes, load_language
from tui_agent.ui.canvas.text_lines import LONGEST_LINE
from tui_agent.ui.diff.lines import (
    DiffLine,
    DiffPart,
    FileHeading,
    Remark,
    letter_of,
    line_counts_text,
)

SMALL_DIFF_LINES = 12
FOLDED_FILES, EXPANDED_FILES = 4, 200
EXPANDED_LINES = 2000


class Side:
    """The text of one version. Line starts are found only as far as they are asked for."""

    def __init__(self, text: str, language: Language) -> None:
        self.text = text
        self.line_count = text.count("\n") + (not text.endswith("\n") and bool(text))
        self._starts = array("q", [0])
        self._ends = re.finditer("\n", text)
        self._quotes = OpenQuotes(language.quoting)

    def start(self, index: int) -> int:
        while len(self._starts) <= index and (newline := next(self._ends, None)):
            self._starts.append(newline.end())
        return self._starts[index] if index < len(self._starts) else len(self.text)

    def open_quote(self, index: int) -> str:
        return self._quotes.at(self.text, self.start(index))

    def matching_lines(self, pattern: re.Pattern[str], first: int, stop: int) -> Iterator[int]:
        position, end = self.start(first), self.start(stop)
        while match := pattern.search(self.text, position, end):
            index = bisect_right(self._starts, match.start()) - 1
            yield index
            position = self.start(index + 1)


class FileChanges:
    def __init__(self, diff: FileDiff, hunks: list[Hunk] | None = None) -> None:
        """Given `hunks`, it shows only those."""
        self.diff = diff
        self.hashes = f"{short(diff.before.hash)} → {short(diff.after.hash)}"
        self.hunks: list[Hunk] = []
        self._language, self.is_scanned = PLAIN_TEXT, False
        self.remarks = [Remark(note) for note in path_notes(diff)]
        old = new = ""
        if diff.problem:
            self.remarks.append(Remark(f"Cannot show the contents: {diff.problem}", True))
        elif is_binary(diff.old) or is_binary(diff.new):
            self.remarks.append(Remark(binary_note(diff)))
        else:
            old, new = self._compare_texts(hunks)
        if not (self.remarks or self.hunks):
            self.remarks.append(Remark("No changes"))
        self.old, self.new = Side(old, self._language), Side(new, self._language)
        self.digits = max(3, len(str(max(self.old.line_count, self.new.line_count))))
        self._hides_cr = {line_ends(old), line_ends(new)} <= {"CRLF", ""}
        self.added = sum(hunk.new_end - hunk.new_start for hunk in self.hunks)
        self.removed = sum(hunk.old_end - hunk.old_start for hunk in self.hunks)
        if self.hunks:
            # The first screen may lie deep in the file; scan to it while still off the loop.
            self.old.open_quote(self.hunks[0].old_start)
            self.new.open_quote(self.hunks[0].new_start)

    def scan_to_end(self) -> None:
        """Make a jump anywhere cheap. The sides are in use meanwhile, so it builds new ones."""
        old, new = Side(self.old.text, self._language), Side(self.new.text, self._language)
        for side in (old, new):
            side.open_quote(side.line_count)
        self.old, self.new, self.is_scanned = old, new, True

    def _compare_texts(self, hunks: list[Hunk] | None) -> tuple[str, str]:
        diff = self.diff
        old_bytes = diff.old if diff.before.kind is Kind.FILE else b""
        new_bytes = diff.new if diff.after.kind is Kind.FILE else b""
        old, new = decode(old_bytes), decode(new_bytes)
        self.remarks += map(Remark, text_notes(diff, old, new))
        if old == new or only_line_ends_differ(old, new):
            return "", ""
        if hunks is None:
            hunks = diff_lines(lines_after_mark(old_bytes), lines_after_mark(new_bytes))
        elif not hunks:
            self.remarks.append(Remark("Only reformatted"))
        self.hunks = hunks
        self._language = load_language(PurePosixPath(diff.path).name)
        return old, new

    @property
    def heading(self) -> FileHeading:
        diff = self.diff
        letter = "R" if diff.renamed_from else letter_of(diff.before, diff.after)
        return FileHeading(letter, diff.path, line_counts_text(self.added, self.removed))

    def unchanged(self, gap: int) -> tuple[int, int, int]:
        """The old start, new start and length of the lines above hunk `gap`, or below the last."""
        old, new = (self.hunks[gap - 1].old_end, self.hunks[gap - 1].new_end) if gap else (0, 0)
        end = self.hunks[gap].new_start if gap < len(self.hunks) else self.new.line_count
        return old, new, end - new

    def context_of(self, gap: int, context: int) -> tuple[int, int]:
        """How many lines stay at the top and the bottom of a gap when its middle is folded."""
        length = self.unchanged(gap)[2]
        above, below = context * (gap > 0), context * (gap < len(self.hunks))
        # A fold takes a row itself, so it never hides just one.
        return (length, 0) if length <= above + below + (context > 1) else (above, below)

    def context_line(self, gap: int, offset: int) -> DiffLine:
        old, new, length = self.unchanged(gap)
        if gap < len(self.hunks) and (2 * offset >= length or not gap):
            old = max(-offset, self.hunks[gap].old_start - length)  # a hidden hunk may lie between
        return self._line(" ", old + offset, new + offset, ())

    def changed_line(self, hunk: Hunk, offset: int) -> DiffLine:
        """Removed lines come first, then added ones."""
        olds, news = range(hunk.old_start, hunk.old_end), range(hunk.new_start, hunk.new_end)
        if offset < len(olds):
            return self._line("-", olds[offset], None, self._facing(offset, olds, self.new, news))
        offset -= len(olds)
        return self._line("+", None, news[offset], self._facing(offset, news, self.old, olds))

    def _facing(self, offset: int, own: range, side: Side, others: range) -> tuple[str, ...]:
        """The other side's lines as far from the hunk's start, and as far from its end."""
        offsets = {offset, offset + len(others) - len(own)}
        return tuple(self._text(side, others[at])[0] for at in offsets if 0 <= at < len(others))

    def _text(self, side: Side, index: int) -> tuple[str, int]:
        start, end = side.start(index), side.start(index + 1)
        for line_end in ("\r\n", "\n") if self._hides_cr else ("\n",):
            if side.text.endswith(line_end, start, end):
                end -= len(line_end)
                break
        cut = min(end, start + LONGEST_LINE)
        return side.text[start:cut], end - cut

    def _line(
        self, sign: str, old: int | None, new: int | None, counterparts: tuple[str, ...]
    ) -> DiffLine:
        side, index = (self.old, old or 0) if new is None else (self.new, new)
        text, cut = self._text(side, index)
        is_unended = index == side.line_count - 1 and not side.text.endswith("\n")
        return DiffLine(
            sign,
            None if old is None else old + 1,
            None if new is None else new + 1,
            self.digits,
            text,
            self._language,
            side.open_quote(index),
            counterparts,
            cut,
            is_unended and sign != " ",
        )


def hunk_length(hunk: Hunk) -> int:
    return hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start


def path_notes(diff: FileDiff) -> Iterator[str]:
    before, after = diff.before, diff.after
    if diff.renamed_from:
        yield f"Renamed from {diff.renamed_from}"
    old, new = _described(before, diff.old), _described(after, diff.new)
    if before.kind is after.kind:
        if before.kind is Kind.SYMLINK and diff.old != diff.new:
            yield f"Symlink changed: {_target(diff.old)} → {_target(diff.new)}"
        if before.mode != after.mode and before.kind is not Kind.SYMLINK:
            yield f"Mode changed: {before.mode:o} → {after.mode:o}"
    elif before.kind is Kind.ABSENT:
        yield f"New {new}"
    elif after.kind is Kind.ABSENT:
        yield f"Deleted {old}"
    else:
        yield f"Type changed: {old} → {new}"


def _described(state: FileState, data: bytes) -> str:
    if state.kind is Kind.SYMLINK:
        return f"symlink to {_target(data)}"
    if state.kind is Kind.FILE and state.mode & 0o100:
        return "executable file"
    return str(state.kind)


def _target(data: bytes) -> str:
    return data.decode(errors="replace")


def binary_note(diff: FileDiff) -> str:
    sides = ((diff.before, diff.old), (diff.after, diff.new))
    sizes = [counted(len(data), "byte") for state, data in sides if state.kind is Kind.FILE]
    return f"Binary: {' → '.join(sizes)}"


def text_notes(diff: FileDiff, old: str, new: str) -> Iterator[str]:
    if not (diff.old or diff.new) and Kind.FILE in (diff.before.kind, diff.after.kind):
        yield "The file is empty"
    if old == new and diff.old != diff.new and diff.before.kind is diff.after.kind is Kind.FILE:
        yield f"Only the encoding changed: {_encoding(diff.old)} → {_encoding(diff.new)}"
    if not (old and new):
        return
    before, after = line_ends(old), line_ends(new)
    if only_line_ends_differ(old, new):
        yield f"Only line ends changed: {before} → {after}"
    elif before and after and before != after:
        yield f"Line ends changed: {before} → {after}"
    if old.endswith("\n") != new.endswith("\n"):
        yield f"Final newline {'added' if new.endswith(chr(10)) else 'removed'}"


def _encoding(data: bytes) -> str:
    return TextFile(data).encoding + (" with a byte-order mark" if mark_of(data).prefix else "")


def line_ends(text: str) -> str:
    """LF, CRLF, mixed, or nothing for a text of one unended line."""
    if "\r" not in text or not (crlf := text.count("\r\n")):
        return "LF" if "\n" in text else ""
    return "CRLF" if crlf == text.count("\n") else "mixed"


def only_line_ends_differ(old: str, new: str) -> bool:
    if old == new or not ("\r" in old or "\r" in new):
        return False
    return old.replace("\r\n", "\n") == new.replace("\r\n", "\n")


def preview(diffs: Sequence[FileDiff], expanded: bool) -> list[DiffPart]:
    try:
        return list(_entries(diffs, expanded))
    except TuiAgentError as error:
        return [Remark(f"Cannot show the changes: {error}", is_problem=True)]


def _entries(diffs: Sequence[FileDiff], expanded: bool) -> Iterator[DiffPart]:
    total = len(diffs)
    shown = min(total, EXPANDED_FILES if expanded else FOLDED_FILES)
    room = EXPANDED_LINES if expanded else SMALL_DIFF_LINES
    for index in range(shown):
        changes = FileChanges(diffs[index])
        size = changes.added + changes.removed
        yield changes.heading
        yield from changes.remarks if expanded or not changes.hunks else ()
        if size and (size <= room or expanded):
            lines = _lines(changes, context=3 if expanded else 1)
            entries = list(islice(lines, max(0, room) if expanded else None))
            room -= len(entries) if expanded else size
            yield from entries
            if next(lines, None):
                yield Remark("… the rest is in the diff view")
        elif size and room > 0:
            start = list(islice(_lines(changes, context=1), room))
            size -= sum(isinstance(each, DiffLine) and each.sign != " " for each in start)
            yield from start
            yield Remark(f"… {counted(size, 'more changed line')}")
            room = 0
    if shown < total:
        yield Remark(f"… {counted(total - shown, 'more file')}")


def _lines(changes: FileChanges, context: int) -> Iterator[DiffPart]:
    for gap in range(len(changes.hunks) + 1):
        length = changes.unchanged(gap)[2]
        above, below = changes.context_of(gap, context)
        yield from (changes.context_line(gap, offset) for offset in range(above))
        if above + below < length and 0 < gap < len(changes.hunks):
            yield Remark("⋯".rjust(changes.digits))
        yield from (changes.context_line(gap, offset) for offset in range(length - below, length))
        for hunk in changes.hunks[gap : gap + 1]:
            yield from (changes.changed_line(hunk, offset) for offset in range(hunk_length(hunk)))
