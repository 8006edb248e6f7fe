"""How a timeline entry looks. Every state is a word or a glyph as well as a colour."""

import time
from collections.abc import Iterator

from tui_agent.history.records import (
    OperationKind,
    Reversibility,
    Standing,
    Status,
    ToolCallRecord,
    action_between,
)
from tui_agent.printable import counted
from tui_agent.ui.review.entries import Entry, Sort, one_line
from tui_agent.ui.review.feed import Picture
from tui_agent.ui.review.outline import Line, trunk_below
from tui_agent.ui.views.diff_rows import count_spans, letter_span, line_counts_text
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import PLAIN, Row, Span, cells, width_of, without_middle, wrapped_rows
from tui_agent.workspace.state import FileState, short

_HASHES_FROM = 72  # columns
_ENOUGH_TEXT = 28  # cells that an entry's own text keeps before its marks move to a second row
_LETTERS = {"create": "A", "modify": "M", "delete": "D"}
_REVERSIBILITY = {
    Reversibility.READ_ONLY: "read only",
    Reversibility.FILE_SNAPSHOT: "exact undo",
    Reversibility.PARTIAL: "undo covers its files only",
    Reversibility.IRREVERSIBLE: "cannot be undone",
}


def change_span(before: FileState, after: FileState, palette: Palette) -> Span:
    return letter_span(_LETTERS[action_between(before, after)], palette)


def entry_rows(
    line: Line, picture: Picture, width: int, palette: Palette, *, names_turn: bool = False
) -> list[Row]:
    """`names_turn` is for one file's history, where the path goes without saying."""
    entry = line.entry
    gutter = [(line.stem, palette.rule), *_glyph(entry, picture, palette)]
    to_children = "│" * bool(entry.children and not line.folded)
    trunk = [((trunk_below(line.stem) + to_children).ljust(width_of(gutter)), palette.rule)]
    if entry.sort is Sort.UNCOVERED:
        said = [("not covered: ", palette.warning), (entry.text, palette.muted)]
        return wrapped_rows(said, width, gutter, trunk)

    text = _origin(entry) if names_turn else entry.text
    right = count_spans(_figures(line, width), palette)
    marks = _joined(list(_marks(line, picture, palette)), palette)
    room = width - width_of(gutter) - width_of(right) - 1
    below = []
    if marks and room - width_of(marks) - 2 < min(cells(text), _ENOUGH_TEXT):
        below = wrapped_rows(marks, width, trunk, trunk)
    elif marks:
        right = [*marks, ("  " * bool(right), PLAIN), *right]
        room -= width_of(marks) + 2
    if entry.sort is Sort.FILE and not names_turn:
        text = without_middle(text, max(room, 8))
    faded = entry.is_quiet or entry.standings == {Standing.UNDONE} or _is_undone(entry, picture)
    return [Row([(text, palette.muted if faded else palette.text)], gutter, right), *below]


def _origin(entry: Entry) -> str:
    if entry.operation:
        return entry.operation.title
    return f"{entry.turn.id} {one_line(entry.turn.prompt)}"


def _is_undone(entry: Entry, picture: Picture) -> bool:
    return entry.sort is Sort.TURN and picture.is_undone(entry.turn)


def _glyph(entry: Entry, picture: Picture, palette: Palette) -> list[Span]:
    if entry.sort is Sort.TURN:
        if picture.is_undone(entry.turn):
            return [(f"○ {entry.number} ", palette.muted)]
        return [("● ", palette.accent), (f"{entry.number} ", palette.strong)]
    if entry.sort is Sort.FILE:
        return [change_span(entry.effects[0].before, entry.effects[0].after, palette)]
    if entry.sort is Sort.UNCOVERED:
        return [("! ", palette.warning)]
    if entry.operation:
        return [("↷ " if entry.operation.kind is OperationKind.REDO else "↶ ", palette.warning)]
    if entry.call is None:
        return [("› ", palette.accent)]
    glyphs = {Status.RUNNING: ("… ", palette.accent), Status.FAILED: ("✗ ", palette.error)}
    return [glyphs.get(entry.call.status, ("✓ ", palette.success))]


def _figures(line: Line, width: int) -> str:
    entry = line.entry
    figures = [line_counts_text(entry.added, entry.removed)]
    if entry.sort is Sort.FILE and width >= _HASHES_FROM:
        effect = entry.effects[0]
        if effect.before_hash or effect.after_hash:
            figures = [
                f"{short(effect.before_hash)} → {short(effect.after_hash):<8}",
                f"{figures[0]:>7}",
            ]
    elif line.folded and entry.effects and (line.stem or not figures[0]):
        figures.insert(0, counted(len(entry.paths), "file"))
    return "  ".join(filter(None, figures))


def _marks(line: Line, picture: Picture, palette: Palette) -> Iterator[Span]:
    entry = line.entry
    # What an unfolded entry's children say is not said twice.
    sums_up = line.folded or not entry.children
    if (sums_up or entry.sort is Sort.TURN) and (standing := _standing(entry, picture)):
        yield standing, palette.muted
    if entry.sort is Sort.TURN and (parent := picture.forks_from(entry.turn)):
        yield f"branch from {parent}", palette.muted
    if entry.call and entry.call.reversibility is Reversibility.IRREVERSIBLE:
        yield _REVERSIBILITY[Reversibility.IRREVERSIBLE], palette.warning
    if sums_up:
        in_effect = entry.standings != {Standing.UNDONE}
        if in_effect and not picture.changed.isdisjoint(entry.paths):
            yield "changed since", palette.warning
        if entry.uncovered:
            yield "not covered", palette.warning
        if entry.unattributed:
            yield "unattributed", palette.warning


def _standing(entry: Entry, picture: Picture) -> str:
    standings = entry.standings
    if _is_undone(entry, picture):
        if standings <= {Standing.UNDONE}:
            return "undone"
        return "undone, some kept" if Standing.UNDONE in standings else "undone, files kept"
    if standings == {Standing.UNDONE}:
        return "files undone" if entry.sort is Sort.TURN else "undone"
    if standings & {Standing.UNDONE, Standing.PARTIAL}:
        return "partly undone"
    return "kept" if Standing.KEPT in standings else "redone" * (Standing.REDONE in standings)


def _joined(marks: list[Span], palette: Palette) -> list[Span]:
    return [span for mark in marks for span in ((" · ", palette.muted), mark)][1:]


def details(entry: Entry) -> str:
    """What there is no room for beside an entry."""
    if entry.call:
        return _call_details(entry.call)
    if entry.operation:
        return "Revert it to get back what it replaced"
    if entry.checkpoint:
        return "Sent while the turn ran"
    counts = counted(len(entry.turn.calls), "call"), counted(len(entry.paths), "file")
    return " · ".join([_age(time.time() - entry.turn.started), *counts])


def _call_details(call: ToolCallRecord) -> str:
    return f"{call.tool} · {call.status} · {_REVERSIBILITY[call.reversibility]}"


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
