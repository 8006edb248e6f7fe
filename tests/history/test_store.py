"""The store itself: large versions, durability, and what a conversation keeps."""

import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reliability.size import sized
from tests.support.project import Project
from tests.support.trees import look
from tui_agent.history.log import journal, timeline
from tui_agent.history.log.conversation import list_conversations
from tui_agent.history.log.records import Reversibility, UsageTotal
from tui_agent.history.store import blobs
from tui_agent.history.write import prune
from tui_agent.text.versions import digest
from tui_agent.workspace.coverage import Budgets

LARGE = random.Random(0).randbytes(200_000)


def put_versions(store, versions):
    previous = None
    for data in versions:
        with store.write():
            blobs.put_packed(store, {digest(data): blobs.pack(data)}, {digest(data): previous})
        previous = digest(data)


def test_small_appends_to_a_large_file_take_little_room(project):
    size, appends = sized((1_000_000, 12), (10_000_000, 100))
    start = random.Random(1).randbytes(size)
    project.save("data.bin", start)
    look(project)
    for number in range(appends):
        project.turn()
        project.shell(f"echo {number} >> data.bin")

    assert prune.stored_size(project.store) < 2 * size
    for _ in range(appends):
        project.undo.undo()
    assert (project.root / "data.bin").read_bytes() == start
    assert prune.stored_size(project.store) < 2 * size


def test_edits_of_a_large_file_take_little_room_and_their_base_outlives_its_turn(root):
    text = "".join(f"{LARGE[n * 20 : n * 20 + 20].hex()} line {n}.\n" for n in range(10_000))
    with Project(root) as project:
        project.save("big.txt", text)
        empty = prune.stored_size(project.store)
        for number in range(6):
            project.turn()
            project.edit("big.txt", f"line {number * 1500}.", "edited")
        assert prune.stored_size(project.store) - empty < len(text)
        project.conversation.release()

        assert prune.prune(project.store, Budgets(keep_days=1e-9)).turns == 5

        project.undo.undo()
        assert project.text("big.txt").count("edited") == 5
        assert list(blobs.faults(project.store)) == []


def test_chains_are_bounded(project):
    versions = [LARGE + b"x" * number for number in range(300)]
    put_versions(project.store, versions)

    bases = dict(project.store.rows("SELECT hash, base FROM deltas"))

    def length(content_hash):
        return 1 + length(bases[content_hash]) if content_hash in bases else 0

    assert (max(map(length, bases)), len(bases)) == (8, 298)
    assert all(blobs.get(project.store, digest(data)) == data for data in versions)


places = st.sampled_from([0, 1, 7, 100_000, 199_999, 300_000])


@settings(max_examples=30)
@given(st.lists(st.tuples(places, st.integers(0, 9), st.binary(max_size=9)), max_size=8))
def test_any_versions_come_back(project, splices):
    versions = [LARGE]
    for at, cut, put in splices:
        versions.append(versions[-1][:at] + put + versions[-1][at + cut :])
    put_versions(project.store, versions + versions[::-1])
    assert all(blobs.get(project.store, digest(data)) == data for data in versions)


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM blobs",
        "UPDATE blobs SET data = substr(data, 1, 9)",
        "UPDATE blobs SET data = substr(data, 1, length(data) - 1)",
    ],
)
def test_damage_under_a_delta_is_named_never_built_on_and_mended(project, victim, harm):
    store = project.store
    versions = [LARGE + b"x" * number for number in range(5)]
    put_versions(store, versions[:4])
    store.rows(f"{harm} WHERE hash = ?", digest(versions[victim]))

    with pytest.raises(blobs.BlobError, match="damaged"):
        blobs.get(store, digest(versions[3]))
    put_versions(store, versions[3:])
    assert [blobs.get(store, digest(data)) for data in versions[3:]] == versions[3:]


def test_a_circle_of_deltas_is_damage(project):
    put_versions(project.store, [LARGE, LARGE + b"x"])
    project.store.rows("UPDATE deltas SET base = hash")
    assert len(list(blobs.faults(project.store))) == 1


def test_a_durable_write_cannot_hide_inside_a_plain_one(project):
    store = project.store
    with pytest.raises(RuntimeError), contextlib.ExitStack() as writes:
        writes.enter_context(store.write())
        project.conversation.rename("lost")
        writes.enter_context(store.write(durable=True))
    assert project.conversation.name is None

    with store.write(durable=True), store.write(), store.write(durable=True):
        assert store.value("PRAGMA synchronous") == 2


def test_usage_adds_up_and_a_conversation_has_a_name(project):
    conversation = project.conversation
    conversation.add_usage(project.turn(), 10, 4, 2, None)
    conversation.add_usage(project.turn(), 20, 10, 3, 0.5)
    conversation.add_usage(2, 1, 1, 1, 0.25)
    conversation.add_usage(None, 100, 0, 0, None)
    conversation.rename(" the menu ")

    assert [conversation.usage(turn) for turn in (1, 2, 3, None)] == [
        UsageTotal(10, 4, 2, None),
        UsageTotal(21, 11, 4, 0.75),
        UsageTotal(),
        UsageTotal(131, 15, 6, 0.75),
    ]
    assert list_conversations(project.store)[0].name == "the menu"


def test_calls_nest_and_have_times(project):
    facts = (project.store, project.turn(), "task", "{}", "", Reversibility.READ_ONLY)
    outer = journal.begin_call(*facts)
    inner = journal.begin_call(*facts, parent=outer)
    journal.end_call(project.store, inner, succeeded=True)
    project.conversation.end_turn(1)

    turn = timeline.turn(project.store, 1)
    assert [(call.parent, call.ended is None) for call in turn.calls] == [(None, True), (1, False)]
    assert turn.started <= turn.calls[1].started <= turn.calls[1].ended <= turn.ended
