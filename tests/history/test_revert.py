"""Taking back one earlier piece of work, and going to any checkpoint."""

import pytest

from tests.support.project import Project, numbered
from tui_agent.errors import TuiAgentError
from tui_agent.history.log import diffs
from tui_agent.history.log.diffs import diffs_between, diffs_of
from tui_agent.history.log.records import Standing
from tui_agent.history.undo.plan import NothingToDo, diffs_of_plan
from tui_agent.history.write.transaction import ConflictError
from tui_agent.text.diff import diff_lines
from tui_agent.text.versions import FileDiff


@pytest.fixture
def worked(project):
    """Turn 1 changed lines 3 and 20 and made new/b.txt. Turn 2 changed line 40."""
    project.save("a.txt", numbered())
    project.turn("one")
    project.edit("a.txt", "line 3\n", "three\n")
    project.edit("a.txt", "line 20\n", "twenty\n")
    project.write("new/b.txt", "b\n")
    project.turn("two")
    project.edit("a.txt", "line 40\n", "forty\n")
    return project


def plan_hunk(project, number):
    effects = [each for each in project.undo.turns()[0].file_effects if each.path == "a.txt"]
    (diff,) = diffs_of(project.store, effects)
    hunk = diff_lines(diff.old.splitlines(), diff.new.splitlines())[number]
    return project.undo.plan_revert_hunk(1, effects, hunk)


def undo_both_turns(project):
    project.undo.undo()
    project.undo.undo()
    assert (list(project.tree()), project.text("a.txt")) == (["a.txt"], numbered())


def test_reverting_a_turn_keeps_later_work_without_asking(worked):
    messages = worked.messages()
    (diff, *_) = diffs_of_plan(worked.store, worked.undo.plan_revert(1))
    worked.undo.revert(1)

    assert worked.text("a.txt") == diff.new.decode() == numbered(line_40="forty")
    assert worked.messages() == messages
    with pytest.raises(NothingToDo):
        worked.undo.revert(1)
    undo_both_turns(worked)


def test_reverting_a_call(worked):
    worked.undo.apply(worked.undo.plan_revert(1, call=worked.undo.turns()[0].calls[1].id))
    assert worked.text("a.txt") == numbered(line_20="twenty", line_40="forty")
    undo_both_turns(worked)


def test_reverting_a_path_and_redoing_that(worked):
    before = worked.tree()
    worked.undo.revert(1, ["new"])
    assert worked.tree() == {"a.txt": before["a.txt"]}
    worked.undo.redo()
    assert worked.tree() == before


def test_reverting_a_hunk(worked):
    worked.undo.apply(plan_hunk(worked, 1))
    assert worked.text("a.txt") == numbered(line_3="three", line_40="forty")
    with pytest.raises(NothingToDo):
        plan_hunk(worked, 1)
    undo_both_turns(worked)


def test_reverting_every_hunk_undoes_the_change(worked):
    worked.undo.undo()
    worked.undo.apply(plan_hunk(worked, 0))
    worked.undo.apply(plan_hunk(worked, 1))
    assert worked.undo.turns()[0].file_effects[0].standing is Standing.UNDONE


def test_later_work_on_the_same_line_is_a_conflict_but_not_mine(worked):
    worked.edit("a.txt", "three", "THREE")
    (file,) = worked.undo.plan_revert(1).conflicts
    assert not (file.conflict.by_user or file.conflict.merges_cleanly)
    with pytest.raises(ConflictError):
        worked.undo.revert(1, on_conflict="merge")


def test_a_folder_that_outlived_its_turn_goes_with_its_last_file(worked):
    worked.write("new/c.txt", "c\n")
    worked.undo.revert(1)
    assert worked.text("new/c.txt") == "c\n"
    undo_both_turns(worked)


def test_redo_leaves_such_a_folder_if_it_was_there_before_the_undo(worked):
    worked.write("new/c.txt", "c\n")
    worked.undo.revert(1)
    worked.turn()
    worked.shell("rm new/c.txt")
    before = worked.tree()

    worked.undo.undo()
    worked.undo.redo()
    assert worked.tree() == before


@pytest.mark.parametrize("turn", [0, 3, 10**30])
def test_an_unknown_turn_is_named(worked, turn):
    with pytest.raises(TuiAgentError, match=f"no turn {turn}"):
        worked.undo.revert(turn)


@pytest.mark.parametrize(("files", "conversation"), [(True, True), (True, False), (False, True)])
def test_rewinding_files_or_conversation_or_both(worked, files, conversation):
    before = worked.tree(), worked.messages()
    start = worked.undo.turns()[0].checkpoints[0]
    worked.undo.apply(worked.undo.plan_rewind(start, files=files, conversation=conversation))

    assert (worked.text("a.txt") == numbered()) == files
    assert (worked.messages() == []) == conversation
    worked.undo.redo()
    assert (worked.tree(), worked.messages()) == before


def test_an_undone_turn_can_be_returned_to_after_a_new_prompt(worked):
    old_branch = worked.tree(), worked.messages()
    worked.undo.undo()
    worked.turn("another way")
    worked.write("a.txt", "different\n")
    new_branch = worked.tree(), worked.messages()
    _, two, three = worked.undo.turns()
    assert two.parent == three.parent == 1

    for turn, expected in [(two, old_branch), (three, new_branch), (two, old_branch)]:
        worked.undo.apply(worked.undo.plan_rewind(turn.end))
        assert (worked.tree(), worked.messages()) == expected
    undo_both_turns(worked)


def test_rewinding_to_a_message_delivered_during_a_turn(worked):
    before = worked.tree(), worked.messages()
    worked.conversation.add_checkpoint(2, "and also")
    worked.conversation.append(2, b"and also")
    worked.write("c.txt", "c\n")

    plan = worked.undo.plan_rewind(worked.undo.turns()[1].checkpoints[1])
    worked.undo.apply(plan)
    assert (worked.tree(), worked.messages(), plan.prompt) == (*before, "and also")


def test_keeping_a_file_in_a_rewind_does_not_revive_an_undone_change(worked):
    worked.undo.undo()
    worked.save("a.txt", "mine\n")
    worked.undo.apply_all(worked.undo.plan_rewind(worked.undo.turns()[0].checkpoints[0]), "keep")
    assert worked.undo.turns()[1].file_effects[0].standing is Standing.UNDONE


def test_the_difference_between_two_checkpoints(worked):
    turns = worked.undo.turns()
    (diff,) = diffs_between(worked.store, turns, turns[1].end, turns[0].end)
    assert (b"forty" in diff.old, b"forty" in diff.new) == (False, True)


def test_only_a_change_by_someone_else_is_drift(worked):
    worked.undo.undo()
    worked.save("new/b.txt", "mine\n")
    expected = diffs.last_written(worked.undo.turns())
    assert diffs.changed_since(worked.store.workspace, expected, expected) == {"new/b.txt"}


@pytest.mark.parametrize("hunk", [0, 1])
def test_my_line_between_two_edits_survives_the_revert_of_either_hunk(project, hunk):
    project.save("a.txt", numbered())
    turn = project.turn()
    project.edit("a.txt", "line 3\n", "three\n")
    project.save("a.txt", "mine\n" + numbered(line_3="three"))
    project.edit("a.txt", "line 20\n", "twenty\n")
    effects = project.undo.current_turn().file_effects
    (diff,) = diffs_of(project.store, effects)
    hunks = diff_lines(diff.old.splitlines(), diff.new.splitlines())

    project.undo.apply(project.undo.plan_revert_hunk(turn, effects, hunks[hunk]))
    stays = {"line_3": "three"} if hunk else {"line_20": "twenty"}
    assert project.text("a.txt") == "mine\n" + numbered(**stays)
    project.undo.apply(project.undo.plan_revert_hunk(turn, effects, hunks[1 - hunk]))
    assert project.text("a.txt") == "mine\n" + numbered()


@pytest.mark.parametrize("picked", [False, True])
def test_a_revert_of_earlier_work_stands_through_a_rewind_unless_picked(worked, picked):
    worked.undo.revert(1)
    plan = worked.undo.plan_rewind(worked.undo.turns()[1].checkpoints[0])
    assert plan.default_selection == {"a.txt"}

    worked.undo.apply(plan, selected=[file.path for file in plan.files] if picked else None)
    assert worked.text("a.txt") == numbered()
    assert ("new/b.txt" in worked.tree()) == picked
    standings = {effect.path: effect.standing for effect in worked.undo.turns()[0].file_effects}
    assert standings["a.txt"] is Standing.UNDONE
    assert (standings["new/b.txt"] is Standing.UNDONE) != picked


def test_a_revert_that_was_redone_is_nothing_to_a_rewind(worked):
    worked.undo.revert(1)
    worked.undo.redo()
    outcome = worked.undo.apply(worked.undo.plan_rewind(worked.undo.turns()[1].checkpoints[0]))
    assert worked.text("a.txt") == numbered(line_3="three", line_20="twenty") and not outcome.left


def test_another_conversations_turn_is_named_with_its_prompt(worked, root):
    assert worked.undo.plan_revert(1).whose == ""
    with Project(root) as other:
        other.turn("something else")
        (remark,) = other.undo.revert(2).remarks
    assert "another conversation, number 1, which is open: “two”" in remark


def test_a_file_is_reverted_across_turns(worked):
    effects = [e for turn in worked.undo.turns() for e in turn.file_effects if e.path == "a.txt"]
    worked.undo.apply(worked.undo.plan_revert_effects("Revert a.txt", effects))
    assert worked.text("a.txt") == numbered() and "new/b.txt" in worked.tree()


def test_lines_of_two_turns_are_rewritten_around_a_save_and_the_rest_can_still_be_undone(worked):
    effects = [e for turn in worked.undo.turns() for e in turn.file_effects if e.path == "a.txt"]
    state, seen = effects[-1].after, worked.text("a.txt")
    diff = FileDiff("a.txt", state, state, seen.encode(), numbered(line_20="twenty").encode())
    worked.save("a.txt", seen + "mine\n")

    plan = worked.undo.plan_rewrite("Revert two lines", [diff], effects)
    assert plan.conflicts
    worked.undo.apply_all(plan, "merge")
    assert worked.text("a.txt") == numbered(line_20="twenty") + "mine\n"
    for _ in range(2):
        worked.undo.undo(on_conflict="merge")
    assert worked.text("a.txt") == numbered() + "mine\n"


def test_the_preview_of_a_file_that_keeps_changing_does_not_blame_the_history(project):
    project.turn()
    project.write("log", "agent\n")
    project.save("log", "server\n")
    plan = project.undo.plan_undo()
    project.save("log", "server again\n")

    assert "changed again" in diffs_of_plan(project.store, plan)[0].problem
