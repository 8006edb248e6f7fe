import subprocess
import sys
from types import SimpleNamespace

from tests.support.views import changed_file, viewing
from tui_agent.agent import events
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.transcript import builder
from tui_agent.ui.transcript.blocks import (
    Block,
    CommandOutput,
    NoticeBlock,
    ReasoningBlock,
    ReplyBlock,
    ToolBlock,
    UserBlock,
    without_styling,
)
from tui_agent.ui.transcript.view import Transcript


class Counting(Transcript):
    laid_out = 0

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        self.laid_out += 1
        return list(super().lay_out(item, part, width))


def holding(*blocks: Block) -> Counting:
    view = Counting()
    view.replace_all(blocks)
    return view


def turns(count: int) -> list[Block]:
    return [
        block
        for turn in range(count)
        for block in (
            UserBlock(f"ask {turn}", turn=turn),
            ToolBlock("read", f"file{turn}", "ok", turn=turn, call=turn),
            ReplyBlock(f"answer {turn}\n\n- a\n- b", turn=turn),
        )
    ]


def test_importing_the_views_loads_nothing_heavy() -> None:
    heavy = ("markdown_it", "pygments", "rapidfuzz", "bs4", "tui_agent.history")
    code = (
        "import sys, tui_agent.ui.diff.view, tui_agent.ui.transcript.view as transcript\n"
        f"assert not [name for name in sys.modules if name.startswith({heavy})]\n"
        "transcript.warm_up()\n"
        "assert 'markdown_it' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_markup_and_escapes_show_as_text() -> None:
    text = "[/x] [bold]a \x1b]0;t\x07 \u202e \ud800"
    tool = ToolBlock(text, text, "failed", text)
    tool.append_output(text)
    blocks = [UserBlock(text), ReplyBlock(text), ReasoningBlock(text), NoticeBlock(text), tool]
    view = holding(*blocks, ReplyBlock(f"```\n{text}"))
    view.title = text
    async with viewing(view, (120, 24)) as user:
        assert user.screen.count("[/x] [bold]a ␛]0;t␇ � �") == 10
        assert "\x1b" not in user.screen


async def test_the_view_stays_put_while_the_user_reads_back() -> None:
    reply = ReplyBlock("".join(f"line {number}\n\n" for number in range(50)))
    view = holding(reply)
    async with viewing(view) as user:
        view.scroll_pages(-1)
        await user.settles()
        before = user.lines()
        reply.append("more\n\n" * 40)
        view.changed(reply)
        view.add(NoticeBlock("the end"))
        await user.settles()
        assert (user.lines(), view.viewport.following) == (before, False)
        view.scroll_pages(10)
        view.add(NoticeBlock("and more"))
        await user.sees("and more")
        assert view.viewport.following


async def test_a_thousand_turns_cost_one_screenful() -> None:
    view = holding(*turns(1000))
    async with viewing(view) as user:
        assert "answer 999" in user.screen
        await user.pilot.resize_terminal(60, 20)
        user.app.theme = "light"
        await user.sees(lambda: user.style_of("answer").color == view.palette.base.color)
        assert view.laid_out < 100
        laid_out = view.laid_out
        user.app.app_focus = False
        user.app.app_focus = True
        await user.settles()
        assert view.laid_out == laid_out


async def test_a_burst_lays_out_only_its_end_and_survives_a_resize() -> None:
    reply = ReplyBlock()
    view = holding(reply)
    async with viewing(view) as user:
        reply.append("```python\n" + "x = 1\n" * 5000 + "last = ")
        view.changed(reply)
        await user.pilot.resize_terminal(50, 12)
        reply.append("None")
        view.changed(reply)
        await user.sees("last = None")
        keyword = view.palette.syntax["Keyword.Constant"]
        await user.sees(lambda: user.style_of("None").color == keyword.color)
        assert view.laid_out < 100


async def test_code_is_copied_as_it_was_written() -> None:
    code = "if x:\n\tcall(" + "argument, " * 12 + ")\n\nend"
    text = f"Look:\n\n```python\n{code}\n```\n\nDone."
    async with viewing(holding(ReplyBlock(text))) as user:
        await user.drags((0, user.find("python")[1]), (70, user.find("end")[1]))
        assert user.app.clipboard == code
        await user.presses("end", "y")
        assert user.app.clipboard == text
        await user.presses("up", "y")
        assert user.app.clipboard == code


async def test_a_huge_paste_is_folded_but_whole() -> None:
    text = "\n".join(f"第 {number} 行 🎉" for number in range(5000))
    view = holding(UserBlock(text, note="delivered mid-turn"))
    async with viewing(view) as user:
        assert "… 4,994 more lines · delivered mid-turn" in user.screen
        await user.presses("end", "y", "enter")
        assert user.app.clipboard == text
        assert "第 20 行" in user.screen


async def test_a_tool_shows_what_matters_in_each_state() -> None:
    tool = ToolBlock("shell", "pytest -q", detail="3.2 s")
    tool.append_output("".join(f"\x1b[32mline {number}\x1b[0m\n" for number in range(15)))
    view = holding(tool)
    async with viewing(view) as user:
        assert user.lines()[0].endswith("3.2 s")
        assert user.lines()[1:7] == [f"  │ line {number}" for number in range(10, 15)] + [""]
        tool.state = "failed"
        view.changed(tool)
        await user.sees("… 9 more lines")
        assert user.lines()[0].startswith("✗ shell pytest -q")
        tool.state = "ok"
        view.changed(tool)
        await user.sees(lambda: "line" not in user.screen)
        view.toggle_expanded()
        await user.sees("line 7")


async def test_small_diffs_are_inline_and_large_ones_show_their_start() -> None:
    small, large = ToolBlock("edit", "app.py", "ok"), ToolBlock("shell", "make", "ok")
    view = holding(small, large)
    async with viewing(view, (80, 40)) as user:
        small.diffs = [changed_file(b"timeout = 5\n", b"timeout = 30\n")]
        large.diffs = [changed_file(b"", b"generated\n" * 20, "out.txt")]
        view.changed(small)
        view.changed(large)
        await user.sees("1 + timeout = 30")
        await user.sees("M out.txt")
        assert " 1 + generated" in user.screen and "20 + generated" not in user.screen
        await user.presses("end", "enter")
        await user.sees("20 + generated")


async def test_search_opens_what_is_folded() -> None:
    view = holding(ReasoningBlock("First idea.\n" + "Hmm.\n" * 60 + "A needle."), *turns(30))
    async with viewing(view) as user:
        await user.presses("/", *"needle")
        assert "A needle." in user.screen


async def test_reveal_goes_to_a_turn_or_a_call() -> None:
    view = holding(*turns(100))
    async with viewing(view) as user:
        assert view.reveal(40, call=40)
        await user.sees(lambda: "file40" in user.lines()[1])
        assert view.reveal(7)
        await user.sees(lambda: "ask 7" in user.lines()[1])
        assert not view.reveal(500)


async def test_keys_are_harmless_with_nothing_to_act_on() -> None:
    view = holding()
    async with viewing(view) as user:
        for _ in range(2):
            await user.presses("up", "pagedown", "home", "enter", "y", "/", "x", "escape")
            view.add(ReplyBlock())
        view.changed(ReplyBlock("gone"))
        assert not user.screen.strip()


def test_output_is_bounded_and_reads_as_a_terminal_would_leave_it() -> None:
    output = CommandOutput()
    for piece in [
        "\x1b[3",
        "1mred\x1b[0m\r",
        "\n10%\r",
        "50%\r100%\n",
        "x\n" * 50_000,
        "y" * 10**6,
    ]:
        output.append(piece)
    lines = [without_styling(line) for line in output.lines()]
    assert lines[:3] == ["red", "100%", "x"]
    assert "… 49,002 lines not kept" in lines
    assert len("".join(lines)) < 3000


def test_the_wait_for_an_answer_is_not_part_of_a_calls_time(project, monkeypatch) -> None:
    now, blocks = [0.0], []
    monkeypatch.setattr(builder, "time", SimpleNamespace(monotonic=lambda: now[0]))
    building = builder.BlockBuilder(project.store, blocks.append, lambda _: None)

    def after(seconds, event=None):
        now[0] += seconds
        if event:
            building.take(event)
        building.tick()
        return blocks[0].detail

    after(0, events.CallStarted(1, 7, "shell", "make"))
    assert after(0, builder.Asking(7, waits=True)) == after(60) == "waiting for you"
    after(0, builder.Asking(7, waits=False))
    assert after(2.5) == "2.5 s"
