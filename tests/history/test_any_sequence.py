"""Any mix of edits, commands, hand edits, take-backs and restarts loses nothing.

RELIABILITY=full runs it for much longer. Add `-s` to see the counts.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.project import Project, numbered, save, tree
from tests.support.trees import look, recorded_tree
from tui_agent.history.log import journal, timeline
from tui_agent.history.log.diffs import diffs_of
from tui_agent.history.log.records import OperationKind, Standing
from tui_agent.history.log.trees import tree_at
from tui_agent.history.store import blobs
from tui_agent.history.undo.plan import Choice, NothingToDo
from tui_agent.history.write.prune import prune
from tui_agent.history.write.transaction import ConflictError
from tui_agent.text.diff import diff_lines, split_lines
from tui_agent.text.versions import digest
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import is_within

FULL = os.environ.get("RELIABILITY") == "full"
PATHS = st.sampled_from(["a", "d/b", "a", "d", "d/e/c", "n", "n/x", "d/e"])
NUMBERS = st.integers(0, 11)
LINES = st.lists(NUMBERS, min_size=1, max_size=2)
CHOICES = st.sampled_from([Choice.MERGE, Choice.OVERWRITE, Choice.KEEP, "by hand", "toggle off"])
COMMANDS = st.sampled_from(
    [
        "echo {text} >> {one}",
        "mkdir -p $(dirname {one}) && echo {text} > {one}",
        "[ -L {one} ] || [ -e {other} ] || mv {one} {other}",
        "[ -d {other} ] || mv -f {one} {other}",
        "chmod 700 {one}",
        "chmod g+w {one}",
        "rm -rf {one} && ln -s nowhere/{text} {one}",
        "rm -rf {one}",
        "rm -rf {one} && mkdir -p {one}/e",
        "rm -rf {one} && echo {text} > {one}",
        "printf '\\0{text}' > {one}",
    ]
)
GIT = st.sampled_from(
    [
        "git stash -u",
        "git stash pop",
        "git add -A",
        "git add -A && git commit -m {text}",
        "git switch side",
        "git switch main",
        "git merge side",
        "git rebase side",
        "git pull --no-rebase origin main",
        "git stash && git pull --rebase origin main; git stash pop",
    ]
)
BEYOND_THE_RECORD = st.sampled_from(
    [
        "gzip -f big",
        "gzip -kf big; rm big",
        "mv big {one}",
        "mv ../outside/in {one}",
        "mv ../outside/in .",
        "gzip -c ../outside/in > {text}.gz && rm ../outside/in",
        "mv {one} ../outside/{text}",
    ]
)
counts = Counter()


def contents(tree):
    return {path: entry[2] for path, entry in tree.items() if entry[0] == "file"}


def my_lines(tree):
    lines = (line for data in contents(tree).values() for line in data.split(b"\n"))
    return {line for line in lines if line.startswith(b"mine")}


def in_git(root):
    """The bytes of all that its branches, stash and index hold."""
    names = "git rev-list --objects --all $(git stash list --format=%H); git ls-files -s | cut -c8-"
    command = f"({names}) | cut -c-40 | git cat-file --batch"
    rest, found = subprocess.check_output(command, shell=True, cwd=root), set()
    while rest:
        header, _, rest = rest.partition(b"\n")
        size = int(header.split()[2])
        found.add(rest[:size])
        rest = rest[size + 1 :]
    return found


class Session(RuleBasedStateMachine):
    def __init__(self, hands, budgets=None):
        super().__init__()
        self.hands = hands
        (root := Path(tempfile.mkdtemp()) / "project").mkdir()
        self.root, self.project = root, Project(root, budgets)
        for path in ("a", "d/b", "d/e/c"):
            self.project.save(path, numbered(12))
        self.start = self.project.tree()
        self.serial = 0
        self.touched_by_hand = False
        self.has_kept_something = self.has_pruned = False
        self.replaced = set()
        self.snapshots = {}  # by turn: its start and its end
        self.redo_stack = []  # the state before each take-back, or None once that is out of date
        self.trees = {}  # by point
        self.prepare()
        self.note_tree()
        self.new_turn()

    def prepare(self):
        pass

    def note_tree(self):
        look(self.project)
        self.trees[journal.last_operation(self.project.store)] = self.project.tree()

    def check_that_every_point_is_the_tree_that_was_there(self):
        store = self.project.store
        for point, real in self.trees.items():
            gaps = tree_at(store, point).not_covered
            covered = {p: e for p, e in real.items() if not any(is_within(p, gap) for gap in gaps)}
            assert recorded_tree(store, point) == covered
            assert all(len(real[gap][2]) > 1000 for gap in gaps if gap != ".git")
        counts["trees checked"] += len(self.trees)

    def teardown(self):
        try:
            self.check_that_every_replaced_version_is_stored()
            self.check_that_every_point_is_the_tree_that_was_there()
            if not self.touched_by_hand:
                self.check_that_undoing_everything_restores_the_start()
            counts["sessions"] += 1
        finally:
            self.project.close()
            shutil.rmtree(self.root.parent)

    def check_that_every_replaced_version_is_stored(self):
        for data in self.replaced:
            assert blobs.get(self.project.store, digest(data)) == data
        counts["replaced versions read back"] += len(self.replaced)

    def check_that_undoing_everything_restores_the_start(self):
        undo = self.project.undo
        if self.has_kept_something:  # /undo passes that by, as it should
            with contextlib.suppress(NothingToDo):
                undo.apply(undo.plan_rewind(undo.turns()[0].checkpoints[0]))
        else:
            with contextlib.suppress(NothingToDo):
                while True:
                    undo.undo(code_only=True, on_conflict="overwrite")
        assert self.project.tree() == self.start
        counts["sessions undone to the start"] += 1

    def state(self):
        return self.project.tree(), self.project.messages()

    def unique(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def note_replaced(self, before):
        after = contents(self.project.tree())
        self.replaced |= {d for path, d in contents(before).items() if after.get(path) != d}

    @rule()
    def new_turn(self):
        start = self.state()
        self.turn = self.project.turn(self.unique("prompt"))
        self.snapshots[self.turn] = [start, self.state()]
        self.turn_is_open = True
        self.redo_stack.clear()

    @contextlib.contextmanager
    def working(self, kind):
        if not self.turn_is_open:
            self.new_turn()
        before = self.project.tree()
        yield
        self.note_replaced(before)
        self.snapshots[self.turn][1] = self.state()
        self.note_tree()
        counts[kind] += 1

    # Hypothesis leaves whole rules out of a session. Work is three of them, so that some stays.
    @rule(path=PATHS, lines=LINES, command=COMMANDS, other=PATHS, line=NUMBERS)
    def busy_turn(self, path, lines, command, other, line):
        self.new_turn()
        self.tool_edit(path, lines)
        if self.hands and line % 3:
            self.hand_edit(path, line, delete=False)
        self.command(command, other, path)

    @rule(path=PATHS, lines=LINES)
    def tool_edit(self, path, lines):
        with self.working("tool edits"):
            old = self.project.call("read", path=path).data.get("content", "").splitlines(True)
            for line in lines:
                old[line : line + 1] = [self.unique("agent") + "\n"]
            self.project.call("write", path=path, content="".join(old))

    @rule(command=COMMANDS, one=PATHS, other=PATHS)
    def command(self, command, one, other):
        with self.working("commands"):
            self.project.shell(command.format(one=one, other=other, text=self.unique("shell")))

    @precondition(lambda self: self.hands)
    @rule(path=PATHS, line=NUMBERS, delete=st.booleans())
    def hand_edit(self, path, line, delete):
        file = self.root / path
        with contextlib.suppress(OSError):
            if delete and line < 4:
                file.unlink()
            else:
                lines = file.read_bytes().splitlines(True) if file.exists() else []
                lines.insert(line, b"\n%s\n" % self.unique("mine").encode())
                self.project.save(path, b"".join(lines))
            self.touched_by_hand = True
            self.redo_stack = [None] * len(self.redo_stack)
            counts["hand edits"] += 1
        if line % 2:  # otherwise the next write is the first to see it
            self.note_tree()

    @rule()
    def restart(self):
        self.project.restart()
        counts["restarts"] += 1

    def take_back(self, make_plan, choice, *, is_redo=False):
        """Returns whether it was carried out in full."""
        before = self.state()
        try:
            plan = make_plan()
        except NothingToDo:
            return False
        assert self.state() == before
        conflicts = {file.path for file in plan.conflicts}
        if not self.touched_by_hand:
            assert not any(file.conflict.by_user for file in plan.conflicts)
        selected, resolution = plan.default_selection, choice
        if choice == "by hand":
            resolution = self.unique("settled").encode()
        elif choice == "toggle off":
            selected, resolution = sorted(selected)[:-1], Choice.KEEP
        try:
            resolutions = dict.fromkeys(conflicts, resolution)
            outcome = self.project.undo.apply(plan, resolutions, selected, despite_git=True)
        except ConflictError:
            assert choice is Choice.MERGE and conflicts and self.state() == before
            counts["merges refused"] += 1
            return False
        counts[plan.kind.value] += 1
        counts[f"conflicts: {choice}"] += len(conflicts)
        self.turn_is_open = False
        self.note_tree()
        self.note_replaced(before[0])
        overwritten = conflicts if choice in (Choice.OVERWRITE, "by hand") else ()
        self.check_my_lines_survive(before[0], overwritten, plan)
        in_full = not outcome.left and not conflicts
        self.has_kept_something |= any(
            effect.standing is Standing.KEPT
            for turn in self.project.undo.turns()
            for effect in turn.file_effects
        ) or bool(conflicts and choice == "by hand")
        if not is_redo:
            self.redo_stack.append(before)
        elif (expected := self.redo_stack.pop()) and choice != "toggle off":
            assert self.state() == expected
            counts["redos checked exact"] += 1
        else:
            self.redo_stack = [None] * len(self.redo_stack)
        return in_full

    def check_my_lines_survive(self, before, overwritten, plan):
        """A line that I typed goes only by my choice, or with a change that put it there."""
        after = self.project.tree()
        for path in before.keys() - set(overwritten):
            for line in my_lines({path: before[path]}) - my_lines(after):
                assert self.was_put_there_by_the_product(path, line), (path, line, plan.title)

    def was_put_there_by_the_product(self, path, line):
        """As by a move, or by a redo of an overwrite. Its removal is then an inverse."""

        def holds(state):
            return line in blobs.get(self.project.store, state.hash).split(b"\n")

        return any(
            effect.path == path and holds(effect.after) and not holds(effect.before)
            for turn in self.project.undo.turns()
            for source in (turn, *turn.take_backs)
            for effect in source.file_effects
        )

    def pick(self, items, number):
        if not items:
            raise NothingToDo
        return items[-1 - number % len(items)]

    def turn_with_files(self, number):
        return self.pick([turn for turn in self.project.undo.turns() if turn.file_effects], number)

    @rule(mode=st.sampled_from([None, "code_only", "conversation_only"]), choice=CHOICES)
    def undo(self, mode, choice):
        self.take_back(lambda: self.project.undo.plan_undo(**{mode: True} if mode else {}), choice)

    @precondition(lambda self: self.redo_stack)
    @rule(choice=CHOICES)
    def redo(self, choice):
        self.take_back(self.project.undo.plan_redo, choice, is_redo=True)

    @rule(turn=NUMBERS, part=st.sampled_from(["turn", "call", "file"]), at=NUMBERS, choice=CHOICES)
    def revert(self, turn, part, at, choice):
        def plan():
            found = self.turn_with_files(turn)
            call = self.pick([call for call in found.calls if call.file_effects], at).id
            paths = [self.pick(found.file_effects, at).path]
            narrowed = {"turn": {}, "call": {"call": call}, "file": {"paths": paths}}[part]
            return self.project.undo.plan_revert(found.id, **narrowed)

        self.take_back(plan, choice)

    @rule(turn=NUMBERS, at=NUMBERS, choice=CHOICES)
    def revert_hunk(self, turn, at, choice):
        def plan():
            found = self.turn_with_files(turn)
            path = self.pick(found.file_effects, at).path
            effects = [effect for effect in found.file_effects if effect.path == path]
            diff = self.pick(diffs_of(self.project.store, effects), 0)
            hunk = self.pick(diff_lines(split_lines(diff.old), split_lines(diff.new)), at)
            return self.project.undo.plan_revert_hunk(found.id, effects, hunk)

        self.take_back(plan, choice)

    @rule(turn=NUMBERS, end=st.booleans(), scope=st.sampled_from([3, 1, 2]), choice=CHOICES)
    def rewind(self, turn, end, scope, choice):
        found = self.pick(self.project.undo.turns(), turn)
        point = found.end if end else found.checkpoints[0]
        files, conversation = bool(scope & 1), bool(scope & 2)
        a_revert_may_stand = found.id != 1 and any(
            operation.kind is OperationKind.REVERT
            for later in self.project.undo.turns(found.id)
            for operation in later.take_backs
        )
        done = self.take_back(
            lambda: self.project.undo.plan_rewind(point, files=files, conversation=conversation),
            choice,
        )
        tree, messages = self.snapshots[found.id][end]
        if done and conversation and not self.has_pruned:
            assert self.project.messages() == messages
        if done and files and not (self.touched_by_hand or a_revert_may_stand):
            assert self.project.tree() == tree
            counts["rewinds checked exact"] += 1


class RealLife(Session):
    """Also git, by both sides, files beyond the budgets, moves in and out, and pruning."""

    def __init__(self):
        super().__init__(hands=True, budgets=Budgets(file_mb=0.001))

    def prepare(self):
        self.touched_by_hand = True
        self.mine = set()  # every version that I wrote
        user_runs(
            self.root,
            """git init -q && git add -A && git commit -qm start && git switch -qc side
            sed -i 3s/line/side/ a && echo side > s && git add -A && git commit -qm side
            git switch -q main && git clone -q . ../remote && git remote add origin ../remote
            sed -i 9s/line/stashed/ d/b && git stash -q
            cd ../remote && sed -i 3s/line/theirs/ a d/b && git commit -qam theirs""",
        )

    def note_replaced(self, before):
        pass  # what is beyond the budgets is not stored, and pruning drops the rest

    def check_my_lines_survive(self, before, overwritten, plan):
        pass  # git moves them about; `default_take_back` looks for them everywhere

    def my_versions_on_disk_or_in_git(self):
        found = set(contents(self.project.tree()).values())
        found |= set(contents(tree(self.root.parent / "outside")).values())
        found |= in_git(self.root)
        for data in list(found):
            with contextlib.suppress(zlib.error):
                found.add(zlib.decompress(data, wbits=31))
        return self.mine & found

    def is_on_the_timeline(self, data):
        effects = timeline.all_effects(self.project.undo.turns())
        return any(
            blobs.get(self.project.store, side.hash) == data
            for effect in effects
            for side in (effect.before, effect.after)
            if side.hash == digest(data)
        )

    def i_write(self, folder, path, data):
        with contextlib.suppress(OSError):
            save(folder, path, data)
            os.utime(folder / path, (1e9, 1e9))
            self.mine.add(data)
        self.redo_stack = [None] * len(self.redo_stack)

    @initialize(command=BEYOND_THE_RECORD, one=PATHS, git=GIT, prune=st.booleans())
    def some_of_each(self, command, one, git, prune):
        self.git_turn_and_undo(git)
        if prune:
            self.prune()
        self.agent_consumes(command, one, undo=True)

    @rule(command=GIT)
    def agent_runs_git(self, command):
        with self.working("the agent's git commands"):
            self.project.call("shell", command=command.format(text=self.unique("shell")))

    @rule(command=GIT, path=PATHS)
    def i_work_and_run_git(self, command, path):
        self.i_write(self.root, path, f"{self.unique('mine')}\n".encode())
        user_runs(self.root, command.format(text=self.unique("mine")), check=False)
        self.note_tree()
        counts["my git commands"] += 1

    @rule(command=BEYOND_THE_RECORD, one=PATHS, undo=st.booleans())
    def agent_consumes(self, command, one, undo):
        self.i_write(self.root, "big", f"{self.unique('large')}\n".encode() * 500)
        self.i_write(self.root.parent, "outside/in", f"{self.unique('outside')}\n".encode())
        self.new_turn()
        with self.working("commands beyond the record"):
            self.project.call("shell", command=command.format(one=one, text=self.unique("shell")))
        if undo:
            self.default_take_back("undo", is_fresh=True)

    @rule(command=GIT)
    def git_turn_and_undo(self, command):
        self.new_turn()
        self.agent_runs_git(command)
        self.default_take_back("undo", is_fresh=True)

    @rule(kind=st.sampled_from(["undo", "revert", "rewind"]), turn=NUMBERS)
    def any_default_take_back(self, kind, turn):
        self.default_take_back(kind, turn)

    def default_take_back(self, kind, turn=0, *, is_fresh=False):
        """Straight after the turn, the timeline is not good enough."""
        undo, before = self.project.undo, self.my_versions_on_disk_or_in_git()
        found = self.pick(undo.turns(), turn)
        make_plan = {
            "undo": undo.plan_undo,
            "revert": lambda: undo.plan_revert(found.id),
            "rewind": lambda: undo.plan_rewind(found.checkpoints[0]),
        }[kind]
        try:
            plan = make_plan()
            if plan.git_stops and plan.git_command:
                counts["git set right"] += 1
                look(self.project)
                user_runs(self.root, plan.git_command, check=False)
                self.redo_stack = [None] * len(self.redo_stack)
                before &= self.my_versions_on_disk_or_in_git()
                plan = make_plan()
            undo.apply(plan)
        except (NothingToDo, ConflictError) as refusal:
            counts[f"default take-backs: {type(refusal).__name__}"] += 1
            return
        self.redo_stack = [None] * (len(self.redo_stack) + 1)
        self.turn_is_open = False
        self.note_tree()
        after = self.my_versions_on_disk_or_in_git()
        for data in before - after:
            assert self.is_on_the_timeline(data), (data[:20], plan.title)
            assert not is_fresh, f"{data[:20]} was there before the turn, and is gone after it"
        counts["default take-backs"] += 1
        counts["versions of mine found again"] += len(before)

    @rule()
    def prune(self):
        self.project.conversation.release()
        counts["turns pruned"] += prune(self.project.store, Budgets(keep_days=1e-9)).turns
        self.project.restart()
        start = self.project.undo.turns()[0].checkpoints[0].effect_cursor
        self.trees = {point: real for point, real in self.trees.items() if point >= start}
        self.has_pruned = True
        self.new_turn()


MACHINES = {
    "hands-off": lambda: Session(hands=False),
    "hand-edits": lambda: Session(hands=True),
    "real-life": RealLife,
    "real-life-unwitnessed": RealLife,
}


@pytest.mark.timeout(3600 if FULL else 120)
@pytest.mark.parametrize("machine", MACHINES)
def test_any_sequence_loses_nothing(machine, monkeypatch):
    counts.clear()
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off" if "unwitnessed" in machine else "on")
    size = settings(max_examples=100 if FULL else 3, stateful_step_count=60 if FULL else 25)
    run_state_machine_as_test(MACHINES[machine], settings=size)
    print(dict(sorted(counts.items())))
