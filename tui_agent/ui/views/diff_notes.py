"""In words, the changes to a path that its lines do not show."""

from collections.abc import Iterator

from tui_agent.history.file_diff import FileDiff
from tui_agent.printable import counted
from tui_agent.workspace.marks import mark_of
from tui_agent.workspace.state import FileState, Kind
from tui_agent.workspace.text import TextFile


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
