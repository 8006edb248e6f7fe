"""Every point of the log is a whole tree, and every change in it has an author."""

import pytest

from tests.support.project import Project, numbered
from tests.support.trees import look, recorded_tree
from tui_agent.history.log import journal, timeline, trees
from tui_agent.history.log.diffs import diffs_of
from tui_agent.history.log.records import Origin
from tui_agent.workspace.coverage import Budgets


def authors(project, path):
    return [(e.effect.origin, e.turn) for e in timeline.authored_effects(project.store, path)]


def test_every_point_has_its_tree_with_my_edits_in_it(project):
    project.save("a.txt", numbered())
    project.save("gone/b.txt", "b\n")
    seen = {}

    def remember():
        look(project)
        seen[journal.last_operation(project.store)] = project.tree()

    remember()
    for step in (
        project.turn,
        lambda: project.edit("a.txt", "line 3\n", "three\n"),
        lambda: project.save("mine/c.txt", "c\n"),
        lambda: project.shell("rm -r gone; ln -s a.txt link; chmod 700 mine"),
        project.undo.undo,
        project.turn,
        lambda: (project.root / "a.txt").unlink(),
        lambda: project.write("a.txt", "again\n"),
    ):
        step()
        remember()

    assert len(seen) == 9
    for point, real in seen.items():
        assert recorded_tree(project.store, point) == real
        assert trees.is_whole(project.store, point)
        for other, theirs in seen.items():
            differing = {p for p in real | theirs if real.get(p) != theirs.get(p)}
            assert {c.path for c in trees.changes_between(project.store, point, other)} == differing
    assert authors(project, "a.txt") == [
        (Origin.TOOL, 1),
        (Origin.TAKE_BACK, 1),
        (Origin.USER, None),
        (Origin.TOOL, 2),
    ]


def test_each_call_has_a_point_and_a_write_logs_what_i_saved_first(project):
    look(project)
    project.turn()
    project.write("one.txt", "1\n")
    first = project.tree()
    project.save("new/mine.txt", "mine\n")
    project.edit("new/mine.txt", "mine", "ours")

    turn = project.undo.turns()[0]
    assert recorded_tree(project.store, turn.calls[1].effect_cursor) == first
    assert recorded_tree(project.store, turn.end.effect_cursor) == project.tree()
    assert authors(project, "new/mine.txt") == [(Origin.USER, None), (Origin.TOOL, 1)]
    assert {effect.origin for effect in turn.file_effects} == {Origin.TOOL}


def test_what_i_changed_while_it_was_closed_comes_before_a_turn_that_did_not_wait(project):
    project.save("a.txt", "a\n")
    look(project)
    project.restart()
    project.save("a.txt", "pulled\n")
    project.save("b.txt", "pulled\n")
    before = project.tree()

    project.conversation.set_busy(True)
    project.turn()
    project.edit("a.txt", "pulled", "edited")
    look(project)
    project.save("late.txt", "late\n")
    look(project)

    start = project.undo.turns()[0].checkpoints[0]
    assert recorded_tree(project.store, start.effect_cursor) == before


def test_what_was_not_covered_then_is_named_and_never_filled_in_from_today(root):
    with Project(root, Budgets(file_mb=0.001)) as project:
        project.save("big.bin", b"x" * 5000)
        project.save("env/lib.py", "lib\n")
        project.save("node_modules/m.js", "m\n")
        look(project)
        project.turn()
        then = journal.last_operation(project.store)
        project.shell("echo small > big.bin; touch env/pyvenv.cfg")
        project.edit("node_modules/m.js", "m", "n")

        tree = trees.tree_at(project.store, then)
        assert tree.not_covered == {"big.bin", "node_modules"}
        assert set(tree.states) == {"env", "env/lib.py"}
        assert trees.state_at(project.store, then, "node_modules/m.js").is_unread
        now = trees.tree_at(project.store, journal.last_operation(project.store))
        assert (set(now.states), now.not_covered) == ({"big.bin"}, {"env", "node_modules"})


@pytest.mark.parametrize(
    "mine",
    [
        {"line_20": "line 20\nmine"},
        {"line_4": "mine\nline 4"},  # which a merge would call a clash
        {"line_2": "mine"},
        {"line_50": "line 50\nmine"},
    ],
)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_line_that_i_save_between_two_edits_is_not_in_the_turns_diff(project, mine, mark):
    project.save("a.txt", mark + numbered())
    project.turn()
    project.edit("a.txt", "line 3\n", "three\n")
    project.save("a.txt", mark + numbered(line_3="three", **mine))
    project.edit("a.txt", "line 40\n", "forty\n")

    (diff,) = diffs_of(project.store, project.undo.turns()[0].file_effects)

    assert diff.old.decode() == mark + numbered(**mine)
    assert diff.new.decode() == project.text("a.txt")
    assert authors(project, "a.txt") == [(Origin.TOOL, 1), (Origin.USER, None), (Origin.TOOL, 1)]


@pytest.mark.parametrize(
    ("start", "first", "mine", "old"),
    [
        (None, "a\nb\n", "a\nmine\nb\n", "mine\n"),
        ("x\nkeep\n", "y\nkeep\n", "mine\nkeep\n", "mine\nkeep\n"),
        ("x", "y\n", "y\nmine\n", "x\nmine\n"),
    ],
)
def test_nor_is_what_i_do_inside_the_agents_own_lines(project, start, first, mine, old):
    if start:
        project.save("a.txt", start)
    project.turn()
    project.write("a.txt", first)
    project.save("a.txt", mine)
    project.write("a.txt", mine + "last\n")

    (diff,) = diffs_of(project.store, project.undo.turns()[0].file_effects)

    assert diff.old.decode() == old
