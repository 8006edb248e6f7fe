"""SIGKILL from outside, at moments that no call boundary limits: inside SQLite, for one."""

import os
import random
import signal
import time
from collections import Counter

import pytest

from tests.reliability.children import Child, adopt_orphans, command, in_child, wait_for_orphans
from tests.reliability.io_steps import stepping
from tests.reliability.scenes import Snapshot, assert_sound, furnish, opened, turn_of_every_kind
from tests.reliability.size import sized
from tests.support.model_server import Reply, call
from tests.support.project import tree

PROMPT = "Tidy the project"
CALLS = (
    call("edit", path="plain.txt", old_string="first", new_string="second"),
    call("write", path="new/deep/file.txt", content="brand new\n"),
    call("edit", path="linked.txt", old_string="first", new_string="the second"),
    call("shell", command="mv gone moved"),  # one rename, so it too is done or not done
    call("edit", path="moved/deep/a.txt", old_string="first", new_string="second"),
)
MOST_DELAY_SECONDS = 0.002


def count_steps(work):
    def counted():
        with stepping() as steps:
            work()
        return len(steps)

    return in_child(counted)


def kill(work, step, delay):
    """Kill it `delay` after it reaches `step`. False if it had ended by then."""

    def supervise():
        adopt_orphans()
        reached, reaching = os.pipe()

        def victim():
            with stepping(step, lambda _: os.write(reaching, b".")):
                work()

        child = Child(victim)
        os.close(reaching)
        os.read(reached, 1)
        time.sleep(delay)
        os.kill(child.pid, signal.SIGKILL)
        child.wait()
        wait_for_orphans()  # its command and its first scan outlive it
        return child.signal is not None

    return in_child(supervise)


@pytest.fixture
def at_seeded_moments(tmp_path, root, home, record_property):
    def sweep(work, check, kills, prepare=lambda: None):
        start = Snapshot(tmp_path, root, home)
        steps, seeded, outcomes = count_steps(work), random.Random(7), Counter()
        while outcomes.total() < kills:
            start.restore()
            prepare()
            moment = seeded.randrange(steps), seeded.random() ** 3 * MOST_DELAY_SECONDS
            print("step and delay", moment)
            if kill(work, *moment):
                outcomes[check()] += 1
        for outcome, count in sorted(outcomes.items()):
            record_property(outcome, count)

    return sweep


def test_killing_run(root, home, server, at_seeded_moments, tmp_path_factory):
    furnish(root)

    def run(*arguments):
        ran = command(root, "run", "--approve", "all", *arguments)
        assert ran.code == 0, ran.output

    def prompts(request):
        return [each["content"] for each in request["messages"] if each["role"] == "user"]

    def respond(request):
        if "Go on" in prompts(request) or PROMPT not in prompts(request):
            return Reply("Done.")
        answered = sum(each["role"] == "tool" for each in request["messages"])
        return Reply("Working.", CALLS[answered : answered + 2])

    server.respond = respond
    in_child(lambda: run("Hello"))
    start = Snapshot(tmp_path_factory.mktemp("start"), root, home)
    stages = [tree(root)]
    for each in CALLS:
        server.script(Reply(calls=[each]))
        in_child(lambda: run("One step"))
        stages.append(tree(root))
        assert stages[-1] != stages[-2]
    start.restore()

    def work():
        run("--continue", PROMPT)

    def check():
        with opened(root) as store:
            assert_sound(store)
            is_recorded = store.value("SELECT 1 FROM checkpoints WHERE prompt = ?", PROMPT)
        calls_done = stages.index(tree(root))
        in_child(lambda: run("--continue", "Go on"))
        assert server.violations == []
        was_sent = any(PROMPT in prompts(request) for request in server.requests[:-1])
        assert prompts(server.requests[-1]).count(PROMPT) == (1 if is_recorded else 0)
        assert is_recorded or not (was_sent or calls_done)
        if calls_done:  # by path, which takes in what a killed command left unattributed
            assert command(root, "revert", "2", "--path", ".").code == 0
        assert tree(root) == stages[0]
        return f"after {calls_done} calls"

    at_seeded_moments(work, check, sized(5, 500), server.requests.clear)


def test_killing_undo(root, at_seeded_moments):
    original, changed = turn_of_every_kind(root)

    def check():
        was_torn = tree(root) not in (original, changed)
        with opened(root) as store:
            assert_sound(store)
        done = tree(root) == original
        if not done:
            assert tree(root) == changed
            assert command(root, "undo").code == 0
            assert tree(root) == original
        assert command(root, "redo").code == 0
        assert tree(root) == changed
        return "done" if done else "rolled back" if was_torn else "not done"

    at_seeded_moments(lambda: command(root, "undo"), check, sized(10, 500))
