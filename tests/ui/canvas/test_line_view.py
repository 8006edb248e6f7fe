import pytest
from rich.cells import cell_len
from textual import events

from tests.support.views import viewing
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import PLAIN, Row, wrapped_rows


class Lines(LineView):
    def __init__(self, lines: list[str], title: str | None = None) -> None:
        super().__init__(title=title)
        self.lines = lines
        self.laid_out: list[int] = []

    def item_count(self) -> int:
        return len(self.lines)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        self.laid_out.append(item)
        return wrapped_rows([(self.lines[item], PLAIN)], width, [("# ", PLAIN)])


def numbered(count: int) -> list[str]:
    return [f"item {number}" for number in range(count)]


async def test_a_huge_list_lays_out_only_what_is_seen() -> None:
    view = Lines(numbered(100_000))
    async with viewing(view) as user:
        await user.presses("end", "up", "pageup")
        assert "item 99960" in user.screen
        assert len(view.laid_out) < 100


async def test_scrolling_reuses_the_strips_of_rows_that_stay() -> None:
    view = Lines(numbered(1000))
    async with viewing(view) as user:
        before = view.render_lines(view.size.region)
        view.scroll_rows(1)
        await user.settles()
        after = view.render_lines(view.size.region)
        assert all(after[y] is before[y + 1] for y in range(5, 23))


async def test_only_changed_rows_are_repainted(monkeypatch: pytest.MonkeyPatch) -> None:
    view = Lines(numbered(10))
    async with viewing(view) as user:
        repainted = []
        monkeypatch.setattr(view, "refresh", lambda *regions: repainted.extend(regions))
        view.lines[4] = "changed"
        view.invalidate(4)
        await user.sees("changed")
        assert repainted == [(0, 4, 80, 1)]


async def test_a_cursor_set_before_the_first_paint_is_in_view() -> None:
    view = Lines(numbered(1000))
    view.move_cursor(500)
    async with viewing(view) as user:
        assert "▌# item 500" in user.screen


async def test_the_cursor_walks_and_follows_a_click() -> None:
    view = Lines(numbered(50), title="things")
    async with viewing(view, (40, 6)) as user:
        await user.presses(*"jjjjjjjk")
        assert view.cursor == 5
        assert user.screen.startswith("━ things ━━")
        await user.pilot.click(offset=user.find("item 3"))
        assert view.cursor == 3
        view.blur()
        await user.sees("─ things ──")


async def test_search_goes_round_and_escape_bubbles_only_once_it_is_closed() -> None:
    view = Lines([*numbered(100), "a Needle", "hay", "needle jk"])
    async with viewing(view) as user:
        await user.presses("/", *"needle", "enter")
        assert view.cursor == 100
        assert user.style_of("Needle").bgcolor == view.palette.match.bgcolor
        await user.presses("n")
        assert view.cursor == 102
        await user.presses("n", "/", "x")
        assert view.cursor == 100
        assert "no match" in user.screen
        await user.presses("escape")
        assert not view.searching
        assert "escape" not in user.app.active_bindings


async def test_a_drag_copies_source_text() -> None:
    lines = ["\tfirst " + "word " * 12 + "end", "", "中文\tlast line"]
    async with viewing(Lines(lines), (30, 10)) as user:
        await user.drags((0, 0), (14, user.find("last")[1]))
        assert user.app.clipboard == f"{lines[0]}\n\n中文\tlast"


async def test_the_wheel_scrolls_and_the_indicator_follows() -> None:
    view = Lines(numbered(30))
    async with viewing(view) as user:
        assert user.strips()[0].text.endswith("▐")
        for _ in range(3):
            view.post_message(events.MouseScrollDown(view, 1, 1, 0, 1, 0, False, False, False))
        await user.sees("item 29")
        assert user.strips()[-1].text.endswith("▐")
        assert user.strips()[0].text.endswith(" ")


@pytest.mark.parametrize("width", [1, 3, 9, 31])
async def test_every_row_is_exactly_as_wide_as_the_view(width: int) -> None:
    lines = ["中文字符 mixed 宽度" * 4, "👨‍👩‍👧 ❤️ é́ 🎉" * 6, "\x1b[31m\ttab\u202e" * 4]
    async with viewing(Lines(lines, title="标题 " * 20), (width, 40)) as user:
        assert {cell_len(strip.text) for strip in user.strips()} == {width}


async def test_a_border_from_css_is_drawn() -> None:
    view = Lines(numbered(3))
    view.styles.border = ("round", "red")
    async with viewing(view) as user:
        assert user.screen.split("\n")[1].startswith("│ # item 0")


async def test_without_colour_marks_are_still_legible(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("NO_COLOR", "1")
    async with viewing(Lines(["alpha", "beta", "gamma"])) as user:
        await user.presses("/", *"bet")
        assert "▌# beta" in user.screen
        assert user.style_of("bet").reverse
        await user.drags(user.find("gamma"), user.find("mma"))
        assert user.style_of("gamma").reverse
        colours = [part.style.color for strip in user.strips() for part in strip if part.style]
        assert all(len(set(colour.get_truecolor())) == 1 for colour in colours if colour)


async def test_a_search_that_fails_leaves_the_cursor_where_it_was() -> None:
    view = Lines([*numbered(100), "class Usage"])
    async with viewing(view) as user:
        await user.presses("down", "down", "down")
        was = view.cursor
        await user.presses("/", *"class")
        assert view.cursor == 100
        await user.presses(*" Sentinel", "enter")
        assert view.cursor == was > 0
