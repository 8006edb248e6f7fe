from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.benchmarks.merge_agreement import Outcome, compare, generate
from tui_agent.text.merge import Clash, merge

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
files = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"d"])).map(b"".join)
MARKED = "<<<<<<< the file as it is now\n{}\n=======\n{}\n>>>>>>> with the change applied\n"


@pytest.fixture(params=["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1"])
def encoding(request: pytest.FixtureRequest) -> str:
    return str(request.param)


def saved(text: str, encoding: str) -> bytes:
    return text.replace("\n", "\r\n").encode(encoding)


def test_the_agents_change_goes_and_the_users_stays(encoding: str) -> None:
    sides = "café\nsoup\nbread", "café\nsoup\nbread\ncake", "thé\nsoup\nbread"

    merged = merge(*(saved(side, encoding) for side in sides))

    assert merged.clean
    assert merged.result() == saved("thé\nsoup\nbread\ncake", encoding)


def test_markers_are_in_the_files_encoding_and_line_ends(encoding: str) -> None:
    sides = "a\né\nc", "mine\né\nmy end", "old\né\nold end"

    merged = merge(*(saved(side, encoding) for side in sides))

    expected = MARKED.format("mine", "old") + "é\n" + MARKED.format("my end", "old end")
    assert merged.with_markers() == saved(expected, encoding)


def test_each_clash_has_its_place_and_its_own_choice() -> None:
    merged = merge(b"a\nb\nc\nd\ne\n", b"new\na\nB1\nc\nD1\ne\n", b"a\nB2\nc\nD2\ne\n")

    assert not merged.clean
    assert merged.clashes == (
        Clash(b"b\n", b"B1\n", b"B2\n", 2),
        Clash(b"d\n", b"D1\n", b"D2\n", 4),
    )
    assert merged.result([False, True]) == b"new\na\nB1\nc\nD2\ne\n"
    with pytest.raises(ValueError, match="2 clashes"):
        merged.result()


def test_a_change_made_on_both_sides_is_made_once() -> None:
    assert merge(b"a\nb\nc\n", b"A\nb\nc\n", b"A\nb\nC\n").result() == b"A\nb\nC\n"


def test_repeated_lines_that_can_be_read_two_ways_clash() -> None:
    # Both sides may have dropped the same last "a". Guessing otherwise would drop two.
    assert not merge(b"a\nb\na\na\na\n", b"b\nb\na\na\n", b"a\nb\na\na\n").clean


def test_changes_to_neighbouring_lines_clash() -> None:
    assert not merge(b"a\nb\n", b"A\nb\n", b"a\nB\n").clean


@pytest.mark.parametrize("converted", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_saved_in_another_encoding_is_one_clash(converted: str) -> None:
    line = "Le café est très apprécié à Noël"
    base, wanted = f"{line}\nb\nc\n".encode(), f"{line}\nb\nthé\n".encode()
    current = base.decode().encode(converted)

    merged = merge(base, current, wanted)

    assert merged.regions == (Clash(base, current, wanted, 0),)
    expected = MARKED.format(f"{line}\nb\nc", f"{line}\nb\nthé")
    assert merged.with_markers() == expected.encode(converted)


def test_binary_files_are_never_mixed() -> None:
    sides = b"a\n\0\nc\n", b"A\n\0\nc\n", b"a\n\0\nC\n"
    assert merge(*sides).regions == (Clash(*sides, 0),)


@quick
@given(files, files)
def test_a_change_on_one_side_or_alike_on_both_is_taken(base: bytes, changed: bytes) -> None:
    for current, wanted in (base, changed), (changed, base), (changed, changed):
        assert merge(base, current, wanted).result() == changed


@quick
@given(files, files, files)
def test_neither_side_is_favoured(base: bytes, current: bytes, wanted: bytes) -> None:
    merged, mirrored = merge(base, current, wanted), merge(base, wanted, current)

    count = len(merged.clashes)
    assert merged.result([True] * count) == mirrored.result([False] * count)
    for clash in merged.clashes:
        assert b"".join(current.splitlines(keepends=True)[clash.line :]).startswith(clash.current)


def test_clean_merges_give_the_same_bytes_as_git(tmp_path: Path) -> None:
    outcomes = Counter(compare(generate(seed)[1], tmp_path) for seed in range(1700))

    assert outcomes[Outcome.DIFFERENT] == 0
    assert outcomes[Outcome.SAME] >= 1000
    assert outcomes[Outcome.ONLY_OURS] + outcomes[Outcome.ONLY_GIT] < outcomes.total() * 0.03
