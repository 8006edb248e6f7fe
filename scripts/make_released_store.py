"""Save a store of the current format in tests/history/released/. Run it once for each format."""

import json
import os
import random
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.history.test_released import RELEASED, described, finished_tree, starting_tree
from tests.support.model_server import ModelServer, Reply, call
from tests.support.project import tree
from tui_agent import Agent, Settings
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.store import blobs
from tui_agent.history.store.database import FORMAT_VERSION
from tui_agent.workspace.coverage import Budgets

COMMAND = "rm -r data; chmod 755 menu.txt; ln -s menu.txt link; mkdir node_modules"


def converse(agent, server, root):
    def turn(prompt, *calls):
        server.script(Reply("On it.", calls, reasoning="Hm."), Reply("Done."))
        agent.run(prompt)

    def edit(old, new):
        return call("edit", path="menu.txt", old_string=old, new_string=new)

    def save_notes(data):
        (root / "notes.txt").write_bytes(data)
        scan_everything(agent.store, Budgets())

    blobs._LARGE = 500  # so that a small file gets a delta
    notes = random.Random(0).randbytes(600)
    save_notes(notes)
    turn("swap the tea", call("read", path="menu.txt"), edit("tea", "café"))
    save_notes(b"first" + notes + b"last")
    turn("a dead end", edit("soup", "stew"))
    agent.undo.undo()
    (root / "notes.txt").unlink()
    turn("tidy up", call("shell", command=COMMAND), call("write", path="a/b.txt", content="b\n"))
    agent.undo.undo(code_only=True)
    agent.undo.redo()
    server.script(Reply("The gist."))
    agent.compact()
    agent.queue.put("rmdir node_modules", is_command=True)
    agent.run()
    agent.conversation.rename("the menu")
    agent.conversation.add_usage(1, 1000, 600, 50, 0.25)
    assert agent.store.rows("SELECT 1 FROM deltas")


def main():
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        os.environ["TUI_AGENT_HOME"] = str(Path(scratch, "home"))
        starting_tree(root := Path(scratch, "project"))
        settings = Settings(model="scripted", base_url=server.url, approve="all")
        with Agent(root, settings=settings) as agent:
            converse(agent, server, root)
            expected = described(agent)
        finished_tree(twin := Path(scratch, "twin"))
        assert tree(root) == tree(twin)
        with closing(sqlite3.connect(agent.store.path)) as store:
            lines = [*store.iterdump(), f"PRAGMA user_version = {FORMAT_VERSION};"]
    # Exclusive, as a released store is never rewritten.
    with (RELEASED / f"{FORMAT_VERSION}.sql").open("x", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
    (RELEASED / f"{FORMAT_VERSION}.json").write_text(json.dumps(expected, indent=1) + "\n")


main()
