"""One file's diff, worked out off the event loop so that any line of it is then cheap to get."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import PurePosixPath

from tui_agent.history.diff import Hunk, diff_lines, split_lines
from tui_agent.history.file_diff import FileDiff
from tui_agent.ui.views import diff_notes
from tui_agent.ui.views.diff_rows import DiffLine, FileHeading, Remark, line_counts_text
from tui_agent.ui.views.quoting import OpenQuotes
from tui_agent.ui.views.syntax import PLAIN_TEXT, Language, load_language
from tui_agent.ui.views.text_lines import LONGEST_LINE
from tui_agent.workspace.state import Kind, short
from tui_agent.workspace.text import decode, is_binary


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
    def __init__(self, diff: FileDiff) -> None:
        self.diff = diff
        self.hashes = f"{short(diff.before.hash)} → {short(diff.after.hash)}"
        self.hunks: list[Hunk] = []
        self._language = PLAIN_TEXT
        self.remarks = [Remark(note) for note in diff_notes.path_notes(diff)]
        old = new = ""
        if diff.problem:
            self.remarks.append(Remark(f"Cannot show the contents: {diff.problem}", True))
        elif is_binary(diff.old) or is_binary(diff.new):
            self.remarks.append(Remark(diff_notes.binary_note(diff)))
        else:
            old, new = self._compare_texts()
        if not (self.remarks or self.hunks):
            self.remarks.append(Remark("No changes"))
        self.old, self.new = Side(old, self._language), Side(new, self._language)
        self.digits = max(3, len(str(max(self.old.line_count, self.new.line_count))))
        self._hides_cr = {diff_notes.line_ends(old), diff_notes.line_ends(new)} <= {"CRLF", ""}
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
        self.old, self.new = old, new

    def _compare_texts(self) -> tuple[str, str]:
        diff = self.diff
        old_bytes = diff.old if diff.before.kind is Kind.FILE else b""
        new_bytes = diff.new if diff.after.kind is Kind.FILE else b""
        old, new = decode(old_bytes), decode(new_bytes)
        self.remarks += map(Remark, diff_notes.text_notes(diff, old, new))
        if old == new or diff_notes.only_line_ends_differ(old, new):
            return "", ""
        self.hunks = diff_lines(split_lines(old_bytes), split_lines(new_bytes))
        self._language = load_language(PurePosixPath(diff.path).name)
        return old, new

    @property
    def heading(self) -> FileHeading:
        diff = self.diff
        letter = "R" if diff.renamed_from else "M"
        if Kind.ABSENT in (diff.before.kind, diff.after.kind):
            letter = "A" if diff.before.kind is Kind.ABSENT else "D"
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
        old, new, _ = self.unchanged(gap)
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
