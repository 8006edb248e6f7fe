"""An app that holds one view."""

from contextlib import asynccontextmanager

from textual.app import App, ComposeResult
from textual.message import Message

from tests.support.screens import User
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.palette import THEMES


class Host(App[None]):
    def __init__(self, view: LineView) -> None:
        super().__init__()
        self.view = view
        self.heard: list[Message] = []
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = "dark"

    def compose(self) -> ComposeResult:
        yield self.view

    def on_diff_view_revert_hunk(self, message: Message) -> None:
        self.heard.append(message)

    def on_diff_view_open_in_editor(self, message: Message) -> None:
        self.heard.append(message)


@asynccontextmanager
async def viewing(view, size=(80, 24)):
    async with Host(view).run_test(size=size) as pilot:
        await pilot.pause(0)
        yield User(pilot)


def changed_file(old: bytes, new: bytes, path: str = "app.py") -> FileDiff:
    before, after = (FileState(Kind.FILE, digest(data), 0o644) for data in (old, new))
    return FileDiff(path, before, after, old, new)
