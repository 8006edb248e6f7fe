"""shell, jobs and output."""

import psutil
import pytest

from tests.support.project import wait_for
from tui_agent.execution.jobs import KEPT_CHARS
from tui_agent.history.log import journal
from tui_agent.history.log.records import Reversibility
from tui_agent.interrupt import Interrupt
from tui_agent.tools.call import CallContext, ErrorCode, ToolError
from tui_agent.tools.jobs import JobsTool
from tui_agent.tools.output import cut_middle
from tui_agent.tools.shell import ShellTool


@pytest.fixture
def shell(root):
    yield (tool := ShellTool(root))
    tool.jobs.close()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_output_and_exit_code(shell):
    response = shell.run(
        {"command": "printf '\\033[31mred\\033[0m \\377\\n'; echo bad >&2; exit 3"}
    )
    assert response.data == {"exit_code": 3, "output": "red \ufffd\nbad\n"}
    assert response.text.endswith("bad\n[Exit code 3]")


def test_it_starts_in_the_working_folder_with_only_the_given_environment(root, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    (root / "sub").mkdir()
    tool = ShellTool(root, "sub", environment=lambda: {"PATH": "/usr/bin:/bin"})
    output = tool.run({"command": "pwd; env"}).text
    assert output.startswith(f"{root}/sub\n") and "sk-private" not in output


def test_a_server_that_keeps_the_pipe_open_becomes_a_job(shell):
    response = shell.run({"command": "sleep 600 & echo $!"})
    assert "[Still running as job 1]" in response.text

    shell.jobs.close()
    wait_for(lambda: has_ended(int(response.data["output"])))


@pytest.mark.parametrize("command", ["read answer < /dev/tty", "echo hi > /dev/tty", "read answer"])
def test_there_is_no_terminal_to_ask_on_or_draw_over(shell, command):
    assert shell.run({"command": command}).data["exit_code"] == 1


def test_endless_output_is_bounded(shell):
    assert shell.run({"command": "yes", "timeout": 0.2}).error_info["code"] == "TIMEOUT"
    output = shell.run({"command": "echo start; yes | head -c 9000000; echo end"}).data["output"]
    assert output.startswith("start\n") and output.endswith("end\n") and "not kept" in output
    assert len(output) < 2.2 * KEPT_CHARS


def test_the_users_shell_being_fish_does_not_matter(shell, monkeypatch):
    monkeypatch.setenv("SHELL", "/usr/bin/fish")
    assert shell.run({"command": "x=1; for n in $x; do echo $n; done"}).data["output"] == "1\n"


def test_an_interrupt_ends_the_whole_process_group(shell):
    interrupt = Interrupt()
    context = CallContext(interrupt=interrupt, on_output=lambda _: interrupt.set())
    response = shell.run({"command": "trap '' TERM; sleep 600 & echo $!; wait"}, context)

    assert "Interrupted" in response.text and not response.ok
    wait_for(lambda: has_ended(int(response.data["output"])))


def test_a_refused_or_unusable_command_does_not_run(shell, root):
    def refuse(action):
        raise ToolError(ErrorCode.ACCESS_DENIED, f"Not {action.subject}")

    assert "Not touch x" in shell.run({"command": "touch x"}, CallContext(permit=refuse)).text
    for command in ("", "touch x\0", "touch x \ud800", "touch x #" + "x" * 3_000_000):
        assert shell.run({"command": command}).error_info["code"] == "INVALID_PARAM"
    assert not (root / "x").exists()


def test_a_background_job_can_be_listed_read_and_stopped(shell):
    jobs = JobsTool(shell)
    assert shell.run({"command": "echo up; exec sleep 600", "background": True}).ok
    assert jobs.run({}).text == "1: running: echo up; exec sleep 600"
    wait_for(lambda: jobs.run({"action": "read", "job": 1}).text == "up\n[Still running]")

    assert jobs.run({"action": "stop", "job": 1}).ok
    assert jobs.run({}).text.startswith("1: ended")
    assert jobs.run({"action": "read", "job": 2}).error_info["code"] == "NOT_FOUND"


def test_cut_output_can_be_read_in_pages(project):
    whole = "".join(f"{number}\n" for number in range(1000))
    facts = ("shell", "{}", "caf\udce9", Reversibility.PARTIAL)
    call = journal.begin_call(project.store, project.turn(), *facts)
    journal.end_call(project.store, call, succeeded=True, whole_output=whole)
    assert f"output(call={call}, offset=440)" in cut_middle(whole, 1000, call)

    page = project.call("output", call=call, offset=440, context=CallContext(output_limit=1000))
    assert page.text == f"{whole[440:1340]}\n[Continue with offset=1340, of {len(whole)}.]"
    assert project.call("output", call=99).error_info["code"] == "NOT_FOUND"
