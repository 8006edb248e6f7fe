import random
from collections.abc import Hashable, Sequence
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from tui_agent.text.decoding import decode
from tui_agent.text.diff import Hunk, diff_lines, grouped, line_counts, revert_hunk, split_lines

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
files = st.lists(st.sampled_from([b"a\n", b"b\n", b"a\r\n", b"\n", b"c"])).map(b"".join)


def checked_size(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    """The number of changed lines, once the hunks are seen to turn `old` into `new`."""
    hunks = diff_lines(old, new)
    rebuilt: list[Hashable] = []
    done = 0
    for hunk in hunks:
        rebuilt += old[done : hunk.old_start]
        assert len(rebuilt) == hunk.new_start
        rebuilt += new[hunk.new_start : hunk.new_end]
        done = hunk.old_end
    assert [*rebuilt, *old[done:]] == list(new)
    assert all(above.old_end < below.old_start for above, below in pairwise(hunks))
    return sum(hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start for hunk in hunks)


@quick
@given(
    st.text("a\n\r\x0b\x85\u2028\u0a00\u0100\u0a0a"),
    st.sampled_from(["utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be"]),
)
def test_lines_of_bytes_match_lines_of_text(text: str, encoding: str) -> None:
    data = ("\ufeff" + text).encode(encoding)

    lines = split_lines(data)

    assert b"".join(lines) == data
    shown = [line.decode(encoding).removeprefix("\ufeff").removesuffix("\n") for line in lines]
    assert shown == decode(data).removesuffix("\n").split("\n")


@quick
@given(st.text("abcd"), st.text("abce"))
def test_a_diff_is_correct_and_as_short_as_can_be(old: str, new: str) -> None:
    assert checked_size(list(old), list(new)) == Indel.distance(old, new)


def test_items_with_equal_hashes_still_differ() -> None:
    assert checked_size([-1, "a", 0], [-2, 97, 0]) == 4


@pytest.mark.parametrize(
    ("old", "new", "hunks"),
    [
        pytest.param("f}", "f}g}", [Hunk(2, 2, 2, 4)], id="a new block goes below the old"),
        pytest.param("xaaay", "Xaay", [Hunk(0, 2, 0, 1)], id="runs that can meet are joined"),
        pytest.param("aaa", "aXa", [Hunk(1, 2, 1, 2)], id="a removal faces its replacement"),
        pytest.param("", "ab", [Hunk(0, 0, 0, 2)], id="a new file"),
        pytest.param("ab", "ab", [], id="no change"),
    ],
)
def test_hunks_sit_where_a_reader_expects(old: str, new: str, hunks: list[Hunk]) -> None:
    assert diff_lines(list(old), list(new)) == hunks


@pytest.mark.parametrize("variety", [2, 20, 10**9])
def test_a_large_diff_is_no_longer_than_the_edits_that_made_it(variety: int) -> None:
    rng = random.Random(variety)
    old = [rng.randrange(variety) for _ in range(40_000)]
    new = [rng.randrange(variety) if at % 10 == 0 else line for at, line in enumerate(old)]
    new[30_000:30_000] = new[2000:5000]
    del new[2000:5000]

    assert checked_size(old, new) <= 2 * (4000 + 3000)


def test_a_large_file_of_one_repeated_block_keeps_a_short_diff() -> None:
    old = [at % 50 for at in range(30_000)]
    new = [line for at, line in enumerate(old) if at % 101]
    assert checked_size(old, new) == len(old) - len(new)


def test_large_unrelated_files_get_a_correct_diff() -> None:
    rng = random.Random(0)
    old = list(range(30_000))
    assert checked_size(old, [~line for line in old]) == 60_000
    checked_size(old, rng.sample(old, 20_000))
    checked_size(rng.choices(range(9), k=30_000), rng.choices(range(9), k=9000))


def test_hunks_are_grouped_when_their_context_touches() -> None:
    first, near, far = Hunk(0, 1, 0, 1), Hunk(7, 8, 7, 8), Hunk(15, 16, 15, 16)
    assert grouped([first, near, far]) == [[first, near], [far]]


def test_line_counts_are_added_then_removed() -> None:
    assert line_counts(b"a\nb\n", b"a\nc\nd\n") == (2, 1)
    assert line_counts("a\nb\n".encode("utf-16"), "a\n".encode("utf-16")) == (0, 1)
    assert line_counts(b"a\n", b"\0\n") == (0, 0)


def test_reverting_one_hunk_keeps_the_others() -> None:
    old, new = b"a\r\nb\r\nc", b"A\r\nb\r\nC\r\nd\r\n"
    _, last = diff_lines(split_lines(old), split_lines(new))
    assert revert_hunk(old, new, last) == b"A\r\nb\r\nc"


@quick
@given(files, files)
def test_reverting_every_hunk_gives_the_old_file(old: bytes, new: bytes) -> None:
    for hunk in reversed(diff_lines(split_lines(old), split_lines(new))):
        new = revert_hunk(old, new, hunk)
    assert new == old


def test_a_long_sorted_file_is_one_hunk_but_one_with_a_line_between_each_two_is_not():
    lines = list(range(50_000))
    shuffled = random.Random(1).sample(lines, len(lines))
    assert diff_lines(["top", *shuffled], ["top", *lines]) == [Hunk(1, 50_001, 1, 50_001)]
    spaced = [each for line in lines for each in (line, "")]
    assert all(hunk.old_start == hunk.old_end for hunk in diff_lines(lines, spaced))
