"""Whose change it is: each difference from the baseline goes on the record under its author."""

import os
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tui_agent.history.log import baseline, journal
from tui_agent.history.log.baseline import NOTHING, Entry
from tui_agent.history.log.records import OperationKind, Origin, Uncovered
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.text.versions import ABSENT, FileState, Kind, digest
from tui_agent.workspace import coverage, system
from tui_agent.workspace.coverage import Survey
from tui_agent.workspace.disk import changed_before, signature
from tui_agent.workspace.evidence import SOMEONE_ELSE, Account, Evidence, Version
from tui_agent.workspace.paths import ancestors, parent
from tui_agent.workspace.replace import Change

_MOVED_IN = "moved here from a place that is not covered"
_NOTES_OF_A_KIND = 5
_EDITING_SECONDS = 15 * 60
_EDITED_AT_ONCE = 20  # more files than this were pulled or generated, not typed in


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    old: Entry
    new: Entry
    status: os.stat_result | None = None
    # Only a change of coverage, which is never a create or a delete.
    is_hidden: bool = False
    touched_inside: bool = False


class Footprint(Protocol):
    """What a command's words tell of its changes."""

    @property
    def may_move_git(self) -> bool: ...

    def may_hold(self, path: str, *, is_the_agents: bool) -> bool: ...


class _Author(NamedTuple):
    origin: Origin
    call: int | None = None


_USER = _Author(Origin.USER)
_NOBODY = _Author(Origin.UNCOVERED)


class Blame:
    """Show it what left a path before what arrived at a new one, so that it can tell moves."""

    def __init__(
        self,
        store: Store,
        evidence: Evidence,
        finishing: int | None = None,
        *,
        knows: bool = True,
        footprints: Mapping[int, Footprint] | None = None,
    ) -> None:
        """`knows` is false if commands have run that nobody observed. `footprints` are by call."""
        self._footprints = footprints or {}
        self.by_user: list[str] = []
        self.arrivals: dict[str, str] = {}  # changed paths that exist, by `identity`
        self._store, self._evidence, self._finishing = store, evidence, finishing
        self._by_default = _USER if knows else _NOBODY
        self._since: dict[int, int] = {}  # of each open call
        self._departed_hashes: set[str | None] | None = None
        self._departed_unstored: set[str] = set()
        # Each with the call that made it, or that took it into or out of coverage.
        self._new_folders: dict[str, int] = {}
        self._marked_folders: dict[str, int] = {}
        self._notes = Counter[tuple[int, str]]()

    def log(self, differences: Iterable[Difference], accounts: Mapping[str, Account]) -> None:
        """Call inside the write that changes the baseline, with accounts that are fresh."""
        calls = baseline.open_commands(self._store)
        self._since = {call: since for call, since, _ in calls}
        suspect = self._suspect(calls)
        # A path has one effect in an operation, so each change of hands takes another round.
        rounds = defaultdict[tuple[int, _Author], list[Change]](list)
        notes = defaultdict[int, list[Uncovered]](list)
        for difference in differences:
            for number, (writer, leg) in enumerate(self._legs(difference, accounts)):
                author = self._author(writer, suspect, leg)
                if leg.is_hidden or not _differs(leg):
                    author = _Author(Origin.UNCOVERED, author.call)
                elif author.call is not None:
                    lost = self._why_lost(leg, author.call)
                    if lost == _MOVED_IN and self._is_unlike(author, leg):
                        lost = None  # it was saved as the command was being started
                    if note := self._note(leg, author.call, lost):
                        notes[author.call].append(note)
                    if lost or leg.old.state == leg.new.state:  # only its coverage changed
                        author = _Author(Origin.UNCOVERED, author.call)
                elif author is _USER and not (
                    leg.old.is_skipped_folder or leg.new.is_skipped_folder
                ):
                    self.by_user.append(leg.path)
                is_calls = author.call and author.origin is not Origin.UNCOVERED
                after = leg.new.state if is_calls else leg.new.logged
                if leg.old.logged != after:
                    rounds[number, author].append(Change(leg.path, leg.old.logged, after))
        for call, uncovered in notes.items():
            journal.note_uncovered(self._store, call, uncovered)
        for number, author in sorted(rounds, key=lambda key: (key[0], bool(key[1].call))):
            self._append(rounds[number, author], author)

    def _append(self, changes: Sequence[Change], author: _Author) -> None:
        if author.origin in (Origin.USER, Origin.UNCOVERED):
            baseline.log_outside(self._store, changes, *author)
        else:
            journal.append_operation(
                self._store,
                OperationKind.COMMAND,
                changes,
                author.origin,
                call=author.call,
                content=lambda content_hash: blobs.get(self._store, content_hash),
            )

    def note_brought_in(self) -> None:
        open_calls = {call for call, _, _ in baseline.open_commands(self._store)}
        for call, source, path in self._evidence.report.brought_in:
            if call in open_calls:
                note = Uncovered(source, "moved into the workspace, and not stored", path)
                journal.note_uncovered(self._store, call, [note])

    # Who

    def _suspect(self, calls: Sequence[tuple[int, int, str | None]]) -> _Author:
        """Who is taken to have made the changes that no witness accounts for."""
        unseen = {call: owner for call, _, owner in calls if call not in self._evidence.vouched}
        if not unseen:
            return self._by_default
        call = self._finishing if self._finishing in unseen else max(unseen)
        assert call is not None
        certain = len(unseen) == 1 and self._store.is_alive(unseen[call])
        return _Author(Origin.OBSERVED if certain else Origin.UNATTRIBUTED, call)

    def _author(self, writer: int, suspect: _Author, leg: Difference) -> _Author:
        if abs(writer) in self._since:
            return _Author(Origin.WITNESSED if writer > 0 else Origin.UNATTRIBUTED, abs(writer))
        if suspect.origin is Origin.OBSERVED and (
            self._is_in_use(leg) or self._is_unlike(suspect, leg)
        ):
            return _Author(Origin.UNATTRIBUTED, suspect.call)
        return suspect

    def _is_unlike(self, suspect: _Author, leg: Difference) -> bool:
        """Whether that command would hardly have made this change."""
        is_skipped = leg.old.is_skipped_folder or leg.new.is_skipped_folder
        is_exempt = is_skipped or suspect.origin is Origin.WITNESSED
        if is_exempt or not (footprint := self._footprints.get(suspect.call or 0)):
            return False
        sql = """SELECT call FROM effects JOIN operations o ON o.id = operation
            WHERE path = ? ORDER BY operation DESC LIMIT 1"""
        is_the_agents = self._store.value(sql, os.fsencode(leg.path)) is not None
        return not footprint.may_hold(leg.path, is_the_agents=is_the_agents)

    def _is_in_use(self, leg: Difference) -> bool:
        """Whether the user has been editing it, or a program that is still running writes it."""
        if leg.new.state.kind is not Kind.FILE or leg.old.state.kind is not Kind.FILE:
            return False
        absolute = os.path.join(self._store.workspace.root, leg.path)
        folder, name = os.path.split(absolute)
        open_in_an_editor = (os.path.join(folder, each) for each in (f".{name}.swp", f".#{name}"))
        if any(map(os.path.lexists, open_in_an_editor)) or system.writers([absolute]):
            return True
        if (leg.old.state.modified_ns or 0) / 1e9 < time.time() - _EDITING_SECONDS:
            return False
        sql = """SELECT origin = 'user' AND NOT EXISTS (SELECT 1 FROM effects beside
                WHERE beside.operation = effects.operation LIMIT 1 OFFSET ?)
            FROM effects WHERE path = ? ORDER BY operation DESC LIMIT 1"""
        return bool(self._store.value(sql, _EDITED_AT_ONCE, os.fsencode(leg.path)))

    def _legs(
        self, whole: Difference, accounts: Mapping[str, Account]
    ) -> Iterator[tuple[int, Difference]]:
        """The difference, cut wherever the path changed hands."""
        account = accounts.get(whole.path)
        if account is None:
            yield self._indirect_writer(whole), whole
            return
        writers = [version.author for version in account.versions] + [account.author]
        is_skipped = whole.old.is_skipped_folder or whole.new.is_skipped_folder
        if whole.is_hidden or is_skipped or coverage.is_version_control(whole.path):
            writer = next(filter(None, reversed(writers)), SOMEONE_ELSE)
            if whole.path.endswith(coverage.REGENERATED_MARKERS):
                self._marked_folders[parent(whole.path)] = writer
            yield writer, whole
            return
        stops: list[tuple[int, Entry]] = []
        old, unknown = whole.old, None
        for writer, version in zip(writers, [*account.versions, None], strict=True):
            new = self._entry(version, old, whole) if version else whole.new
            if unknown is not None and unknown != writer:
                writer = -abs(unknown or writer)
            unknown = writer if new is None else None
            if new is not None and new is not old:
                is_kept = whole.old.uncovered and old.signature == whole.old.signature
                if stops and stops[-1][0] == writer and not is_kept:
                    stops.pop()
                stops.append((writer, old := new))
        old = whole.old
        for writer, new in stops:
            is_same_file = old.signature == new.signature and old.signature is not None
            status = whole.status if new is whole.new else None
            yield writer, Difference(whole.path, old, new, status, is_same_file)
            old = new

    def _indirect_writer(self, whole: Difference) -> int:
        """Of a path that no command named, and that one may have changed all the same."""
        if whole.status is None or whole.path in self._marked_folders:
            return self._marked_folders.get(whole.path, SOMEONE_ELSE)
        if whole.old is not NOTHING:  # a write shows under every name of a file
            return self._evidence.hard_links.get(whole.status.st_ino, SOMEONE_ELSE)
        call = self._new_folders.get(parent(whole.path), SOMEONE_ELSE)
        came_with_it = changed_before(whole.status, self._since.get(call, 0))
        return call if came_with_it else SOMEONE_ELSE

    def _entry(self, version: Version, old: Entry, whole: Difference) -> Entry | None:
        """None if its bytes are not known."""
        mode = stat.S_IMODE(version.mode)
        if not version.mode:
            return NOTHING
        if stat.S_ISDIR(version.mode):
            state = FileState(Kind.FOLDER, None, mode)
            return next((e for e in (old, whole.new) if e.state == state), Entry(state))
        if (data := self._evidence.content(version)) is not None:
            state = FileState(Kind.SYMLINK, digest(data))
            if stat.S_ISREG(version.mode):
                modified_ns = max(0, int(version.signature.split(":")[1]))
                details = (version.hard_linked, modified_ns, version.attributes)
                state = FileState(Kind.FILE, state.hash, mode, *details)
            if same := next((e for e in (old, whole.new) if e.state == state), None):
                return same
            blobs.put(self._store, data)
            return Entry(state, len(data), version.signature)
        is_there = old.state.kind in (Kind.FILE, Kind.SYMLINK)
        if is_there and old.signature == version.signature:
            return old
        if version.signature == signature(whole.status):
            return whole.new
        # The witness keeps every small file that has changed since the baseline's look.
        if is_there and old is whole.old and not (old.signature or version.author):
            return old
        if version.is_unstored:
            state = FileState(Kind.FILE, None, mode)
            return Entry(state, 0, version.signature, "beyond the size budgets")
        return None

    # What cannot be taken back

    def _why_lost(self, leg: Difference, call: int) -> str | None:
        """Why taking this change back would be wrong, if it would."""
        old, new, status = leg.old, leg.new, leg.status
        if self._departed_hashes is None:
            self._departed_hashes = set(baseline.departed_hashes(self._store))
        if old.uncovered:
            self._departed_unstored.add(identity(old.signature))
            return old.uncovered
        self._departed_hashes.add(old.state.hash)
        if old is not NOTHING:
            return None
        if new.uncovered or new.state.kind is Kind.FOLDER:
            self._new_folders[leg.path] = call
            return new.uncovered
        # Deleting what was only moved here would not put it back where it came from.
        if status and (
            (
                changed_before(status, self._since[call])
                and new.state.hash not in self._departed_hashes
            )
            or identity(signature(status)) in self._departed_unstored
        ):
            return _MOVED_IN
        return None

    def _note(self, leg: Difference, call: int, lost: str | None) -> Uncovered | None:
        """A line for the user, where they would miss something."""
        path, old, new = leg.path, leg.old, leg.new
        reason = lost or new.uncovered
        if not reason or all(e is NOTHING or e.uncovered == coverage.CACHE for e in (old, new)):
            return None
        moved_to = self.arrivals.get(identity(old.signature)) if old.uncovered else None
        if reason == coverage.OWNED_BY_VERSION_CONTROL:
            return None if moved_to or old is NOTHING else Uncovered(path, reason)
        became = None
        if old.uncovered and old.state.kind is Kind.FILE and _is_used_up(leg):
            became = moved_to if moved_to and moved_to != path else ""
        if reason == _MOVED_IN:
            while parent(path) in self._new_folders:
                path = parent(path)
            if path != leg.path:
                return Uncovered(path, reason)
        self._notes[call, reason] += 1
        if self._notes[call, reason] > _NOTES_OF_A_KIND and "/" in path:
            top = path.partition("/")[0]
            return Uncovered(top, f"more files in it, {reason}", None if became is None else "")
        return Uncovered(path, reason, became)


def identity(known_by: str | None) -> str:
    """The part of a signature that a rename keeps."""
    return (known_by or "").rpartition(":")[0]


def _is_used_up(leg: Difference) -> bool:
    """Whether bytes that we do not hold may be gone. A log that has grown has lost none."""
    size, _, inode, _ = (leg.old.signature or "0:::").split(":")
    now = leg.status
    has_grown = now is not None and str(now.st_ino) == inode and now.st_size > int(size)
    is_intact = identity(signature(now)) == identity(leg.old.signature)
    return int(size) > 0 and not (has_grown or is_intact)


def _differs(leg: Difference) -> bool:
    old, new = leg.old, leg.new
    if not (old.uncovered or new.uncovered):
        return old.state != new.state
    if old.state.kind is not new.state.kind:
        return True
    if coverage.OWNED_BY_VERSION_CONTROL in (old.uncovered, new.uncovered):
        return False
    return (new.state.kind is Kind.FOLDER and leg.touched_inside) or old.signature != new.signature


def follow(store: Store, changes: Sequence[Change], sizes: Mapping[str | None, int]) -> None:
    """Take in our own write, so that no command is blamed for it. Call before logging it."""
    entries = {each.path: Entry(each.after, sizes.get(each.after.hash, 0)) for each in changes}
    above = {folder for path in entries for folder in ancestors(path)}
    folders = {folder: baseline.entry(store, folder) for folder in above}
    # What the write replaced may be the user's work or a running command's, not yet seen.
    missed = []
    for path, state in _unseen_folders(store, folders, entries.keys()):
        missed.append(Difference(path, folders[path], Entry(state)))
        entries[path] = Entry(state)
    for change in changes:
        was = baseline.entry(store, change.path)
        hidden = was.uncovered or any(folders[at].uncovered for at in ancestors(change.path))
        found = NOTHING if change.before == ABSENT else Entry(change.before)
        found = was if was.logged == change.before else found
        missed.append(Difference(change.path, was, found, is_hidden=bool(hidden)))
    with Evidence(store.folder, store.workspace.root) as evidence:
        accounts = {}
        if baseline.open_commands(store):
            evidence.refresh()
            accounts = evidence.accounts(list(entries))
        news = [each for each in missed if each.old is not each.new or each.path in accounts]
        if news:
            Blame(store, evidence).log(news, accounts)
        baseline.save(store, entries)
        evidence.forget(dict.fromkeys(accounts, evidence.report.moment))


def _unseen_folders(
    store: Store, known: Mapping[str, Entry], written: Container[str]
) -> Iterator[tuple[str, FileState]]:
    """The covered folders among `known` that have been made since the last scan."""
    unseen = [
        p for p, was in known.items() if was.state.kind is not Kind.FOLDER and p not in written
    ]
    if not unseen:
        return
    survey = Survey(store.workspace)
    closed = {path for path, was in known.items() if was.is_skipped_folder}
    for path in sorted(unseen):
        found = survey.disk.read(path, -1)
        if found.status is None or survey.why_skipped(path, found.status):
            closed.add(path)
        elif found.state.kind is Kind.FOLDER and closed.isdisjoint(ancestors(path)):
            yield path, found.state
