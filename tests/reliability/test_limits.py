"""Past each stated limit comes a refusal or a bounded answer, without the memory to do more."""

import json
import os
import subprocess
import sys

import pytest

from tests.reliability.children import cap_memory, command, in_child
from tests.reliability.size import sized
from tests.support.model_server import Reply, raw_call
from tests.support.project import Project, save
from tui_agent.agent.queue import MAX_MESSAGE_CHARS
from tui_agent.execution.jobs import KEPT_CHARS
from tui_agent.model.types import MAX_ARGUMENT_CHARS
from tui_agent.tools.call import MAX_OUTPUT_CHARS
from tui_agent.tools.files.read import MAX_LINE_CHARS
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE

CAP_MEGABYTES = 1000  # most of it is address space that threads reserve and never use


def capped(work):
    return in_child(lambda: cap_memory(CAP_MEGABYTES) or work())


def capped_call(root, tool, **arguments):
    def call():
        with Project(root) as project:
            project.turn()
            return project.call(tool, **arguments)

    return capped(call)


@pytest.fixture
def huge_log(root):
    save(root, "huge.log", "a line of the log\n" * 100_000)
    os.truncate(root / "huge.log", 20_000 * MEGABYTE)  # sparse, so it takes no room
    yield root / "huge.log"
    (root / "huge.log").unlink()


def test_a_file_over_the_limit_is_read_in_part_and_never_edited(root, huge_log):
    read = capped_call(root, "read", path="huge.log")
    assert read.ok and "Only the start" in read.text and len(read.text) <= MAX_OUTPUT_CHARS
    edit = capped_call(root, "edit", path="huge.log", old_string="line", new_string="row")
    write = capped_call(root, "write", path="huge.log", content="")
    for response in (edit, write):
        assert f"over the limit of {MAX_FILE_BYTES // MEGABYTE} MB" in response.text


def test_a_command_that_changes_such_a_file_says_it_is_not_covered(root, huge_log):
    assert capped_call(root, "shell", command="echo more >> huge.log").ok
    assert "huge.log: larger than" in capped(lambda: command(root, "undo")).output
    assert huge_log.stat().st_size > 20_000 * MEGABYTE


def test_a_file_just_within_the_limit_is_edited_and_undone(root):
    size = sized(10 * MEGABYTE, MAX_FILE_BYTES - 100)
    save(root, "big.txt", content := b"first\n" + (b"x" * 99 + b"\n") * (size // 100))
    edit = capped_call(root, "edit", path="big.txt", old_string="first", new_string="second")
    assert edit.ok, edit.text
    assert capped(lambda: command(root, "undo")).code == 0
    assert (root / "big.txt").read_bytes() == content


@pytest.mark.parametrize(("matches", "size"), [(1000, MEGABYTE), (10_000_000, 1)])
def test_an_edit_that_would_multiply_past_a_limit(root, matches, size):
    save(root, "a.txt", content := "a\n" * matches)
    arguments = {"old_string": "a", "new_string": "b" * size, "replace_all": True}
    response = capped_call(root, "edit", path="a.txt", **arguments)
    assert response.error_info["code"] == "INVALID_PARAM" and "over the limit" in response.text
    assert (root / "a.txt").read_text() == content


def test_one_enormous_line_is_cut(root):
    save(root, "bundle.js", "x" * 20 * MEGABYTE)
    for response in (
        capped_call(root, "read", path="bundle.js"),
        capped_call(root, "grep", pattern="x"),
        capped_call(root, "edit", path="bundle.js", old_string="xx", new_string="y"),
    ):
        assert "xxx" in response.text and len(response.text) < 2 * MAX_LINE_CHARS


def test_a_fifo_is_refused_without_waiting_for_a_writer(root):
    os.mkfifo(root / "pipe")
    assert "not a regular file" in capped_call(root, "read", path="pipe").text


def test_a_flood_of_output_keeps_its_start_and_end(root):
    flood = f"echo start; yes | head -c {sized(100, 3000) * MEGABYTE}; echo end"
    output = capped_call(root, "shell", command=flood).data["output"]
    assert output.startswith("start") and output.endswith("end\n")
    assert "were not kept" in output and len(output) < 3 * KEPT_CHARS


def test_an_endless_message_is_refused(root, server):
    def run():
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE, text=True) as endless:
            sys.stdin = endless.stdout
            return command(root, "run", "-")

    ran = capped(run)
    assert ran.code == 1 and f"the limit is {MAX_MESSAGE_CHARS:,}" in ran.output
    assert server.requests == []


@pytest.mark.parametrize("kind", ["too long", "too deep"])
def test_unusable_tool_arguments_are_refused_and_the_run_goes_on(root, server, kind):
    if kind == "too long":
        arguments = json.dumps({"path": "a.txt", "content": "x" * MAX_ARGUMENT_CHARS})
    else:
        arguments = '{"path": ' + "[" * 100_000 + "]" * 100_000 + "}"
    server.script(Reply(calls=[raw_call("write", arguments)]))
    server.respond = lambda _: Reply("Sorry.")

    ran = capped(lambda: command(root, "run", "Write it"))

    assert ran.code == 0 and "INVALID_PARAM: The arguments are" in ran.output, ran.output
    assert len(json.dumps(server.requests[-1])) < MAX_OUTPUT_CHARS
    assert os.listdir(root) == []
