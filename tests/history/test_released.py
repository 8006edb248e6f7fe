"""A store written by each released version must open whole, for ever."""

import json
import sqlite3
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import pytest

from tests.support.model_server import Reply
from tests.support.project import save, tree
from tests.support.requests import notes
from tui_agent import Agent
from tui_agent.history.log.timeline import authored_effects
from tui_agent.history.log.trees import tree_at
from tui_agent.history.store import blobs
from tui_agent.history.store.database import FORMAT_VERSION, Store
from tui_agent.workspace.paths import Workspace

RELEASED = Path(__file__).with_name("released")


def _lay_out(root, files, modes):
    for path, content in files.items():
        save(root, path, content)
    for path, mode in modes.items():
        (root / path).chmod(mode)


def starting_tree(root):
    files = {"menu.txt": "tea\r\nbread\r\nsoup\r\n", "data/blob.bin": b"\0\1\2"}
    _lay_out(root, files, {"menu.txt": 0o644, "data": 0o750, "data/blob.bin": 0o600})


def finished_tree(root):
    files = {"menu.txt": "café\r\nbread\r\nsoup\r\n", "a/b.txt": "b\n"}
    _lay_out(root, files, {"menu.txt": 0o755, "a": 0o755, "a/b.txt": 0o644})
    (root / "link").symlink_to("menu.txt")


def described(agent):
    def call(record):
        effects = [
            f"{e.action} {e.path} {e.before_hash} {e.after_hash} {e.origin} {e.standing}"
            for e in record.file_effects
        ]
        return [
            record.tool,
            record.status,
            record.reversibility,
            *effects,
            *map(str, record.uncovered),
        ]

    messages = [getattr(entry, "message", entry).text[:60] for entry in agent.branch.entries]
    turns = [
        [turn.id, turn.prompt, *map(call, turn.calls), *(each.title for each in turn.take_backs)]
        for turn in agent.undo.turns()
    ]
    store, conversation = agent.store, agent.conversation
    trees = [tree_at(store, turn.end.effect_cursor) for turn in agent.undo.turns()]
    return {
        "messages": messages,
        "turns": turns,
        # Since format 2:
        "name": conversation.name,
        "usage": list(astuple(conversation.usage())),
        "trees": [[t.is_whole, {p: s.hash for p, s in sorted(t.states.items())}] for t in trees],
        "authors": [each.effect.origin for each in authored_effects(store, "notes.txt")],
    }


def install(version, root):
    """Lay out the project and its store as that version left them. Returns the store's file."""
    finished_tree(root)
    with closing(Store(Workspace(root))) as empty:
        file = empty.path
    file.unlink()
    if version == 1:
        file.with_name("project.json").unlink()
    with closing(sqlite3.connect(file)) as store:
        store.executescript(
            "PRAGMA journal_mode = WAL;" + (RELEASED / f"{version}.sql").read_text("utf-8")
        )
        store.executescript(  # or pruning would take them
            """UPDATE turns SET started = strftime('%s', 'now');
            UPDATE operations SET made = strftime('%s', 'now')"""
        )
    return file


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_store_opens_whole_goes_on_and_undoes_exactly(version, root, tmp_path, server):
    install(version, root)

    with Agent(root) as agent:
        agent.resume()
        expected = json.loads((RELEASED / f"{version}.json").read_text())
        assert {key: described(agent)[key] for key in expected} == expected
        assert list(blobs.faults(agent.store)) == []
        server.script(Reply("Still here."))
        agent.run("go on")
        assert "The gist." in notes(server.requests[0])[0]
        while agent.conversation.head:
            agent.undo.undo()

    starting_tree(tmp_path / "start")
    assert tree(root) == tree(tmp_path / "start")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_ends_up_with_the_schema_of_a_new_store(version, root, tmp_path):
    def schema(folder):
        with closing(Store(Workspace(folder))) as store:
            return sorted(store.rows("SELECT name, sql FROM sqlite_master"))

    install(version, root)
    (tmp_path / "new").mkdir()
    assert schema(root) == schema(tmp_path / "new")
