"""What pruning drops, what it spares, and what stays true afterwards."""

import random
import time

import pytest

from tests.support.project import Project
from tests.support.trees import look, recorded_tree
from tui_agent.history.log import timeline, trees
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.store import blobs
from tui_agent.history.write.prune import prune, prune_if_due
from tui_agent.history.write.recovery import take_reports
from tui_agent.text.versions import digest
from tui_agent.workspace.coverage import Budgets


@pytest.fixture
def days_pass(monkeypatch):
    def move(days):
        then = time.time() + days * 86_400
        monkeypatch.setattr(time, "time", lambda: then)

    return move


def turn_ids(project):
    return [turn.id for turn in project.undo.turns()]


def is_stored(project, text):
    return bool(project.store.value("SELECT 1 FROM blobs WHERE hash = ?", digest(text.encode())))


def noise(seed, size=300_000):
    return random.Random(seed).randbytes(size).hex()


def test_what_an_undo_of_an_old_turn_overwrote_has_its_own_30_days(root, project, days_pass):
    project.save("a.txt", "first\n")
    project.turn()
    project.write("a.txt", "the agent's\n")
    with Project(root) as later:
        later.turn()
    days_pass(31)
    project.save("a.txt", "mine\n")
    project.undo.undo(on_conflict="overwrite")
    project.conversation.release()

    days_pass(29)
    assert prune(project.store, Budgets()).turns == 0
    project.undo.redo()
    assert project.text("a.txt") == "mine\n"
    days_pass(31)
    assert prune(project.store, Budgets()).turns == 1


def test_a_turn_larger_than_the_budget_stays_and_what_goes_is_told(project, days_pass):
    for number in range(3):
        project.turn()
        project.write("data.txt", noise(number))
    project.conversation.release()
    small = Budgets(store_mb=0.1)

    prune_if_due(project.store, small)
    assert (turn_ids(project), take_reports(project.store)) == ([1, 2, 3], [])

    days_pass(2)
    prune_if_due(project.store, small)
    told = "Dropped 2 turns (1 to 2) from the history, to stay within store_mb (0.1)."
    assert (turn_ids(project), take_reports(project.store)) == ([3], [told])
    assert not is_stored(project, noise(0))

    days_pass(400)
    prune_if_due(project.store, small)
    project.undo.undo()
    assert project.text("data.txt") == noise(1)


def test_only_as_many_go_as_the_budget_needs(project, days_pass):
    for number in range(6):
        project.turn()
        project.write("data.txt", noise(number))
    project.conversation.release()
    days_pass(2)

    pruned = prune(project.store, Budgets(store_mb=3.6))

    assert turn_ids(project) == [4, 5, 6]
    assert pruned.bytes_left <= 3_600_000


def test_the_trees_of_remaining_turns_stay_right(root, project, days_pass):
    project.save("a.txt", "long gone\n")
    look(project)
    project.save("a.txt", "0\n")
    look(project)
    project.turn()
    project.write("b.txt", "b\n")
    expected = {1: project.tree()}
    with Project(root) as between:
        for number in (1, 2, 3):
            between.turn()
            between.write("a.txt", f"{number}\n")
            between.write(f"new/{number}.txt", "new\n")
            between.save("b.txt", f"mine {number}\n")
            look(between)
    expected[project.turn()] = project.tree()
    project.write("c.txt", "c\n")
    expected[5] = project.tree()
    project.save("a.txt", "after all turns\n")
    look(project)
    days_pass(31)

    assert prune(project.store, Budgets()).turns == 3

    points = {turn.id: turn.end.effect_cursor for turn in project.undo.turns()}
    assert {turn: recorded_tree(project.store, at) for turn, at in points.items()} == expected
    assert all(trees.is_whole(project.store, point) for point in points.values())
    assert not trees.is_whole(project.store, 0)
    changed = {change.path for change in trees.changes_between(project.store, *points.values())}
    assert changed == {p for p in expected[5] if expected[5][p] != expected[1].get(p)}
    assert not any(is_stored(project, text) for text in ("long gone\n", "2\n", "mine 2\n"))
    assert all(
        each.turn in (None, 1, 5) for each in timeline.authored_effects(project.store, "a.txt")
    )
    assert list(blobs.faults(project.store)) == []


def test_an_image_lasts_as_long_as_its_message(project, days_pass):
    for image in (b"old image", b"new image"):
        project.conversation.append(project.turn(), b"{}", {digest(image): image})
    project.conversation.release()
    days_pass(31)

    prune(project.store, Budgets())

    assert (is_stored(project, "old image"), is_stored(project, "new image")) == (False, True)


def test_the_later_conversation_is_the_latest_when_the_clock_was_set_back(root, project, days_pass):
    project.turn()
    days_pass(-3)
    with Project(root) as later:
        later.turn()
        assert Conversation.latest(later.store).id == later.conversation.id
    days_pass(-3)
    project.turn()
    assert Conversation.latest(project.store).id == project.conversation.id


def test_nor_does_a_wrong_clock_take_a_turn_from_the_middle(project, days_pass):
    project.turn()
    days_pass(-100)
    project.turn()
    days_pass(100)
    project.turn()
    project.conversation.release()

    assert prune(project.store, Budgets()).turns == 0
