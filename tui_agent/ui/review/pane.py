"""The review screen: a scope's files and their diff, joined to the history and the agent."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import Notes, journal
from tui_agent.printable import counted
from tui_agent.session import review
from tui_agent.session.review import Lines, Refusal
from tui_agent.session.scopes import COMMIT, Scopes
from tui_agent.session.take_back import TakeBack, redo
from tui_agent.text.versions import FileDiff
from tui_agent.ui.canvas.line_view import LineView, PlainView
from tui_agent.ui.canvas.rows import Row, width_of, without_middle
from tui_agent.ui.dialogs.picker import Picker, PickerItem, Popup
from tui_agent.ui.diff.lines import count_spans, letter_span, line_counts_text
from tui_agent.ui.keys import asking_key, key
from tui_agent.ui.panes import WIDE_FROM
from tui_agent.ui.review.commit import Committer
from tui_agent.ui.review.document import ReviewDocument, ReviewOutline
from tui_agent.ui.review.view import Draft, ReviewView
from tui_agent.ui.timeline.picture import SETTLE_SECONDS, Host

_LISTED_WHEN_NARROW = 3  # files

FILE_LIST_KEYS = (
    key(
        "enter,f,escape",
        "files.open",
        "Diff",
        "Go to this file's diff.",
        action="activate",
        show=True,
    ),
    *(
        asking_key(keys, f"files.{intent}", label, tooltip, show=True)
        for keys, intent, label, tooltip in (
            ("space", "viewed", "Viewed", "Mark the file as viewed, and go to the next."),
            ("a,A", "pick_file", "Pick", "Pick the file for the commit."),
            ("r,R", "revert_file", "Revert", "Revert the file, but not your lines."),
            ("C", "commit", "Commit", "Commit what is picked, or else every file."),
        )
    ),
)


class FileList(LineView):
    """Its cursor and the diff's are always on the same file."""

    BINDINGS: ClassVar[list[BindingType]] = list(FILE_LIST_KEYS)

    def __init__(self, view: ReviewView) -> None:
        super().__init__(title="review")
        self._view = view
        self._totals: Row | None = None

    def sum_up(self, *, has_room: bool) -> None:
        """The totals go in the title unless there is room for a row of them."""
        if (document := self._view.review) is None:
            return
        summaries = list(document.summaries.values())
        counts = line_counts_text(
            sum(s.added for s in summaries), sum(s.removed for s in summaries)
        )
        counts += " …" * (len(summaries) < document.count)
        totals = f"{counted(document.count, 'file')} {counts}".strip()
        viewed = f"{len(document.viewed):,} viewed" if document.viewed else ""
        self._totals = None
        if has_room:
            palette = self.palette
            right = [(viewed, palette.muted)]
            self._totals = Row(
                count_spans(totals, palette), right=right, fill=palette.code_background
            )
            self.set_title(document.title)
        else:
            self.set_title(f"{document.title}: {totals}", viewed)
        self.invalidate()

    def foot(self) -> Row | None:
        return super().foot() or self._totals

    def item_count(self) -> int:
        return self._view.review.count if self._view.review else 0

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        document, palette, marks = self._view.review, self.palette, self._view.file_marks(item)
        assert document is not None
        path = without_middle(document.paths[item], max(8, width - width_of(marks) - 3))
        style = palette.muted if item in document.viewed else palette.text
        return [Row([(path, style)], [letter_span(document.letter(item), palette)], marks)]

    def cursor_moved(self) -> None:
        if self.cursor is not None and self.cursor != self._view.cursor:
            self._view.go_to_file(self.cursor)

    def action_activate(self) -> None:
        self.screen.set_focus(self._view)

    def action_ask(self, intent: str) -> None:
        self._view.action_ask(intent)


class _Prompt(Popup[None]):
    def __init__(self, title: str, text: str) -> None:
        super().__init__(title)
        self._text = PlainView(text)

    def body(self) -> Iterable[Widget]:
        width, height = self.app.size
        self._text.styles.height = min(self._text.rows_needed(min(width * 3 // 4, 100)), height - 6)
        yield self._text


class ReviewPane(Widget):
    """Every method that is not a coroutine returns at once."""

    BLANK = True
    DEFAULT_CSS = """
    ReviewPane {
        width: 1fr;
        height: 1fr;
        & > FileList { dock: top; }
        &.-wide > FileList { dock: left; width: 24%; min-width: 36; max-width: 56; }
        &.-wide > ReviewView { border-left: solid $border-blurred; }
    }
    """

    def __init__(
        self, host: Host, take_back: Callable[[TakeBack], None], leave: Callable[[], None]
    ) -> None:
        super().__init__()
        self.display = False
        self._host, self._take_back, self._leave = host, take_back, leave
        self.view = ReviewView(self._asked, self._commented, self._cursor_moved)
        self._files = FileList(self.view)
        self._committer = Committer(self, host)
        self._scope: str | None = None  # its name, while the review is open
        self._hides = self._moves_on = self._is_stale = self._is_reading = False
        self._looked: int | None = None  # before this review
        self._in_order = asyncio.Lock()  # notes are written, and read back, in the order asked

    def compose(self) -> ComposeResult:
        yield from (self._files, self.view)

    @property
    def _notes(self) -> Notes:
        return Notes(self._host.session.conversation)

    def _scopes(self) -> Scopes:
        session = self._host.session
        return Scopes(session.conversation, self._looked, session.secrecy.environment())

    async def open(self, name: str, path: str = "") -> None:
        """Show a scope, at `path` or else at the first file not yet viewed."""
        rows = self.app.size.height

        def read() -> tuple[ReviewDocument, int]:
            if self._scope is None:
                self._looked = self._notes.last_looked
            document = self._read(name)
            unviewed = (index for index in range(document.count) if index not in document.viewed)
            first = document.paths.index(path) if path in document.paths else next(unviewed, 0)
            document.open(rows, first)
            return document, first

        async with self._in_order:
            document, first = await asyncio.to_thread(read)
            self._scope, self._is_stale = document.scope.name, False
            self.view.begin(document, first)
            self._show_files()
        self.reload()  # with what the user has saved since the last scan

    def _read(self, name: str) -> ReviewDocument:
        store, notes = self._host.session.store, self._notes
        if name == COMMIT:  # which is read from the disk, and its authors from the record
            self._host.session.project.recorder.look()
        now = journal.last_operation(store)
        document = ReviewDocument(store, self._scopes().named(name), notes, hides=self._hides)
        if document.scope.end is None and document.scope.fork is None:
            notes.looked(now)
        return document

    def close(self) -> None:
        self._scope, self._hides = None, False
        self.view.clear()
        self._files.invalidate()

    def reload(self) -> None:
        """Safe from any thread, at any rate."""
        if self._scope is not None and not self._is_stale:
            self._is_stale = True
            self.call_later(self._start_reading)

    def taken_back(self) -> None:
        self._moves_on = True
        self.reload()

    def _start_reading(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            self._start(self._catch_up())

    async def _catch_up(self) -> None:
        """Follow the history, and meanwhile work out the totals."""
        try:
            while self._scope is not None and (document := self.view.review):
                if self._is_stale:
                    await asyncio.sleep(SETTLE_SECONDS)
                    self._is_stale = False
                    await asyncio.to_thread(self._host.session.project.recorder.look)
                    await self._follow()
                elif len(document.summaries) < document.count:
                    await asyncio.to_thread(document.sum_up_more)
                    self.view.invalidate_headings()
                    self._show_files()
                else:
                    break
        finally:
            self._is_reading = False

    async def _follow(self, after: Callable[[], object] = lambda: None) -> None:
        """`after` is a change to the notes, to make first."""
        async with self._in_order:
            await asyncio.to_thread(after)
            if (earlier := self.view.review) is None:
                return
            rows, cursor = self.app.size.height, self.view.cursor or 0

            def read() -> ReviewDocument:
                document = self._read(earlier.scope.name)
                document.adopt(earlier)
                path = earlier.paths[cursor] if earlier.count else ""
                first = document.paths.index(path) if path in document.paths else cursor
                document.open(2 * rows, max(0, first - 1))
                document.open(rows, first)  # however long the file above it is
                return document

            document = await asyncio.to_thread(read)
            if self.view.review is earlier:
                self._carry_marks(earlier, document)
                moves_on, self._moves_on = self._moves_on, self._moves_on and self._is_stale
                self.view.follow(document, moves_on=moves_on)
                self._show_files()

    def _carry_marks(self, earlier: ReviewDocument, document: ReviewDocument) -> None:
        """A mark set just now may not be stored yet, and picked lines are those of one version."""
        was = {earlier.identity(index): index for index in earlier.viewed}
        had = set(map(earlier.identity, range(earlier.count))) if document.viewed else set()
        for index in range(document.count if was or had else 0):
            if document.identity(index) in was:
                document.viewed.add(index)
            elif document.identity(index) in had:
                document.viewed.discard(index)
        for path, lines in list(self.view.picks.items()):
            if path not in document.paths:
                del self.view.picks[path]
            elif lines and earlier.identity(earlier.paths.index(path)) != document.identity(
                document.paths.index(path)
            ):
                del self.view.picks[path]
                self._host.say(f"{path} has changed, so its lines are no longer picked.")

    def _show_files(self) -> None:
        is_wide, files = self.app.size.width >= WIDE_FROM, self._files
        most = self.app.size.height // 2 if files.has_focus else _LISTED_WHEN_NARROW
        self.set_class(is_wide, "-wide")
        files.styles.height = "100%" if is_wide else min(files.item_count(), most) + 1
        files.sum_up(has_room=is_wide)
        self._cursor_moved()

    def on_resize(self, _: events.Resize) -> None:
        self._show_files()

    def on_descendant_focus(self) -> None:
        self._show_files()

    def _cursor_moved(self) -> None:
        self._files.move_cursor(self.view.cursor)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        async def explained() -> None:
            try:
                await work
            except (TuiAgentError, OSError) as error:
                self._host.say(str(error), "warning" if isinstance(error, Refusal) else "error")

        self.run_worker(explained(), description="Review")

    def _asked(self, intent: str) -> None:
        document, outline, item = self.view.review, self.view.outline, self.view.cursor or 0
        if document is None:
            return
        match intent:
            case "scope":
                self._start(self._choose_scope())
            case "swap":
                self._start(self.open("..".join(document.scope.name.split("..")[::-1])))
            case "hide":
                self._hides = not self._hides
                self.reload()
            case "files":
                self.screen.set_focus(self._files)
            case "redo":
                self._take_back(redo())
            case "send":
                self._start(self._send())
            case "revert_formatting":
                store = self._host.session.store
                self._revert(lambda: review.revert_reformatting(store, document.scope))
            case "commit" if document.count:
                self._commit(document)
            case "viewed" if document.count:
                self._mark_viewed(document, item)
            case "pick_file" if document.count:
                self._pick(document.paths[item])
            case "revert_file" if document.count:
                self._revert(lambda: review.revert_lines(document.scope, document.file(item), None))
            case "revert" | "take" | "pick" if why := self.view.take_doubt():
                self._host.say(why, "warning")
            case "revert" | "take" | "pick" if outline:
                self._act_on(document, outline, intent, *self.view.take_target())
            case "prompt" if outline:
                self._show_prompt(outline)

    def _act_on(
        self,
        document: ReviewDocument,
        outline: ReviewOutline,
        intent: str,
        parts: range,
        is_selection: bool,
    ) -> None:
        def lines() -> Lines | None:
            if not is_selection:
                hunk = outline.nearest_hunk(parts.start) if parts.start else None
                return None if hunk is None else Lines.of([outline.changes.hunks[hunk]])
            if not (selected := outline.changed_lines(parts)):
                raise Refusal("None of the selected lines has changed.")
            return outline.file.with_partners(selected)

        async def pick_selection() -> None:
            async with self._in_order:
                self._pick(outline.file.diff.path, await asyncio.to_thread(lines), outline)

        if intent != "pick":
            self._revert(lambda: review.revert_lines(document.scope, outline.file, lines()))
        elif is_selection:
            self._start(pick_selection())
        elif self._pick(outline.file.diff.path, lines(), outline):
            self.view.action_next_hunk()

    def _revert(self, wish: Callable[[], TakeBack]) -> None:
        async def start() -> None:
            async with self._in_order:
                self._take_back(await asyncio.to_thread(wish))

        self._start(start())

    async def _choose_scope(self) -> None:
        choices = await asyncio.to_thread(lambda: self._scopes().choices())
        picker = Picker("Review what?", [PickerItem(*each) for each in choices])
        if name := await self.app.push_screen_wait(picker):
            await self.open(name)

    def _mark_viewed(self, document: ReviewDocument, item: int) -> None:
        document.viewed ^= {item}
        path, version = document.paths[item], None
        if item in document.viewed:
            version = document.version(item)
            self.view.set_folded(item, True)
        self.view.invalidate(item)
        order = [*range(item, document.count), *range(item)]
        self.view.go_to_file(next((at for at in order if at not in document.viewed), item))
        self._show_files()

        async def store() -> None:
            async with self._in_order:
                await asyncio.to_thread(self._notes.mark_viewed, path, version)

        self._start(store())

    def _pick(
        self, path: str, lines: Lines | None = None, outline: ReviewOutline | None = None
    ) -> bool:
        """Some lines, or the whole file. False if they were picked already, and so are dropped."""
        picks = self.view.picks
        had = picks.pop(path, Lines())
        if lines is None or outline is None:
            if is_new := had is not None:
                picks[path] = None
        else:
            had = Lines.of(outline.file.all_hunks) if had is None else had
            is_new = bool(lines - had)
            if now := had | lines if is_new else had - lines:
                picks[path] = now
        self.view.invalidate()
        self._show_files()
        return is_new

    def _commit(self, document: ReviewDocument) -> None:
        picks = dict(self.view.picks)

        def picked() -> Iterable[tuple[FileDiff, bool]]:
            for index, path in enumerate(document.paths):
                if path in picks or not picks:
                    file, lines = document.file(index), picks.get(path)
                    yield file.diff if lines is None else file.with_only(lines), lines is None

        def done() -> None:
            self.view.picks.clear()
            self.reload()

        self._committer.start(picked, is_everything=not picks, done=done)

    def _commented(self, draft: Draft) -> None:
        notes, text = self._notes, (draft.before + draft.after).strip()

        def store() -> None:
            if draft.replaces and text:
                notes.reword(draft.replaces, text)
            elif draft.replaces:
                notes.drop([draft.replaces])
            elif text:
                notes.add_comment(draft.path, draft.data, draft.lines, text)

        self._start(self._follow(store))

    async def _send(self) -> None:
        session, notes = self._host.session, self._notes
        if session.model is None:
            raise Refusal("No model is set yet. /setup connects one, and the comments will wait.")

        def send() -> None:
            if comments := notes.comments():
                session.queue.put(notes.message(comments))
                notes.drop(comments)

        async with self._in_order:
            await asyncio.to_thread(send)
        self._leave()

    def _show_prompt(self, outline: ReviewOutline) -> None:
        parts = (self.view.cursor_part, self.view.barred_parts().start)
        who, prompt = next(
            (outline.causes[a] for a in map(outline.author_at, parts) if a), ("", "")
        )
        if prompt:
            self.app.push_screen(_Prompt(who, prompt))
        else:
            self._host.say("No prompt is behind this line.")
