"""Changes as a unified patch: exact for `git apply`, or decoded for a person."""

import base64
import hashlib
import io
import os
import stat
import string
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tui_agent.errors import TuiAgentError
from tui_agent.text.decoding import decode, is_binary, mark_of
from tui_agent.text.diff import diff_lines, grouped
from tui_agent.text.versions import ABSENT, FileDiff, FileState, Kind

_CONTEXT = 3
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
# A line of a binary patch starts with a letter that counts its bytes: A is 1 and z is 52.
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
# Latin-1 maps each byte to one character and back, so both forms can be built as text.
_BYTES_AS_TEXT = "latin-1"

Quote = Callable[[str], str]


class IncompletePatch(TuiAgentError):
    """The contents of a file are missing, so no patch can reproduce it."""


def git_patch(diffs: Iterable[FileDiff]) -> bytes:
    """A patch with which `git apply` turns the old files into the new. It has no folders."""
    lines: list[str] = []
    for diff in diffs:
        if diff.problem:
            raise IncompletePatch(f"No patch can be made for {diff.path}: {diff.problem}")
        for part in _parts(diff):
            lines += _exact(part)
    return "".join(lines).encode(_BYTES_AS_TEXT)


def readable_patch(diffs: Iterable[FileDiff]) -> str:
    """The same form, from decoded text. Control characters in the text are left as they are."""
    lines: list[str] = []
    for diff in diffs:
        name = _quote_unprintable(diff.path)
        if diff.problem:
            lines.append(f"Cannot show {name}: {diff.problem}\n")
            continue
        before, after = diff.before, diff.after
        if before.kind is Kind.FOLDER and after.kind is not Kind.FOLDER:
            lines.append(f"Folder {name} deleted\n")
        for part in _parts(diff):
            lines += _readable(part)
        if after.kind is Kind.FOLDER and before.kind is not Kind.FOLDER:
            lines.append(f"Folder {name} created\n")
        if before.kind is after.kind and before.mode != after.mode and not _mode_lines(diff):
            lines.append(f"Mode of {name} changed from {before.mode:o} to {after.mode:o}\n")
    return "".join(lines)


def _parts(diff: FileDiff) -> Iterator[FileDiff]:
    """What git can express of a change. To git, a new kind is a deletion and a creation."""
    if diff.before.kind is not diff.after.kind:
        if _git_mode(diff.before):
            yield FileDiff(diff.renamed_from or diff.path, diff.before, ABSENT, old=diff.old)
        if _git_mode(diff.after):
            yield replace(diff, before=ABSENT, old=b"", renamed_from=None)
    elif _git_mode(diff.after) and (diff.old != diff.new or diff.renamed_from or _mode_lines(diff)):
        yield diff


def _exact(diff: FileDiff) -> Iterator[str]:
    yield from _header(diff, _quote_as_ascii)
    if diff.old == diff.new:
        return
    old_id, new_id = _blob_id(diff.before, diff.old), _blob_id(diff.after, diff.new)
    mode = "" if _mode_lines(diff) else f" {_git_mode(diff.after)}"
    yield f"index {old_id}..{new_id}{mode}\n"
    if any(b"\0" in side or mark_of(side).wide for side in (diff.old, diff.new)):
        yield "GIT binary patch\n"
        yield from _literal(diff.new)
        yield from _literal(diff.old)
    else:
        old, new = diff.old.decode(_BYTES_AS_TEXT), diff.new.decode(_BYTES_AS_TEXT)
        yield from _unified(diff, old, new, _quote_as_ascii)


def _readable(diff: FileDiff) -> Iterator[str]:
    yield from _header(diff, _quote_unprintable)
    if diff.old == diff.new:
        return
    name = _quote_unprintable(diff.path)
    if is_binary(diff.old) or is_binary(diff.new):
        yield f"Binary file {name} went from {len(diff.old):,} to {len(diff.new):,} bytes\n"
        return
    old, new = decode(diff.old), decode(diff.new)
    if old == new:
        yield f"Only the encoding of {name} changed\n"
    else:
        yield from _unified(diff, old, new, _quote_unprintable)


def _header(diff: FileDiff, quote: Quote) -> Iterator[str]:
    yield f"diff --git {quote('a/' + (diff.renamed_from or diff.path))} {quote('b/' + diff.path)}\n"
    yield _mode_lines(diff)
    if diff.renamed_from:
        yield f"rename from {quote(diff.renamed_from)}\nrename to {quote(diff.path)}\n"


def _git_mode(state: FileState) -> str | None:
    if state.kind is Kind.FILE:
        return "100755" if state.mode & stat.S_IXUSR else "100644"
    return "120000" if state.kind is Kind.SYMLINK else None


def _mode_lines(diff: FileDiff) -> str:
    old, new = _git_mode(diff.before), _git_mode(diff.after)
    if old == new:
        return ""
    if old and new:
        return f"old mode {old}\nnew mode {new}\n"
    return f"new file mode {new}\n" if new else f"deleted file mode {old}\n"


def _unified(diff: FileDiff, old_text: str, new_text: str, quote: Quote) -> Iterator[str]:
    yield _file_line("---", diff.before, quote("a/" + (diff.renamed_from or diff.path)))
    yield _file_line("+++", diff.after, quote("b/" + diff.path))
    old, new = list(io.StringIO(old_text)), list(io.StringIO(new_text))
    for group in grouped(diff_lines(old, new), _CONTEXT):
        first, last = group[0], group[-1]
        above, below = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        old_range = _line_range(first.old_start - above, last.old_end + below)
        new_range = _line_range(first.new_start - above, last.new_end + below)
        yield f"@@ -{old_range} +{new_range} @@\n"
        shown = first.old_start - above
        for hunk in group:
            yield from _signed(" ", old[shown : hunk.old_start])
            yield from _signed("-", old[hunk.old_start : hunk.old_end])
            yield from _signed("+", new[hunk.new_start : hunk.new_end])
            shown = hunk.old_end
        yield from _signed(" ", old[shown : shown + below])


def _file_line(sign: str, state: FileState, name: str) -> str:
    if state.kind is Kind.ABSENT:
        return f"{sign} /dev/null\n"
    # The tab shows where a name with spaces ends.
    return f"{sign} {name}\t\n" if " " in name else f"{sign} {name}\n"


def _line_range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    # An empty range is named after the line above it.
    return f"{start + 1},{end - start}" if end > start else f"{start},0"


def _signed(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line
        if not line.endswith("\n"):
            yield "\n\\ No newline at end of file\n"


def _blob_id(state: FileState, data: bytes) -> str:
    if state.kind is Kind.ABSENT:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = io.BytesIO(zlib.compress(data))
    while row := packed.read(len(_LENGTH_LETTERS)):
        yield f"{_LENGTH_LETTERS[len(row) - 1]}{base64.b85encode(row, pad=True).decode()}\n"
    yield "\n"


def _quote_as_ascii(path: str) -> str:
    return _quote(path, lambda character: " " <= character <= "~")


def _quote_unprintable(path: str) -> str:
    return _quote(path, str.isprintable)


def _quote(path: str, is_plain: Callable[[str], bool]) -> str:
    escaped = "".join(
        _ESCAPES.get(character) or (character if is_plain(character) else _octal(character))
        for character in path
    )
    return path if escaped == path else f'"{escaped}"'


def _octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
