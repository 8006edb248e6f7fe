import json

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import results
from tui_agent import Answer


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
    assert "no screen to ask on" in attempt(
        make_agent(approve="edits"), server, call("shell", command="touch x")
    )
    assert not (root / "x").exists()


def test_a_refusal_carries_the_users_reason(make_agent, server):
    agent = make_agent(User(lambda question: Answer(allow=False, reason="use make")))

    assert "They said: use make" in attempt(agent, server, call("shell", command="cc a.c"))


def test_always_holds_for_simple_commands_only_and_across_runs(make_agent, server, root):
    first = User(lambda question: Answer(allow=True, always=question.rule))
    attempt(make_agent(first), server, call("shell", command="git status -s"))
    assert first.questions[0].rule == "git status"
    assert list(root.iterdir()) == []

    user = User()
    agent = make_agent(user)
    attempt(agent, server, call("shell", command="git  status --short 'a b'"))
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
