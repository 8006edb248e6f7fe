"""grep, glob and the completion of paths."""

import itertools
import os
import random
import subprocess
import sys
import unicodedata

import pytest

from tests.support.project import numbered, save
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.tools.call import CallContext
from tui_agent.tools.files.glob import MAX_MATCHES, GlobTool
from tui_agent.tools.files.grep import GrepTool
from tui_agent.workspace.listing import FileFinder, Listing
from tui_agent.workspace.paths import Workspace

VISIBLE = [".github/ci.yml", "src/a.py", "src/deep/b.py"]


@pytest.fixture(autouse=True)
def files(root, tmp_path):
    hidden = ("build/out.py", "src/x.log", ".env", "src/id_rsa", "node_modules/m.py", ".git/HEAD")
    for path in (*VISIBLE, *hidden, "../outside/c.py"):
        save(root, path, "first\r\nthe needle\r\n")
    save(root, ".gitignore", "build/\n*.log\n")
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "innocent.py").symlink_to(".env")
    os.mkfifo(root / "pipe.py")


@pytest.fixture
def grep(root):
    return lambda pattern, **more: GrepTool(root).run({"pattern": pattern, **more})


def paths(response):
    return [match["path"] for match in response.data["matches"]]


def test_grep_skips_what_is_ignored_secret_linked_or_binary(grep, root):
    save(root, "binary", b"\0the needle\n")
    response = grep("(?i)NEEDLE$")
    assert paths(response) == VISIBLE
    assert "src/a.py:2:the needle\n" in response.text


def test_grep_in_a_folder_or_a_named_file(grep):
    assert paths(grep("needle", path="src")) == VISIBLE[1:]
    assert paths(grep("needle", path="src/x.log")) == ["src/x.log"]
    assert paths(grep("needle", path="node_modules")) == ["node_modules/m.py"]
    assert paths(grep("^$", path="src")) == paths(grep("--files")) == []


def test_grep_refusals(grep):
    for pattern in ("(", "a{99999999999}", "((a{999}){999}){999}", "a\nb", "\0", "\ud800"):
        assert grep(pattern).error_info["code"] == "INVALID_PARAM", pattern
    for path, code in [
        ("no", "NOT_FOUND"),
        ("link", "ACCESS_DENIED"),
        ("pipe.py", "INVALID_PARAM"),
    ]:
        assert grep("x", path=path).error_info["code"] == code


def test_grep_is_bounded(grep, root):
    save(root, "many", "straw\n" * 1000 + f"hay {'x' * 5000}\n" * 200)
    response = grep("straw")
    assert (len(paths(response)), response.data["truncated"]) == (MAX_MATCHES, True)
    assert len(grep("hay").text) < 30_000 and grep("hay").text.endswith("Narrow the search.]")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_or_a_closed_folder_does_not_end_the_search(grep, root):
    save(root, os.fsdecode(b"caf\xe9.txt"), "straw\n")
    save(root, "wide.txt", "straw é\n".encode("utf-16"))
    (root / "closed").mkdir(mode=0)
    assert grep("straw").text.removeprefix("caf\ufffd.txt:1:straw\n") == "wide.txt:1:straw é"
    assert GlobTool(root).run({"pattern": "*.py"}).data["matches"] == VISIBLE[1:]
    (root / "closed").rmdir()


def test_grep_asks_before_searching_a_named_secret(root):
    asked = []
    GrepTool(root).run({"pattern": "x", "path": "innocent.py"}, CallContext(permit=asked.append))
    assert [action.subject for action in asked] == [".env"]


def test_a_search_that_never_ends_times_out_or_is_interrupted(root):
    save(root, "slow", "a" * 100 + "!")
    tool = GrepTool(root)
    (interrupt := Interrupt()).set()
    with pytest.raises(Interrupted):
        tool.run({"pattern": "(a|aa)+$"}, CallContext(interrupt=interrupt))
    tool.timeout_seconds = 0.2
    assert tool.run({"pattern": "(a|aa)+$"}).error_info["code"] == "TIMEOUT"


def test_one_dialect_for_every_file_whatever_is_installed(grep, root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    text = "Le café était très agréable, déjà plein.\nfoo bar\nfoobar\n"
    for encoding in ("latin-1", "utf-16", "utf-32", "utf-8-sig"):
        save(root, f"t/{encoding}", text.encode(encoding))
    save(root, "t/cr", text.replace("\n", "\r"))
    save(root, "t/nfd", unicodedata.normalize("NFD", text))
    for pattern, line in [
        ("^Le café", 1),
        (r"d\p{L}jà\b", 1),
        ("foo[[:space:]]bar", 2),
        (r"\<bar\>", 2),
        (r"(?<=foo)bar(?!\s)", 3),
        (r"\Afoob", 3),
    ]:
        found = grep(pattern, path="t").data["matches"]
        assert [(m["line"], m["text"]) for m in found] == [(line, text.split("\n")[line - 1])] * 6
    assert "never spans" in grep(r"bar\nfoo").text and "plain bar" in grep(r"foo\|x").text
    save(root, "f.py", "print(f'x{e}')\n")
    assert paths(grep("x{e}")) == paths(grep(r"\{e\}.{2}$")) == ["f.py"]


def test_case_literal_context_and_file_filters(grep, root):
    save(root, "n.txt", numbered(12, line_2="F(x)", line_4="f(x)", line_10="f(x)"))
    assert "set literal" in grep("f(x").text
    assert len(paths(grep("f(x", literal=True))) == 2
    assert grep("f(x", literal=True, ignore_case=True, context=1).text.replace("n.txt", "") == (
        "-1-line 1\n:2:F(x)\n-3-line 3\n:4:f(x)\n-5-line 5\n--\n-9-line 9\n:10:f(x)\n-11-line 11"
    )
    assert paths(grep("needle", glob="*.{py,log}")) == VISIBLE[1:]
    assert paths(grep("needle", glob="!*.py")) == VISIBLE[:1]
    as_another_agent = {"-i": True, "-n": True, "output_mode": "files_with_matches"}
    assert grep("LINE", include="*.txt", **as_another_agent).text == "n.txt"


def test_a_match_deep_in_a_minified_line_is_shown(grep, root):
    save(root, "app.min.js", f"{'a;' * 90_000}function straw(){{}}{'b;' * 90_000}")
    assert "a;function straw(){}b;" in grep("straw").text and len(grep("straw").text) < 400


def test_many_processes_give_the_answer_of_one(grep, monkeypatch):
    alone = grep("needle", context=1)
    monkeypatch.setattr("tui_agent.tools.files.grep._FILES_PER_PROCESS", 1)
    assert grep("needle", context=1) == alone


def test_what_was_skipped_is_named(grep, root):
    def glob(pattern, **more):
        return GlobTool(root).run({"pattern": pattern, **more}).text

    save(root, "secrets.yaml", "straw: 1\n")
    assert glob("build/*") == (
        "No matches.\n[Ignored folders, searched only if given as path: build/]"
    )
    assert glob("*", path="build") == "build/out.py"
    assert "likely secrets, which ask before a read: secrets.yaml]" in glob("secrets.yaml")
    assert "but ignored: src/x.log]" in glob("*.log")
    # Whether a secret matches is itself a secret.
    assert grep("straw").text == grep("hay").text
    assert "likely secrets" in grep("straw").text and "node_modules/" in grep("straw").text


def test_completions_rank_names_first_and_leave_out_what_is_ignored(root):
    for path in ("z/deep.py", "undeep.py", "d/e/e/p.py", "deep.log", "build/deep.py"):
        save(root, path, "")
    finder = FileFinder(Workspace(root))
    assert finder.find("Deep", 9) == ["z/deep.py", "undeep.py", "src/deep/b.py", "d/e/e/p.py"]
    assert finder.find("", 2) == [".env", "src/a.py"]


def test_glob(root):
    def glob(pattern, working_dir=None, **more):
        return GlobTool(root, working_dir).run({"pattern": pattern, **more})

    assert glob("*").data["matches"] == sorted([*VISIBLE, ".gitignore"])
    assert glob("*.{py,yml}").data["matches"] == VISIBLE
    for pattern in ("src/*.py", "./src/*.py", f"{root}/src/*.py"):
        assert glob(pattern).data["matches"] == ["src/a.py"]
    assert glob("deep/**", path="src").data["matches"] == ["src/deep/b.py"]
    assert glob("*.yml", "src").data["matches"] == ["../.github/ci.yml"]
    assert glob("{1..99999}").error_info["code"] == "INVALID_PARAM"


def test_the_listing_has_the_files_that_git_would_add(tmp_path):
    rules = ("*.x", "!c.x", "/a", "a/b", "b/", "**/d.y", "a/*/c.x", "!a", "/b/*.y", "*", "!*/")
    for seed in range(10):
        chance, top = random.Random(seed), tmp_path / str(seed)
        folders = ["/".join(chance.choices("ab", k=chance.randint(1, 3))) for _ in range(8)]
        for folder, name in itertools.product([".", *folders], ("c.x", "d.y", "e")):
            save(top, f"{folder}/{name}", "")
        for folder in (".", *folders[:2]):
            save(top, f"{folder}/.gitignore", "\n".join(chance.choices(rules, k=3)))
        command = "git init -q && git ls-files --others --exclude-standard"
        expected = subprocess.check_output(command, shell=True, cwd=top, text=True).split()
        listing = Listing(Workspace(top), top)
        assert {path for path in listing.files() if not listing.is_ignored(path)} == set(expected)
