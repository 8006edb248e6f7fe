"""A store of format 1 comes through whole, whatever happens while it is upgraded."""

import itertools
import sqlite3
from contextlib import closing

from tests.history.test_released import install, starting_tree
from tests.reliability.children import Child, command
from tests.reliability.io_steps import die
from tests.reliability.scenes import Snapshot, assert_sound, opened
from tests.reliability.size import sliced
from tests.support.project import tree
from tui_agent.history.log import journal, timeline, trees
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.store.database import FORMAT_VERSION
from tui_agent.workspace.coverage import Budgets


def open_and_die(root, at):
    """At that statement, counting each one of a script. Returns how many there were."""
    statements, connect = itertools.count(), sqlite3.connect

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(lambda sql: next(statements) == at and die(sql))
        return database

    def work():
        sqlite3.connect = traced
        with opened(root):
            return next(statements)

    return Child(work).wait()


def test_killed_at_any_statement(root, home, tmp_path, record_property):
    file = install(1, root)
    finished, start = tree(root), Snapshot(tmp_path, root, home)
    starting_tree(tmp_path / "start")
    count = open_and_die(root, None)
    found = set()
    for at in [0, *sliced(range(count), 4, "migration"), count - 1]:
        start.restore()
        assert open_and_die(root, at) is None
        with closing(sqlite3.connect(file)) as database:
            found |= set(database.execute("PRAGMA user_version").fetchone())

        assert [command(root, action).code for action in ("undo", "undo", "redo")] == [0, 0, 0]
        assert tree(root).keys() >= finished.keys()
        while command(root, "undo").code == 0:
            pass
        assert tree(root) == tree(tmp_path / "start")
        with opened(root) as store:
            assert_sound(store)
    assert found == {1, FORMAT_VERSION}
    record_property("statements", count)


def test_an_earlier_version_that_has_it_open_goes_on(root):
    with closing(sqlite3.connect(install(1, root), isolation_level=None)) as earlier:
        # It reads and writes these by position.
        tables = ("blobs", "effects", "marks", "intent", "baseline", "uncovered", "unsent")

        def shapes():
            return [earlier.execute(f"PRAGMA table_info({table})").fetchall() for table in tables]

        before = shapes()
        with opened(root) as store:
            scan_everything(store, Budgets())
            assert shapes() == before
            assert trees.is_whole(store, journal.last_operation(store))
            assert not trees.is_whole(store, timeline.turn(store, 4).end.effect_cursor)
            Conversation.start(store).begin_turn("new")

            earlier.executescript(
                """INSERT INTO calls (turn, tool, arguments, summary, status, reversibility)
                VALUES (4, 'shell', '{}', '', 'succeeded', 'partial');
                UPDATE conversations SET head = head, updated = 1 WHERE id = 1"""
            )

            assert Conversation.latest(store).id == 1
            assert timeline.turn(store, 4).calls[-1].started is None
            assert not trees.is_whole(store, journal.last_operation(store))
