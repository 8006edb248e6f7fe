"""What taking files back would mean to git, whose own data is never written."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from tui_agent.history.log.git_moves import GitMove, repository_at
from tui_agent.history.log.records import FileEffect, Standing, ToolCallRecord
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.undo.plan import GitConcern, PlannedFile
from tui_agent.printable import counted
from tui_agent.text.versions import Kind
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
    by_folder = defaultdict(list)
    for move in moves:
        by_folder[move.repository].append(move)
    stories = {folder: _Story(store, folder, moved) for folder, moved in sorted(by_folder.items())}
    if not stories:
        return ()

    def story_of(path: str) -> _Story | None:
        return next((stories[at] for at in (*ancestors(path), "") if at in stories), None)

    for file in files:
        if story := story_of(file.path):
            story.files[file.path] = file
    for effect in effects:
        if story := story_of(effect.path):
            story.effects.append(effect)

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
            yield self._note(f"The new repository stays, as {self._shown(self.folder, '.git')}.")
        elif left and (stop := self._first_stop(then, left, now, calls)):
            yield stop
        elif left:
            yield from self._what_stays(then, left, now)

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
            reason = f"{doing}, and would record it as done without its changes."
            return self._stop(reason, self._git(now.unfinished, "--abort"))
        if self.effects and self._is_elsewhere(then, left, now):
            reason = f"This was done on {left.place}, and git is now on {now.place}."
            return self._stop(reason, self._switch_to(left))
        if not self.files:
            return None
        if dropped := self._dropped_stash(now):
            reason = f"The stash “{dropped[0][1]}” was taken out of git, so its work would be lost."
            return self._stop(reason, self._restash(dropped))
        if then.unfinished and not now.unfinished:
            reason = f"The files would be as in a `git {then.unfinished}` that has since ended."
            return self._stop(reason)
        if now.commit != then.commit and self._head_brought_files(calls):
            reason = (
                f"Git's HEAD went from {then.head} to {left.head} and brought these files. "
                "Alone, they would look like your own change against it."
            )
            return self._stop(reason, self._way_back(then, left, now))
        return None

    def _is_elsewhere(self, then: Position, left: Position, now: Position) -> bool:
        if now.branch in (left.branch, then.branch):
            return False
        # A new name for the same commit carries uncommitted work along.
        tip = self._repository.tip(left.branch) if left.branch else left.commit
        return not now.commit == left.commit == tip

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

    def _head_brought_files(self, calls: Sequence[ToolCallRecord]) -> bool:
        jumps = {
            move.call
            for move in self._moves
            if move.before and move.after and move.before.commit != move.after.commit
            if move.after.last_jump is None or move.after.last_jump != move.before.last_jump
        }
        return any(
            effect.path in self.files and effect.standing is not Standing.UNDONE
            for call in calls
            if call.id in jumps
            for effect in call.file_effects
        )

    def _way_back(self, then: Position, left: Position, now: Position) -> str | None:
        if now.branch != then.branch:
            return self._switch_to(then)
        commits = [(a.after, b.before) for a, b in pairwise(self._moves)] + [(left, now)]
        if not then.commit or any(a and b and a.commit != b.commit for a, b in commits):
            return None  # someone else has committed meanwhile, and a reset would drop that
        return self._git("reset", "-q", then.commit[:12])  # which leaves the files to us

    def _switch_to(self, position: Position) -> str | None:
        if not position.branch:
            return self._git("switch", "--detach", position.commit[:12])
        exists = self._repository.tip(position.branch) and not position.branch.startswith("-")
        return self._git("switch", position.branch) if exists else None

    def _what_stays(self, then: Position, left: Position, now: Position) -> Iterator[GitConcern]:
        steps = [(move.before, move.after) for move in self._moves if move.before and move.after]
        if then.head != now.head and any(a.head != b.head for a, b in steps):
            yield self._note(f"Git's HEAD moved from {then.head}, and stays on {now.head}.")
        if any(at in now.stash for a, b in steps for at in b.stash.keys() - a.stash.keys()):
            yield self._note("What was put in git's stash stays there.")
        if dropped := self._dropped_stash(now):
            reason = f"The stash “{dropped[0][1]}” stays dropped."
            yield self._note(reason, self._restash(dropped))
        if now.index != then.index and (staged := self._staged(now)):
            which = staged[0] if len(staged) == 1 else counted(len(staged), "file")
            unstage = self._git("--literal-pathspecs", "reset", "-q", "--", *staged)
            if not any(set(path) & set("*?[:\\") for path in staged):
                unstage = self._git("reset", "-q", "--", *staged)
            # In a merge that would say that the conflict was settled as HEAD has it.
            command = None if now.unfinished else unstage
            yield self._note(f"The change to {which} stays staged for the next commit.", command)

    def _staged(self, now: Position) -> list[str]:
        """Files of which the index holds a version that is going."""
        repository, root = self._repository, self._store.workspace.root
        going: dict[str, set[str | None]] = defaultdict(set)
        for effect in self.effects:
            file = self.files.get(effect.path)
            if file and Kind.FOLDER not in (effect.before.kind, effect.after.kind):
                going[effect.path] |= {effect.after.hash} - {file.wanted.hash}
        paths = {(root / at).relative_to(repository.top).as_posix(): at for at in going}

        def is_going(path: str, held: str | None) -> bool:
            if not held:  # deleted from the index, or left there in conflict
                return None in going[path] if held is None else not now.unfinished
            versions = (blobs.get(self._store, each) for each in going[path] if each)
            return any(held in repository.names_for(data) for data in versions)

        staged = repository.staged(now.commit, paths) if paths else {}
        return sorted(name for name, held in staged.items() if is_going(paths[name], held))

    def _stop(self, reason: str, command: str | None = None) -> GitConcern:
        return GitConcern(self._placed(reason), command)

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
