"""The review's diff: every file in one scroll, with lines to select and comment on."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from tui_agent.history import Comment, headline
from tui_agent.printable import counted
from tui_agent.session.review import Lines
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, cells, width_of, without_middle, wrapped_rows
from tui_agent.ui.canvas.viewport import Position
from tui_agent.ui.diff.lines import count_spans, letter_span, line_counts_text
from tui_agent.ui.diff.outline import DiffOutline
from tui_agent.ui.diff.view import DiffView
from tui_agent.ui.keys import CLOSE_SEARCH, DIFF_KEYS, asking_key, key
from tui_agent.ui.review.document import ReviewDocument, ReviewOutline
from tui_agent.ui.review.following import followed

REVIEW_KEYS = (
    key("enter", "review.keep_comment", "Keep", "Keep the comment. Empty, it goes.", show=True),
    key("escape", "review.cancel", "Cancel", "Drop the selection or the draft.", show=True),
    asking_key("S", "review.send", "Send comments", "Send all comments as one message.", show=True),
    asking_key(
        "space",
        "review.viewed",
        "Viewed",
        "Mark the file as viewed, and go to the next.",
        show=True,
    ),
    key("c", "review.comment", "Comment", "Comment on the line or the selection.", show=True),
    asking_key(
        "r",
        "review.revert",
        "Revert",
        "Revert the selection or the hunk, but not your lines.",
        show=True,
    ),
    asking_key(
        "r",
        "review.take",
        "Take",
        "Take the selection or the hunk from the other attempt.",
        show=True,
    ),
    asking_key("x", "review.swap", "Swap sides", "Swap the two attempts.", show=True),
    key("v", "review.select", "Select", "Start selecting lines here.", show=True),
    asking_key(
        "C", "review.commit", "Commit", "Commit what is picked, or else every file.", show=True
    ),
    asking_key(
        "a", "review.pick", "Pick", "Pick the selection or the hunk for the commit.", show=True
    ),
    asking_key(
        "o", "review.scope", "Scope", "Choose a turn, an attempt, or all since a moment.", show=True
    ),
    asking_key(
        "w", "review.hide", "Hide formatting", "Hide or show what only reformats.", show=True
    ),
    asking_key("i", "review.prompt", "Prompt", "Show the prompt behind this line.", show=True),
    asking_key("f", "review.files", "Files", "Go to the file list.", show=True),
    asking_key(
        "R", "review.revert_file", "Revert file", "Revert the whole file, but not your lines."
    ),
    asking_key("A", "review.pick_file", "Pick file", "Pick the whole file for the commit."),
    asking_key(
        "W", "review.revert_formatting", "Revert formatting", "Revert all that only reformats."
    ),
    asking_key("U", "review.redo", "Redo", "Take back the latest revert."),
)


@dataclass
class Draft:
    """A comment as it is typed."""

    path: str
    data: bytes
    lines: range
    replaces: Comment | None = None
    before: str = ""  # the caret
    after: str = ""

    def edit(self, event: events.Key) -> bool:
        """Whether the key is one that edits."""
        before, after = self.before, self.after
        edits = {
            "backspace": (before[:-1], after),
            "delete": (before, after[1:]),
            "ctrl+w": (re.sub(r"\S*\s*\Z", "", before), after),
            "ctrl+u": ("", after),
            "ctrl+j": (before + "\n", after),
            "left": (before[:-1], before[-1:] + after),
            "right": (before + after[:1], after[1:]),
            "home": ("", before + after),
            "end": (before + after, ""),
        }
        if event.is_printable and event.character:
            edits[event.key] = before + event.character, after
        self.before, self.after = edits.get(event.key, (before, after))
        return event.key in edits


class ReviewView(DiffView):
    """`asked` hears of each key that is the pane's business, at once and in order."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *REVIEW_KEYS,
        CLOSE_SEARCH,
        *(each for each in DIFF_KEYS if each.key == "enter"),
    ]

    def __init__(
        self,
        asked: Callable[[str], None],
        commented: Callable[[Draft], None],
        moved: Callable[[], None],
    ) -> None:
        super().__init__()
        self._asked, self._commented, self._moved = asked, commented, moved
        self.picks: dict[str, Lines | None] = {}  # by path; None is the whole file
        self._opened: set[str] = set()  # viewed, but shown all the same
        self._selected_from: tuple[DiffOutline, int] | None = None
        self._draft: Draft | None = None
        self._doubt: tuple[str, str] | None = None  # the path where the place was lost, and why

    @property
    def review(self) -> ReviewDocument | None:
        return self.document if isinstance(self.document, ReviewDocument) else None

    @property
    def outline(self) -> ReviewOutline | None:
        outline = self.outline_of(self.cursor)
        return outline if isinstance(outline, ReviewOutline) else None

    def begin(self, document: ReviewDocument, first: int) -> None:
        self.picks, self._opened, self._selected_from, self._draft = {}, set(), None, None
        self._doubt = None
        self.display_document(document)
        self.go_to_file(first)

    def follow(self, document: ReviewDocument, *, moves_on: bool) -> None:
        """Show a later state of the same scope, keeping the reader's place."""
        earlier, was, part, y = self.review, self.outline, self.cursor_part, self.cursor_row
        path = earlier.paths[self.cursor or 0] if earlier and earlier.count else ""
        anchor = self._selected_from[1] if self._selected_from else None
        moves_on = moves_on and anchor is None and not self._draft
        doubt, self._selected_from = self._doubt, None
        what = "cursor" if anchor is None else "selection"
        why = f"{path} changed under the {what}, so nothing was done. Look, and choose again."
        if was and not moves_on:
            self._doubt = path, why  # until its lines are found
        self.display_document(document)
        if not document.count:
            return
        places = (index for index, each in enumerate(document.paths) if each >= path)
        item = document.paths.index(path) if path in document.paths else next(places, -1)
        if document.paths[item] != path or was is None:
            self.go_to_file(item % document.count)
            self.invalidate()
            if self._doubt and self._doubt[0] not in document.paths:
                self._doubt = document.paths[item], self._doubt[1]
            return

        def arrive() -> None:
            now = self.outline_of(item)
            if not isinstance(now, ReviewOutline):
                self.go_to_file(item)
                return
            if moves_on and now.changes.diff != was.changes.diff:
                self._move_on(item, was, part)
                return
            there, start, is_same = followed(was, now, part, anchor)
            if is_same:
                self._doubt = doubt
                self._selected_from = None if start is None else (now, start)
            there = min(there, self.part_count(item) - 1)
            self.move_cursor(item, there, scroll=False)
            self.invalidate()  # a draft is laid out under the cursor
            self.viewport.place(Position(item, there), y or 0)
            self.move_cursor(item, there)
            self.refresh_bindings()

        if not self.once_read(item, arrive):
            arrive()

    def take_doubt(self) -> str:
        """Why a key that acts on lines must refuse this once, if it must."""
        doubt, self._doubt = self._doubt, None
        path = self.outline and self.outline.file.diff.path
        return doubt[1] if doubt and doubt[0] == path else ""

    def _move_on(self, item: int, was: ReviewOutline, part: int) -> None:
        """To the next hunk that can be reverted. A revert leaves the old side as it is."""
        now, hunk = self.outline_of(item), was.nearest_hunk(part)
        assert isinstance(now, ReviewOutline)
        line = 0 if hunk is None else was.changes.hunks[hunk].old_start
        for number, each in enumerate(now.changes.hunks):
            if each.old_end >= line and now.file.revertible(each):
                self.viewport.place(Position(item), 0)
                self.go_to_hunk(item, number)
                return
        if item + 1 < self.document.count:
            self.go_to_file(item + 1)
        else:
            self.go_to_hunk(item, -1)

    def is_folded(self, item: int) -> bool:
        review = self.review
        return bool(review and item in review.viewed and review.paths[item] not in self._opened)

    def set_folded(self, item: int, folded: bool) -> None:
        if self.review:
            self._opened.discard(self.review.paths[item])
            self._opened.update([self.review.paths[item]] * (not folded))
            self.invalidate(item)

    def part_count(self, item: int) -> int:
        return 1 if self.is_folded(item) else super().part_count(item)

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        review, outline = self.review, self.outline_of(item)
        if review is None or not review.count:
            return super().lay_out(item, part, width)
        rows = [] if part else [self._heading(review, item, width)]
        if isinstance(outline, ReviewOutline):
            path = review.paths[item]
            outline.picked = self.picks.get(path, Lines())
            if part:
                rows += super().lay_out(item, part, width)
            replaced = self._draft and self._draft.replaces
            for comment in outline.comments_at(part):
                rows += self._comment_rows(comment.text, width) if comment != replaced else ()
        elif item in review.files:
            rows += super().lay_out(item, part, width)
        if self._draft and (item, part) == (self.cursor, self.cursor_part):
            draft = self._draft
            about = f"On {draft.path}: " * (draft.path != review.paths[item])  # which has left
            rows += self._comment_rows(f"{about}{draft.before}▏{draft.after}", width)
        return rows

    def file_marks(self, item: int) -> list[Span]:
        """What is said to the right of a file's name."""
        review, palette = self.review, self.palette
        assert review is not None
        marks = []
        if comments := len(review.comments_on(item)):
            marks.append((f"✎{comments} ", palette.warning))
        if (path := review.paths[item]) in self.picks:
            marks.append(("● " if self.picks[path] is None else "◐ ", palette.accent))
        summary = review.summaries.get(item)
        marks += count_spans(line_counts_text(*summary[:2]), palette) if summary else ()
        return [*marks, (" ✓" if item in review.viewed else "  ", palette.success)]

    def invalidate_headings(self) -> None:
        for item in {at.item for at, _ in self.viewport.visible() if not at.part}:
            self.invalidate(item)

    def _heading(self, review: ReviewDocument, item: int, width: int) -> Row:
        palette, marks = self.palette, self.file_marks(item)
        room = width - width_of(marks) - 4
        path = without_middle(review.paths[item], max(room, 8))
        name = path, palette.muted if item in review.viewed else palette.strong
        rule = " " + "─" * (room - cells(path)), palette.rule
        return Row([name, rule], [letter_span(review.letter(item), palette)], marks, source=path)

    def _comment_rows(self, text: str, width: int) -> list[Row]:
        palette = self.palette
        gutter = [("     ", PLAIN), ("✎ ", palette.warning + palette.code_background)]
        hanging = [gutter[0], ("  ", palette.code_background)]
        return [
            row
            for number, line in enumerate(text.split("\n"))
            for row in wrapped_rows(
                [(line, palette.warning)],
                width,
                hanging if number else gutter,
                hanging,
                fill=palette.code_background,
            )
        ]

    def title_for(self, outline: DiffOutline) -> str:
        return outline.changes.diff.path

    def foot(self) -> Row | None:
        if self.searching or not self.review:
            return super().foot()
        palette, outline, said = self.palette, self.outline, []
        if outline and (author := outline.author_at(self.cursor_part)):
            who, prompt = outline.causes[author]
            said = [(who, palette.accent), (f"  {headline(prompt, 200)}", palette.muted)]
        notes = [counted(len(self.review.comments), "comment")] * bool(self.review.comments)
        notes += [f"{counted(len(self.picks), 'file')} picked"] * bool(self.picks)
        notes += ["formatting hidden"] * self.review.hides
        return Row(said, right=[(" · ".join(notes), palette.warning)], fill=palette.code_background)

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> list[int]:
        if (review := self.review) is None or not review.count:
            return []
        if outline := self.outline_of(item):
            parts = outline.matching_parts(pattern, in_folds=False)
            if any(parts):
                self.set_folded(item, False)
            return parts
        summary = review.summaries.get(item)
        found = pattern.search(review.paths[item]) or (summary and pattern.search(summary.text))
        return [0] if found else []

    def cursor_moved(self) -> None:
        super().cursor_moved()
        if self._selected_from and self._selected_from[0] is not self.outline:
            self._selected_from = None
            self.refresh_bindings()
        item, pattern = self.cursor, self.search_pattern
        summary = (
            self.review and item not in self.document.files and self.review.summaries.get(item or 0)
        )
        if pattern and summary and pattern.search(summary.text):
            self.on_arrival = self.action_next_match  # from its heading to the line
        self._moved()

    def barred_parts(self) -> range:
        if self._selected_from:
            first, last = sorted((self._selected_from[1], self.cursor_part))
            return range(first, last + 1)
        outline = self.outline
        return (
            range(1) if outline and outline.is_heading(self.cursor_part) else super().barred_parts()
        )

    def take_target(self) -> tuple[range, bool]:
        """The parts that a key acts on, and whether the user selected them."""
        target = self.barred_parts(), self._selected_from is not None
        self._drop_selection()
        return target

    def _drop_selection(self) -> None:
        self._selected_from = None
        self.refresh_bindings()
        self.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        review = self.review
        if self._draft:
            return action in ("keep_comment", "cancel")
        if action == "cancel":
            return self._selected_from is not None
        if action == "keep_comment" or (review is None and action in ("ask", "select", "comment")):
            return False
        if review and action in ("ask", "select", "comment"):
            intent, is_attempt = (*parameters, action)[0], review.scope.fork is not None
            offered: dict[object, bool] = {
                "send": bool(review.comments),
                "scope": True,
                "redo": True,
                "swap": is_attempt,
                "take": is_attempt and review.count > 0,
                "revert": not is_attempt and review.count > 0,
            }
            return offered.get(intent, review.count > 0)
        return super().check_action(action, parameters)

    def check_consume_key(self, key: str, character: str | None) -> bool:
        is_typed = self._draft is not None and character is not None and character.isprintable()
        return is_typed or super().check_consume_key(key, character)

    async def on_key(self, event: events.Key) -> None:  # type: ignore[override]
        """Keys that arrive in one burst act in order, so none of a comment's is taken as a key."""
        if self.app.screen is not self.screen:  # it was meant for the dialog that a key just opened
            pass
        elif self._draft and self._draft.edit(event):
            self._draft_changed()
        elif super().check_consume_key("a", "a"):  # the search prompt is open
            return
        elif (active := self.screen.active_bindings.get(event.key)) and active.node is self:
            await self.run_action(active.binding.action)
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self._draft:
            event.stop()
            self._draft.before += re.sub("\r\n?", "\n", event.text)
            self._draft_changed()

    def clicked(self, position: Position, times: int) -> None:
        if not self._draft:
            super().clicked(position, times)

    def _draft_changed(self) -> None:
        self.invalidate(self.cursor)
        self.move_cursor(self.cursor, self.cursor_part)

    def action_ask(self, intent: str) -> None:
        self._asked(intent)

    def action_activate(self) -> None:
        if self.review and self.cursor in self.review.viewed and not self.cursor_part:
            self.set_folded(self.cursor or 0, not self.is_folded(self.cursor or 0))
        else:
            super().action_activate()

    def action_select(self) -> None:
        if self._selected_from is None and self.outline:
            self._selected_from, self._doubt = (self.outline, self.cursor_part), None
            self.refresh_bindings()
            self.redraw()
        else:
            self._drop_selection()

    def action_comment(self) -> None:
        if (outline := self.outline) is None:
            return
        diff, part, is_selection = outline.file.diff, self.cursor_part, bool(self._selected_from)
        shown = [outline.shown(at) for at in (self.barred_parts() if is_selection else [part])]
        new = [each.new for each in shown if each.new is not None]
        lines = new or [each.old for each in shown if each.old is not None]
        span = range(lines[0], lines[-1] + 1) if lines else range(0)
        self._draft = Draft(diff.path, diff.new if new else diff.old if lines else b"", span)
        if not is_selection and (existing := outline.comments_at(part)):
            self._draft.replaces, self._draft.before = existing[-1], existing[-1].text
        self.refresh_bindings()
        self._draft_changed()

    def action_keep_comment(self) -> None:
        if draft := self._draft:
            self.action_cancel()
            self._commented(draft)

    def action_cancel(self) -> None:
        self._draft = None
        self.invalidate(self.cursor)
        self._drop_selection()
