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
    assert "cd" in run("shell", command="touch x", workdir="sub").text
    assert "`file_path`" in run("write", path="b", file_path="c", content="").text
    assert "`filename`" in run("write", file_path="b", filename="c", content="").text
    assert "array" in run("multi_edit", path="a.txt", edits="[{").text
    assert project.tree() == before
