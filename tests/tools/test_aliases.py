"""A model that learned another agent's tools."""

import json

import pytest


@pytest.fixture
def run(project):
    project.save("a.txt", "one\ntwo\nthree\n")
    return lambda name, **arguments: project.registry.run(name, arguments)


def test_names_with_one_meaning_work(run, project):
    assert run("Read", file_path="a.txt", start_line=2, end_line=2).data["content"] == "two\n"
    assert run("str_replace", filePath="a.txt", old_str="one", new_str="1", explanation="x").ok
    edits = json.dumps([{"oldText": "two", "newText": "2"}])
    assert run("MultiEdit", file_path="a.txt", edits=edits).ok
    assert run("functions.write_file", file_path="b.txt", file_text="[1]").ok
    assert (project.text("a.txt"), project.text("b.txt")) == ("1\n2\nthree\n", "[1]")
    assert "a  b" in run("Bash", command="echo 'a  b'", description="Greet").text
    assert "a  b" in run("shell", cmd=["echo", "a  b"], timeout_ms=20_000).text


def test_the_record_can_have_our_names(project):
    edit = project.registry.find("Edit")
    ours = edit.canonical({"file_path": "a", "oldString": "b", "new_str": "", "replaceAll": None})
    assert ours == edit.canonical(ours) == {"path": "a", "old_string": "b", "new_string": ""}
    assert project.registry.find("search") is None


def test_the_rest_get_a_hint_and_change_nothing(run, project):
    before = project.tree()
    assert "multi_edit" in run("edit", path="a.txt", edits=[]).text
    assert "with edit" in run("apply_patch", input="*** Begin Patch").text
    assert "jobs" in run("KillShell", shell_id="1").text
    assert "`file_path`" in run("write", path="b", file_path="c", content="").text
    assert "`filename`" in run("write", file_path="b", filename="c", content="").text
    assert "array" in run("multi_edit", path="a.txt", edits="[{").text
    assert project.tree() == before


def test_a_folder_to_run_in_and_lines_counted_from_one_are_understood(run, project):
    project.save("my sub/b.txt", "in the folder\n")

    assert "in the folder" in run("exec_command", cmd="cat b.txt", workdir="my sub").text
    assert "ran" not in run("shell", command="true; echo ran", cwd="gone", yield_time_ms=9).text
    assert run("Read", file_path="a.txt", offset=1, limit=1).data["content"] == "one\n"
    assert run("read", path="a.txt", offset=1, limit=1).data["content"] == "two\n"


def test_every_edit_that_misses_is_named_at_once(run):
    edits = [{"old_string": old, "new_string": "x"} for old in ("uno", "two", "tres")]
    answer = run("multi_edit", path="a.txt", edits=edits).text

    assert "Edit 1:" in answer and "Edit 3:" in answer and "Edit 2:" not in answer
