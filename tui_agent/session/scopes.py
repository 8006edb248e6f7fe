"""What a review covers: a turn, the conversation, all since some moment, or two attempts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Conversation,
    Diffs,
    Turn,
    blobs,
    headline,
    net_changes,
    timeline,
    trees,
)
from tui_agent.session.bisect import point_after
from tui_agent.session.commit import Git
from tui_agent.text.versions import Kind
from tui_agent.workspace.paths import ancestors
from tui_agent.workspace.replace import Change

ALL, NEW, COMMIT = "all", "new", "commit"
_CAME_OR_WENT = {Kind.FOLDER, Kind.ABSENT}
_SPAN = re.compile(r"(\d{1,15})(?:\.\.(\d{1,15}))?")


@dataclass(frozen=True)
class Scope:
    name: str  # as it is typed after /diff
    title: str
    diffs: Diffs
    start: int | None  # the point of the old side; None for a commit
    end: int | None = None  # that of the new side; None for now
    fork: int | None = None  # where the two sides parted, if they are attempts
    # The latest take-back of each path since `end`, which the new side is shown without.
    taken_back: Mapping[str, int] = field(default_factory=dict)


class Scopes:
    """`looked` is the point at which the user last looked. `env` is for git."""

    def __init__(
        self, conversation: Conversation, looked: int | None, env: Mapping[str, str]
    ) -> None:
        self._conversation, self._store = conversation, conversation.store
        self._looked, self._env = looked, env

    def named(self, name: str) -> Scope:
        if name in ("", ALL):
            return self._whole()
        if name == NEW:
            start = self._conversation.start_point if self._looked is None else self._looked
            changes = trees.changes_since(self._store, start) if start is not None else []
            return Scope(NEW, "since you last looked", self._diffs(changes), start)
        if name == COMMIT:
            git = Git(self._store.workspace, self._env)
            return Scope(COMMIT, "since the last commit", git.uncommitted(), None)
        if not (span := _SPAN.fullmatch(name)):
            raise TuiAgentError(f"Review a turn, A..B, {COMMIT}, {NEW} or {ALL}; not “{name}”.")
        return self._between(int(span[1]), int(span[2])) if span[2] else self._turn(int(span[1]))

    def choices(self) -> list[tuple[str, str, str]]:
        """The name, title and a word on each that is worth offering."""
        turns = timeline.turns(self._store, self._conversation.id)[::-1]
        head, branch = self._conversation.head_turn, self._conversation.turns_on_branch()
        parents = {turn.parent for turn in turns}
        attempts = [t for t in turns if head and t.id not in branch | parents and t.file_effects]
        return [
            (ALL, "This conversation", ""),
            (NEW, "Since I last looked", ""),
            (COMMIT, "Since the last commit", ""),
            *(
                (f"{t.id}..{head}", f"Attempt {t.id} against {head}", headline(t.prompt))
                for t in attempts
            ),
            *((str(t.id), f"Turn {t.id}", headline(t.prompt)) for t in turns if t.file_effects),
        ]

    def _whole(self) -> Scope:
        changes = trees.changes_of_conversation(self._store, self._conversation.id)
        return Scope(ALL, "this conversation", self._diffs(changes), self._conversation.start_point)

    def _turn(self, number: int) -> Scope:
        turn = timeline.turn(self._store, number)
        start, end = turn.checkpoints[0].effect_cursor, turn.end.effect_cursor
        end = max([end, *(effect.operation for effect in turn.file_effects)])  # a job may go on
        diffs, title = self._diffs(net_changes(turn.file_effects)), f"turn {number}"
        if number not in Conversation(self._store, turn.conversation).turns_on_branch():
            return Scope(str(number), f"{title}, undone", diffs, start, end)
        since = timeline.taken_back_since(self._store, end)
        return Scope(str(number), title, diffs, start, end, taken_back=since)

    def _between(self, one: int, other: int) -> Scope:
        name, (left, right) = f"{one}..{other}", map(self._line_to, (one, other))
        start, end = (point_after(self._conversation, number) for number in (one, other))
        changes = trees.changes_between(self._store, start, end)
        if not (own := [turn for number, turn in left.items() if number not in right]):
            first = min(right.keys() - left.keys(), default=other)
            title = f"turn {other}" if first == other else f"turns {first} to {other}"
            since = timeline.taken_back_since(self._store, end)
            return Scope(name, title, self._diffs(changes), start, end, taken_back=since)
        title, fork = f"attempt {one} against {other}", own[-1].checkpoints[0].effect_cursor
        if other != self._conversation.head_turn:
            return Scope(name, title, self._diffs(changes), start, end, fork)
        # The workspace holds this attempt, so a hunk that is taken from the other leaves the diff.
        now = {change.path: change.after for change in trees.changes_between(self._store, end)}
        changes = [Change(c.path, c.before, now.get(c.path, c.after)) for c in changes]
        return Scope(name, title, self._diffs(changes), start, None, fork)

    def _line_to(self, number: int) -> dict[int, Turn]:
        """A turn and those that it followed, latest first."""
        if not number:
            return {}
        turn: Turn | None = timeline.turn(self._store, number)
        assert turn is not None
        turns = {
            each.id: each for each in timeline.turns(self._store, turn.conversation, 0, number)
        }
        line = {}
        while turn:
            line[turn.id], turn = turn, turns.get(turn.parent or 0)
        return line

    def _diffs(self, changes: Iterable[Change]) -> Diffs:
        """Without the folders that came or went with the files in them."""
        changes = [change for change in changes if change.before != change.after]
        if folders := {c.path for c in changes if {c.before.kind, c.after.kind} == _CAME_OR_WENT}:
            folders &= {folder for change in changes for folder in ancestors(change.path)}
        shown = (change for change in changes if change.path not in folders)
        return Diffs(shown, lambda _, state: blobs.get(self._store, state.hash))
