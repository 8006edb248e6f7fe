"""grep, with ripgrep and without, and glob."""

import os
import shutil
import sys

import pytest

from tests.support.project import save
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.tools.call import CallContext
from tui_agent.tools.glob import MAX_MATCHES, GlobTool
from tui_agent.tools.grep import GrepTool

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


@pytest.fixture(params=["ripgrep", "python"])
def grep(request, root, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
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
    assert grep("^$", path="src").text == grep("--files").text == "No matches."


def test_grep_refusals(grep):
    for pattern in ("(", "a{99999999999}", "\0", "\ud800"):
        assert grep(pattern).error_info["code"] == "INVALID_PARAM", pattern
    for path, code in [
        ("no", "NOT_FOUND"),
        ("link", "ACCESS_DENIED"),
        ("pipe.py", "INVALID_PARAM"),
    ]:
        assert grep("x", path=path).error_info["code"] == code


def test_grep_is_bounded(grep, root):
    save(root, "many", f"straw {'x' * 5000}\n" * 1000)
    response = grep("straw")
    assert (len(paths(response)), response.data["truncated"]) == (MAX_MATCHES, True)
    assert len(response.text) < MAX_MATCHES * 400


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


def test_a_search_that_never_ends_times_out_or_is_interrupted(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    save(root, "slow", "a" * 100 + "!")
    tool = GrepTool(root)
    (interrupt := Interrupt()).set()
    with pytest.raises(Interrupted):
        tool.run({"pattern": "(a+)+$"}, CallContext(interrupt=interrupt))
    tool.timeout_seconds = 0.2
    assert tool.run({"pattern": "(a+)+$"}).error_info["code"] == "TIMEOUT"


def test_an_rg_that_came_with_the_workspace_is_not_run(root, monkeypatch):
    save(root, "bin/rg", f"#!/bin/sh\n: > {root}/ran\n")
    (root / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(root / "bin"))
    assert paths(GrepTool(root).run({"pattern": "needle"})) == VISIBLE
    assert not (root / "ran").exists()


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
