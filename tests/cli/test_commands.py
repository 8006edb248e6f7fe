import json
import os
import subprocess
import sys
import time

import pytest

from tests.support.model_server import Reply, call, refusal
from tests.support.project import save
from tests.support.requests import prompts
from tui_agent.cli.main import main
from tui_agent.text.versions import digest

LINES = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture
def cli(root, capsys, monkeypatch):
    monkeypatch.chdir(root)

    def run(*arguments):
        try:
            code = main(arguments)
        except SystemExit as exit:
            code = exit.code
        return code, "".join(capsys.readouterr())

    return run


def program(*arguments, python=(), **options):
    return subprocess.run(
        [sys.executable, *python, "-m", "tui_agent", *arguments], capture_output=True, **options
    )


@pytest.fixture
def edited(cli, root, server):
    save(root, "a.txt", LINES)
    server.script(
        Reply(calls=[call("edit", path="a.txt", old_string="line 3\n", new_string="three\n")]),
        Reply("Done."),
    )
    assert cli("run", "spell it") == (0, "Done.\n✓ edit a.txt  +1 −1\n")
    return root / "a.txt"


def test_undo_redo_and_nothing_to_do(cli, edited):
    assert cli("redo")[0] == 1
    assert cli("undo", "--dry-run")[0] == 0 and "three" in edited.read_text()
    assert cli("undo")[0] == 0 and edited.read_text() == LINES
    assert "(undone)" in cli("log")[1]
    assert cli("undo") == (1, "There is no turn to undo.\n")
    assert cli("redo")[0] == 0 and "three" in edited.read_text()


@pytest.mark.parametrize(
    ("choice", "hand_edit", "code", "has"),
    [
        ("stop", "line 15", 3, {"three", "mine"}),
        ("merge", "line 15", 0, {"line 3", "mine"}),
        ("merge", "three", 3, {"mine"}),
        ("keep", "line 15", 0, {"three", "mine"}),
        ("overwrite", "line 15", 0, {"line 3"}),
    ],
)
def test_a_conflict_follows_on_conflict(cli, edited, choice, hand_edit, code, has):
    edited.write_text(edited.read_text().replace(hand_edit, "mine"))

    assert cli("undo", "--on-conflict", choice, "--dry-run")[0] == code
    assert cli("undo", "--on-conflict", choice)[0] == code
    assert {"three", "line 3", "mine"} & set(edited.read_text().splitlines()) == has


def test_effects_diff_and_show(cli, edited, root):
    before = digest(LINES.encode())
    (record,) = json.loads(cli("effects", "--json")[1])
    assert (record["status"], record["reversibility"]) == ("succeeded", "file_snapshot")
    assert record["file_effects"][0]["before_hash"] == before
    assert f"modify a.txt  {before[:8]} → " in cli("effects")[1]
    assert "-line 3\n+three\n" in cli("diff")[1] and cli("diff", "1") == cli("diff")
    assert program("show", before[:8], cwd=root).stdout == LINES.encode()
    assert cli("show", "ffff0000")[0] == cli("diff", "9")[0] == 1


def test_revert_one_path_of_a_command_from_a_subfolder(cli, root, server, monkeypatch):
    (root / ".git").mkdir()
    (root / "sub").mkdir()
    monkeypatch.chdir(root / "sub")
    server.script(Reply(calls=[call("shell", command="touch a b; ln -s a link")]), Reply("Done."))
    cli("run", "--approve", "all", "go")
    code, output = cli("revert", "1", "--path", "link", "--path", "b")

    assert code == 0 and "delete sub/b" in output
    assert [file.name for file in (root / "sub").iterdir()] == ["a"]


def test_run_starts_anew_unless_continued_and_reads_standard_input(cli, root, server):
    server.respond = lambda body: Reply("OK.")
    cli("run", "one")
    cli("run", "two")
    done = program("run", "--continue", "--json", input="thrée\r\n".encode("utf-16"), cwd=root)

    assert prompts(server.requests[-1]) == ["two", "thrée"]
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert {"event": "reply_finished", "turn": 3, "text": "OK."} in events


def test_text_from_the_model_and_from_files_cannot_drive_the_terminal(cli, server):
    nasty = "\x1b]0;title\x07\x9b2J"
    server.script(
        Reply(nasty, calls=[call("write", path=f"a{nasty}", content=nasty)]), Reply("Done.")
    )
    outputs = [cli(*each)[1] for each in (["run", nasty], ["log"], ["effects"], ["diff"], ["undo"])]

    assert all(
        "title" in output and not {"\x1b", "\x07", "\x9b"} & set(output) for output in outputs
    )


def test_usage_and_failures_have_their_codes(cli, server, monkeypatch):
    assert cli("undo", "--code-only", "--conversation-only")[0] == 2
    assert cli("run", " ")[0] == cli("revert", "x")[0] == cli()[0] == 2
    assert cli("-C", "nowhere", "log")[0] == cli("log")[0] == cli("run", "--continue", "x")[0] == 1
    server.script(refusal(401, "no"))
    assert cli("run", "hello")[0] == 1
    assert "hello" in cli("log")[1]
    monkeypatch.delenv("TUI_AGENT_MODEL")
    code, output = cli("run", "hello")
    assert code == 1 and "TUI_AGENT_MODEL" in output


def test_doctor_passes_and_says_how_to_fix_what_does_not(cli, server, edited):
    server.script(Reply(calls=[call("read", path="config.py")]), Reply("I only chat."))
    code, output = cli("doctor")
    assert code == 0 and "2 stored versions verified" in output

    code, output = cli("doctor")
    assert code == 1 and "FAIL  tool calling" in output and "--jinja" in output


def test_gc_drops_turns_past_their_age(cli, edited, server, monkeypatch):
    server.script(Reply("The newest turn always stays."))
    cli("run", "again")
    assert "Dropped 0 turns" in cli("gc")[1]
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 31 * 86_400)

    assert "Dropped 1 turn " in cli("gc")[1]


@pytest.mark.parametrize("arguments", [["--help"], ["undo"]])
def test_quick_commands_load_nothing_heavy(root, edited, arguments):
    done = program(*arguments, python=["-X", "importtime"], cwd=root, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert done.returncode == 0 and "argparse" in loaded
    assert not loaded & {"textual", "openai", "mcp", "bs4", "watchdog"}


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from tui_agent import Agent", {"textual", "openai", "mcp", "bs4"}),
        (
            "import tui_agent.cli.screen, tui_agent.ui.app",
            {"openai", "mcp", "bs4", "sqlite3", "markdown_it"},
        ),
    ],
)
def test_the_library_and_the_first_paint_stay_light(statement, absent):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not absent & set(loaded)


def test_piped_input_beside_a_prompt_is_sent_or_said_not_to_be(root, server):
    server.respond = lambda _: Reply("Done.")
    assert "--stdin" in program("run", "explain", input="a log", cwd=root, text=True).stderr
    program("run", "explain", "--stdin", input="a log", cwd=root, text=True)

    assert [prompts(each) for each in server.requests] == [["explain"], ["explain\n\na log"]]


def test_a_reader_that_has_left_ends_the_run_quietly(root, server):
    server.respond = lambda _: Reply("Done.")
    command = [sys.executable, "-m", "tui_agent", "run", "hi", "--json"]
    with subprocess.Popen(
        command, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_a_broken_settings_file_stops_pruning_but_not_undo(cli, edited, home):
    save(home, "config.toml", "model = ")

    assert cli("gc")[0] == 1
    code, output = cli("undo")
    assert code == 0 and "config.toml" in output and edited.read_text() == LINES


def test_a_script_allows_by_rule_and_reads_the_outcome_from_the_last_line(root, server):
    made = [call("shell", command=f"{name} {name}.out") for name in ("touch", "mkdir")]
    server.script(Reply(calls=made), Reply("Done."))
    options = ("--json", "--approve", "ask", "--allow", "touch")
    last = json.loads(program("run", "go", *options, cwd=root).stdout.splitlines()[-1])

    assert (last["event"], last["conversation"], last["outcome"]) == ("run_ended", 1, "done")
    assert last["changed_files"] == ["touch.out"] and last["usage"]["input_tokens"] > 0
    assert [each["summary"] for each in last["refused_calls"]] == ["mkdir mkdir.out"]


def test_the_rule_that_a_refusal_names_works_from_a_subfolder(root, server):
    (root / ".git").mkdir()
    (root / "api").mkdir()
    (root / "api/.env").write_text("PORT=1\n")

    def result(*options):
        server.script(Reply(calls=[call("read", path=".env")]), Reply("Done."))
        program("run", "go", *options, cwd=root / "api")
        return server.requests[-1]["messages"][-1]["content"]

    assert '--allow "read:.env"' in result()
    assert "PORT=1" in result("--allow", "read:./.env")


def test_a_slash_command_is_not_sent_to_the_model_as_a_prompt(root, server):
    assert (program("run", "/undo", cwd=root).returncode, server.requests) == (2, [])


def test_a_run_fails_at_its_limit_of_rounds(root, server):
    server.respond = lambda _: Reply(calls=[call("glob", pattern=str(len(server.requests)))])
    done = program("run", "/review", "--max-rounds", "2", "--json", cwd=root, text=True)

    assert (done.returncode, len(server.requests)) == (1, 2) and "2 rounds" in done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["outcome"] == "failed"
    assert prompts(server.requests[0])[0].startswith("Review the changes")


@pytest.mark.parametrize(
    ("line", "offered"), [("tui-agent re", "redo revert"), ("tui-agent run --approve p", "plan")]
)
def test_bash_completes_commands_and_choices(line, offered):
    script = f"""eval "$(tui-agent completions bash)"
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_TYPE=9
        $(complete -p tui-agent | sed 's/.*-F //') 2> /dev/null
        echo ${{COMPREPLY[@]}}"""
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}

    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).strip() == offered
