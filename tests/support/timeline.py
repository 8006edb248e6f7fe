"""A small app around the review screens, over a real history."""

from contextlib import asynccontextmanager
from typing import ClassVar

from textual.app import App
from textual.binding import Binding
from textual.widgets import Input

from tests.support import screens
from tui_agent.session.take_back import carry_out
from tui_agent.ui.browser import Browser
from tui_agent.ui.canvas.key_hints import KeyHints
from tui_agent.ui.canvas.palette import THEMES
from tui_agent.ui.panes import Panes
from tui_agent.ui.transcript.blocks import NoticeBlock, UserBlock
from tui_agent.ui.transcript.view import Transcript

NARROW, WIDE = (80, 24), (160, 48)


class ReviewApp(App):
    """Also the review's host."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    CSS = "Input, Input:focus { height: 1; border: none; }"
    BINDINGS: ClassVar = [
        Binding("ctrl+t", "timeline", "Timeline", show=False),
        Binding("f1", "help", "Help"),
    ]

    def __init__(self, project):
        super().__init__()
        self.project, self.transcript = project, Transcript()
        self.panes = Panes(self.transcript)
        self.review = Browser(self.panes, self)
        self.said, self.outcomes, self.restored = [], [], []
        self.pauses, self.is_paused = 0, False
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = "dark"

    def compose(self):
        yield from (self.panes, Input(), KeyHints())

    def on_mount(self):
        self._show_conversation()

    def action_timeline(self):
        self.review.open()

    def _show_conversation(self):
        branch = self.project.conversation.turns_on_branch()
        turns = [turn for turn in self.undo.turns() if turn.id in branch]
        self.transcript.replace_all(UserBlock(turn.prompt, turn=turn.id) for turn in turns)

    @property
    def undo(self):
        return self.project.undo

    def take_back(self, wish, decider):
        assert not self.is_paused
        self.pauses, self.is_paused = self.pauses + 1, True
        try:
            return carry_out(self.undo, wish, decider)
        finally:
            self.is_paused = False

    def taken_back(self, outcome, *, restore_prompt):
        self.outcomes.append(outcome)
        self.restored += [outcome.plan.prompt] * restore_prompt
        self._show_conversation()

    def say(self, text, level="info"):
        self.said.append((level, text))
        self.transcript.add(NoticeBlock(text, level))

    def focus_input(self):
        self.query_one(Input).focus()


class User(screens.User):
    @property
    def review(self):
        return self.app.review

    async def presses(self, *keys):
        for key in keys:
            await super().presses(key)
            await self.settles()

    async def opens_timeline(self):
        await self.presses("ctrl+t")
        await self.no_longer_sees("No turns yet")
        await self.settles()

    async def sees_taken_back(self, count=1):
        await self.sees(lambda: len(self.app.outcomes) == count and not self.app.is_paused)


@asynccontextmanager
async def reviewing(project, size=NARROW):
    app = ReviewApp(project)
    async with app.run_test(size=size) as pilot:
        await app.review.mount()
        yield User(pilot)


def numbered(count=40, **changed):
    """Lines such as `line 3`, with `_3="new"` replacing one."""
    return "".join(f"{changed.get(f'_{n}', f'line {n}')}\n" for n in range(1, count + 1))
