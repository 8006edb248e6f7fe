"""Undo and redo of what the file tools did."""

import pytest

from tests.support.project import Project, numbered
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.records import Reversibility, Standing, Status
from tui_agent.history.store import blobs
from tui_agent.history.undo.plan import Choice, NothingToDo
from tui_agent.history.write.prune import prune
from tui_agent.history.write.transaction import ConflictError
from tui_agent.text.versions import digest
from tui_agent.workspace.coverage import Budgets


@pytest.fixture
def edited(project):
    """The agent has changed line 3 of a.txt."""
    project.save("a.txt", numbered())
    project.turn()
    project.edit("a.txt", "line 3\n", "agent\n")
    return project


def test_the_record_follows_an_edit_through_undo_and_redo(edited):
    read, edit = edited.undo.effects()
    (effect,) = edit.file_effects
    assert (read.reversibility, read.file_effects) == (Reversibility.READ_ONLY, ())
    assert (edit.reversibility, edit.status) == (Reversibility.FILE_SNAPSHOT, Status.SUCCEEDED)
    assert (effect.path, effect.action, effect.added, effect.removed) == ("a.txt", "modify", 1, 1)
    assert effect.before_hash == digest(numbered().encode())
    assert effect.expected_current_hash == digest(numbered(line_3="agent").encode())
    assert not edited.undo.plan_undo().needs_preview

    edited.undo.undo()
    assert edited.last_call().status is Status.UNDONE
    assert edited.last_call().file_effects[0].expected_current_hash == effect.before_hash
    edited.undo.redo()
    assert edited.last_call().status is Status.REDONE


def test_my_edit_elsewhere_in_the_file_is_a_conflict_that_merges(edited):
    edited.save("a.txt", mine := numbered(line_3="agent", line_40="mine"))

    with pytest.raises(ConflictError) as refusal:
        edited.undo.undo()
    (mismatch,) = refusal.value.mismatches
    assert (mismatch.path, mismatch.actual_hash) == ("a.txt", digest(mine.encode()))
    assert mismatch.expected_hash == digest(numbered(line_3="agent").encode())
    (file,) = edited.undo.plan_undo().conflicts
    assert file.conflict.merges_cleanly and file.conflict.by_user

    edited.undo.undo(on_conflict="merge")
    assert edited.text("a.txt") == numbered(line_40="mine")


def test_my_edit_between_two_of_the_agents_survives_too(edited):
    edited.save("a.txt", numbered(line_3="agent", line_40="mine"))
    edited.edit("a.txt", "line 10\n", "again\n")

    with pytest.raises(ConflictError):
        edited.undo.undo()
    edited.undo.undo(on_conflict="merge")
    assert edited.text("a.txt") == numbered(line_40="mine")


def test_undo_brings_back_my_edit_that_the_agent_wiped_by_resetting_the_file(edited):
    edited.save("a.txt", numbered(line_3="agent", line_40="mine"))
    edited.write("a.txt", numbered())

    edited.undo.undo(on_conflict="merge")
    assert edited.text("a.txt") == numbered(line_40="mine")


def test_one_conflict_holds_back_the_whole_turn(edited):
    edited.write("b.txt", "b\n")
    edited.write("c.txt", "c\n")
    edited.save("b.txt", "mine\n")
    before = edited.tree(), edited.messages()

    for policy in ("stop", "merge"):
        with pytest.raises(ConflictError):
            edited.undo.undo(on_conflict=policy)
        assert (edited.tree(), edited.messages()) == before

    outcome = edited.undo.undo(on_conflict="keep")
    assert sorted(edited.tree()) == ["a.txt", "b.txt"]
    assert outcome.remarks == ["Left b.txt: kept as it is."]


def test_a_file_that_i_changed_meanwhile_is_not_even_touched(edited, root):
    edited.save("other.txt", "mine\n")
    edited.shell("echo hi > made.txt")
    before = (root / "other.txt").stat()

    edited.undo.undo()
    after = (root / "other.txt").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_redo_after_a_hand_edit_is_a_conflict(edited):
    edited.undo.undo()
    edited.save("a.txt", numbered(line_40="mine"))

    with pytest.raises(ConflictError):
        edited.undo.redo()
    edited.undo.redo(on_conflict="merge")
    assert edited.text("a.txt") == numbered(line_3="agent", line_40="mine")


def test_undo_and_redo_give_the_same_bytes_and_messages_each_time_round(project):
    states = [(project.tree(), project.messages())]
    for number in range(5):
        project.turn(f"turn {number}")
        project.write("a.txt", f"version {number}\n")
        project.write(f"new/{number}/file", "x")
        states.append((project.tree(), project.messages()))

    for depth, between in [(1, None), (1, None), (5, None), (5, project.restart)]:
        for expected in reversed(states[-depth - 1 : -1]):
            project.undo.undo()
            assert (project.tree(), project.messages()) == expected
        if between:
            between()
        for expected in states[-depth:]:
            project.undo.redo()
            assert (project.tree(), project.messages()) == expected
    with pytest.raises(NothingToDo):
        project.undo.redo()


def test_undo_after_conversation_only_takes_back_that_same_turns_files(edited):
    first = edited.tree(), edited.messages()
    edited.turn()
    edited.write("b.txt", "b\n")

    edited.undo.undo(conversation_only=True)
    assert (edited.text("b.txt"), edited.messages()) == ("b\n", first[1])
    edited.undo.undo()
    assert (edited.tree(), edited.messages()) == first


def test_code_only_skips_turns_with_no_files_and_keeps_the_messages(edited):
    edited.turn("only a question")
    messages = edited.messages()

    edited.undo.undo(code_only=True)
    assert (edited.text("a.txt"), edited.messages()) == (numbered(), messages)
    with pytest.raises(NothingToDo):
        edited.undo.undo(code_only=True)


def test_a_version_that_i_chose_to_overwrite_can_be_had_back(edited):
    edited.save("a.txt", "mine\n")
    edited.undo.undo(on_conflict="overwrite")
    assert edited.text("a.txt") == numbered()
    edited.undo.redo()
    assert edited.text("a.txt") == "mine\n"

    edited.undo.undo(on_conflict="overwrite")
    edited.turn("which empties the redo stack")
    with pytest.raises(NothingToDo):
        edited.undo.redo()
    edited.undo.apply(edited.undo.plan_revert_operation(edited.undo.turns()[0].take_backs[-1]))
    assert edited.text("a.txt") == "mine\n"


def test_folders_that_the_turn_made_go_only_if_empty(project):
    project.turn()
    project.write("a/b/c.py", "pass\n")
    project.save("a/notes.txt", "mine\n")

    outcome = project.undo.undo()
    assert sorted(project.tree()) == ["a", "a/notes.txt"]
    assert outcome.remarks == ["Left a: it still holds a/notes.txt."]


def test_a_file_that_i_already_put_back_is_no_conflict(edited):
    edited.save("a.txt", numbered())
    assert edited.undo.undo(code_only=True).summary.endswith("nothing was changed.")


def test_a_mode_that_i_set_since_stays(edited, root):
    (root / "a.txt").chmod(0o700)
    edited.undo.undo()
    assert edited.tree()["a.txt"] == ("file", 0o700, numbered().encode())


def test_a_kept_file_is_passed_by_and_stays_revertible(edited):
    edited.save("a.txt", numbered(line_3="agent", line_40="mine"))
    edited.undo.undo(code_only=True, on_conflict="keep")
    assert edited.last_call().file_effects[0].standing is Standing.KEPT
    with pytest.raises(NothingToDo):
        edited.undo.undo(code_only=True)

    edited.undo.revert(1, on_conflict="merge")
    assert edited.text("a.txt") == numbered(line_40="mine")


def test_a_clash_can_be_settled_with_my_own_text(edited):
    edited.save("a.txt", numbered(line_3="agent, and mine"))
    edited.undo.apply(edited.undo.plan_undo(), {"a.txt": b"settled\n"})
    assert edited.text("a.txt") == "settled\n"


@pytest.mark.parametrize("mine", [None, b"\0binary"])
def test_a_deleted_or_binary_file_offers_no_merge(edited, root, mine):
    edited.save("a.txt", mine) if mine else (root / "a.txt").unlink()
    (file,) = edited.undo.plan_undo().conflicts
    assert file.conflict.merge is None


@pytest.mark.parametrize("choice", [Choice.MERGE, Choice.OVERWRITE])
def test_a_save_while_the_dialog_is_open_stops_the_undo(edited, choice):
    edited.save("a.txt", numbered(line_3="agent", line_40="mine"))
    plan = edited.undo.plan_undo()
    edited.save("a.txt", "newer\n")

    with pytest.raises(ConflictError):
        edited.undo.apply(plan, {"a.txt": choice})
    assert edited.text("a.txt") == "newer\n"


def test_a_plan_is_refused_during_a_turn_and_after_one(edited):
    plan = edited.undo.plan_undo()
    edited.conversation.set_busy(True)
    with pytest.raises(TuiAgentError, match="running"):
        edited.undo.apply(plan)
    edited.turn()
    edited.conversation.set_busy(False)
    with pytest.raises(TuiAgentError, match="moved on"):
        edited.undo.apply(plan)


def test_undo_never_writes_through_a_symlink_put_in_a_folders_place(project, root, tmp_path):
    project.save("src/a.txt", "old\n")
    project.turn()
    project.edit("src/a.txt", "old", "new")
    (root / "src").rename(tmp_path / "elsewhere")
    (root / "src").symlink_to(tmp_path / "elsewhere")

    outcome = project.undo.undo(on_conflict="overwrite")
    assert outcome.left == {"src/a.txt": "src is not a folder"}
    assert (tmp_path / "elsewhere/a.txt").read_text() == "new\n"


@pytest.mark.parametrize("harm", ["DELETE FROM blobs", "UPDATE blobs SET data = x'00'"])
def test_a_missing_or_damaged_blob_is_an_error_and_nothing_changes(edited, harm):
    edited.write("0.txt", "sorts first\n")
    edited.store.rows(f"{harm} WHERE hash = ?", digest(numbered().encode()))
    before = edited.tree(), edited.messages()

    with pytest.raises(blobs.BlobError, match=r"a\.txt.*(missing|damaged)"):
        edited.undo.undo()
    assert (edited.tree(), edited.messages()) == before


def test_a_full_store_is_an_error_and_nothing_changes(edited):
    edited.save("a.txt", "".join(digest(bytes(n)) for n in range(2000)))
    edited.store.rows("PRAGMA max_page_count = 1")
    before = edited.tree(), edited.messages()

    with pytest.raises(TuiAgentError, match="free space"):
        edited.undo.undo(on_conflict="overwrite")
    assert (edited.tree(), edited.messages()) == before


def test_two_instances_undo_only_their_own_turns(edited, root):
    with Project(root) as other:
        assert other.turn() == 2
        other.edit("a.txt", "line 40\n", "other\n")
        other.write("b.txt", "b\n")

        with pytest.raises(ConflictError):
            edited.undo.undo()
        edited.undo.undo(on_conflict="merge")
        with pytest.raises(NothingToDo):
            edited.undo.undo()
    assert (edited.text("a.txt"), edited.text("b.txt")) == (numbered(line_40="other"), "b\n")


def test_pruning_beside_a_running_instance_spares_its_whole_timeline(project, root):
    with Project(root) as closed:
        closed.turn()
        closed.write("old.txt", "old\n")
    project.save("a.txt", "a\n")
    project.save("b.txt", "b\n")
    start = project.tree()
    project.turn()
    project.shell("rm a.txt")

    with Project(root) as second:
        assert prune(second.store, Budgets(store_mb=0.001, keep_days=1e-9)).turns == 1

    project.shell("rm b.txt old.txt")
    project.undo.undo()
    assert project.tree() == start
    assert list(blobs.faults(project.store)) == []


def test_a_prompt_that_is_not_valid_unicode_is_recorded(project):
    project.turn("caf\udce9")
    assert project.undo.plan_undo().prompt == "caf\ufffd"
