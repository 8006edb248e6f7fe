"""Real git, as the user runs it."""

import subprocess

import pytest

ENVIRONMENT = {
    **{
        f"GIT_{who}_{what}": "user" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    },
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_EDITOR": "true",
    "GIT_CONFIG_PARAMETERS": "'init.defaultBranch=main' 'protocol.file.allow=always'",
}


@pytest.fixture(autouse=True)
def git_identity(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def user_runs(folder, command, *, check=True):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.rstrip()
