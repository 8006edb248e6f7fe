import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from tests.support.views import changed_file, viewing
from tui_agent.text.diff import Hunk
from tui_agent.text.patch import git_patch
from tui_agent.text.versions import ABSENT, FileDiff, FileState, Kind, short
from tui_agent.ui.diff.view import DiffView
from tui_agent.ui.transcript.view import Transcript

OLD = "".join(f"value_{number} = {number}\n" for number in range(1, 101)).encode()
TWO_HUNKS = changed_file(OLD, OLD.replace(b"= 10\n", b"= ten\n").replace(b"= 60\n", b"= sixty\n"))
SAME = changed_file(b"a\n", b"a\n")
LINK = FileState(Kind.SYMLINK, "f" * 64)


class LazyDiffs(Sequence[FileDiff]):
    def __init__(self) -> None:
        self.read: list[int] = []
        self.may_answer = threading.Event()

    def __len__(self) -> int:
        return 2000

    def __getitem__(self, index: Any) -> Any:
        assert threading.current_thread() is not threading.main_thread()
        self.read.append(index)
        self.may_answer.wait(10)
        return replace(TWO_HUNKS, path=f"lazy{index}.py")


async def test_the_first_hunk_is_selected_and_its_changed_word_marked() -> None:
    view = DiffView()
    view.show("turn 7", [TWO_HUNKS])
    async with viewing(view) as user:
        await user.sees("▶ 10     − value_10 = 10")
        assert "┃     10 + value_10 = ten" in user.screen
        hashes = f"{short(TWO_HUNKS.before.hash)} → {short(TWO_HUNKS.after.hash)}"
        assert f"turn 7: app.py  {hashes}" in user.lines()[0]
        assert user.style_of("ten").bgcolor == view.palette.added_word.bgcolor
        assert user.style_of("value_10 = ten").bgcolor == view.palette.added_line.bgcolor


async def test_keys_send_the_selected_hunk_and_line_upward() -> None:
    view = DiffView()
    async with viewing(view) as user:
        view.show("diff", [TWO_HUNKS, replace(SAME, renamed_from="old.py")])
        await user.sees("hunk 1/2")
        await user.presses("n", "r", "e", "y", "n")
        await user.sees("file 2/2")
        await user.presses("r", "p")
        await user.sees("hunk 2/2")
        revert, edit, whole = user.app.heard
        assert revert == DiffView.RevertHunk(TWO_HUNKS, Hunk(59, 60, 59, 60))
        assert edit == DiffView.OpenInEditor("app.py", 60)
        assert whole.hunk is None
        await user.sees(lambda: user.app.clipboard)
        assert user.app.clipboard.startswith(git_patch([TWO_HUNKS]).decode())


async def test_read_only_offers_neither_revert_nor_edit() -> None:
    view = DiffView(read_only=True)
    async with viewing(view) as user:
        view.show("diff", [TWO_HUNKS])
        await user.sees("hunk 1/2")
        await user.presses("r", "e")
        assert not user.app.heard
        assert not {"r", "e", "escape"} & set(user.app.active_bindings)


async def test_files_load_off_the_loop_and_only_the_latest_request_shows() -> None:
    view, slow, skipped = DiffView(), LazyDiffs(), LazyDiffs()
    async with viewing(view) as user:
        view.show("slow", slow)
        await user.sees("Loading…")
        view.show("skipped", skipped)
        view.show("latest", [TWO_HUNKS])
        slow.may_answer.set()
        await user.sees("latest: app.py")
        view.show("many", slow)
        await user.sees("file 1/2,000")
        await user.presses("]")
        await user.sees("many: lazy1.py")
        await user.presses("end")
        await user.sees("many: lazy1999.py")
        assert len(slow.read) < 40 and not skipped.read
        view.clear("Nothing selected")
        await user.sees("Nothing selected")


async def test_context_unfolds_by_key_and_for_a_match() -> None:
    view = DiffView()
    async with viewing(view) as user:
        view.show("diff", [TWO_HUNKS])
        await user.sees("⋯ 6 unchanged lines")
        await user.presses(*"kkkk", "enter")
        assert "value_1 = 1" in user.screen
        await user.presses("z")
        assert "unchanged" not in user.screen
        await user.presses("z", "/", *"= 3", "enter", "n")
        assert "▶ 31  31   value_31" in user.screen
        await user.presses("escape", "n")
        assert "hunk 2/2" in user.screen


async def test_side_by_side_when_wide_and_a_drag_keeps_to_its_half() -> None:
    view = DiffView()
    async with viewing(view, (160, 30)) as user:
        view.show("diff", [TWO_HUNKS])
        await user.sees("= ten")
        x, y = user.find("value_10 = ten")
        assert "value_10 = 10" in user.lines()[y]
        await user.drags((x, y), (150, y + 1))
        assert user.app.clipboard == "value_10 = ten\nvalue_11 = 11"
        await user.presses("s")
        assert user.find("= ten")[1] == user.find("value_10 = 10")[1] + 1


async def test_without_colour_changed_words_are_underlined(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("NO_COLOR", "1")
    view = DiffView()
    async with viewing(view) as user:
        view.show("diff", [TWO_HUNKS])
        await user.sees("= ten")
        assert user.style_of("ten").underline


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        (replace(SAME, renamed_from="[/x].py"), "Renamed from [/x].py"),
        (replace(SAME, after=replace(SAME.after, mode=0o755)), "Mode changed: 644 → 755"),
        (FileDiff("l", LINK, LINK, b"here", b"there"), "Symlink changed: here → there"),
        (replace(SAME, after=LINK, new=b"there"), "Type changed: file → symlink to there"),
        (FileDiff("d", ABSENT, FileState(Kind.FOLDER)), "New folder"),
        (replace(SAME, after=ABSENT, new=b""), "Deleted file"),
        (replace(changed_file(b"", b""), before=ABSENT), "The file is empty"),
        (changed_file(b"a\nb\n", b"a\r\nb\r\n"), "Only line ends changed: LF → CRLF"),
        (changed_file("é\n".encode(), "é\n".encode("utf-16")), "encoding changed: utf-8 → utf-16"),
        (changed_file(b"a\n", b"a"), "Final newline removed"),
        (changed_file(b"\0", b"\0\1"), "Binary: 1 byte → 2 bytes"),
        (replace(SAME, problem="a blob is damaged"), "a blob is damaged"),
        (changed_file(b"a\r\n", b"\x1b[2J[bold]\r\n"), "+ ␛[2J[bold]\n"),
        (changed_file(b"a\n", b"x" * 100_000 + b"\n"), "… 98,400 more characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_every_kind_of_change_is_put_in_words(diff: FileDiff, expected: str) -> None:
    view = DiffView()
    async with viewing(view, (80, 40)) as user:
        view.show("diff", [diff])
        await user.sees(expected)
        await user.presses("j", "enter", "z", "s", "n", "p", "e")


def test_every_key_can_be_documented_and_remapped() -> None:
    for view in (Transcript, DiffView):
        bindings = [binding for _, binding in view()._bindings]
        assert all(binding.id and binding.description and binding.tooltip for binding in bindings)
