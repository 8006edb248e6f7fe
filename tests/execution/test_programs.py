import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.project import save
from tui_agent.execution.command_line import parse
from tui_agent.execution.programs import Judge
from tui_agent.workspace.paths import Workspace

MESSAGE = "git commit -m \"$(cat <<'EOF'\nAdd a flag (at last)\n\nIt's short.\nEOF\n)\""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("judged") / "project"
    for path in ("src/a.py", "README.md", ".env", "keys/server.key", "odd/-i", "../notes.txt"):
        save(root, path, "text\n")
    save(root, "bare/HEAD", "ref: refs/heads/main\n")
    (root / "alias.txt").symlink_to(".env")
    (root / "away").symlink_to("..")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    return root


@pytest.fixture
def judge(repository):
    return lambda command: Judge(command, Workspace(repository))


@pytest.mark.parametrize(
    "command",
    [
        *("git status | head", "git --no-pager diff --stat HEAD~1 -- src", "git log --oneline -5"),
        *("cd src && ls -la; wc -l *.py", "sed -n '1,20p' src/a.py", "grep -rn 'te.t$' src"),
        *("find . -name '*.py' | sort | uniq -c", 'cat README.md 2>/dev/null || echo "no $?"'),
        *(
            "git branch -a",
            "git --version; bash --version | head -1",
            "ls \\\n  src",
            "ls # a comment",
            "(cd src; pwd) 2>&1",
            "wc -l < README.md",
        ),
    ],
)
def test_these_only_read(judge, command):
    assert judge(command).only_reads()


@pytest.mark.parametrize(
    "command",
    [
        # They write, or start another program.
        *("ls > a", "ls >> a", "ls &> a", "ls >& a", "ls; rm a", "ls\nrm a", "ls | sh", "./ls"),
        *("sed -i 1p src/a.py", "sed -n 'w a' src/a.py", "sort -o a b", "sort --o=a b", "uniq a b"),
        *("find . -delete", "find . -exec rm {} +", "rg --pre sh a src", "git diff --output=a"),
        *("git -c core.pager=sh log", "git branch new", "git push", "PATH=. ls", "tree -o a"),
        *("cd odd && sed -n 1p *", "cd bare && git status", "ls > /dev/null a"),
        *("bash --version a", "bash -v", "cargo --version", "./node --version"),
        # They could show a secret, or look outside.
        *("cat .env", "cat alias.txt", "cat .e*", "cat keys/*", "cat '.e'nv", "cat < .env"),
        *("git show HEAD:.env", "grep -r text", "grep -r text keys", "grep -f.env a", "env"),
        *("cat ../notes.txt", "cat away/notes.txt", "cd .. && cat notes.txt", "cd; cat a"),
        *("cat ~/a", "diff keys src", "wc --files0-from=a", "cat < /dev/tcp/example.invalid/1"),
        # The parser is unsure.
        *("cat $A", 'cat "$A"', "ls $(rm a)", "ls `rm a`", "ls <(rm a)", "cat .{env,x}", "ls ("),
        *("cat <<E\n`rm a`\nE", "ls\\\nof", "ls\n\\\nrm a", "ls\rrm", "cat $'.env'", "", "ls\0"),
        *("f() { ls; }", "for a in b; do ls; done", "ls # a \\\n rm a", "(" * 3000 + "ls"),
    ],
)
def test_these_are_not_known_to(judge, command):
    assert not judge(command).only_reads()
    assert judge(command).what_lasts()


def test_git_is_not_known_to_where_the_repository_would_start_a_program(root):
    subprocess.run("git init -q; git config core.fsmonitor ./mine", shell=True, cwd=root)

    assert not Judge("git status", Workspace(root)).only_reads()


def test_nor_is_a_program_that_the_workspace_supplies(root, monkeypatch):
    save(root, "bin/ls", "")
    (root / "bin/ls").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"), prepend=":")

    assert not Judge("ls", Workspace(root)).only_reads()


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        (".venv/bin/pytest tests/a.py -x 2>&1 | tail -20", [".venv/bin/pytest"]),
        ("cd src && python -m pytest -q", ["python -m pytest"]),
        ("git add -A && git commit -m 'Ignore .env'", ["git add", "git commit"]),
        (MESSAGE, ["git commit"]),
        ("uv run pytest tests", ["uv run pytest"]),
        ("CI=1 npm run build -- --watch", ["CI=1 npm run build"]),
        ("make test V=1", ["make test"]),
        ("python3 scripts/make.py a", ["python3 scripts/make.py"]),
        ("git status -s", ["git status"]),
        *((each, []) for each in ("python", "python -c 1", "uv run python", "bash -c ls", "npx")),
        *((each, []) for each in ("rm -rf build", "/bin/rm a", "sudo make", "git -C .. pull")),
        ("git -C src add . && git -C src status", ["git add"]),
        (
            "git add . && git commit -F - <<'EOF'\nIt's `done` # $1\nEOF\ngit log",
            ["git add", "git commit"],
        ),
        *((each, []) for each in ("git clean -n", "git clean -fdx", "cat .env", "git -C s* add .")),
        *((each, []) for each in ("pytest $A", "pytest > a", "cd .. && make", "git push --force")),
    ],
)
def test_the_rules_that_are_suggested(judge, command, rules):
    assert judge(command).suggested_rules([]) == rules


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("cd src && pytest -q tests/*.py | tail -5; git  push origin", True),
        *((each, False) for each in ("pytest && rm a", "pytestx", "X=1 pytest", "pytest $(ls)")),
        *((each, False) for each in ("pytest; cat .env", "pytest .env", "cd away; pytest", "ls")),
        *((each, False) for each in ("git push -f", "git push origin +main", "pytest | sh")),
        *((f"git push {how} origin a", False) for how in ("-fu", "-uf", "-d", "--del", "--prune")),
        *((f"git {each}", False) for each in ("clean -fdx", "clean -x", "checkout -B old")),
        *((f"git {each}", True) for each in ("clean -nd", "checkout -b new", "-C src push -u")),
        *((f"git -C {each} push", False) for each in ("..", "away", "~")),
        ("git commit -F - # -F - <<'E'\nrm a\nE", False),
        ("git commit -F - <<'E'\nE\nrm a\nE", False),
        ("git commit -F - <<'E' 2>&1 | tail -3 && git push\nrm a\nE", True),
        ("git commit -F - <<'E' && rm a\nE", False),
        ("git commit -F - <<'E' -m '\nE\n'\nE\nrm a", False),
        ("git commit -F - <<E\n$(rm a)\nE", False),
        ("git commit -m ' -F - <<'E'\n'; rm a\nE", False),
    ],
)
def test_rules_are_matched_part_by_part(judge, command, allowed):
    assert (
        judge(command).is_allowed_by(
            ["pytest", *(f"git {v}" for v in ("push", "clean", "checkout", "commit"))]
        )
        == allowed
    )


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("pytest && git push", "remote repository"),
        ("for a in b; do true; done; git commit -m $a", "git's own records"),
        (".venv/bin/python -m pip install click", "installed packages"),
        ("rm -r ../other", "outside the workspace, for good"),
        ("git stash && npm test; git stash pop", "uncommitted work, yours too"),
        ("cat .env", "show .env to the model"),
        ("git clean -fdx", "cannot return packages"),
        ("git clean -n", "all your rights"),
        ("git -C src commit -am x", "git's own records"),
        ("git branch -d old", "git's own records"),
        ("git push -uf origin main", "may be lost"),
        ("git checkout -- src/a.py", "uncommitted edits, yours too"),
        ("./deploy", "all your rights"),
    ],
)
def test_a_question_says_what_cannot_be_taken_back(judge, command, said):
    assert said in judge(command).what_lasts()


PIECES = [*"p a b '\"\\#;|&\n=!{},()\t\xa0", "p ", " p ", "&&", "\\\n", "''", '"a b"', " 2>&1", "é"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map(lambda pieces: "p " + "".join(pieces)))
def test_whatever_is_parsed_is_what_bash_runs(command):
    if (line := parse(command)) is None:
        return
    report = """command_not_found_handle() { printf -v all '%s\\1' "$@"; printf '%s\\0' "${all//$'\\n'/$'\\2'}" >&3; }"""  # noqa: E501
    script = f"exec 3>&1; PATH=/nowhere; {report}\n{command}"
    output = subprocess.run([shutil.which("bash"), "-c", script], capture_output=True).stdout

    parsed = ["\1".join((*part.words, "")).replace("\n", "\2") for part in line.parts]
    for ran in output.decode().split("\0")[:-1]:
        assert any(each == ran or ("=" in each and each.endswith(f"\1{ran}")) for each in parsed)
