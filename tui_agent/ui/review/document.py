"""A scope's files as the review shows them: with their authors, marks, comments and totals."""

import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tui_agent.errors import TuiAgentError
from tui_agent.history import Author, Comment, Notes, Role, Store, blobs, follow, version_of
from tui_agent.session.review import Lines, ReviewedFile, described
from tui_agent.session.scopes import Scope
from tui_agent.text.decoding import decode
from tui_agent.text.versions import digest
from tui_agent.ui.diff.changes import FileChanges
from tui_agent.ui.diff.lines import DiffLine, letter_of
from tui_agent.ui.diff.outline import CONTEXT, DiffOutline
from tui_agent.ui.diff.view import Document

_BATCH_SECONDS = 0.02


class FileSummary(NamedTuple):
    """What is kept of a file that has not been in view."""

    added: int = 0
    removed: int = 0
    text: str = ""  # of its hunks, to search


class Anchor(NamedTuple):
    """The line under which a comment is shown."""

    is_old: bool
    line: int | None  # None for the file's heading


def _label(author: Author) -> str:
    return "↶" if author.role is Role.TAKE_BACK else author.label + "$" * author.is_command


class ReviewOutline(DiffOutline):
    def __init__(self, store: Store, file: ReviewedFile, comments: Sequence[Comment]) -> None:
        super().__init__(FileChanges(file.diff, file.hunks), headed=True)
        self.file = file
        self.picked: Lines | None = Lines()  # None for all
        authors = {author for side in file.authors for author in side.values()}
        self.last_writer = file.writers[-1] if file.writers else None
        self.causes = {a: described(store, a) for a in [*authors, self.last_writer] if a}
        self._width = max([3, *(len(_label(author)) for author in authors)])
        self.comments = [(self._anchor(store, each), each) for each in comments]
        for (is_old, line), _ in self.comments:
            if line is not None:
                self.part_of(line, is_old=is_old, unfolding=True)

    def _anchor(self, store: Store, comment: Comment) -> Anchor:
        diff = self.file.diff
        if not (comment.lines and self.changes.hunks):
            return Anchor(False, None)
        if comment.lines[-1] in self.file.authors[0] and comment.hash == digest(diff.old):
            return Anchor(True, comment.lines[-1])
        lines = follow(comment.lines, blobs.get(store, comment.hash), diff.new)
        return Anchor(False, lines.stop - 1 if lines.stop else None)

    def comments_at(self, part: int) -> list[Comment]:
        return [
            comment
            for (is_old, line), comment in self.comments
            if part == (0 if line is None else self.part_of(line, is_old=is_old))
        ]

    def author_at(self, part: int) -> Author | None:
        old, new, is_changed = self.shown(part)
        if not is_changed:
            return self.last_writer if self.is_heading(part) else None
        return self.file.authors[0][old or 0] if new is None else self.file.authors[1][new]

    def changed_lines(self, parts: range) -> Lines:
        shown = [each for each in map(self.shown, parts) if each.is_changed]
        return Lines(
            frozenset(each.old for each in shown if each.old is not None),
            frozenset(each.new for each in shown if each.new is not None),
        )

    @property
    def margin(self) -> int:
        return super().margin + self._width + 2

    def labelled(self, line: DiffLine | None) -> DiffLine | None:
        if line is None:
            return None
        label, is_picked = "", False
        if line.sign != " ":
            is_added, at = line.sign == "+", (line.new_number or line.old_number or 0) - 1
            label = _label(self.file.authors[is_added][at])
            picked = self.picked
            is_picked = picked is None or at in (picked.added if is_added else picked.removed)
        return replace(line, author=f"{'●' if is_picked else ' '}{label:>{self._width}} ")


class ReviewDocument(Document):
    """Make it on a worker thread."""

    def __init__(self, store: Store, scope: Scope, notes: Notes, *, hides: bool) -> None:
        super().__init__(scope.title, scope.diffs)
        self.scope, self.hides, self.count = scope, hides, len(scope.diffs)
        self.problem = f"Nothing has changed in {scope.title}."
        if scope.title.startswith("since"):
            self.problem = f"Nothing has changed {scope.title}."
        self.paths = [change.path for change, _ in scope.diffs.entries]
        self.summaries: dict[int, FileSummary] = {}
        self.comments = notes.comments()
        self._store, marks = store, notes.viewed()
        self.viewed = {
            index
            for index, path in enumerate(self.paths)
            if path in marks and marks[path] == self.version(index)
        }

    def version(self, index: int) -> str:
        return version_of(self.scope.diffs.entries[index][0].after)

    def letter(self, index: int) -> str:
        change, source = self.scope.diffs.entries[index]
        return "R" if source else letter_of(change.before, change.after)

    def comments_on(self, index: int) -> list[Comment]:
        paths = self.paths[index], self.scope.diffs.entries[index][1]
        return [comment for comment in self.comments if comment.path in paths]

    def identity(self, index: int) -> Hashable:
        """Files with the same one have the same lines."""
        change, source = self.scope.diffs.entries[index]
        taken_back = self.scope.taken_back.get(change.path)
        return self.scope.name, change.path, change.before, change.after, source, taken_back

    def adopt(self, earlier: "ReviewDocument") -> None:
        """Keep what was read of the files that have not changed."""
        if earlier.hides != self.hides or earlier.scope.name != self.scope.name:
            return
        places: Mapping[str, int] = {path: index for index, path in enumerate(earlier.paths)}
        for index, path in enumerate(self.paths):
            if (was := places.get(path)) is None or earlier.identity(was) != self.identity(index):
                continue
            if was in earlier.summaries:
                self.summaries[index] = earlier.summaries[was]
            if was in earlier.files and earlier.comments_on(was) == self.comments_on(index):
                self.files[index] = earlier.files[was]

    def file(self, index: int) -> ReviewedFile:
        return ReviewedFile(self._store, self.scope, index, hides_reformatting=self.hides)

    def outline(self, index: int) -> ReviewOutline:
        file = self.file(index)
        self.summaries[index] = _summary(file)
        return ReviewOutline(self._store, file, self.comments_on(index))

    def sum_up_more(self) -> None:
        """Work at the totals for a moment."""
        deadline = time.monotonic() + _BATCH_SECONDS
        for index in range(self.count):
            if index not in self.summaries:
                try:
                    self.summaries[index] = _summary(self.file(index))
                except (TuiAgentError, OSError):  # which is said when the file is shown
                    self.summaries[index] = FileSummary()
                if time.monotonic() > deadline:
                    break


def _summary(file: ReviewedFile) -> FileSummary:
    if not file.hunks:
        return FileSummary()
    old, new = decode(file.diff.old).split("\n"), decode(file.diff.new).split("\n")
    lines = []
    for hunk in file.hunks:
        lines += old[hunk.old_start : hunk.old_end]
        lines += new[max(0, hunk.new_start - CONTEXT) : hunk.new_end + CONTEXT]
    changed = Lines.of(file.hunks)
    return FileSummary(len(changed.added), len(changed.removed), "\n".join(lines))
