"""The witness's process: one for a workspace, so that it never competes with the screen.

Arguments: the root, the data folder, the store's folder, the socket's name and its descriptor.

A stopped call fails once nobody holds its filter's descriptor. So this stays for as long as any
process under a filter does, and a second process, the guard, lets all calls by if this one dies.
"""

import contextlib
import gc
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# ruff: noqa: E402 (on other systems the type checker must stop before these imports)
assert sys.platform == "linux"

from tui_agent.execution.witness import kernel
from tui_agent.execution.witness.ledger import Followed, Ledger
from tui_agent.execution.witness.writes import Writes
from tui_agent.workspace.evidence import Channel, Terms
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.system import own_module

_TICK_SECONDS = 0.02
_RESTING_TICK_SECONDS = 0.1  # while a job runs and opens nothing
_STREAM_GAP_MS = 5  # a wait that ends before the kernel's next tick costs a timer of its own
# In seconds: how long a file has lain, and how long a command may have to wait for its copying.
_KEEPING, _KEEPING_WHILE_BUSY = (_TICK_SECONDS, 0.002), (0.25, 0.0005)


class Listener:
    def __init__(
        self, workspace: Workspace, folder: Path, door: socket.socket, guard: Channel
    ) -> None:
        self._workspace, self._door, self._guard = workspace, door, guard
        self._ledger = Ledger(workspace.root, folder)
        self._writes = Writes(workspace, self._ledger, NOTICES)
        self._poll = select.poll()
        self._poll.register(door, select.POLLIN)
        self._lines: dict[int, Channel] = {}
        self._commands: dict[int, Followed] = {}  # by line
        # Sandboxed ones whose instance has died. They end with it, so all their writes were heard.
        self._orphans: list[Followed] = []
        self._filters: dict[int, Followed] = {}
        self._set_ups: dict[int, int] = {}  # by line, the filter of a sandbox with no command yet
        self._budgets = b""

    def serve(self) -> None:
        self._admit()
        self._serve(lambda: False)
        if self._orphans or self._ledger.holds_only_copies:  # nobody else is left to record them
            folders = map(str, (self._workspace.root, self._workspace.data_folder))
            arguments = (*folders, self._budgets.decode())
            with subprocess.Popen(own_module("history.observe.scan_process", *arguments)) as scan:
                self._serve(lambda: scan.poll() is None)

    def _serve(self, is_awaited: Callable[[], bool]) -> None:
        tick_at = heard_at = time.monotonic()
        events = self._ledger.events.fileno()
        is_woken_by_events = False  # not amid a stream of calls, each of which reads them anyway
        while self._lines or self._filters or is_awaited():
            wait: float | None = _STREAM_GAP_MS
            if self._ledger.is_settled and not (self._filters or is_awaited()):
                wait = None
            elif is_woken_by_events:
                wait = max(0, tick_at - time.monotonic()) * 1000
            ready = self._poll.poll(wait)
            if not ready and not is_woken_by_events:
                self._poll.register(events, select.POLLIN)
                is_woken_by_events = True
            for descriptor, event in ready:
                if command := self._filters.get(descriptor):
                    self._hear(descriptor, command, event)
                    heard_at = time.monotonic()
                    if is_woken_by_events:
                        self._poll.unregister(events)
                        is_woken_by_events = False
                elif descriptor in self._set_ups.values():
                    self._hear_set_up(descriptor, event)
                elif descriptor == events:
                    self._ledger.hear()
                elif descriptor in self._lines:
                    self._talk(descriptor)
                    break  # the other numbers may stand for something else by now
                elif descriptor == self._door.fileno():
                    self._admit()
            if (now := time.monotonic()) >= tick_at:
                tick_at = self._tick(quiet=now - heard_at)

    def _tick(self, quiet: float) -> float:
        """Returns when the next is due."""
        self._writes.forget_places()  # anyone may have moved one
        is_busy = quiet < _TICK_SECONDS / 2
        is_behind = self._ledger.settle(*(_KEEPING_WHILE_BUSY if is_busy else _KEEPING))
        pause = _TICK_SECONDS if quiet < 1 else _RESTING_TICK_SECONDS
        return time.monotonic() + (0 if is_behind and not is_busy else pause)

    def _hear(self, descriptor: int, command: Followed, event: int) -> None:
        if not event & select.POLLIN:
            self._drop_filter(descriptor)
        elif notice := NOTICES.receive(descriptor):
            error = 0 if command.is_released else self._writes.hear(command, notice)
            NOTICES.answer(descriptor, error)

    def _hear_set_up(self, descriptor: int, event: int) -> None:
        if not event & select.POLLIN:
            self._end_set_up(next(line for line, at in self._set_ups.items() if at == descriptor))
        elif notice := NOTICES.receive(descriptor):
            NOTICES.answer(descriptor, self._writes.hear_set_up(notice))

    def _end_set_up(self, line: int) -> None:
        if (descriptor := self._set_ups.pop(line, None)) is not None:
            self._poll.unregister(descriptor)
            os.close(descriptor)

    def _drop_filter(self, descriptor: int) -> None:
        command = self._filters.pop(descriptor)
        command.is_running = command in self._filters.values()
        self._poll.unregister(descriptor)
        os.close(descriptor)

    def _admit(self) -> None:
        line = Channel(self._door.accept()[0])
        self._lines[line.socket.fileno()] = line
        self._poll.register(line.socket, select.POLLIN)
        with contextlib.suppress(OSError):
            line.send(os.getpid())

    def _talk(self, descriptor: int) -> None:
        line = self._lines[descriptor]
        try:
            request, descriptors = line.receive()
            answer = self._answer(descriptor, request, descriptors)
            line.send(answer, [self._ledger.spool.fileno()] if request[0] == "report" else [])
        except OSError:
            self._poll.unregister(descriptor)
            self._lines.pop(descriptor).close()
            self._end_set_up(descriptor)
            if command := self._commands.pop(descriptor, None):
                if command.confined and not command.is_released:
                    command.is_running = command in self._filters.values()
                    self._orphans.append(command)
                else:
                    command.is_released = True
                if not self._commands:
                    self._ledger.rest()

    def _answer(self, line: int, request: Any, descriptors: list[int]) -> Any:
        match request:
            case "follow", terms, confined:
                self._commands[line] = Followed(Terms(*terms), confined)
                self._budgets = self._commands[line].terms.budgets
                self._writes.forget_coverage()
            case ("filter",):
                (descriptor,) = descriptors
                self._filters[descriptor] = self._commands[line]
                self._commands[line].is_running = True
                self._poll.register(descriptor, select.POLLIN)
                with contextlib.suppress(OSError):
                    self._guard.send(None, descriptors)
            case ("set up",):  # the guard gets none, as a later witness may have its command
                (self._set_ups[line],) = descriptors
                self._poll.register(self._set_ups[line], select.POLLIN)
            case ("is set up",):
                self._end_set_up(line)
            case ("has begun",):
                return not self._commands[line].is_starting
            case ("release",):
                self._commands[line].is_released = True
            case ("refused",):
                return list(dict.fromkeys(self._commands[line].refused))
            case ("report",):
                return self._report()
            case "accounts", paths:
                commands = [*self._commands.values(), *self._orphans]
                return (
                    self._ledger.accounts(paths),
                    {each.terms.call for each in commands if each.is_vouched_for},
                    {inode: each.terms.call for each in commands for inode in each.hard_links},
                    {each.terms.call for each in self._orphans if not each.is_running},
                )
            case "forget", looked_at:
                self._ledger.forget(looked_at)
        return None

    def _report(self) -> tuple[Any, ...]:
        for descriptor, event in self._poll.poll(0):
            if descriptor in self._filters and not event & select.POLLIN:
                self._drop_filter(descriptor)
        calls = {command.terms.call: command for command in self._commands.values()}
        brought_in = [
            (call, source, path)
            for call, command in calls.items()
            for source, path in self._writes.brought_in(command).items()
        ]
        return (
            *self._ledger.report(),
            {call for call, command in calls.items() if command.is_running},
            brought_in,
            self._budgets,
        )


def stand_guard(listener: Channel) -> None:
    poll = select.poll()
    poll.register(listener.socket, select.POLLIN)
    filters: set[int] = set()
    is_relieved = False
    while filters or not is_relieved:
        for descriptor, event in poll.poll():
            if descriptor not in filters:
                try:
                    (new,) = listener.receive()[1]
                except OSError:
                    is_relieved = True
                    poll.unregister(descriptor)
                    for each in filters:
                        NOTICES.answer(each)  # the one that it died with
                        poll.modify(each, select.POLLIN)
                else:
                    filters.add(new)
                    poll.register(new, 0)
            elif not event & select.POLLIN:
                filters.remove(descriptor)
                poll.unregister(descriptor)
                os.close(descriptor)
            elif NOTICES.receive(descriptor):
                NOTICES.answer(descriptor)


NOTICES = kernel.Notices()


def main(root: str, data_folder: str, folder: str, name: str, descriptor: str) -> None:
    # SIGIO comes when someone opens a file while we ask whether it is open.
    for each in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGIO):
        signal.signal(each, signal.SIG_IGN)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.disable()  # its pauses would be the command's, and nothing here forms a cycle for long
    door = socket.socket(fileno=int(descriptor))
    to_guard, to_listener = socket.socketpair()
    if os.fork():  # whoever started us waits for this, and is left with no child
        os._exit(0)
    if not os.fork():
        door.close()
        to_guard.close()
        stand_guard(Channel(to_listener))
        os._exit(0)
    to_listener.close()
    workspace = Workspace(root, data=Path(data_folder))
    Listener(workspace, Path(folder), door, Channel(to_guard)).serve()
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(folder, name))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
