"""Why a file stays as it is unless the user picks it, and what to mind once it is back."""

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tui_agent.history.log import baseline
from tui_agent.history.log.records import FileEffect, Origin, ToolCallRecord
from tui_agent.history.log.words import headline
from tui_agent.history.observe.consumed import command_of
from tui_agent.history.store.database import Store
from tui_agent.history.undo.plan import PlannedFile, listed
from tui_agent.text.versions import Kind
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.evidence import Evidence
from tui_agent.workspace.paths import ancestors
from tui_agent.workspace.system import writers, writers_of_deleted

MAY_BE_YOURS = "it may be your own change"
REVERTED = "you reverted an earlier turn's change to it"
# SQLite's write-ahead log, and its rollback journal.
_JOURNAL_STARTS = (b"\x37\x7f\x06", b"\xd9\xd5\x05")


def held_open(store: Store, files: Sequence[PlannedFile]) -> dict[str, str]:
    """Such a program would go on writing to a file that no longer has a name."""
    disk = Disk(store.workspace.root)
    paths = {
        disk.absolute(file.path): file.path for file in files if file.current.kind is Kind.FILE
    }
    return {paths[at]: f"{who} has it open for writing" for at, who in writers(list(paths)).items()}


def parted_from_journal(store: Store, files: Sequence[PlannedFile]) -> dict[str, str]:
    """A SQLite database and its journal are one: either is corrupt beside another's version."""
    disk, planned = Disk(store.workspace.root), {file.path: file for file in files}
    reasons: dict[str, str] = {}
    for path, file in planned.items():
        for journal in (f"{path}-wal", f"{path}-journal") if file.current.hash else ():
            own = planned.get(journal)
            if own and not (own.conflict or file.conflict):
                continue
            if own or _is_live_journal(disk, journal):
                names = planned.keys() & {path, journal, f"{path}-shm"}
                reason = f"{path} has been written since, and only makes sense with {journal}"
                reasons |= dict.fromkeys(names, reason)
    return reasons


def _is_live_journal(disk: Disk, path: str) -> bool:
    with contextlib.suppress(OSError):
        if (status := disk.status(path)) and stat.S_ISREG(status.st_mode):
            with open(disk.absolute(path), "rb") as file:
                return file.read(3) in _JOURNAL_STARTS
    return False


def still_running(store: Store, calls: Sequence[ToolCallRecord]) -> list[str]:
    with Evidence(store.folder, store.workspace.root) as evidence:
        if baseline.open_commands(store):
            evidence.refresh()
    return [
        f"The job `{headline(call.summary, 60)}` is still running, and may write again."
        for call in calls
        if call.id in evidence.report.running
    ]


def to_restart(store: Store, files: Sequence[PlannedFile]) -> list[str]:
    """A line for each program that still has a file which a command deleted or replaced."""
    disk = Disk(store.workspace.root)
    paths = {
        disk.absolute(file.path): file.path
        for file in files
        if file.wanted.kind is Kind.FILE and file.origin is not Origin.TOOL
    }
    held = defaultdict(list)
    for at, who in writers_of_deleted(paths).items():
        held[who].append(paths[at])
    return [
        f"{who} still writes to the deleted {listed(names)}. Restart it to use what came back."
        for who, names in held.items()
    ]


def parted_from_writers(store: Store, files: Sequence[PlannedFile]) -> list[str]:
    """For files that were picked though a program has them open."""
    held = defaultdict(list)
    for path, reason in held_open(store, files).items():
        held[reason].append(path)
    return [
        f"{listed(names)}: {reason}. Restart it, or what it writes next is lost."
        for reason, names in held.items()
    ]


def only_copies(store: Store, calls: Sequence[ToolCallRecord]) -> dict[str, str]:
    """Paths that these calls made from something that is gone and was not stored."""
    if not calls:
        return {}
    sql = """SELECT call, turn, path, became FROM consumed JOIN calls ON id = call
        WHERE call >= ? ORDER BY call"""
    consumed = [
        (call, turn, os.fsdecode(path), os.fsdecode(became))
        for call, turn, path, became in store.rows(sql, min(call.id for call in calls))
    ]
    sources: dict[str, str] = {}
    for call in calls if consumed else ():
        written = [e for e in call.file_effects if e.after.hash not in (None, e.before.hash)]
        if not written or written[0].origin is Origin.TOOL:
            continue
        sources |= dict(_passed_on(call, written, sources))
        command = command_of(call.arguments)
        moved = {became: path for by, _, path, became in consumed if by == call.id and became}
        for effect in written if moved else ():
            if top := next(
                (at for at in (effect.path, *ancestors(effect.path)) if at in moved), ""
            ):
                sources[effect.path] = moved[top]
        # A copy is often made by one command, and its source removed by a later one.
        gone = (
            (by, source)
            for by, turn, source, became in consumed
            if by >= call.id and not became
            if turn == call.turn_id or os.path.basename(source) in command
        )
        if first := next(gone, None):
            made = [e for e in written if first[0] == call.id or e.before.kind is Kind.ABSENT]
            sources |= {effect.path: first[1] for effect in made}
    return {
        path: "it may be the only copy" + ("" if source == path else f" of {source}")
        for path, source in sources.items()
    }


def _passed_on(
    call: ToolCallRecord, written: Sequence[FileEffect], sources: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """An only copy that a call removes lives on in what it was moved to, or turned into."""
    removed = {e.before.hash: e.path for e in call.file_effects if e.after.kind is Kind.ABSENT}
    copies = {version: sources[path] for version, path in removed.items() if path in sources}
    arrived = {effect.after.hash for effect in written}
    vanished = next((source for version, source in copies.items() if version not in arrived), "")
    for effect in written:
        if source := copies.get(effect.after.hash, vanished):
            yield effect.path, source
