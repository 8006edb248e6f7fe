"""One file under review: its hunks, the author of each changed line, and taking lines back."""

import contextlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    NOBODY,
    YOU,
    Author,
    FileEffect,
    Line,
    Lineage,
    Plan,
    Role,
    Store,
    UndoManager,
    cause_of,
    headline,
    journal,
    partners,
    timeline,
)
from tui_agent.printable import counted, printable_line
from tui_agent.session.scopes import Scope
from tui_agent.session.take_back import TakeBack
from tui_agent.text.decoding import decode, is_binary, mark_of
from tui_agent.text.diff import Hunk, diff_lines, lines_after_mark
from tui_agent.text.merge import share_an_encoding
from tui_agent.text.reformat import means_the_same, split_by_meaning
from tui_agent.text.versions import ABSENT, FileDiff, Kind, digest
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import parent


class Refusal(TuiAgentError):
    """Why a key does nothing here."""


@dataclass(frozen=True, slots=True)
class Lines:
    """Some changed lines of a diff, by their places on each side."""

    removed: frozenset[int] = frozenset()
    added: frozenset[int] = frozenset()

    @classmethod
    def of(cls, hunks: Collection[Hunk]) -> "Lines":
        return cls(
            frozenset(at for hunk in hunks for at in range(hunk.old_start, hunk.old_end)),
            frozenset(at for hunk in hunks for at in range(hunk.new_start, hunk.new_end)),
        )

    def __len__(self) -> int:
        return len(self.removed) + len(self.added)

    def __or__(self, other: "Lines") -> "Lines":
        return Lines(self.removed | other.removed, self.added | other.added)

    def __sub__(self, other: "Lines") -> "Lines":
        return Lines(self.removed - other.removed, self.added - other.added)


@dataclass(frozen=True, slots=True)
class _Sides:
    """Both versions as their lines, and who is behind each line that only one of them has."""

    old: list[Line]
    new: list[Line]
    behind: dict[Line, Author]
    between: list[Author]  # of every change to the path from one side to the other
    since: int  # the point of the old side
    has_users: bool


class ReviewedFile:
    """It reads the store and compares texts, so keep it off the event loop."""

    def __init__(self, store: Store, scope: Scope, index: int, *, hides_reformatting: bool) -> None:
        self._store, self._scope = store, scope
        self.diff = scope.diffs[index]
        if self.diff.path in scope.taken_back and self._is_text:
            self._leave_out_reverted()
        self.all_hunks = self.hunks = diff_lines(*self._texts) if self._is_text else []
        self.reformatting: list[Hunk] = []
        if hides_reformatting and self.hunks and self.diff.old and self.diff.new:
            old, new = _decoded_lines(self.diff.old), _decoded_lines(self.diff.new)
            self.hunks, self.reformatting = split_by_meaning(self.diff.path, old, new, self.hunks)
            self.all_hunks = sorted(self.hunks + self.reformatting, key=_place)

    @property
    def _is_text(self) -> bool:
        diff = self.diff
        is_file = {diff.before.kind, diff.after.kind} <= {Kind.FILE, Kind.ABSENT}
        return is_file and not (diff.problem or is_binary(diff.old) or is_binary(diff.new))

    @property
    def _texts(self) -> tuple[list[bytes], list[bytes]]:
        return lines_after_mark(self.diff.old), lines_after_mark(self.diff.new)

    @cached_property
    def _hashes(self) -> list[str | None]:
        """As the history would name each side."""
        sides = (self.diff.before, self.diff.old), (self.diff.after, self.diff.new)
        return [state.hash and digest(data) for state, data in sides]

    @cached_property
    def _lineage(self) -> Lineage:
        return Lineage(self._store, self.diff.path, self._hashes)

    @cached_property
    def _sides(self) -> _Sides:
        scope, diff, lineage = self._scope, self.diff, self._lineage
        last = None if scope.end is None else max(scope.start or 0, scope.end)
        lineage.replay(last)
        if not (found := lineage.version(self._hashes[1], scope.end)):
            lineage.go_on_to(diff.new, YOU if lineage.authors else NOBODY)
        new = found[1] if found else lineage.lines[:]
        since, old = lineage.version(self._hashes[0], scope.start) or (0, lineage.matched(diff.old))
        if diff.renamed_from:
            since = min(since, scope.start or 0)
        between = [a for a in lineage.authors if since < a.point <= (last or a.point)]
        has_users = any(author.role is Role.USER for author in between) or not found
        behind = {}
        for line in set(new).difference(old):
            came_back = line.restored_by if line.author.point <= since else None
            behind[line] = line.author if scope.fork is not None else came_back or line.author
        for line in set(old).difference(new):
            remover = line.removed_in.author if line.removed_in else NOBODY
            remover = (has_users and line.rewritten_by_user()) or remover
            is_attempt = scope.fork is not None and remover.role is not Role.USER
            behind[line] = line.author if is_attempt else remover
        return _Sides(old, new, behind, between, since, has_users)

    def _leave_out_reverted(self) -> None:
        """A past turn is shown without those of its lines that have since been taken back."""
        sides, diff = self._sides, self.diff
        self._lineage.replay()
        restored = (at for at, line in enumerate(sides.old) if not line.removed_in)
        dropped = (
            at
            for at, line in enumerate(sides.new)
            if line.removed_in and line.removed_in.author.role is Role.TAKE_BACK
        )
        hunks = diff_lines(sides.old, sides.new)
        lines = list(_rebuilt(sides, hunks, Lines(frozenset(restored), frozenset(dropped))))
        if (data := self._joined(lines)) != diff.new:
            like = diff.before if diff.after == ABSENT else diff.after
            after = diff.before if data == diff.old else replace(like, hash=digest(data))
            self.diff, self._sides = replace(diff, after=after, new=data), replace(sides, new=lines)

    @cached_property
    def authors(self) -> tuple[Mapping[int, Author], Mapping[int, Author]]:
        """Who is behind each removed line, and each added one."""
        if not self.all_hunks:
            return {}, {}
        sides, changed = self._sides, Lines.of(self.all_hunks)
        return (
            _attributed(sides.old, changed.removed, sides.behind),
            _attributed(sides.new, changed.added, sides.behind),
        )

    @property
    def writers(self) -> list[Author]:
        """Of the changes to the file as a whole."""
        return self._sides.between

    def _is_kept(self, author: Author) -> bool:
        """Only what surely is not the user's is taken back."""
        if (fork := self._scope.fork) is not None:
            return author.role is Role.USER and (author is YOU or author.point > fork)
        return author.role in (Role.USER, Role.UNKNOWN)

    @cached_property
    def _kept(self) -> Lines:
        removed, added = (
            frozenset(at for at, author in side.items() if self._is_kept(author))
            for side in self.authors
        )
        return Lines(removed, added)

    def revertible(self, hunk: Hunk) -> int:
        """How many of its lines a revert would take back."""
        return len(Lines.of([hunk]) - self._kept)

    def with_partners(self, lines: Lines) -> Lines:
        """A reworded line is one change, though the diff shows it twice."""
        removed, added = set(lines.removed), set(lines.added)
        for hunk in self.all_hunks:
            olds, news = range(hunk.old_start, hunk.old_end), range(hunk.new_start, hunk.new_end)
            if lines.removed.isdisjoint(olds) != lines.added.isdisjoint(news):
                for old, new in _partners_in(self._sides, hunk).items():
                    if old in lines.removed or new in lines.added:
                        removed.add(old)
                        added.add(new)
        return Lines(frozenset(removed), frozenset(added))

    def with_only(self, lines: Lines) -> FileDiff:
        """The diff as if only these lines had changed."""
        if not (others := Lines.of(self.all_hunks) - lines):
            return self.diff
        data = self._joined(_rebuilt(self._mixable_sides(), self.all_hunks, others))
        like = self.diff.before if self.diff.after == ABSENT else self.diff.after
        return replace(self.diff, after=replace(like, hash=digest(data)), new=data)

    def _mixable_sides(self) -> _Sides:
        old, new = (side.removeprefix(b"\xef\xbb\xbf") for side in (self.diff.old, self.diff.new))
        if old and new and not share_an_encoding(old, new):
            raise Refusal("The file's encoding changed, so its versions cannot be mixed.")
        return self._sides

    def _joined(self, lines: Iterable[Line]) -> bytes:
        mark, texts = mark_of(self.diff.new or self.diff.old), [line.text for line in lines]
        feed, crlf = "\n".encode(mark.encoding), "\r\n".encode(mark.encoding)
        end = crlf if any(text.endswith(crlf) for text in texts[:2]) else feed
        ended = [text if text.endswith(feed) else text + end for text in texts[:-1]]
        return b"".join([mark.prefix, *ended, *texts[-1:]]) if texts else b""

    def reversal(self, lines: Lines | None = None) -> "Reversal":
        """Of some lines, or of the whole file. The user's own stay as they are."""
        diff, every = self.diff, Lines.of(self.all_hunks)
        if diff.problem or (diff.before == diff.after and not diff.renamed_from):
            raise Refusal(diff.problem or "Nothing is left to revert here.")
        effects = [a.effect for a in self.writers if a.role is Role.AGENT and a.effect]
        is_exact = self._scope.start is not None and self._scope.fork is None
        if lines is None and is_exact and effects and len(effects) == len(self.writers):
            return Reversal(effects=effects + self._companions(), wholly=True)
        if not every:
            is_mixed = self._scope.fork is None and self._sides.has_users
            if is_mixed or any(map(self._is_kept, self.writers or [NOBODY])):
                raise Refusal("This change is not the agent's alone, so it stays.")
            return Reversal(self._inverse(), effects if is_exact else [], wholly=is_exact)
        wanted = every if lines is None else lines
        if not (taken := wanted - self._kept):
            raise Refusal("These changes are not the agent's, so they stay.")
        is_whole, is_all = taken == every, taken == every - self._kept
        sides = self._sides if is_whole else self._mixable_sides()
        result = list(_rebuilt(sides, self.all_hunks, taken, self._kept, self._displaced))
        if lines is None and sides.has_users:
            self._return_users_lines(result)
        data = self._joined(result)
        state = diff.after
        if diff.after == ABSENT or (is_whole and not data and diff.before == ABSENT):
            state = diff.before
        if lines is None and diff.before != ABSENT and (is_whole or not sides.has_users):
            state = diff.before
        if is_whole and lines_after_mark(data) == lines_after_mark(diff.old):
            data = diff.old  # with its own byte-order mark
        if not (is_all and is_exact):
            removers, adders = self.authors
            authors = {*(removers[at] for at in taken.removed), *(adders[at] for at in taken.added)}
            effects = [a.effect for a in authors if a.effect and a.role is Role.AGENT]
        inverse = FileDiff(diff.path, diff.after, state, diff.new, data)
        wholly = is_all and is_exact and state.mode == diff.before.mode
        return Reversal([inverse], effects, wholly=wholly, kept=len(wanted) - len(taken))

    def _displaced(self, line: Line) -> list[Line]:
        """The user's wording that the agent replaced, of which the net diff shows nothing."""
        sides = self._sides
        if line.author.role is not Role.AGENT or not sides.has_users:
            return []
        found = [
            each
            for each in line.forerunners()
            if each.author.role is Role.USER and each.author.point > sides.since
        ]
        return [each for each in found if each.author is found[0].author and each not in sides.new]

    def _return_users_lines(self, result: list[Line]) -> None:
        """Those that the user wrote and the agent then deleted, which neither side has."""
        sides, present = self._sides, set(result)
        in_scope, above = set(sides.between), dict(zip(sides.new[1:], sides.new, strict=False))
        for line in self._lineage.removed():
            assert line.removed_in is not None
            remover = line.removed_in.author
            if (
                line.author.role is Role.USER
                and remover.role is Role.AGENT
                and {line.author, remover} <= in_scope
                and not (line in present or line.rewritten_by_user())
            ):
                anchor, passed = line.was_under, set[Line]()
                while anchor and anchor not in present and anchor not in passed:
                    passed.add(anchor)
                    anchor = above.get(anchor) or anchor.was_under
                result.insert(result.index(anchor) + 1 if anchor in present else 0, line)
                present.add(line)

    def _companions(self) -> list[FileEffect]:
        """What took a renamed file from its old path, and made the folders that hold it alone."""
        diff, scope, disk = self.diff, self._scope, Disk(self._store.workspace.root)
        paths = [diff.renamed_from] if diff.renamed_from else []
        if diff.renamed_from or diff.before == ABSENT:
            inner = diff.path
            while (folder := parent(inner)) and disk.is_folder(folder):
                if disk.children(folder) != [inner]:
                    break
                paths.append(inner := folder)
        span = scope.start or 0, scope.end or journal.last_operation(self._store)
        logged = (e for path in paths for e in timeline.authored_effects(self._store, path, *span))
        return [each.effect for each in logged if Author.of(each).role is Role.AGENT]

    def _inverse(self) -> list[FileDiff]:
        diff = self.diff
        if source := diff.renamed_from:
            gone = FileDiff(diff.path, diff.after, ABSENT, diff.new)
            return [gone, FileDiff(source, ABSENT, diff.before, new=diff.old)]
        return [FileDiff(diff.path, diff.after, diff.before, diff.new, diff.old)]


def _decoded_lines(data: bytes) -> list[str]:
    return [line + "\n" for line in decode(data).split("\n")]


def _place(hunk: Hunk) -> tuple[int, int]:
    return hunk.old_start, hunk.new_start


def _attributed(
    lines: Sequence[Line], changed: Collection[int], behind: Mapping[Line, Author]
) -> dict[int, Author]:
    """Among equal lines, a diff may show another as changed than the one that really did."""
    unshown = defaultdict(list)
    for at, line in enumerate(lines):
        if line in behind and at not in changed:
            unshown[line.text].append(behind[line])
    authors: dict[int, Author] = {}
    for at in sorted(changed):
        if lines[at] in behind or unshown[lines[at].text]:
            authors[at] = behind.get(lines[at]) or unshown[lines[at].text].pop(0)
    # The rest are on both sides, and seem to have moved because others did.
    latest = max(behind.values(), key=lambda a: (a.role is Role.USER, a.point), default=NOBODY)
    for at in sorted(set(changed) - authors.keys()):
        authors[at] = authors.get(at - 1) or authors.get(at + 1) or latest
    return authors


def _partners_in(sides: _Sides, hunk: Hunk) -> dict[int, int]:
    old, new = sides.old[hunk.old_start : hunk.old_end], sides.new[hunk.new_start : hunk.new_end]
    return {hunk.old_start + a: hunk.new_start + b for a, b in partners(old, new).items()}


def _rebuilt(
    sides: _Sides,
    hunks: Iterable[Hunk],
    back: Lines,
    kept: Lines = Lines(),
    displaced: Callable[[Line], list[Line]] = lambda line: [],
) -> Iterator[Line]:
    """The new side with the `back` lines as they were. Each returns where its rewording stood."""
    done = 0
    for hunk in hunks:
        news = range(hunk.new_start, hunk.new_end)
        yield from sides.new[done : news.start]
        done = news.stop
        olds = [at for at in range(hunk.old_start, hunk.old_end) if at in back.removed]
        rewordings = _partners_in(sides, hunk) if olds and not back.added.issuperset(news) else {}
        free = [*(at for at in news if at not in kept.added), news.stop]
        returning: defaultdict[int, list[Line]] = defaultdict(list)
        slot, paired = news.start, news.start - 1
        for at in range(hunk.old_start, hunk.old_end):
            paired = max(paired, rewordings.get(at, paired))
            slot = max(slot, paired if at in rewordings else free[bisect_right(free, paired)])
            returning[slot] += [sides.old[at]] * (at in back.removed)
        for at in range(news.start, news.stop + 1):
            yield from returning[at]
            if at in news:
                yield from displaced(sides.new[at]) if at in back.added else [sides.new[at]]
    yield from sides.new[done:]


@dataclass(frozen=True, slots=True)
class Reversal:
    """How one file goes back: by rewriting it, or else by taking `effects` out as they are."""

    diffs: Sequence[FileDiff] = ()
    effects: Sequence[FileEffect] = ()
    wholly: bool = False
    kept: int = 0  # lines that were asked for, and stay because they are not the agent's


def _take_back(title: str, reversals: Sequence[Reversal], *, seen: bool) -> TakeBack:
    diffs = [diff for each in reversals for diff in each.diffs]
    effects = [effect for each in reversals for effect in each.effects]

    def plan(manager: UndoManager) -> Plan:
        if not diffs:
            return manager.plan_revert_effects(title, effects)
        return manager.plan_rewrite(title, diffs, effects, wholly=all(r.wholly for r in reversals))

    return TakeBack(plan, seen=seen)


def revert_lines(scope: Scope, file: ReviewedFile, lines: Lines | None) -> TakeBack:
    reversal, name = file.reversal(lines), printable_line(file.diff.path)
    what = f"{counted(len(lines) - reversal.kept, 'changed line')} of {name}" if lines else name
    title = f"Revert {what}" if scope.fork is None else f"Take {what} from the other attempt"
    if reversal.kept:
        title += f", keeping {counted(reversal.kept, 'line')} that the agent did not change"
    return _take_back(title, [reversal], seen=True)


def revert_reformatting(store: Store, scope: Scope) -> TakeBack:
    reversals = []
    for index in range(len(scope.diffs)):
        file = ReviewedFile(store, scope, index, hides_reformatting=True)
        whole = [
            hunk for hunk in file.reformatting if file.revertible(hunk) == len(Lines.of([hunk]))
        ]
        with contextlib.suppress(Refusal):
            reversal = file.reversal(Lines.of(whole)) if whole else Reversal()
            # Part of a rewrapped statement may be the user's, and half of one is no statement.
            reversals += [
                reversal
                for diff in reversal.diffs
                if means_the_same(diff.path, _decoded_lines(diff.old), _decoded_lines(diff.new))
            ]
    if not reversals:
        raise Refusal("None of the agent's changes here only reformat.")
    title = f"Revert the reformatting of {counted(len(reversals), 'file')}"
    return _take_back(title, reversals, seen=False)


def is_users_alone(store: Store, change: FileDiff) -> bool:
    """Whether the user's saves are enough to lead from one side to the other."""
    reached, last = {change.before.hash}, change.before.hash
    for logged in timeline.authored_effects(store, change.path):
        last = logged.effect.after.hash
        if Author.of(logged).role is Role.USER and logged.effect.before.hash in reached:
            reached.add(last)
    return change.after.hash in reached or last in reached  # a save may not be on record yet


def described(store: Store, author: Author) -> tuple[str, str]:
    """Who that is, in a few words, and the whole prompt behind it."""
    if author.role is Role.AGENT:
        cause = cause_of(store, author)
        how = f"$ {headline(cause.summary, 32)}" if author.is_command else cause.tool
        return f"turn {author.turn} · {how}", cause.prompt
    if author.role is Role.TAKE_BACK:
        return timeline.title_of(store, author.point), ""
    return "you" if author.role is Role.USER else "not recorded", ""
