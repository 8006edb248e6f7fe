"""The record as lines of text, for the command line and the transcript alike."""

import time
from collections.abc import Iterator, Sequence

from tui_agent.history.log.records import FileEffect, Origin, Standing, Turn, action_between
from tui_agent.printable import counted, printable_line
from tui_agent.text.versions import FileState, Kind, short


def headline(text: str, most: int = 80) -> str:
    first, _, rest = text.strip()[: most + 2].partition("\n")
    return printable_line(first[:most]) + ("…" if rest or len(first) > most else "")


def local_minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def shown_path(path: str, *kinds: Kind) -> str:
    """A path that was only ever a folder ends with a slash."""
    return f"{path}/" if set(kinds) - {Kind.ABSENT} == {Kind.FOLDER} else path


def change_line(path: str, before: FileState, after: FileState) -> str:
    name = printable_line(path) + ("/" if Kind.FOLDER in (before.kind, after.kind) else "")
    line = f"{action_between(before, after)} {name}"
    if before.hash or after.hash:
        line += f"  {short(before.hash)} → {short(after.hash)}"
    if before.kind is after.kind and before.mode != after.mode:
        line += f"  mode {before.mode:o} → {after.mode:o}"
    return line


def tally(effects: Sequence[FileEffect]) -> str:
    """Such as "+3 −1" for lines in one file, or "2 files +3 −1"."""
    files = {e.path for e in effects if e.before.hash or e.after.hash}
    added, removed = sum(e.added for e in effects), sum(e.removed for e in effects)
    lines = f"+{added} −{removed}" if added or removed else ""
    if lines and len(files) == 1:
        return lines
    count = counted(len(files), "file") if files else counted(len(effects), "folder")
    return f"{count} {lines}".strip() if effects else ""


def _effect_line(effect: FileEffect) -> str:
    notes = [effect.origin] if effect.origin is not Origin.TOOL else []
    standing = [effect.standing] if effect.standing is not Standing.APPLIED else []
    note = f"  ({', '.join([*notes, *standing])})" if notes or standing else ""
    return change_line(effect.path, effect.before, effect.after) + note


def effects_lines(turn: Turn) -> Iterator[str]:
    yield f"Turn {turn.id}: {headline(turn.prompt)}"
    for call in turn.calls:
        name = printable_line(call.tool)
        yield f"  {name} {headline(call.summary, 60)}  [{call.status}, {call.reversibility}]"
        yield from (f"    {_effect_line(effect)}" for effect in call.file_effects)
        yield from (f"    not covered: {printable_line(str(gap))}" for gap in call.uncovered)
    if not turn.calls:
        yield "  It called no tools."
