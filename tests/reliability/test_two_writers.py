"""A command and an editor write at once, to their own files and to each other's."""

import os
import random
import re
import threading
import time
from collections import Counter

import pytest

from tests.reliability.size import sized
from tests.support.commands import files, needs_witness
from tests.support.trees import recorded_tree
from tui_agent.history.log import journal
from tui_agent.history.store import blobs

pytestmark = needs_witness

THEIRS, MINE, SHARED = ("t1", "dir/t2"), ("m1", "dir/m2"), ("s1", "dir/s2")
COMMANDS = (
    "echo {word} > {path}",
    "echo {word} >> {path}",
    "sed -i '1!d; s/.*/{word}/' {path}",
    "echo {word} > {path}.part && mv {path}.part {path}",
    "{{ sleep 0.004; echo {word}; }} >> {path}",
    "rm -f {path}",
)
PAUSES = (0, 0, 0, 0.001, 0.003, 0.05)


def in_place(file, word):
    file.write_text(f"{word}\n")


def by_appending(file, word):
    with open(file, "a") as opened:
        opened.write(f"{word}\n")


def by_renaming(file, word):
    (temporary := file.with_suffix(".editor")).write_text(f"{word}\n")
    temporary.replace(file)


def words(text, author):
    return set(re.findall(rf"{author}-\d+-\d+", text))


def trial(project, seed):
    """Returns the origins of its effects."""
    chance, root = random.Random(seed), project.root
    for path in (*THEIRS, *MINE, *SHARED):
        project.save(path, "start\n")
    project.recorder.look()
    script = [
        chance.choice(COMMANDS).format(
            word=f"agent-{seed}-{n}", path=chance.choice(THEIRS + SHARED)
        )
        + (f"; sleep {pause}" if (pause := chance.choice(PAUSES)) else "")
        for n in range(5)
    ]
    ways = (in_place, by_appending, by_renaming)
    saves = [[chance.choice(each) for each in (PAUSES, ways, MINE + SHARED)] for _ in range(5)]

    def edit():
        (root.parent / "gate").read_text()
        for n, (pause, save, path) in enumerate(saves):
            time.sleep(pause)
            save(root / path, f"user-{seed}-{n}")

    start = journal.last_operation(project.store)
    project.turn()
    (editor := threading.Thread(target=edit)).start()
    project.shell("; ".join([": > ../gate", *script]))
    editor.join()
    project.recorder.look()

    sql = "SELECT path, origin, before_hash, after_hash FROM effects WHERE operation > ?"
    found = project.store.rows(sql, start)
    for name, origin, *hashes in found:
        path = os.fsdecode(name)
        before, after = (blobs.get(project.store, each).decode() for each in hashes)
        story = (seed, path, origin, before, after, script, saves)
        if path in MINE or path.endswith(".editor"):
            assert origin == "user", story
        elif path not in SHARED:
            assert origin == "witnessed", story
        elif origin == "user":
            assert words(after, "agent") <= words(before, "agent") and hashes[1], story
        elif origin != "unattributed":
            assert origin == "witnessed" and words(after, "user") <= words(before, "user"), story
    assert recorded_tree(project.store, journal.last_operation(project.store)) == project.tree()

    mine = words("".join(files(project).values()), "user")
    project.undo.undo(on_conflict="keep")
    now = files(project)
    assert mine <= words("".join(now.values()), "user"), (seed, script, saves)
    assert [now.get(path) for path in THEIRS] == ["start\n"] * 2, (seed, script)
    return Counter(origin for name, origin, *_ in found if os.fsdecode(name) in SHARED)


@pytest.mark.parametrize("first", range(0, sized(100, 1000), 100))
def test_no_change_goes_to_the_wrong_author_and_undo_loses_none_of_mine(project, first):
    os.mkfifo(project.root.parent / "gate")
    project.turn()
    project.shell("true")
    shared = sum((trial(project, first + n) for n in range(sized(25, 100))), Counter())
    print(dict(shared))
    assert shared["witnessed"] and shared["user"]  # doubt about everything would be no answer
