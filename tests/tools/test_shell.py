"""shell, jobs and output."""

import subprocess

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
from tui_agent.tools.shell import ShellTool, seconds
from tui_agent.workspace.system import git_bash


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


def test_a_job_is_read_on_from_where_the_model_left_it_and_can_be_waited_for(shell, root):
    def read(**more):
        return JobsTool(shell).run({"action": "read", "job": 1, **more}, CallContext(call=1)).text

    gate = "until [ -e {} ]; do sleep 0.01; done"
    command = f"echo one; ({gate.format('a')}; echo two; {gate.format('b')}; echo three) &"
    assert shell.run({"command": command}).text.startswith("one\n")
    assert read() == "[No new output. Still running]"
    (root / "a").touch()
    assert read(until="two") == "two\n[Still running]"
    assert JobsTool(shell).run({"action": "read", "job": 1}).text.startswith("one\ntwo\n")
    (root / "b").touch()
    assert read(wait=30) == "three\n[Exit code 0]"


def test_a_progress_bar_is_one_line(shell):
    command = "echo start; printf '\\r%d%%\\033[K' {0..100}; printf '\\r\\ndone\\r'"
    assert shell.run({"command": command}).data["output"] == "start\n100%\ndone"


def test_a_timeout_in_milliseconds_is_understood(shell):
    assert shell.run({"command": "true", "timeout": 120_000}).ok
    given = (120_000, 60_000, 5000, 3600, 7200, 86_400, 0.5)
    assert list(map(seconds, given)) == [120, 60, 5, 3600, 7200, 86_400, 0.5]


def test_git_never_waits_for_an_editor_unless_the_command_brings_its_own(shell, root, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "sleep 600 #")
    setup = """git init -q; git config user.name Me; git config user.email me@example.invalid
        git config core.editor 'sleep 600 #'; git config sequence.editor 'sleep 600 #'
        echo 1 > a; git add a; git commit -qm one; git branch old; echo 2 > a; git commit -qam two
        git checkout -qb side old; echo 3 > a; git commit -qam three; git rebase @{-1}; git add a"""
    subprocess.run(setup, shell=True, cwd=root, capture_output=True)

    def run(command):
        return shell.run({"command": command, "timeout": 20})

    assert run("git rebase --continue && git rebase -i HEAD~").data["exit_code"] == 0
    assert "empty commit message" in run("git commit --allow-empty").text
    own = "git -c core.editor='echo mine >' commit -q --allow-empty && git log -1 --format=%s"
    assert run(own).data["output"] == "mine\n"


def test_once_the_working_folder_is_gone_commands_run_in_the_nearest_one(root):
    (root / "web/app").mkdir(parents=True)
    shell = ShellTool(root, "web/app")
    shell.run({"command": "mv ../app ../site"})

    response = shell.run({"command": "pwd"})
    assert response.data["output"] == f"{root}/web\n"
    assert f"is gone, so this ran in {root}/web" in response.text


def test_on_windows_git_bash_is_found_by_its_path_and_wsl_never(tmp_path):
    for program in ("System32/bash.exe", "Git/cmd/git.exe", "Git/bin/bash.exe"):
        (tmp_path / program).parent.mkdir(parents=True)
        (tmp_path / program).touch()
    bash = str(tmp_path / "Git/bin/bash.exe")
    assert git_bash({"PATH": f"{tmp_path}/System32"}) is None
    assert git_bash({"PATH": f"{tmp_path}/System32:{tmp_path}/Git/cmd"}) == bash
    assert git_bash({"PROGRAMFILES": str(tmp_path)}) == bash


def test_cut_output_can_be_read_in_pages(project):
    whole = "".join(f"{number}\n" for number in range(1000))
    facts = ("shell", "{}", "caf\udce9", Reversibility.PARTIAL)
    call = journal.begin_call(project.store, project.turn(), *facts)
    journal.end_call(project.store, call, succeeded=True, whole_output=whole)
    assert f"output(call={call}, offset=440)" in cut_middle(whole, 1000, call)

    page = project.call("output", call=call, offset=440, context=CallContext(output_limit=1000))
    assert page.text == f"{whole[440:1340]}\n[Continue with offset=1340, of {len(whole)}.]"
    assert project.call("output", call=99).error_info["code"] == "NOT_FOUND"
