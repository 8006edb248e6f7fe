"""Who wrote each line of a file, and who removed those that are gone, by replaying its effects."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from tui_agent.history.log import baseline, timeline
from tui_agent.history.log.records import AuthoredEffect, FileEffect, OperationKind, Origin
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.text.decoding import mark_of
from tui_agent.text.diff import Hunk, diff_lines, lines_after_mark
from tui_agent.text.versions import FileState, Kind, digest

_NEAR = 12  # lines either way in which a line's rewriting is looked for
_ALIKE = 0.5
_WORD = re.compile(rb"\w+|\S")
_LONGEST_DETOUR = 20  # changes
_NO_LINES = (None, digest(b""))


class Role(Enum):
    AGENT = auto()
    USER = auto()
    TAKE_BACK = auto()
    UNKNOWN = auto()  # from before the history, pruned, or seen after a crash


_ROLES = {
    Origin.TOOL: Role.AGENT,
    Origin.WITNESSED: Role.AGENT,
    Origin.OBSERVED: Role.AGENT,
    Origin.USER: Role.USER,
    Origin.TAKE_BACK: Role.TAKE_BACK,
}


@dataclass(frozen=True, slots=True, eq=False)
class Author:
    role: Role
    effect: FileEffect | None = None
    turn: int | None = None
    call: int | None = None

    @classmethod
    def of(cls, logged: AuthoredEffect) -> "Author":
        role = _ROLES.get(logged.effect.origin, Role.UNKNOWN)
        if logged.kind is OperationKind.PRUNED or (role is Role.AGENT and logged.turn is None):
            role = Role.UNKNOWN
        return cls(role, logged.effect, logged.turn, logged.call)

    @property
    def point(self) -> int:
        return self.effect.operation if self.effect else 0

    @property
    def is_command(self) -> bool:
        return self.role is Role.AGENT and self.effect is not None and self.effect.origin != "tool"

    @property
    def label(self) -> str:
        return {Role.AGENT: str(self.turn), Role.USER: "you"}.get(self.role, "-")


YOU, NOBODY = Author(Role.USER), Author(Role.UNKNOWN)


@dataclass(slots=True, eq=False)
class Line:
    """The same object in every version that has it, also after a take-back has brought it back."""

    text: bytes
    author: Author
    made_in: "Rewrite | None" = None
    removed_in: "Rewrite | None" = None
    restored_by: Author | None = None
    was_under: "Line | None" = None  # when it was removed

    def rewritten_by_user(self) -> Author | None:
        """Whether the user has since reworded what took its place."""
        line: Line | None = self
        while line and (step := line.removed_in):
            line = step.successors.get(line)
            if line and step.author.role is Role.USER:
                return step.author
        return None

    def forerunners(self) -> Iterator["Line"]:
        """The lines that it reworded, and those that they did, latest first."""
        waiting = deque([self])
        while waiting:
            line = waiting.popleft()
            if step := line.made_in:
                earlier = [old for old, new in step.successors.items() if new is line]
                waiting += earlier
                yield from earlier


@dataclass(eq=False)
class Rewrite:
    """One hunk of one effect."""

    author: Author
    old: list[Line]
    new: list[Line]

    @cached_property
    def successors(self) -> dict[Line, Line]:
        return {self.old[old]: self.new[new] for old, new in partners(self.old, self.new).items()}


def partners(old: Sequence[Line], new: Sequence[Line]) -> dict[int, int]:
    """For each old line of a hunk, the new one that rewords it, if one seems to."""
    from rapidfuzz.distance import Indel

    words = [_WORD.findall(line.text[:400]) for line in new]
    claims: dict[int, tuple[float, int, int]] = {}
    for index, line in enumerate(old if new else ()):
        facing = index * len(new) // len(old)
        near = range(max(0, facing - _NEAR), min(len(new), facing + _NEAR + 1))
        own = _WORD.findall(line.text[:400])
        likeness, nearness, best = max(
            (Indel.normalized_similarity(own, words[at]), -abs(at - facing), at) for at in near
        )
        if likeness >= _ALIKE:
            claim = likeness, nearness, index
            claims[best] = max(claim, claims.get(best, claim))
    found = {index: best for best, (_, _, index) in claims.items()}
    # Between two pairs, as many lines on each side stand for each other.
    for (top, left), (bottom, right) in pairwise(
        [(-1, -1), *sorted(found.items()), (len(old), len(new))]
    ):
        if bottom - top == right - left:
            between = zip(range(top + 1, bottom), range(left + 1, right), strict=True)
            found |= {index: at for index, at in between if at not in claims}
    return found


class Lineage:
    """One path's lines through its history. `kept` are the hashes of the versions to remember."""

    def __init__(self, store: Store, path: str, kept: Collection[str | None] = ()) -> None:
        self._store = store
        self.authors = [Author.of(each) for each in _effects_through_renames(store, path)]
        self._waiting = deque(self.authors)
        returns = (a.effect for a in self.authors if a.role is Role.TAKE_BACK and a.effect)
        self._kept = {*kept, *(effect.after.hash for effect in returns)}
        self._versions: defaultdict[str | None, list[tuple[int, list[Line]]]] = defaultdict(list)
        self._gone: defaultdict[bytes, list[Line]] = defaultdict(list)
        self.lines: list[Line] = []
        self._data = b""
        self._hash: str | None = None
        first = self.authors[0].effect if self.authors else None
        self._become(first.before if first else baseline.entry(store, path).logged, NOBODY, 0)

    def replay(self, until: int | None = None) -> None:
        """Go on to that point, or to the last scan."""
        while self._waiting and (until is None or self._waiting[0].point <= until):
            author = self._waiting.popleft()
            assert author.effect is not None
            if author.effect.before.hash != self._hash:
                self._become(author.effect.before, NOBODY, author.point - 1)
            author = self._past_a_detour(author, until)
            assert author.effect is not None
            self._become(author.effect.after, author, author.point)

    def _past_a_detour(self, first: Author, until: int | None) -> Author:
        """The user writes no line by a stash and its pop, or by emptying a file to save it."""
        if first.role is not Role.USER:
            return first
        run = [first, *islice(self._waiting, _LONGEST_DETOUR)]
        for steps, (earlier, later) in enumerate(pairwise(run), 1):
            assert earlier.effect is not None and later.effect is not None
            between = earlier.effect.after.hash
            is_due = until is None or later.point <= until
            is_wanted = between and between in self._kept and not self._versions[between]
            if later.role is not Role.USER or not is_due or is_wanted:
                break
            if later.effect.after.hash == self._hash or (steps == 1 and between in _NO_LINES):
                for _ in range(steps):
                    self._waiting.popleft()
                return later
        return first

    def go_on_to(self, data: bytes, author: Author) -> None:
        """A version that no scan has found yet."""
        self._change_to(data, author)
        self._hash = digest(data)

    def version(self, content_hash: str | None, point: int | None) -> tuple[int, list[Line]] | None:
        """When a kept version came about, and its lines: the last time by `point`, or the first."""
        times = self._versions[content_hash]
        earlier = [each for each in times if point is None or each[0] <= point]
        return earlier[-1] if earlier else next(iter(times), None)

    def removed(self) -> list[Line]:
        return [line for lines in self._gone.values() for line in lines if line.removed_in]

    def matched(self, data: bytes) -> list[Line]:
        """The lines of a version that the history never saw, such as a commit's."""
        texts, lines = lines_after_mark(data), list(self.lines)
        for hunk in reversed(diff_lines([line.text for line in lines], texts)):
            span = slice(hunk.old_start, hunk.old_end)
            new = texts[hunk.new_start : hunk.new_end]
            lines[span] = [self._once_had(text, lines[span]) or Line(text, NOBODY) for text in new]
        return lines

    def _become(self, state: FileState, author: Author, point: int) -> None:
        if state.hash != self._hash:
            try:
                data = blobs.get(self._store, state.hash) if state.kind is Kind.FILE else b""
            except blobs.BlobError:
                return  # the next effect finds a gap, whose lines have no author
            known = author.role is Role.TAKE_BACK and self.version(state.hash, None)
            self._change_to(data, author, known[1] if known else None)
            self._hash = state.hash
        if state.hash in self._kept:
            self._versions[state.hash].append((point, list(self.lines)))

    def _change_to(self, data: bytes, author: Author, known: list[Line] | None = None) -> None:
        first, old, new = (0, [], []) if known else _differing_lines(self._data, data)
        self._data = data
        steps = []
        for hunk in diff_lines(self.lines, known) if known else _hunks(old, new):
            span = slice(first + hunk.old_start, first + hunk.old_end)
            step = Rewrite(author, self.lines[span], [])
            if known:
                step.new = known[hunk.new_start : hunk.new_end]
            else:
                step.new = [self._line(text, step) for text in new[hunk.new_start : hunk.new_end]]
            steps.append((span, step))
        for span, step in reversed(steps):
            above = self.lines[span.start - 1] if span.start else None
            self.lines[span] = step.new
            for line in step.old:
                line.removed_in, line.was_under, above = step, above, line
                self._gone[line.text].append(line)
        if author.role is Role.TAKE_BACK:
            for line in (line for _, step in steps for line in step.new if line.removed_in):
                line.removed_in, line.restored_by = None, author

    def _line(self, text: bytes, step: Rewrite) -> Line:
        if step.author.role is not Role.TAKE_BACK:
            return Line(text, step.author, step)
        # What a take-back writes and the file never had was typed to settle a conflict.
        return self._once_had(text, step.old) or Line(text, Author(Role.USER, step.author.effect))

    def _once_had(self, text: bytes, in_place_of: list[Line]) -> Line | None:
        """Take a removed line with this text: one that those lines replaced, or else the latest."""
        gone = self._gone[text]
        while gone and gone[-1].removed_in is None:
            gone.pop()
        makers = {line.made_in for line in in_place_of[:_NEAR]} - {None}
        recent = range(len(gone) - 1, max(-1, len(gone) - 1 - _NEAR), -1)
        place = next((at for at in recent if gone[at].removed_in in makers), -1)
        return gone.pop(place) if gone else None


def _differing_lines(old: bytes, new: bytes) -> tuple[int, list[bytes], list[bytes]]:
    """How many lines both start with, and those between that and their common end."""
    from rapidfuzz.distance import Postfix, Prefix

    if mark_of(old).prefix or mark_of(new).prefix:
        return 0, lines_after_mark(old), lines_after_mark(new)
    head = old.rfind(b"\n", 0, Prefix.similarity(old, new)) + 1
    tail = min(Postfix.similarity(old, new), len(old) - head, len(new) - head)
    tail = len(old) - (old.find(b"\n", len(old) - tail) + 1 or len(old))
    sides = (_split(side[head : len(side) - tail]) for side in (old, new))
    return old.count(b"\n", 0, head), next(sides), next(sides)


def _hunks(old: list[bytes], new: list[bytes]) -> list[Hunk]:
    """Most edits are one hunk, which needs no search."""
    if (old or new) and set(old).isdisjoint(new):
        return [Hunk(0, len(old), 0, len(new))]
    return diff_lines(old, new)


def _split(data: bytes) -> list[bytes]:
    """From the middle of a file, where nothing is a byte-order mark."""
    *ended, rest = data.split(b"\n")
    return [line + b"\n" for line in ended] + [rest] * bool(rest)


def _effects_through_renames(store: Store, path: str, until: int = 2**62) -> list[AuthoredEffect]:
    effects = timeline.authored_effects(store, path, until=until)
    if not effects or (first := effects[0].effect).before.kind is not Kind.ABSENT:
        return effects
    departures = store.rows(
        """SELECT path, operation FROM effects INDEXED BY effects_by_operation
        WHERE operation IN (SELECT ? UNION SELECT id FROM operations WHERE call = ?)
        AND before_hash = ? AND after_kind = 'absent' AND path != ? AND operation <= ?""",
        *(first.operation, effects[0].call, first.after.hash, os.fsencode(path), until),
    )
    if not departures:
        return effects
    source, point = departures[0]
    earlier = _effects_through_renames(store, os.fsdecode(source), min(point, first.operation) - 1)
    # The move itself writes no line, as it starts from what was moved.
    moved = replace(effects[0], effect=replace(first, before=first.after))
    return [*earlier, moved, *effects[1:]]


def authors_of(store: Store, path: str, data: bytes) -> list[Author]:
    """The author of each line of `data`, which is the file as it is now."""
    with store.read():
        lineage = Lineage(store, path)
        lineage.replay()
    is_known = lineage.authors or baseline.entry(store, path).logged.hash
    lineage.go_on_to(data, YOU if is_known else NOBODY)
    return [line.author for line in lineage.lines]


class Cause(NamedTuple):
    tool: str
    summary: str
    prompt: str  # with each message that was sent during the turn, before the change


def cause_of(store: Store, author: Author) -> Cause:
    """For one of the agent's changes."""
    call = store.rows("SELECT tool, summary FROM calls WHERE id = ?", author.call) or [("", "")]
    sql = "SELECT prompt, effect_cursor FROM checkpoints WHERE turn = ? ORDER BY id"
    prompts = [prompt for prompt, point in store.rows(sql, author.turn) if point < author.point]
    return Cause(call[0][0], call[0][1], "\n\n".join(prompts))
