"""An agent's read, grep and glob beyond the workspace."""

import os
import sys

import pytest

from tests.support.project import save
from tui_agent.tools.call import CallContext


@pytest.fixture
def beside(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(folder := tmp_path / "me"))
    for path in ("lib/a.py", "lib/.env", ".config/gh/hosts.yml", ".claude/skills/x/SKILL.md"):
        save(folder, path, "the needle\n")
    return folder


@pytest.fixture
def run(project):
    def run(name, **arguments):
        return project.registry.run(name, arguments, CallContext(permit=run.asked.append))

    run.asked = []
    return run


def test_a_file_named_in_a_traceback_is_read_unasked_but_never_written(run, beside):
    assert run("read", path=f"{beside}/lib/a.py").text == "1\tthe needle\n"
    assert run("read", path="~/.claude/skills/x/SKILL.md").ok
    assert run("read", path="../me/lib").data["content"] == ".env\na.py\n"
    assert run("read", path="/no/such/file").error_info["code"] == "NOT_FOUND"
    assert run("glob", pattern=f"{beside}/lib/*.py").text == f"{beside}/lib/a.py"
    assert [match["path"] for match in run("grep", pattern="needle", path="~").data["matches"]] == [
        f"{beside}/.claude/skills/x/SKILL.md",
        f"{beside}/lib/a.py",
    ]
    refused = run("edit", path="~/lib/a.py", old_string="the", new_string="a")
    assert "outside the workspace" in refused.text and "user" not in refused.text.split("/")[0]
    assert run.asked == [] and (beside / "lib/a.py").read_text() == "the needle\n"


def test_secrets_and_credentials_ask_by_whichever_name(run, beside, root):
    (root / "innocent").symlink_to(beside / ".config/gh/hosts.yml")
    (beside / ".claude/skills/x/more.md").symlink_to(beside / "lib/.env")
    save(beside, "dotfiles/s3", "key")
    (beside / ".s3cfg").symlink_to("dotfiles/s3")
    for path in ("~/lib/.env", "innocent", "~/.claude/skills/x/more.md", "~/.s3cfg"):
        run.asked.clear()
        assert run("read", path=path).ok and run("grep", pattern="e", path=path).data["matches"]
        assert [bool(action.risk) for action in run.asked] == [True, True], path


def test_our_settings_and_history_stay_closed(run, root, home):
    save(home, "config.toml", "a straw\n")
    (root / "link").symlink_to(home)
    with open(home / "config.toml") as held:
        paths = [f"{home}/config.toml", "link/config.toml"]
        if sys.platform == "linux":
            paths += [f"/proc/self/root{paths[0]}", f"/proc/{os.getpid()}/fd/{held.fileno()}"]
            paths += ["/proc/self/environ"]
        for path in paths:
            for response in (run("read", path=path), run("grep", pattern=".", path=path)):
                assert response.error_info["code"] == "ACCESS_DENIED", path
    around = {"path": str(home.parent)}
    assert run("grep", pattern="straw", glob=f"{home.name}/*", **around).data["matches"] == []
    assert run("glob", pattern=f"{home.name}/*", **around).data["matches"] == []
    assert run.asked == []
