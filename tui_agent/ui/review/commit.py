"""Committing from the review: the exact change, and a message that the model drafts."""

import asyncio
from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget
from textual.widgets import TextArea

from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.printable import counted, printable
from tui_agent.session.commit import Git, Proposal, draft_message
from tui_agent.session.session import Session
from tui_agent.text.versions import FileDiff
from tui_agent.ui.dialogs.frame import CANCEL, NEXT_PANE, Dialog, Words
from tui_agent.ui.diff.view import DiffView
from tui_agent.ui.frames import Frames
from tui_agent.ui.keys import key
from tui_agent.ui.timeline.picture import Host

_MOST_NAMED = 3

COMMIT_KEYS = (
    key(
        "enter", "commit.commit", "Commit", "Commit, running git's hooks.", show=True, priority=True
    ),
    key("ctrl+j,shift+enter", "commit.new_line", "New line", "Start a new line.", show=True),
)


class CommitDialog(Dialog[tuple[Proposal, str]]):
    AUTO_FOCUS = "TextArea"
    BINDINGS: ClassVar[list[BindingType]] = [*COMMIT_KEYS, NEXT_PANE, CANCEL]
    DEFAULT_CSS = """
    CommitDialog TextArea { height: 5; margin: 0 1; }
    CommitDialog.-tall TextArea { height: 9; margin: 1; }
    """

    def __init__(self, session: Session, propose: Callable[[Git], Proposal], message: str) -> None:
        """With no `message`, the model is asked for one."""
        super().__init__("Commit")
        self._session, self._propose = session, propose
        self._proposal: Proposal | None = None
        self._message = TextArea(message, compact=True, highlight_cursor_line=False)
        self._summary, self._warning = Words("Reading the last commit…"), Words(classes="warning")
        self._diff = DiffView(read_only=True)
        self._drafted = ""
        self._drafting: Interrupt | None = None

    def compose_body(self) -> ComposeResult:
        yield from (self._summary, self._warning, self._message, self._diff)

    def on_mount(self) -> None:
        self.run_worker(self._prepare())

    async def _prepare(self) -> None:
        session, interrupt = self._session, Interrupt()
        try:
            env = session.secrecy.environment()
            proposal = await asyncio.to_thread(
                lambda: self._propose(Git(session.workspace, env, interrupt))
            )
            self._show(proposal)
            if proposal.diffs and not self._message.text:
                await self._draft(proposal, interrupt)
        except Interrupted:
            pass
        except (TuiAgentError, OSError) as error:
            self._warning.say(session.secrecy.clean(str(error)))
            self._summary.display = self._proposal is not None
        finally:
            interrupt.set()
            self._drafting = None
        self._message.placeholder = "Write the message."
        self.refresh_bindings()

    def _show(self, proposal: Proposal) -> None:
        self._proposal, count = proposal, len(proposal.diffs)
        summary = f"{counted(count, 'file')} will be committed. Whatever else is staged stays so."
        self._summary.say(summary if count else "All of this is committed already.")
        remarks = list(proposal.remarks[:_MOST_NAMED])
        remarks += [f"And {len(proposal.remarks) - _MOST_NAMED:,} more."] * (
            len(proposal.remarks) > _MOST_NAMED
        )
        self._warning.say("\n".join(remarks))
        self._diff.show("commit", proposal.diffs)

    async def _draft(self, proposal: Proposal, interrupt: Interrupt) -> None:
        self._drafting, self._message.placeholder = interrupt, "Drafting a message. Or type one."
        pieces = Frames(self._add_to_draft)

        def stream() -> None:
            for piece in draft_message(self._session, proposal, interrupt):
                pieces.put(piece)

        await asyncio.to_thread(stream)
        pieces.flush()

    def _add_to_draft(self, pieces: list[str]) -> None:
        if self._drafting and self._message.text == self._drafted:
            self._drafted = printable((self._drafted + "".join(pieces)).lstrip())
            self._message.text = self._drafted
            self._message.move_cursor(self._message.document.end)

    def on_text_area_changed(self) -> None:
        if self._drafting and self._message.text != self._drafted:  # the user has taken over
            self._drafting.set()
            self._drafting = None
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "commit" or not self._diff.check_consume_key("a", "a")

    def action_commit(self) -> None:
        proposal, message = self._proposal, self._message.text.strip()
        if proposal and proposal.diffs and message and not self._drafting:
            self.answer((proposal, self._session.secrecy.clean(message)))

    def action_new_line(self) -> None:
        self._message.insert("\n")


class Committer:
    """Hooks may take minutes, so they run with the dialog closed."""

    def __init__(self, node: Widget, host: Host) -> None:
        self._node, self._host = node, host
        self._refused = ""  # the message of a commit that failed, for the next try
        self._is_committing = False

    def start(
        self,
        picked: Callable[[], Iterable[tuple[FileDiff, bool]]],
        *,
        is_everything: bool,
        done: Callable[[], None],
    ) -> None:
        def propose(git: Git) -> Proposal:
            return git.propose(picked(), with_secrets=not is_everything)

        def answered(answer: tuple[Proposal, str] | None) -> None:
            if answer:
                self._node.run_worker(self._commit(*answer, done), description="Commit")

        if self._is_committing:
            self._host.say("The last commit is still running its hooks.", "warning")
        else:
            dialog = CommitDialog(self._host.session, propose, self._refused)
            self._node.app.push_screen(dialog, answered)

    async def _commit(self, proposal: Proposal, message: str, done: Callable[[], None]) -> None:
        session, interrupt = self._host.session, Interrupt()

        def commit() -> str:
            git = Git(session.workspace, session.secrecy.environment(), interrupt)
            return git.commit(proposal, message)

        self._is_committing, self._refused = True, message
        slow = self._node.set_timer(
            1, lambda: self._host.say("Committing: git's hooks are running.")
        )
        try:
            self._host.say(f"Committed {await asyncio.to_thread(commit)}")
        except (TuiAgentError, OSError) as error:
            self._host.say(f"{error}\nC tries again, with your message kept.", "error")
        else:
            self._refused = ""
            done()
        finally:
            interrupt.set()  # if the screen is closing
            slow.stop()
            self._is_committing = False
