"""What the user notes while reviewing: files as viewed, comments on lines, and when they looked."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tui_agent.history.log.conversation import Conversation
from tui_agent.history.store import blobs
from tui_agent.printable import encodable, fence_for
from tui_agent.text.decoding import decode
from tui_agent.text.diff import diff_lines, lines_after_mark
from tui_agent.text.versions import FileState
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.sensitive import is_secret


@dataclass(frozen=True, slots=True)
class Comment:
    id: int
    path: str
    hash: str  # of the version that it was written on
    lines: range  # of that version, from 0
    text: str


def follow(lines: range, then: bytes, now: bytes) -> range:
    """Where some lines are in another version, or what replaced them. Empty if nothing did."""
    if then == now:
        return lines
    start, stop = lines.start, lines.stop
    for hunk in diff_lines(lines_after_mark(then), lines_after_mark(now)):
        shift = hunk.new_end - hunk.old_end
        line_for_line = hunk.new_end - hunk.new_start == hunk.old_end - hunk.old_start
        if hunk.old_start <= lines.start:
            inside = lines.start < hunk.old_end and not line_for_line
            start = hunk.new_start if inside else lines.start + shift
        if hunk.old_start < lines.stop:
            inside = lines.stop < hunk.old_end and not line_for_line
            stop = hunk.new_end if inside else lines.stop + shift
    return range(start, stop)


def version_of(state: FileState) -> str:
    return f"{state.kind}:{state.hash}:{state.mode:o}"


class Notes:
    def __init__(self, conversation: Conversation) -> None:
        self._store, self._id = conversation.store, conversation.id

    @property
    def last_looked(self) -> int | None:
        sql = "SELECT last_looked FROM conversations WHERE id = ?"
        point: int | None = self._store.value(sql, self._id)
        return point

    def looked(self, point: int) -> None:
        self._store.rows("UPDATE conversations SET last_looked = ? WHERE id = ?", point, self._id)

    def viewed(self) -> dict[str, str]:
        """The `version_of` each path when it was marked."""
        sql = "SELECT path, version FROM viewed WHERE conversation = ?"
        return {os.fsdecode(path): version for path, version in self._store.rows(sql, self._id)}

    def mark_viewed(self, path: str, version: str | None) -> None:
        """None takes the mark away."""
        key = self._id, os.fsencode(path)
        if version is None:
            self._store.rows("DELETE FROM viewed WHERE conversation = ? AND path = ?", *key)
        else:
            self._store.rows("INSERT OR REPLACE INTO viewed VALUES (?, ?, ?)", *key, version)

    def comments(self) -> list[Comment]:
        sql = """SELECT id, path, hash, first_line, last_line, text FROM comments
            WHERE conversation = ? ORDER BY path, first_line, id"""
        return [
            Comment(number, os.fsdecode(path), content_hash, range(first - 1, last), text)
            for number, path, content_hash, first, last, text in self._store.rows(sql, self._id)
        ]

    def add_comment(self, path: str, data: bytes, lines: range, text: str) -> None:
        """On `lines` of `data`. With none, it is about the whole file."""
        with self._store.write():
            self._store.insert(
                "comments",
                conversation=self._id,
                path=os.fsencode(path),
                hash=blobs.put(self._store, data),
                first_line=lines.start + 1,
                last_line=lines.stop,
                text=encodable(text),
            )

    def reword(self, comment: Comment, text: str) -> None:
        self._store.rows("UPDATE comments SET text = ? WHERE id = ?", encodable(text), comment.id)

    def drop(self, comments: Iterable[Comment]) -> None:
        self._store.many("DELETE FROM comments WHERE id = ?", [(each.id,) for each in comments])

    def message(self, comments: Sequence[Comment]) -> str:
        """For the agent: each comment with its path, its lines as they are now, and its code."""
        disk = Disk(self._store.workspace.root)
        parts = ["Please address these review comments."]
        for comment in comments:
            then, now = blobs.get(self._store, comment.hash), disk.read(comment.path).data
            parts.append(f"{_quoted(comment, then, now)}\n{comment.text}")
        return "\n\n".join(parts)


def _quoted(comment: Comment, then: bytes, now: bytes) -> str:
    if not comment.lines:
        return comment.path
    lines = follow(comment.lines, then, now)
    place = f"{comment.path}:{lines.start + 1}" + (f"-{lines.stop}" if len(lines) > 1 else "")
    code = _code(then, comment.lines)
    if code != _code(now, lines):
        place += ", where this was" if not lines else ", which has replaced this"
    if is_secret(comment.path):
        return place
    fence = fence_for(code)
    return f"{place}\n{fence}\n{code}\n{fence}"


def _code(data: bytes, lines: range) -> str:
    return "\n".join(decode(data).replace("\r\n", "\n").split("\n")[lines.start : lines.stop])
