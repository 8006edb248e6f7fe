"""What taking files back would mean to git, whose own data is never written."""

import functools
import os
import re
import shlex
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tui_agent.history.log.git_moves import GitMove, repository_at
from tui_agent.history.log.records import FileEffect, Origin, Standing, ToolCallRecord
from tui_agent.history.observe.consumed import command_of
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.undo.plan import GitConcern, PlannedFile, listed
from tui_agent.printable import counted
from tui_agent.text.versions import ABSENT, Kind
from tui_agent.workspace.coverage import OWNED_BY_VERSION_CONTROL, Survey
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.git import Position
from tui_agent.workspace.paths import ancestors, is_within, parent


def git_concerns(
    store: Store,
    moves: Sequence[GitMove],
    calls: Sequence[ToolCallRecord],
    effects: Sequence[FileEffect],
    files: Sequence[PlannedFile],
) -> tuple[GitConcern, ...]:
    """For the stretch of the log that holds `moves`, `calls` and `effects`, planned as `files`."""
    stories = _stories(store, moves, effects, files)
    concerns: list[GitConcern] = []
    carried: list[str] = []  # folders that go back whole, with any repositories inside them
    for folder, story in stories.items():
        if any(is_within(folder, each) for each in carried):
            continue
        if there := next((each for each in stories.values() if story.went_to(each)), None):
            concerns.append(story.moved_to(there))
            carried += folder, there.folder
    for story in stories.values():
        if not any(is_within(story.folder, each) for each in carried):
            concerns += story.concerns(calls)
    return tuple(concerns)


def left_behind(
    store: Store, moves: Sequence[GitMove], files: Sequence[PlannedFile]
) -> tuple[GitConcern, ...]:
    """What does not return with `files`, which bring back the work of the calls with `moves`."""
    stories = _stories(store, moves, (), files).values()
    return tuple(note for story in stories if story.files and (note := story.left_behind()))


def _stories(
    store: Store,
    moves: Sequence[GitMove],
    effects: Sequence[FileEffect],
    files: Sequence[PlannedFile],
) -> "dict[str, _Story]":
    by_folder = defaultdict(list)
    for move in moves:
        by_folder[move.repository].append(move)
    stories = {folder: _Story(store, folder, moved) for folder, moved in sorted(by_folder.items())}

    @functools.cache
    def story_in(folder: str) -> _Story | None:
        return next((stories[at] for at in (folder, *ancestors(folder), "") if at in stories), None)

    for file in files:
        if story := story_in(parent(file.path)):
            story.files[file.path] = file
    for effect in effects:
        if story := story_in(parent(effect.path)):
            story.effects.append(effect)
    return stories


class _Story:
    """One repository: as it was `then`, as the stretch `left` it, and as it is `now`."""

    def __init__(self, store: Store, folder: str, moves: list[GitMove]) -> None:
        self.folder = folder
        self.files: dict[str, PlannedFile] = {}
        self.effects: list[FileEffect] = []
        self._store, self._moves = store, moves
        self._repository = repository_at(store, folder)
        self._then, self._left = moves[0].before, moves[-1].after
        self._now = self._repository.position()

    def went_to(self, other: "_Story") -> bool:
        then, there = self._then, other._now
        if then is None or there is None or self._now or not (self.files or other.files):
            return False
        # A new folder can be given the number of a deleted one.
        arrivals = [move.after for move in other._moves if move.before is None and move.after]
        departures = {move.before.commit for move in self._moves if move.before}
        return then.identity == there.identity and any(at.commit in departures for at in arrivals)

    def moved_to(self, there: "_Story") -> GitConcern:
        reason = (
            f"The repository {self.folder} was moved to {there.folder}, "
            "and taking its files back would part them from its .git."
        )
        if os.path.lexists(self._repository.top):
            return GitConcern(reason)
        paths = [self._shown(there.folder), self._shown(self.folder)]
        move = there._repository.moving_command()
        inside = ["-C", paths[0]] if "worktree" in move else []
        if inside:
            paths = [str(there._repository.top), str(self._repository.top)]
        command = shlex.join([move[0], *inside, *move[1:], *paths])
        return GitConcern(reason, self._making(parent(self.folder)) + command)

    def concerns(self, calls: Sequence[ToolCallRecord]) -> Iterator[GitConcern]:
        then, left, now = self._then, self._left, self._now
        if now is None:
            if then and not left and self.files:
                yield self._deleted(then)
        elif then is None:
            yield self._new(now, calls)
        elif left and (stop := self._first_stop(then, left, now, calls)):
            yield stop
        elif left:
            yield from self._what_stays(then, now, calls)

    def left_behind(self) -> GitConcern | None:
        then, left, now = self._then, self._left, self._now
        if not (then and left and now):
            return None
        if left.unfinished and not (then.unfinished or now.unfinished):
            return self._note(
                f"Only the files come back, not the unfinished `git {left.unfinished}`."
            )
        if not now.commit == then.commit != left.commit:
            return None
        reason = (
            f"Git stays on {now.head}, and does not return to {left.head}. "
            "So these files look like your own change."
        )
        if now.branch != left.branch or now.unfinished:
            return self._note(reason)
        command, warning = self._reset(now, left.commit)
        return self._note(reason + warning, command)

    def _new(self, now: Position, calls: Sequence[ToolCallRecord]) -> GitConcern:
        repository = self._repository
        is_linked = self.folder and repository.is_linked_work_tree
        tracked = set(self._ours(repository.committed(now.commit) if is_linked else ()))
        going = {path for path, file in self.files.items() if file.wanted == ABSENT}
        if not (is_linked and going and tracked <= going):
            return self._note(f"The new repository stays, as {self._shown(self.folder, '.git')}.")
        walked = list(Survey(self._store.workspace).walk(self.folder))
        inside = {path for path, _, skipped in walked if not skipped}
        reason = "This work tree would stay registered with git, with all its files deleted."
        after = "This work tree stays registered with git."
        if sum(skipped == OWNED_BY_VERSION_CONTROL for _, _, skipped in walked) > 1:
            return self._stop(reason, afterwards=after)  # another repository would go with it
        untracked = {path for path, found, _ in walked if not stat.S_ISDIR(found.st_mode)} - tracked
        differing = self._uncommitted(now.commit, (untracked | tracked) & inside)
        force = ["--force"] * bool(differing or repository.staged(now.commit))
        # From the workspace's own repository if it is that one's, as people would type it.
        is_ours = repository.folder.resolve().parent.parent == repository_at(self._store, "").folder
        words = ["worktree", "remove", *force]
        command = self._git(*words, ".")
        if is_ours:
            command = shlex.join(["git", *words, self._shown(self.folder)])
        return self._discarding(self._stop(reason, command, after), differing, inside, calls)

    def _deleted(self, then: Position) -> GitConcern:
        target = self._repository.top / then.pointer.removeprefix("gitdir: ")
        if not (then.pointer and os.path.isdir(os.path.normpath(target))):
            return self._note("Git's own data was deleted, and only the files come back.")
        pointer = shlex.quote(self._shown(self.folder, ".git"))
        return self._stop(
            "The file that links this folder to its repository was deleted.",
            f"{self._making(self.folder)}printf '%s\\n' {shlex.quote(then.pointer)} > {pointer}",
        )

    def _first_stop(
        self, then: Position, left: Position, now: Position, calls: Sequence[ToolCallRecord]
    ) -> GitConcern | None:
        """One at a time, as setting it right changes what the others would say."""
        if now.unfinished and not then.unfinished and (self.files or left.unfinished):
            doing = f"Git is in the middle of `git {now.unfinished}`"
            if left.unfinished != now.unfinished:
                return self._stop(f"{doing}, which began later. Finish or abort it first.")
            return self._abort(then, now, calls)
        if self.effects and self._is_elsewhere(then, left, now):
            reason = f"This was done on {left.place}, and git is now on {now.place}."
            return self._stop(reason, self._switch_to(left))
        if not self.files:
            return None
        if (dropped := self._dropped_stash(now)) and not self._is_stash_committed(now, calls):
            stash, command = f"The stash “{dropped[0][1]}”", self._restash(dropped)
            reason = f"{stash} was taken out of git, so its work would be lost."
            return self._stop(reason, command, str(GitConcern(f"{stash} stays dropped.", command)))
        if then.unfinished and not now.unfinished:
            reason = (
                f"This was done during a `git {then.unfinished}` that is over now. "
                "Taking it back can bring its conflict markers back into the files."
            )
            return self._stop(reason, afterwards="")
        if now.commit != then.commit and self._head_brought_files(then, left, calls):
            reason = (
                f"Git's HEAD went from {then.head} to {left.head} and brought these files. "
                "Alone, they would look like your own change against it."
            )
            way_back, remark = self._way_back(then, left, now)
            if self._may_be_the_users(calls):
                way_back, remark = (
                    None,
                    " No command named git, so you may have done this yourself.",
                )
            return self._stop(reason + remark, way_back, f"Git stays on {now.head}.")
        return None

    def _abort(self, then: Position, now: Position, calls: Sequence[ToolCallRecord]) -> GitConcern:
        repository, what = self._repository, f"`git {now.unfinished}`"
        reason = (
            f"The {what} is unfinished. If only the files went back, "
            "your next commit could complete it and leave its changes out."
        )
        after = f"The {what} is still unfinished."
        if repository.index is None:  # so nobody can tell what an abort would discard
            return self._stop(f"{reason} Abort it first.", afterwards=after)
        command = self._git(now.unfinished, "--abort")
        staged = repository.staged(now.commit)
        if now.unfinished != "rebase" and (edited := self._edited_since(staged)):
            command = f"{self._on_paths(['add', '-u'], edited)} && {command}"  # or git refuses
        # Once our files are back in place, they could stand in the way of a switch.
        if (repository.rebased_branch() or now.branch) != then.branch:
            command = " && ".join(filter(None, [command, self._switch_to(then)]))
        # An abort resets what is staged, and that of a rebase every tracked file.
        at_risk = set(repository.staged(then.commit)) | set(staged)
        at_risk |= repository.touched() if now.unfinished == "rebase" else set()
        if outside := [name for name in at_risk if not name.startswith(self._prefixes[1])]:
            reason += f" An abort resets {listed(outside)} too, outside this workspace."
            return self._stop(reason, afterwards=after)
        merging = {
            move.call
            for move in self._moves
            if move.before and move.after and move.after.unfinished
            if not move.before.unfinished or move.before.commit != move.after.commit
        }
        merged = frozenset(effect.path for effect in self._effects_of(calls, merging))
        stop = replace(self._stop(reason, command, after), merged=merged & self.files.keys())
        differing = self._uncommitted(then.commit, self._ours(at_risk))
        return self._discarding(stop, differing, self.files, calls)

    def _edited_since(self, staged: Mapping[str, str | None]) -> list[str]:
        repository = self._repository
        disk = Disk(repository.top)
        return [
            name
            for name in sorted(staged.keys() & repository.touched())
            if staged[name] and staged[name] not in repository.names_for(disk.read(name).data)
        ]

    def _discarding(
        self,
        stop: GitConcern,
        differing: Iterable[str],
        rewrites: Iterable[str],
        calls: Sequence[ToolCallRecord],
    ) -> GitConcern:
        """Name those of `differing` that are not as the calls left them."""
        disk = Disk(self._store.workspace.root)
        written = {effect.path: effect.after for call in calls for effect in call.file_effects}
        work = [path for path in differing if disk.read(path).state != written.get(path)]
        warning = f" `{stop.command}` discards your work in {listed(work)}." if work else ""
        kept = frozenset([*work, *rewrites])
        return replace(stop, reason=stop.reason + warning, discards=tuple(work), rewrites=kept)

    def _uncommitted(self, commit: str, paths: Collection[str]) -> list[str]:
        """Those that are on the disk otherwise than in `commit`."""
        disk, names = Disk(self._store.workspace.root), self._names(paths)
        committed = self._repository.committed(commit, names)

        def differs(name: str, path: str) -> bool:
            found = disk.read(path)
            if found.state.kind in (Kind.ABSENT, Kind.FOLDER):
                return found.state == ABSENT and name in committed
            return committed.get(name) not in self._repository.names_for(found.data)

        return sorted(path for name, path in names.items() if differs(name, path))

    def _is_elsewhere(self, then: Position, left: Position, now: Position) -> bool:
        if now.branch in (left.branch, then.branch):
            return False
        # The work has come along if this branch has all of that one, or these files have all of it.
        tip = self._repository.tip(left.branch) if left.branch else ""
        if self._repository.descends(now.commit, tip or left.commit):
            return False
        if any(effect.origin is Origin.TAKE_BACK for effect in self.effects):
            return True
        first = {effect.path: effect.before for effect in reversed(self.effects)}
        last = {effect.path: effect.after for effect in self.effects}
        return any(
            (file := self.files.get(path)) is None
            or (file.conflict and not file.conflict.merges_cleanly)
            for path in last
            if first[path].hash != last[path].hash
        )

    def _is_stash_committed(self, now: Position, calls: Sequence[ToolCallRecord]) -> bool:
        """Whether HEAD has each file that a pop wrote, as it was written or as it is now."""
        pops = {
            move.call
            for move in self._moves
            if move.before and move.after and move.before.stash.keys() - move.after.stash.keys()
            if move.before.commit != now.commit
        }
        popped = {
            e.path: e.after.hash for e in self._effects_of(calls, pops) if e.path in self.files
        }
        names = self._names(self._uncommitted(now.commit, popped))
        committed = self._repository.committed(now.commit, names)
        return bool(popped) and all(
            committed.get(name) in self._repository.names_for(blobs.get(self._store, version))
            for name, path in names.items()
            if (version := popped[path])
        )

    def _effects_of(
        self, calls: Sequence[ToolCallRecord], chosen: Collection[int | None]
    ) -> list[FileEffect]:
        return [effect for call in calls if call.id in chosen for effect in call.file_effects]

    def _dropped_stash(self, now: Position) -> list[tuple[str, str]]:
        """Entries that the stretch took out and had not itself put in, oldest first."""
        made: set[str] = set()
        dropped: dict[str, str] = {}
        for move in self._moves:
            if move.before and move.after:
                made |= move.after.stash.keys() - move.before.stash.keys() - dropped.keys()
                gone = move.before.stash.keys() - move.after.stash.keys() - made - now.stash.keys()
                dropped |= {at: text for at, text in move.before.stash.items() if at in gone}
        return list(reversed(dropped.items()))

    def _restash(self, entries: list[tuple[str, str]]) -> str:
        return " && ".join(self._git("stash", "store", "-m", text, at) for at, text in entries)

    def _head_brought_files(
        self, then: Position, left: Position, calls: Sequence[ToolCallRecord]
    ) -> bool:
        bringers: set[int | None] = set()
        beginner = None  # of a merge or the like, whose files come before its commit does
        for move in self._moves:
            if (old := move.before) and (new := move.after):
                beginner = move.call if new.unfinished and not old.unfinished else beginner
                has_jumped = new.last_jump is None or new.last_jump != old.last_jump
                if old.commit != new.commit and has_jumped:
                    bringers |= {move.call, beginner if old.unfinished else None}
        effects = self._effects_of(calls, bringers)
        names = self._names(
            e.path
            for e in effects
            if e.path in self.files and e.standing is not Standing.UNDONE
            if e.origin is not Origin.UNATTRIBUTED or self.files[e.path].selected_by_default
        )
        if not names:
            return False
        # Someone else may have moved HEAD while the call wrote other files.
        was, became = (self._repository.committed(at.commit, names) for at in (then, left))
        return not became or any(was.get(name) != became.get(name) for name in names)

    def _may_be_the_users(self, calls: Sequence[ToolCallRecord]) -> bool:
        """Whether HEAD moved only during commands that had no witness, and did not name git."""
        movers = {
            m.call for m in self._moves if m.before and m.after and m.before.head != m.after.head
        }
        return not any(
            re.search(r"\b(git|gh)\b", command_of(call.arguments))
            or any(effect.origin is Origin.WITNESSED for effect in call.file_effects)
            for call in calls
            if call.id in movers
        )

    def _way_back(self, then: Position, left: Position, now: Position) -> tuple[str | None, str]:
        """The command, if there is a safe one, and what else to say."""
        if now.branch != then.branch:
            return self._switch_to(then), ""
        commits = [(a.after, b.before) for a, b in pairwise(self._moves)] + [(left, now)]
        if not then.commit or any(a and b and a.head != b.head for a, b in commits):
            return None, ""  # someone else has committed meanwhile, and a reset would drop that
        descends = self._repository.descends
        for commit in self._repository.pushed():
            if descends(now.commit, commit) and not descends(then.commit, commit):
                return (
                    None,
                    f" The commit {commit[:8]} was pushed, so it should stay on the branch.",
                )
        return self._reset(now, then.commit)

    def _reset(self, now: Position, commit: str) -> tuple[str, str]:
        """What moves HEAD and leaves the files to us, and a warning of what it must unstage."""
        staged = self._repository.staged(now.commit)
        ours = self._names(self.files).keys() & staged.keys()
        warning = f" The reset also unstages {listed(ours)}." if ours else ""
        if not (spared := sorted(staged.keys() - ours)):
            return self._git("reset", "-q", commit[:12]), warning
        rest = self._git("reset", "-q", "--", ".", *(f":(exclude,literal){at}" for at in spared))
        return f"{self._git('reset', '-q', '--soft', commit[:12])} && {rest}", warning

    def _switch_to(self, position: Position) -> str | None:
        if not position.branch:
            return self._git("switch", "--detach", position.commit[:12])
        exists = self._repository.tip(position.branch) and not position.branch.startswith("-")
        return self._git("switch", position.branch) if exists else None

    def _what_stays(
        self, then: Position, now: Position, calls: Sequence[ToolCallRecord]
    ) -> Iterator[GitConcern]:
        steps = [(move.before, move.after) for move in self._moves if move.before and move.after]
        yield from self._branches_that_stay(then, now, steps)
        if then.place != now.place and any(a.place != b.place == now.place for a, b in steps):
            yield self._note(f"Git stays on {now.place}.")
        if any(at in now.stash for a, b in steps for at in b.stash.keys() - a.stash.keys()):
            yield self._note("What was put in git's stash stays there.")
        if dropped := self._dropped_stash(now):
            command = None if self._is_stash_committed(now, calls) else self._restash(dropped)
            commit, text = dropped[0]
            yield self._note(f"The stash “{text}” ({commit[:8]}) stays dropped.", command)
        staged = self._staged(now) if now.index != then.index else {}
        if unmerged := [name for name, held in staged.items() if held == ""]:
            reason = f"Git still has {listed(unmerged)} as unmerged."
            yield self._note(reason, self._unstage(unmerged))
        if names := [name for name, held in staged.items() if held != ""]:
            which = names[0] if len(names) == 1 else counted(len(names), "file")
            # In a merge that would say that the conflict was settled as HEAD has it.
            command = None if now.unfinished else self._unstage(names)
            yield self._note(f"The change to {which} stays staged for the next commit.", command)

    def _branches_that_stay(
        self, then: Position, now: Position, steps: Sequence[tuple[Position, Position]]
    ) -> Iterator[GitConcern]:
        first: dict[str, str] = {}
        last: dict[str, str] = {}
        for a, b in steps:
            if a.branch and a.branch == b.branch and a.commit != b.commit:
                first, last = {a.branch: a.commit} | first, last | {b.branch: b.commit}
            first, last = a.branches | first, last | b.branches
        descends = self._repository.descends
        for name, new in last.items():
            old, tip = first[name], self._repository.tip(name)
            if old in (new, tip):
                continue
            if not (new or tip):
                is_held = old in last.values() or descends(now.commit, old) or name.startswith("-")
                command = None if is_held else self._git("branch", name, old[:12])
                yield self._note(f"The branch {name} stays deleted.", command)
            elif not old:
                commit = "" if new == then.commit else f", with the commit {new[:8]}"
                yield self._note(f"The new branch {name} stays{commit}.")
            elif descends(tip, new) and not descends(old, new):
                yield self._note(f"The commit {new[:8]} stays on {name}.")
            elif tip == new:
                yield self._note(f"The branch {name} stays at {new[:8]}.")

    def _unstage(self, names: Sequence[str]) -> str:
        return self._on_paths(["reset", "-q"], names)

    def _on_paths(self, words: Sequence[str], names: Sequence[str]) -> str:
        literal = ["--literal-pathspecs"] * any(set(name) & set("*?[:\\") for name in names)
        return self._git(*literal, *words, "--", *names)

    def _staged(self, now: Position) -> dict[str, str | None]:
        """Files and submodules of which the index holds a version that is going, with that."""
        going: dict[str, set[str | None]] = defaultdict(set)
        folders = set()
        for effect in self.effects:
            file = self.files.get(effect.path)
            if file and Kind.FOLDER not in (effect.before.kind, effect.after.kind):
                going[effect.path] |= {effect.after.hash} - {file.wanted.hash}
            elif file and file.wanted == ABSENT:
                folders.add(effect.path)
        paths = self._names([*going, *folders])

        def is_going(path: str, held: str | None) -> bool:
            if not held:  # deleted from the index, or left there in conflict
                return None in going[path] if held is None else not now.unfinished
            versions = (blobs.get(self._store, each) for each in going[path] if each)
            return path in folders or any(held in self._repository.names_for(v) for v in versions)

        staged = self._repository.staged(now.commit, paths) if paths else {}
        return {
            name: staged[name] for name in sorted(staged) if is_going(paths[name], staged[name])
        }

    @functools.cached_property
    def _prefixes(self) -> tuple[str, str]:
        """What the workspace's paths start with and git's do not, and the other way round."""
        if self.folder:
            return f"{self.folder}/", ""
        below = self._store.workspace.root.relative_to(self._repository.top)
        return "", "".join(f"{part}/" for part in below.parts)

    def _names(self, paths: Iterable[str]) -> dict[str, str]:
        """The workspace's paths, by git's names for them."""
        ours, gits = self._prefixes
        return {gits + path.removeprefix(ours): path for path in paths}

    def _ours(self, names: Iterable[str]) -> list[str]:
        """The workspace's paths for those of git's names that are in it."""
        ours, gits = self._prefixes
        return [ours + name.removeprefix(gits) for name in names if name.startswith(gits)]

    def _stop(
        self, reason: str, command: str | None = None, afterwards: str | None = None
    ) -> GitConcern:
        afterwards = afterwards and self._placed(afterwards)
        return GitConcern(self._placed(reason), command, afterwards=afterwards)

    def _note(self, reason: str, command: str | None = None) -> GitConcern:
        return GitConcern(self._placed(reason), command, stops=False)

    def _placed(self, reason: str) -> str:
        return f"In {self.folder}: {reason}" if self.folder else reason

    def _shown(self, *parts: str) -> str:
        path = self._store.workspace.shown("/".join(filter(None, parts)))
        return f"./{path}" if path.startswith("-") else path

    def _making(self, folder: str) -> str:
        missing = not os.path.isdir(self._store.workspace.root / folder)
        return f"mkdir -p {shlex.quote(self._shown(folder))} && " if missing else ""

    def _git(self, *words: str) -> str:
        top = Path(os.path.relpath(self._repository.top, self._store.workspace.working_dir))
        return shlex.join(["git", *(["-C", top.as_posix()] if top.parts else []), *words])
