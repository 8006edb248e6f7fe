"""The conversation, as blocks that are laid out only while they are on screen."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from tui_agent.printable import printable
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import GAP, Row
from tui_agent.ui.canvas.syntax import load_language
from tui_agent.ui.canvas.viewport import Position
from tui_agent.ui.keys import TRANSCRIPT_KEYS
from tui_agent.ui.transcript.blocks import (
    Block,
    FactsBlock,
    NoticeBlock,
    ReasoningBlock,
    ReplyBlock,
    StreamedBlock,
    ToolBlock,
    UserBlock,
)
from tui_agent.ui.transcript.call import ToolPresenter
from tui_agent.ui.transcript.markdown_rows import parser
from tui_agent.ui.transcript.presenters import (
    Background,
    FactsPresenter,
    NoticePresenter,
    Presenter,
    ReasoningPresenter,
    Result,
    UserPresenter,
)
from tui_agent.ui.transcript.reply import ReplyPresenter


def warm_up() -> None:
    """Load what a first reply needs. Call it from a thread, after the first paint."""
    parser()
    load_language("python")


def _presenter_for(block: Block, background: Background) -> Presenter:
    match block:
        case ReplyBlock():
            return ReplyPresenter(block, background)
        case ToolBlock():
            return ToolPresenter(block, background)
        case UserBlock():
            return UserPresenter(block)
        case ReasoningBlock():
            return ReasoningPresenter(block)
        case NoticeBlock():
            return NoticePresenter(block)
        case FactsBlock():
            return FactsPresenter(block)
    raise TypeError(f"A transcript cannot show a {type(block).__name__}")


class Transcript(LineView):
    FOLLOWS_END = True
    FOCUS_ON_CLICK = False  # after selecting text, typing still goes to the input
    CURSOR_NEEDS_FOCUS = True
    BINDINGS: ClassVar[list[BindingType]] = list(TRANSCRIPT_KEYS)

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Block] = []
        self._items: dict[Block, int] = {}
        self._presenters: dict[int, Presenter] = {}
        self._all_expanded = False

    @property
    def blocks(self) -> Sequence[Block]:
        return self._blocks

    def add(self, block: Block) -> None:
        self._items[block] = len(self._blocks)
        self._blocks.append(block)
        self.redraw()

    def changed(self, block: Block) -> None:
        """A block that is no longer in the transcript is ignored."""
        item = self._items.get(block)
        if item is None or item not in self._presenters:
            return
        first_part = self._presenters[item].catch_up()
        self.invalidate(item, first_part)
        if first_part == 0:
            self.invalidate(item + 1)  # its gap depends on whether this block is empty

    def replace_all(self, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)
        self._items = {block: item for item, block in enumerate(self._blocks)}
        self._presenters = {}
        self.invalidate()
        self.move_cursor(None)
        self.scroll_to_end()

    def reveal(self, turn: int, call: int | None = None) -> bool:
        """Scroll to a call, or else to the start of its turn. False if neither is here."""
        in_turn = [item for item, block in enumerate(self._blocks) if block.turn == turn]
        in_call = [
            item
            for item in in_turn
            if call is not None
            and isinstance(block := self._blocks[item], ToolBlock)
            and block.holds(call)
        ]
        if not in_turn:
            return False
        item = (in_call or in_turn)[0]
        if in_call and self._blocks[item].call != call and not self._presenter(item).expanded:
            self._toggle(item)
        self.viewport.place(Position(item), 0)
        self.move_cursor(item, scroll=False)
        return True

    def toggle_expanded(self) -> None:
        self._all_expanded = not self._all_expanded
        self._presenters.clear()
        self.invalidate()

    def _presenter(self, item: int) -> Presenter:
        presenter = self._presenters.get(item)
        if presenter is None:
            block = self._blocks[item]
            presenter = _presenter_for(block, partial(self._in_background, block))
            presenter.expanded = self._all_expanded
            presenter.catch_up()
            self._presenters[item] = presenter
        return presenter

    def _in_background(
        self, block: Block, job: Callable[[], Result], done: Callable[[Result], object]
    ) -> None:
        async def run() -> None:
            done(await asyncio.to_thread(job))
            if block in self._items:
                self.invalidate(self._items[block])

        self.run_worker(run, description="Prepare a block")  # type: ignore[arg-type]

    def item_count(self) -> int:
        return len(self._blocks)

    def part_count(self, item: int) -> int:
        return self._presenter(item).part_count()

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        rows = self._presenter(item).lay_out(part, width, self.palette)
        return [GAP, *rows] if part == 0 and self._has_gap_above(item) else rows

    def _has_gap_above(self, item: int) -> bool:
        block = self._blocks[item]
        if isinstance(block, ToolBlock) and block.is_attachment:
            return False
        for index in range(item - 1, -1, -1):
            match self._blocks[index]:
                case StreamedBlock(text="") | FactsBlock(facts=()):
                    continue
                case ToolBlock(is_attachment=False):
                    return not isinstance(block, ToolBlock)
            return True
        return False

    def cursor_parts(self, item: int, part: int) -> range:
        return self._presenter(item).cursor_parts(part)

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> list[int]:
        block = self._blocks[item]
        if isinstance(block, StreamedBlock) and not pattern.search(block.text):
            return []  # without splitting its Markdown
        presenter = self._presenter(item)
        parts = range(presenter.part_count())
        found = [part for part in parts if pattern.search(presenter.part_text(part))]
        if found or presenter.expanded or not pattern.search(presenter.whole_text()):
            return found
        self._toggle(item)  # the match is folded away
        return self.matching_parts(item, pattern)

    def _toggle(self, item: int) -> None:
        presenter = self._presenter(item)
        presenter.expanded = not presenter.expanded
        presenter.catch_up()
        self.invalidate(item)

    def on_focus(self) -> None:
        if not self.cursor_is_visible():
            self.move_cursor_to_edge(1)

    def action_activate(self) -> None:
        if (item := self.cursor) is None or isinstance(self._blocks[item], ReplyBlock):
            return
        top = min(self.viewport.top, Position(item))
        self._toggle(item)
        self.viewport.place(top, 0)
        self.move_cursor(item, scroll=False)

    def action_copy(self) -> None:
        if (item := self.cursor) is not None:
            part = min(self.cursor_part, self.part_count(item) - 1)
            self.app.copy_to_clipboard(printable(self._presenter(item).copied_text(part)))
