import random
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent.ui.canvas import text_lines
from tui_agent.ui.canvas.palette import build_palette
from tui_agent.ui.canvas.rows import Row, cells, text_of
from tui_agent.ui.canvas.syntax import load_language
from tui_agent.ui.transcript import markdown_chunks, markdown_rows, reply
from tui_agent.ui.transcript.blocks import ReplyBlock
from tui_agent.ui.transcript.reply import ReplyPresenter

PALETTE = build_palette(dark=True)
PIECES = [
    *["\n"] * 12,
    *["\n\n", "\r\n", " ", "  ", "    ", "\t", "# ", "- ", "1. ", "> ", "---", "===", "**", "`"],
    *["```", "```python\n", "\n```\n", "~~~", '"""', "| a | b |\n|---|--:|\n", "| 1 | 2 |\n"],
    *["word ", "several plain words ", "x" * 70, "中文", "[a](b)", "[/x]", "<b>", "\x1b[1m"],
]


def presenter_of(block: ReplyBlock) -> ReplyPresenter:
    presenter = ReplyPresenter(block, lambda job, done: done(job()))
    presenter.catch_up()
    return presenter


def rows_of(text: str, width: int = 40) -> list[Row]:
    presenter = presenter_of(ReplyBlock(text))
    parts = range(presenter.part_count())
    return [row for part in parts for row in presenter.lay_out(part, width, PALETTE)]


def drawn(text: str, width: int = 40) -> list[str]:
    return [(text_of(row.gutter) + row.text).rstrip() for row in rows_of(text, width)]


@pytest.mark.parametrize("seed", range(150))
def test_streamed_text_ends_up_as_if_given_whole(
    seed: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(text_lines, "LONGEST_LINE", 110)
    monkeypatch.setattr(markdown_chunks, "PROSE_CHARACTERS", 40)
    monkeypatch.setattr(markdown_chunks, "TABLE_CHARACTERS", 60)
    load_language("python")
    rng = random.Random(seed)
    text = "".join(rng.choices(PIECES, k=70))
    block = ReplyBlock()
    presenter = presenter_of(block)
    parts: list[list[Row]] = []
    while len(block.text) < len(text):
        block.append(text[len(block.text) :][: rng.choice([1, 2, 5, 40])])
        del parts[presenter.catch_up() :]
        for part in range(len(parts), presenter.part_count()):
            parts.append(presenter.lay_out(part, 40, PALETTE))
    streamed = [row for rows in parts for row in rows]
    assert all(one.same_as(other) for one, other in zip(streamed, rows_of(text), strict=True))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# Title\nSome *soft* **text**.", ["Title", "", "Some soft text."]),
        ("[docs](http://a.b/é) <http://c.d>", ["docs (http://a.b/é) http://c.d"]),
        ("- a\n  - b\n\n    more\n- c", ["• a", "  ◦ b", "", "    more", "• c"]),
        ("9. a\n10. b", ["9. a", "10. b"]),
        ("1. run\n   ```\n   ls\n   ```\n   then", ["1. run", "    ls", "", "   then"]),
        ("> a\n>\n> - b", ["▎ a", "▎ ◦ b"]),
        ("````\n```\n# not a title\n````", [" ```", " # not a title"]),
        ("<div>x</div>\n\n[1]: http://a", ["<div>x</div>", "", "[1]: http://a"]),
        ("| a | b |\n|---|--:|\n| 中 | 100 |", ["a  │   b", "───┼────", "中 │ 100"]),
        ("```\ncode\n``", [" code"]),
        ("text\n\n    indented", ["text", "", " indented"]),
    ],
)
def test_markdown_is_drawn(source: str, expected: list[str]) -> None:
    assert drawn(source) == expected


@pytest.mark.parametrize("width", [12, 30, 60])
def test_a_table_fits_its_width_and_loses_nothing(width: int) -> None:
    lines = drawn(
        "| id | one | two |\n|-|-|-|\n| 7 | " + "@ " * 30 + "| " + "宽" * 30 + " |", width
    )
    assert max(map(cells, lines)) <= width
    assert ("".join(lines).count("@"), "".join(lines).count("宽")) == (30, 30)


def test_a_very_long_table_stays_a_table() -> None:
    lines = drawn("| n | text |\n|-|-|\n" + "| 1 | some words |\n" * 1000)
    assert lines.count("1 │ some words") == 1000


@pytest.mark.parametrize(
    ("language", "opening", "closing", "token"),
    [
        ("python", 'x = "#" + """', '"""', "Literal.String"),
        ("js", "x = `", "`", "Literal.String"),
        ("c", "char q = '\"'; /*", "*/", "Comment"),
    ],
)
def test_colours_are_right_inside_a_long_quote(
    language: str, opening: str, closing: str, token: str
) -> None:
    load_language(language)
    inside = "return what it's for\n" * 200
    *_, quoted, _, code = rows_of(f"```{language}\n{opening}\n{inside}{closing}\nreturn 1\n```")
    assert {style for text, style in quoted.body if text} == {PALETTE.syntax[token]}
    assert code.body[0][1] == PALETTE.syntax["Keyword"]


@pytest.mark.parametrize("unit", ["word ", "中文", "- item\n", "a line\n", "| a | b |\n|-|-|\n"])
def test_an_append_parses_little_however_long_the_block(
    unit: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    parsed: list[str] = []
    monkeypatch.setattr(reply, "prose_rows", lambda text, *_: parsed.append(text) or [])
    block = ReplyBlock(unit * 10_000)
    presenter = presenter_of(block)
    block.append(unit)
    for part in range(presenter.catch_up(), presenter.part_count()):
        presenter.lay_out(part, 80, PALETTE)
    assert 0 < len("".join(parsed)) < 6000


@given(
    st.sampled_from(["", "- ", "* ", "+ ", "- **", "`"]),
    st.text("ab é1.*_`|#>-[]()\\\t\u00a0", max_size=12),
    st.sampled_from(["", "\n"]),
)
def test_a_plain_line_comes_out_as_the_parser_would_have_it(start, text, end) -> None:
    def rows():
        laid_out = markdown_rows.prose_rows(start + text + end, 0, 9, PALETTE)
        return [(list(row.gutter), list(row.body)) for row in laid_out]

    quick = rows()
    with mock.patch.object(markdown_rows, "_PLAIN_LINE", re.compile("(?!)")):
        assert quick == rows()
