"""Save a store of the current format in tests/history/released/. Run it once for each format."""

import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.history.test_released import RELEASED, described, finished_tree, starting_tree
from tests.support.model_server import ModelServer, Reply, call
from tests.support.project import tree
from tui_agent import Agent, Settings
from tui_agent.history.store.database import FORMAT_VERSION

COMMAND = "rm -r data; chmod 755 menu.txt; ln -s menu.txt link; mkdir node_modules"


def converse(agent, server):
    def turn(prompt, *calls):
        server.script(Reply("On it.", calls, reasoning="Hm."), Reply("Done."))
        agent.run(prompt)

    def edit(old, new):
        return call("edit", path="menu.txt", old_string=old, new_string=new)

    turn("swap the tea", call("read", path="menu.txt"), edit("tea", "café"))
    turn("a dead end", edit("soup", "stew"))
    agent.undo.undo()
    turn("tidy up", call("shell", command=COMMAND), call("write", path="a/b.txt", content="b\n"))
    agent.undo.undo(code_only=True)
    agent.undo.redo()
    server.script(Reply("The gist."))
    agent.compact()
    agent.queue.put("rmdir node_modules", is_command=True)
    agent.run()


def main():
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        os.environ["TUI_AGENT_HOME"] = str(Path(scratch, "home"))
        starting_tree(root := Path(scratch, "project"))
        settings = Settings(model="scripted", base_url=server.url, approve="all")
        with Agent(root, settings=settings) as agent:
            converse(agent, server)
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
