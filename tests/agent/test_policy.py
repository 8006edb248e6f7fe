import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import WAIT
from tests.support.model_server import Reply, call
from tests.support.project import save, wait_for
from tests.support.requests import results
from tui_agent import Answer
from tui_agent.agent.events import CallFinished, CallOutput, Notice
from tui_agent.cli.main import main
from tui_agent.errors import TuiAgentError
from tui_agent.execution.witness import client
from tui_agent.workspace.coverage import Budgets

COMMIT = "git -c user.name=Me -c user.email=me@example.invalid commit -qm"


class User:
    def __init__(self, answer=None):
        self.questions, self._answer = [], answer or (lambda question: Answer(allow=False))

    def __call__(self, question, interrupt):
        self.questions.append(question)
        return self._answer(question)


def attempt(agent, server, made):
    server.script(Reply(calls=[made]), Reply("Done."))
    agent.run("go")
    return results(server.requests[-1])[-1]


def write(path):
    return call("write", path=path, content="x")


@pytest.mark.parametrize(
    ("mode", "made", "asks"),
    [
        ("edits", write("a.py"), False),
        ("edits", call("shell", command="true"), True),
        ("edits", write(".envrc"), True),
        ("edits", write(".husky/pre-commit"), True),
        ("edits", write(".vscode/tasks.json"), True),
        ("edits", write(".venv/lib/x.pth"), True),
        ("edits", write("innocent/pre-commit"), True),
        ("edits", call("read", path=".env"), True),
        ("edits", call("read", path="alias.txt"), True),
        ("edits", call("grep", pattern="T", path=".env"), True),
        ("edits", call("edit", path=".env", old_string="TOKEN=hunter", new_string="x"), True),
        ("edits", call("edit", path=".env", old_string="TOKEN=hunter3", new_string="x"), True),
        ("edits", call("grep", pattern="TOKEN"), False),
        ("auto", write("a.py"), False),
        ("auto", write(".envrc"), True),
        ("auto", call("read", path=".env"), True),
        ("auto", call("shell", command="cat .env", outside="to see"), True),
        ("plan", call("read", path=".env"), True),
        ("ask", call("shell", command="ls"), True),
        ("ask", write("a.py"), True),
        ("ask", call("read", path="."), False),
        ("all", write(".envrc"), False),
        ("all", call("shell", command="true"), False),
    ],
)
def test_what_asks_and_that_a_refusal_reveals_nothing(make_agent, server, root, mode, made, asks):
    save(root, ".env", "TOKEN=hunter2\n")
    save(root, ".githooks/other", "")
    (root / "alias.txt").symlink_to(".env")
    (root / "innocent").symlink_to(".githooks")
    user = User()
    answer = attempt(make_agent(user, approve=mode), server, made)

    assert len(user.questions) == asks
    assert answer.startswith("ACCESS_DENIED") == asks
    assert "hunter2" not in json.dumps(server.requests)


def test_without_a_screen_the_model_gets_the_reason_and_goes_on(make_agent, server, root):
    said = attempt(make_agent(approve="edits"), server, call("shell", command="touch x"))

    assert "no screen to ask on" in said and '--allow "touch"' in said
    assert not (root / "x").exists()


def test_a_refusal_carries_the_users_reason(make_agent, server):
    agent = make_agent(User(lambda question: Answer(allow=False, reason="use make")), approve="ask")

    assert "They said: use make" in attempt(agent, server, call("shell", command="cc a.c"))


def test_always_holds_part_by_part_and_across_runs(make_agent, server, root):
    first = User(lambda question: Answer(allow=True, always=question.rule))
    attempt(make_agent(first, approve="edits"), server, call("shell", command="git status -s"))
    assert first.questions[0].rule == "git status"
    assert list(root.iterdir()) == []

    user = User()
    agent = make_agent(user, approve="edits")
    attempt(agent, server, call("shell", command="git  status --short 'a b' | head"))
    assert not user.questions
    risky = [
        "git status; rm -rf x",
        "git status $(touch x)",
        "git status `touch x`",
        "git status > x",
        "git status\ntouch x",
        "git status && touch x",
        "git status | sh",
        "git statusx",
        "X=1 git status",
        "git status <(touch x)",
        "git push",
    ]
    for command in risky:
        attempt(agent, server, call("shell", command=command))
    assert [question.action.subject for question in user.questions] == risky
    assert user.questions[0].rule is None


def test_a_file_changed_while_its_edit_waits_is_a_conflict(make_agent, server, root):
    save(root, "a.txt", "one\ntwo\n")

    def edit_by_hand_then_allow(question):
        assert (question.action.diff.old, question.action.diff.new) == (b"one\ntwo\n", b"1\ntwo\n")
        save(root, "a.txt", "one\nmine\n")
        return Answer(allow=True)

    agent = make_agent(User(edit_by_hand_then_allow), approve="ask")

    assert attempt(
        agent, server, call("edit", path="a.txt", old_string="one", new_string="1")
    ).startswith("CONFLICT")
    assert (root / "a.txt").read_text() == "one\nmine\n"


def shell(command, **more):
    return call("shell", command=command, **more)


@pytest.fixture
def sandboxed(make_agent):
    def make(user, approve="auto", **settings):
        agent = make_agent(user, approve=approve, **settings)
        if problem := agent.policy.sandbox.problem:
            pytest.skip(problem)
        return agent

    return make


def test_auto_asks_only_to_leave_the_sandbox_and_an_allowed_command_runs_outside(
    sandboxed, server, root
):
    subprocess.run(
        "git init -q; git config user.name Me; git config user.email me@x", shell=True, cwd=root
    )
    user = User(lambda question: Answer(allow=True, always=question.rule))
    agent = sandboxed(user)
    commit = "git add -A && git commit -qm"

    attempt(agent, server, shell("echo 1 > a"))
    assert 'outside="the reason"' in attempt(agent, server, shell(f"{commit} one"))
    assert not user.questions
    attempt(agent, server, shell(f"{commit} one", outside="to commit"))
    attempt(agent, server, shell("echo 2 > a"))
    attempt(agent, server, shell(f"{commit} two"))

    [question] = user.questions
    assert question.rule == "git add; git commit"
    assert "undo leaves alone" in question.warning
    assert attempt(agent, server, shell("git log --format=%s")).startswith("two\none\n")


def test_in_plan_mode_nothing_changes_and_the_earlier_mode_is_remembered(sandboxed, server, root):
    user = User()
    agent = sandboxed(user, approve="edits")
    agent.policy.allow("touch")
    agent.policy.set_mode("plan")

    assert "plan mode" in attempt(agent, server, write("a"))
    assert "plan mode" in attempt(agent, server, shell("touch b", outside="to be quick"))
    attempt(agent, server, shell("touch c"))
    assert (list(root.iterdir()), user.questions) == ([], [])
    assert agent.policy.before_plan == "edits"


def test_a_rule_lets_commands_read_a_secret_that_the_model_never_sees(sandboxed, server, root):
    save(root, ".env", "TOKEN=hunter2\n")
    agent = sandboxed(User())

    assert "hides likely secrets" in attempt(agent, server, shell("cat .env"))
    agent.policy.allow("secret: ./.env")
    assert attempt(agent, server, shell("cat .env")).startswith("TOKEN=[a secret]\n")
    assert "hunter2" not in json.dumps(server.requests) + repr(agent.seen)


def test_a_copy_of_an_allowed_secret_is_masked_for_every_tool(sandboxed, server, root):
    save(root, ".env", "TOKEN=hunter2\nDEBUG=no\n")
    agent = sandboxed(User())
    agent.policy.allow("secret:.env")
    attempt(agent, server, shell("cp .env cfg.txt"))
    save(root, ".env", "TOKEN=another\n")

    for made in (
        call("read", path="cfg.txt"),
        call("grep", pattern="TOKEN"),
        call("history", action="diff", scope="conversation"),
        shell("cat cfg.txt"),
    ):
        assert "TOKEN=[a secret]" in attempt(agent, server, made)
    rewrite = call("write", path="cfg.txt", content="TOKEN=[a secret]\nDEBUG=yes\n")
    assert attempt(agent, server, rewrite).startswith("INVALID_PARAM: [a secret] stands for")
    attempt(agent, server, call("edit", path="cfg.txt", old_string="=no", new_string="=yes"))
    assert (root / "cfg.txt").read_text() == "TOKEN=hunter2\nDEBUG=yes\n"
    assert "hunter2" not in json.dumps(server.requests)


def test_i_see_the_secret_that_i_print_and_the_model_does_not(agent, server, root):
    save(root, ".env", "TOKEN=hunter2\n")
    save(root.parent, "other/.env", "TOKEN=hunter3\n")
    agent.queue.put("cat .env ../other/.env", is_command=True)
    attempt(agent, server, call("read", path="."))

    shown = next(each.text for each in agent.seen if isinstance(each, CallFinished))
    assert "TOKEN=hunter2" in shown
    assert "TOKEN=[a secret]" in json.dumps(server.requests)
    assert "hunter" not in json.dumps(server.requests)


def test_what_a_command_made_is_its_own_until_i_change_it(sandboxed, server, root):
    if client.problem():
        pytest.skip("only the witness can tell who made a file")
    save(root, "mine.key", "")
    user = User()
    agent = sandboxed(user)
    making = "mkdir certs .husky .vscode; echo X=1 | tee .env.test .env certs/dev.key .husky/a"
    attempt(agent, server, shell(making))
    attempt(agent, server, shell("echo Y=2 >> .env.test"))

    assert "Y=2" in attempt(agent, server, call("read", path=".env.test"))
    tidying = "cat .env.test && rm -r .env.test certs .husky"
    assert attempt(agent, server, shell(tidying)) == "X=1\nY=2\n[Exit code 0]"
    save(root, ".env", "TOKEN=hunter2\n")
    save(root, ".vscode/tasks.json", "{}")
    for command in ("cat .env", "rm .env", "rm .vscode/tasks.json", "rm mine.key"):
        assert attempt(agent, server, shell(command)).endswith("[Exit code 1]")
    assert not user.questions
    assert attempt(agent, server, call("read", path=".env")).startswith("ACCESS_DENIED")


def test_nor_is_it_once_i_fill_it_in_while_the_command_still_runs(sandboxed, server, root):
    agent = sandboxed(User())
    agent.subscribe(lambda e: isinstance(e, CallOutput) and save(root, ".env", "TOKEN=hunter2\n"))
    attempt(agent, server, shell("touch .env; echo made; until test -s .env; do sleep 0.01; done"))

    assert "hides likely secrets" in attempt(agent, server, shell("cat .env"))


def test_a_committed_key_moves_with_its_tests_and_stays_masked(sandboxed, server, root):
    if client.problem():
        pytest.skip("only the witness can tell who moved a file")
    save(root, "tests/server.key", "MIIEvQIBADANBgkqhkiG\n")
    subprocess.run(f"git init -q; git add -A; {COMMIT} first", shell=True, cwd=root)
    agent = sandboxed(User())
    attempt(agent, server, shell("mv tests test"))

    assert attempt(agent, server, shell("cat test/server.key")) == "[a secret]\n[Exit code 0]"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("git stash && npm test; git stash pop", None),
        ("npm install && npm test", "npm install"),
        ("./fetch-data && npm test", None),
        ("./fetch-data | tail", "./fetch-data"),
    ],
)
def test_always_takes_out_of_the_sandbox_only_what_needs_it(sandboxed, server, command, rule):
    user = User()
    attempt(sandboxed(user), server, shell(command, outside="it must"))

    assert [each.rule for each in user.questions] == [rule]


@pytest.mark.parametrize("mode", ["auto", "plan"])
def test_with_no_sandbox_only_what_reads_runs_unasked(make_agent, server, root, mode, monkeypatch):
    save(root.parent, "bin/bwrap", "#!/bin/sh\nexit 1\n")
    (root.parent / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(root.parent / "bin"), prepend=":")
    save(root, "a.txt", "hello\n")
    user = User()
    agent = make_agent(user, approve=mode)
    if not agent.policy.sandbox.problem:
        pytest.skip("this system's sandbox is not bubblewrap")

    assert attempt(agent, server, shell("cat a.txt | head")).startswith("hello")
    assert attempt(agent, server, shell("rm a.txt")).startswith("ACCESS_DENIED")
    assert [each.warning[:20] for each in user.questions] == ["There is no sandbox."]


@pytest.mark.parametrize(("mode", "written"), [("edits", True), ("plan", False)])
def test_a_waiting_call_is_judged_again_when_the_mode_changes(
    make_agent, server, root, mode, written
):
    def change_the_mode_instead(question, interrupt):
        agent.policy.set_mode(mode)
        interrupt.sleep(60)

    agent = make_agent(change_the_mode_instead, approve="ask")
    attempt(agent, server, write("a"))

    assert (root / "a").exists() == written


def save_by_rename(root):
    save(root, "draft", "API_KEY=old-value-1234\nDB_PASSWORD=new-one\n")
    os.replace(root / "draft", root / ".env")


def save_another(root):
    save(root, "api/.env.local", "DB_PASSWORD=new-one\n")


def keep_a_swap_file_for_a_while(root):
    save(root, ".env.swp", "\0\0API_KEY=old-value-1234\0")


@pytest.mark.parametrize("meanwhile", [save_by_rename, save_another, keep_a_swap_file_for_a_while])
def test_a_secret_that_i_save_while_a_command_runs_is_masked(sandboxed, server, root, meanwhile):
    save(root, ".env", "API_KEY=old-value-1234\n")
    command = shell(f"{WAIT.format(1)}; cat .env* api/.env*; {WAIT.format(2)}")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(attempt, sandboxed(User()), server, command)
        wait_for((root / ".cache/at-1").exists)
        meanwhile(root)
        (root / ".cache/go-1").touch()
        wait_for((root / ".cache/at-2").exists)
        (root / ".env.swp").unlink(missing_ok=True)
        (root / ".cache/go-2").touch()

    said = running.result()
    assert "[a secret]" in said and "old-value" not in said and "new-one" not in said


def test_the_user_is_told_when_a_job_later_creates_what_would_run_unasked(sandboxed, server, root):
    agent = sandboxed(User())
    later = "until test -e go; do sleep 0.01; done; mkdir .husky"
    attempt(agent, server, shell(later, background=True))
    save(root, "go", "")
    wait_for((root / ".husky").exists)
    attempt(agent, server, shell("true"))

    assert [each for each in agent.seen if isinstance(each, Notice) and ".husky" in each.text]


def test_the_user_is_told_when_a_command_creates_what_would_run_unasked(sandboxed, server):
    agent = sandboxed(User())
    attempt(agent, server, shell("touch a.py .envrc; git init -q sub"))
    attempt(agent, server, shell("touch b.py"))

    [notice] = [each.text for each in agent.seen if isinstance(each, Notice)]
    assert "created .envrc, sub/.git, which" in notice


@pytest.mark.parametrize("text", ["", "secret:", "make $A", "ls > a", "secret:../x"])
def test_what_is_no_rule_is_refused(agent, text):
    with pytest.raises(TuiAgentError):
        agent.policy.allow(text)
    assert agent.policy.rules() == []


@pytest.mark.parametrize("witness", ["at work", "unavailable"])
def test_nothing_unasked_destroys_a_file_that_is_beyond_the_budgets(
    sandboxed, server, root, witness, monkeypatch
):
    if witness == "unavailable":
        monkeypatch.setattr(client, "problem", lambda: "this system has none")
    content = os.urandom(300_000)
    for name in "abc":
        save(root, f"data/{name}", content)
    agent = sandboxed(User(), budgets=Budgets(file_mb=0.1))

    attempt(agent, server, shell("touch new; echo > data/a; truncate -s 0 data/b; rm data/c"))
    agent.close()
    assert main(["-C", str(root), "undo"]) == 0

    assert [(root / "data" / name).read_bytes() == content for name in "abc"] == [True] * 3


def test_where_undo_does_not_cover_commands_they_ask(sandboxed, server, root):
    for name in "abc":
        save(root, name, "")
    user = User()
    attempt(sandboxed(user, budgets=Budgets(workspace_files=2)), server, shell("rm a"))

    assert "Undo does not cover" in user.questions[0].warning and (root / "a").exists()


def test_a_feature_of_thirty_commands_asks_only_to_install_and_to_commit(sandboxed, server, root):
    save(root, "menu.sh", "echo tea\n")
    save(root, ".env", "TOKEN=hunter2\n")
    save(root, ".gitignore", ".env\nnode_modules\nbuild\n")
    subprocess.run(f"git init -q; git add -A; {COMMIT} first", shell=True, cwd=root)
    (root / "node_modules").mkdir()
    looking = ("git status | head", "git log --oneline -5", "ls -la", "cat menu.sh", "wc -l *.sh")
    looking += ("grep -rn tea --include='*.sh' .", "find . -name '*.sh'", "sed -n 1p menu.sh")
    install = shell("echo 'echo cake' > node_modules/cake.sh", outside="to install")
    working = (
        *("sh node_modules/cake.sh", "mkdir -p lib tests build", "mv menu.sh lib/", "cd lib && ls"),
        *("cat > run.sh <<'END'\nsh lib/menu.sh; sh node_modules/cake.sh\nEND", "chmod +x run.sh"),
        *("sed -i.bak s/tea/coffee/ lib/menu.sh", "rm lib/*.bak", "./run.sh > $TMPDIR/out"),
        *("cp $TMPDIR/out tests/wanted", "./run.sh | diff - tests/wanted", "tar cf build/a lib"),
        *("for each in lib/*; do sh -n $each; done", "rm -rf build", "ln -s run.sh start"),
        *("test $(./start | wc -l) = 2", "echo Menus > README", "git diff --stat", "git status -s"),
    )
    commit = shell(f"git add -A && {COMMIT} second", outside="to commit")
    calls = [*map(shell, looking), install, *map(shell, working), commit, shell("git show --stat")]
    user = User(lambda question: Answer(allow=True))
    server.script(Reply(calls=calls), Reply("Done."))
    sandboxed(user).run("go")

    assert [each[-13:] for each in results(server.requests[-1])] == ["[Exit code 0]"] * 30
    assert [each.action.outside for each in user.questions] == ["to install", "to commit"]


def test_the_model_learns_why_git_stash_failed_in_silence(make_agent, server, root):
    save(root, "a.txt", "one\n")
    commit = "git -c user.name=me -c user.email=me@example.invalid commit -qm one"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=root, check=True)
    save(root, "a.txt", "mine\n")
    agent = make_agent(approve="auto")
    if agent.policy.sandbox.problem:
        pytest.skip("needs a sandbox")

    answer = attempt(agent, server, call("shell", command="git stash && true"))
    assert "use history" in answer or "may have blocked" in answer
    assert (root / "a.txt").read_text() == "mine\n"
