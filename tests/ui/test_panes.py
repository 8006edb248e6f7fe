import subprocess
import sys

from textual.widgets import Input

from tests.support.timeline import NARROW, WIDE, reviewing
from tui_agent.ui.help import KEY_GROUPS


def shown(user):
    return [pane.id or "transcript" for pane in user.app.panes.children if pane.display]


def one_turn(project):
    number = project.turn("add a")
    project.write("a.txt", "ay\n")
    return number


def test_the_first_paint_loads_no_history():
    code = "import sys, tui_agent.ui.panes; sys.exit('tui_agent.history' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_when_wide_the_timeline_comes_with_the_first_turn(project):
    async with reviewing(project, WIDE) as user:
        assert shown(user) == ["transcript"]
        user.review.turn_changed(one_turn(project))
        await user.sees("● 1 add a")
        assert shown(user) == ["transcript", "timeline"]
        assert isinstance(user.app.focused, Input)
        await user.clicks("A a.txt")
        await user.sees("turn 1, write: a.txt")
        assert shown(user) == ["transcript", "timeline", "diff"]
        await user.pilot.click(Input)
        await user.sees(lambda: not user.review.is_open)


async def test_when_narrow_the_review_takes_the_transcripts_place(project):
    one_turn(project)
    async with reviewing(project) as user:
        await user.opens_timeline()
        assert shown(user) == ["timeline", "diff"]
        await user.presses("enter", "+")
        assert shown(user) == ["diff"]
        await user.presses("left")
        assert shown(user) == ["timeline", "diff"]
        await user.follows_hint("Esc back", "escape")
        await user.sees(lambda: isinstance(user.app.focused, Input))
        assert shown(user) == ["transcript"] and not user.review.is_open


async def test_the_jump_to_the_transcript_uncovers_it(project):
    one_turn(project)
    async with reviewing(project) as user:
        await user.opens_timeline()
        await user.presses("t")
        await user.sees(lambda: user.app.transcript.has_focus)
        assert shown(user) == ["transcript"]


async def test_shrinking_never_leaves_the_focus_on_a_hidden_pane(project):
    one_turn(project)
    async with reviewing(project, WIDE) as user:
        await user.opens_timeline()
        await user.presses("t")
        await user.pilot.resize_terminal(*NARROW)
        await user.sees(lambda: shown(user) == ["timeline", "diff"])
        await user.sees(lambda: user.app.focused.id == "timeline")


async def test_an_empty_timeline_says_so(project):
    async with reviewing(project) as user:
        await user.presses("ctrl+t", "down", "n", "space", "left", "m", "r")
        await user.sees("No turns yet.")
        await user.is_told("No turn is selected.")


def test_every_key_can_be_remapped_and_explained():
    bindings = {binding for group in KEY_GROUPS.values() for binding in group}
    assert all(each.id and each.description and each.tooltip for each in bindings)
    assert len({each.id for each in bindings}) == len(bindings)
    in_panes = bindings - set(KEY_GROUPS["Anywhere"]) - set(KEY_GROUPS["Lists"])
    keys = {key for each in in_panes for key in each.key.split(",")}
    assert not keys & {"ctrl+t", "ctrl+o", "ctrl+p", "ctrl+c", "f1"}
