"""Install the built package outside the checkout, then use it: the demo, an edit and an undo.

By default, the wheel with `uv tool install`. With --all, also the sdist and a git URL, each with
uv and with pipx, on Python 3.11 and 3.13, and the wheel with the lowest dependencies allowed.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.model_server import ModelServer, Reply, call
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install(installer, source, python, folder):
    places = {
        "UV_TOOL_DIR": "tools",
        "UV_TOOL_BIN_DIR": "bin",
        "PIPX_HOME": "tools",
        "PIPX_BIN_DIR": "bin",
        "PIPX_MAN_DIR": "man",
    }
    env = os.environ | {name: str(folder / place) for name, place in places.items()}
    command = {
        "uv": ["uv", "tool", "install"],
        "uv, lowest versions": ["uv", "tool", "install", "--resolution", "lowest-direct"],
        "pipx": ["uvx", "pipx", "install"],
    }[installer]
    run(*command, "--quiet", "--python", python, source, env=env, cwd=folder)
    return str(folder / "bin" / "tui-agent")


def use(program, folder):
    (project := folder / "project").mkdir()
    (project / "a.txt").write_text("tea\n")
    env = {"TUI_AGENT_HOME": str(folder / "home"), "OPENAI_API_KEY": ""}
    assert run(program, "--version").startswith("tui-agent 0.")
    with Terminal("--demo", program=[program], cwd=project, **env) as terminal:
        for shown in (*(f"Demo {step}/9" for step in range(1, 9)), "1 conflict"):
            terminal.until(shown)
            terminal.send("\x1b" if shown == "Demo 4/9" else "\r")
        terminal.until("Demo 9/9")
        terminal.send("/quit\r")
        assert terminal.until_exit() == 0
    with ModelServer() as server:
        edit = call("edit", path="a.txt", old_string="tea", new_string="coffee")
        server.script(
            Reply(calls=[edit, call("shell", command="echo milk >> a.txt")]), Reply("Done.")
        )
        env = os.environ | env | {"OPENAI_BASE_URL": server.url, "TUI_AGENT_MODEL": "scripted"}
        run(
            program,
            "run",
            "--approve",
            "all",
            "swap it",
            cwd=project,
            env=env,
            stderr=subprocess.DEVNULL,
        )
    assert (project / "a.txt").read_text() == "coffee\nmilk\n"
    run(program, "undo", cwd=project, env=env)
    assert (project / "a.txt").read_text() == "tea\n"


def main(everything):
    with tempfile.TemporaryDirectory() as scratch:
        run("uv", "build", "--quiet", "--out-dir", scratch, cwd=CHECKOUT)
        sources = {
            "wheel": str(next(Path(scratch).glob("*.whl"))),
            "sdist": str(next(Path(scratch).glob("*.tar.gz"))),
            "git URL": f"git+{CHECKOUT.as_uri()}",
        }
        ways = [("uv", "wheel", sys.executable)]
        if everything:
            pythons = [
                run("uv", "python", "find", "--system", each, cwd=scratch).strip()
                for each in ("3.11", "3.13")
            ]
            ways = [*itertools.product(("uv", "pipx"), sources, pythons)]
            ways.append(("uv, lowest versions", "wheel", pythons[0]))
        for installer, source, python in ways:
            with tempfile.TemporaryDirectory() as folder:
                use(install(installer, sources[source], python, Path(folder)), Path(folder))
            print(f"ok: {source}, {installer}, {run(python, '--version').strip()}", flush=True)


if __name__ == "__main__":
    main("--all" in sys.argv)
