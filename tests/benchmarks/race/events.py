"""The events. Each returns samples by metric name; lower is always better."""

from __future__ import annotations

import contextlib
import json
import os
import random
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.benchmarks.race.contenders import CONTENDERS, SANDBOXED, SEARCH_PATH
from tests.benchmarks.race.fixtures import TARGET, markdown, repository, revision
from tests.benchmarks.race.model_server import ModelServer, Reply
from tests.benchmarks.race.terminal import GLYPHS, Terminal, tree_cpu, tree_pss_mib

Samples = Iterator[tuple[str, float]]
SMALL, LARGE = 200, 50_000


class DidNotFinish(Exception):
    pass


@dataclass(frozen=True)
class Lane:
    name: str
    scratch: Path
    patience: float  # the longest wait for any one thing, in seconds


class Session:
    """One launch of a contender with its own model server."""

    def __init__(self, lane: Lane, files: int = SMALL, sandboxed: bool = False) -> None:
        self.lane, self.contender = lane, (SANDBOXED if sandboxed else CONTENDERS)[lane.name]
        self.workspace = repository(lane.scratch, files)
        self.server = ModelServer(self.contender.is_conversation)
        self.glyphs = iter(GLYPHS)
        home = lane.scratch / f"home-{lane.name}"
        setup = self.contender.setup(self.server.url, home, self.workspace)
        for name, text in {"tmp/.keep": "", **setup.files}.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        env = {
            "PATH": SEARCH_PATH,
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "SHELL": shutil.which("bash") or "sh",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LANG": "C.UTF-8",
            "OPENAI_API_KEY": "race",
        }
        argv = [str(self.contender.program.absolute()), *self.contender.args]
        self.terminal = Terminal(argv, self.workspace, env | setup.env)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.terminal.close()
        self.server.close()
        if failure or os.environ.get("RACE_DUMP"):
            stem = self.lane.scratch / f"last-{self.lane.name}"
            stem.with_suffix(".txt").write_text(self.terminal.screen())
            stem.with_suffix(".json").write_text(json.dumps(self.server.log[-20:]))

    def poll(self, what: str, done: Callable[[], object]) -> float:
        deadline = time.monotonic() + self.lane.patience
        while not done():
            if (status := self.terminal.exit_status) is not None:
                raise DidNotFinish(f"no {what}: exited with status {status}")
            if time.monotonic() > deadline:
                raise DidNotFinish(f"no {what} within {self.lane.patience:.0f} s")
        return time.monotonic()

    def drawn(self, glyph: str, what: str) -> float:
        self.poll(what, lambda: self.terminal.wait(glyph, 0.5))
        return self.terminal.drawn[glyph]

    def await_revision(self, number: int) -> float:
        def on_disk() -> bool:
            time.sleep(0.001)
            with contextlib.suppress(FileNotFoundError):
                return revision(number) in (self.workspace / TARGET).read_text()
            return False

        return self.poll(f"revision {number} on disk", on_disk)

    def confirm_visible(self, glyph: str) -> None:
        self.settle(1)
        if glyph not in self.terminal.screen():
            raise DidNotFinish("the end marker was drawn but is not on the final screen")

    def open(self) -> tuple[float, float]:
        """Type from launch until a key shows, then submit. Seconds to the echo and the request."""
        key, end = next(self.glyphs), next(self.glyphs)
        reply = Reply([f"Ready {end}.\n"])
        self.server.script(reply)

        def typed() -> float | None:
            if self.terminal.raw:
                self.terminal.send(key)
            return self.terminal.wait(key, 0.025)

        def submitted() -> bool:
            self.terminal.send("\r")  # repeated, as some ignore Enter until they have loaded
            return reply.requested.wait(0.15)

        self.poll("echo", typed)
        self.poll("first request", submitted)
        if key not in json.dumps(json.loads(reply.request), ensure_ascii=False):
            raise DidNotFinish("the first request lacks the typed prompt")
        self.drawn(end, "first reply")
        launch = self.terminal.launched_at
        return self.terminal.drawn[key] - launch, reply.requested_at - launch

    def settle(self, limit: float = 5.0) -> None:
        """Wait until the process tree uses under a fifth of a core, at most `limit` seconds."""
        for _ in range(int(limit / 0.3)):
            before = tree_cpu()
            time.sleep(0.3)
            if tree_cpu() - before < 0.06:
                return

    def ask(self, *replies: Reply) -> float:
        """Submit a prompt that `replies` will answer. Returns when Enter was pressed."""
        key = next(self.glyphs)
        self.server.script(*replies)
        self.terminal.send(f"go {key}")
        self.drawn(key, "prompt echo")
        time.sleep(0.15)  # an Enter straight after other keys would count as part of a paste
        entered = self.terminal.send("\r")
        self.poll("request", lambda: replies[0].requested.wait(0.5))
        return entered

    def type_for(self, seconds: float) -> dict[str, float]:
        """Type about seven keys a second without waiting for echoes. When each was sent."""
        rng, sent = random.Random(0), {}
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            key = next(self.glyphs)
            sent[key] = self.terminal.send(key)
            time.sleep(rng.uniform(0.1, 0.2))
        return sent

    def echoes(self, label: str, sent: dict[str, float]) -> Samples:
        delays = sorted(self.drawn(key, "key echo") - at for key, at in sent.items())
        yield f"{label} echo p50 (ms)", delays[len(delays) // 2] * 1e3
        yield f"{label} echo p99 (ms)", delays[int(len(delays) * 0.99)] * 1e3


@contextlib.contextmanager
def _ready(lane: Lane, sandboxed: bool = False) -> Iterator[Session]:
    with Session(lane, sandboxed=sandboxed) as session:
        session.open()
        session.settle()
        yield session


def warm_up(lane: Lane) -> None:
    """Start from an empty home and fill the caches with one unmeasured launch."""
    shutil.rmtree(lane.scratch / f"home-{lane.name}", ignore_errors=True)
    with _ready(lane):
        pass


def start(lane: Lane) -> Samples:
    for _ in range(5):
        with Session(lane) as session:
            before = os.times()
            echo, request = session.open()
            yield "start: first echo (s)", echo
            yield "start: first request (s)", request
            yield "start: CPU to first reply (s)", tree_cpu() - sum(before[2:4])


def idle(lane: Lane) -> Samples:
    with _ready(lane) as session:
        time.sleep(3)
        before = tree_cpu()
        time.sleep(10)
        yield "idle: CPU in 10 s (s)", tree_cpu() - before
        yield "idle: PSS (MiB)", tree_pss_mib()
        yield from session.echoes("idle:", session.type_for(5))


def stream(lane: Lane) -> Samples:
    with _ready(lane) as session:
        end = next(session.glyphs)
        reply = Reply(markdown(20_000, 1, end), rate=1000)
        session.ask(reply)
        before = tree_cpu()
        sent = {}
        if session.contender.types_while_streaming:
            sent = session.type_for(reply.due_at - time.monotonic())
        time.sleep(max(0, reply.due_at - time.monotonic()))
        yield "stream: end lag (ms)", (session.drawn(end, "end marker") - reply.due_at) * 1e3
        yield "stream: CPU (s)", tree_cpu() - before
        if sent:
            yield from session.echoes("stream:", sent)
        session.confirm_visible(end)


def burst(lane: Lane) -> Samples:
    with _ready(lane) as session:
        end = next(session.glyphs)
        reply = Reply(markdown(20_000, 1, end))
        before = tree_cpu()
        session.ask(reply)
        yield "burst: to end marker (s)", session.drawn(end, "end marker") - reply.requested_at
        yield "burst: CPU (s)", tree_cpu() - before
        session.confirm_visible(end)


def long(lane: Lane) -> Samples:
    with _ready(lane) as session:
        before = tree_cpu()
        for turn in range(100):
            end = next(session.glyphs)
            session.ask(Reply(markdown(500, turn, end)))
            session.drawn(end, f"end of turn {turn + 1}")
        session.settle()
        yield "long: CPU for 100 turns (s)", tree_cpu() - before
        yield "long: PSS (MiB)", tree_pss_mib()
        yield from session.echoes("long:", session.type_for(6))


def _tool_turn(session: Session, number: int) -> dict[str, float]:
    """Read, change one line and run one command, checking that both really happened."""
    contender, target, end = session.contender, session.workspace / TARGET, next(session.glyphs)
    edit = contender.edit(str(target), revision(number), revision(number + 1))
    if not contender.shell:
        entered = session.ask(edit)
        session.await_revision(number + 1)
        session.settle()
        return {"Enter to request": edit.requested_at - entered}
    shell = contender.shell(f"echo sum$((7000+{number}))")
    done = Reply([f"Done {end}.\n"])
    replies = [*([contender.read(str(target))] if contender.read else []), edit, shell, done]
    entered = session.ask(*replies)
    session.drawn(end, "end of the tool turn")
    if revision(number + 1) not in target.read_text():
        raise DidNotFinish("the edit was not applied")
    if b"sum%d" % (7000 + number) not in done.request:
        raise DidNotFinish("the command's output did not come back")
    session.settle()
    return {
        "Enter to request": replies[0].requested_at - entered,
        "edit round trip": shell.requested_at - edit.finished_at,
        "shell round trip": done.requested_at - shell.finished_at,
        "whole turn": session.terminal.drawn[end] - entered,
    }


def _undo(session: Session, number: int) -> float:
    for keys in session.contender.undo:
        time.sleep(0.6)
        pressed = session.terminal.send(keys)
    return session.await_revision(number) - pressed


def tools(lane: Lane, files: int) -> Samples:
    label = f"{files} files:"
    with Session(lane, files) as session:
        yield f"{label} first launch to request (s)", session.open()[1]
        session.settle()
        for number in range(5):
            before = tree_cpu()
            for name, seconds in _tool_turn(session, number).items():
                yield f"{label} {name} (ms)", seconds * 1e3
            yield f"{label} CPU per turn (s)", tree_cpu() - before
        for attempt in range(3 if session.contender.undo else 0):
            if attempt:
                _tool_turn(session, 4)
            yield f"{label} undo (ms)", _undo(session, 4) * 1e3
            session.settle()
            time.sleep(0.5)


def _shell_turn(session: Session, *commands: str) -> list[Reply]:
    """Run the commands in one turn. Returns their tool calls, then the closing reply."""
    assert session.contender.shell
    end = next(session.glyphs)
    replies = [*map(session.contender.shell, commands), Reply([f"Done {end}.\n"])]
    session.ask(*replies)
    session.drawn(end, "end of the shell turn")
    session.settle()
    return replies


def _confirm_sandbox(session: Session) -> None:
    """A command must run, and fail to create a file in a folder beside the workspace."""
    outside = session.lane.scratch / "outside"
    if outside.is_relative_to(Path(tempfile.gettempdir()).resolve()):
        raise DidNotFinish("the scratch directory is in the temporary one, which sandboxes allow")
    outside.mkdir(exist_ok=True)
    probe = outside / "probe"
    probe.unlink(missing_ok=True)
    _, done = _shell_turn(session, f"touch {shlex.quote(str(probe))} || echo denied$((7000+1))")
    if probe.exists():
        raise DidNotFinish("a command wrote outside the workspace")
    if b"denied7001" not in done.request:
        raise DidNotFinish("the write outside the workspace was not seen to fail")


def sandbox(lane: Lane) -> Samples:
    trips = []
    with _ready(lane, sandboxed=True) as session:
        for number in range(5):
            name = f"note{number}.txt"
            echo, write, done = _shell_turn(
                session, f"echo sum$((7000+{number}))", f"echo note > {name}"
            )
            if b"sum%d" % (7000 + number) not in write.request:
                raise DidNotFinish("the command's output did not come back")
            if not (session.workspace / name).exists():
                raise DidNotFinish("the command's file was not written")
            trips += [write.requested_at - echo.finished_at, done.requested_at - write.finished_at]
        _confirm_sandbox(session)
    for seconds in trips:  # only now, as they count only if the sandbox held
        yield "sandbox: shell round trip (ms)", seconds * 1e3


def takes_part(name: str, event: str) -> bool:
    return event != "sandbox" or name in SANDBOXED


EVENTS: dict[str, Callable[[Lane], Samples]] = {
    "start": start,
    "idle": idle,
    "stream": stream,
    "burst": burst,
    "long": long,
    "tools": partial(tools, files=SMALL),
    "tools-large": partial(tools, files=LARGE),
    "sandbox": sandbox,
}
