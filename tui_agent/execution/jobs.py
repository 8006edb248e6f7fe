"""Running shell commands: their bounded output, and their end."""

import atexit
import codecs
import contextlib
import itertools
import os
import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from tui_agent.execution.executor import Executor, Mask
from tui_agent.execution.witness.client import CommandWitness
from tui_agent.workspace import system

KEPT_CHARS = 1_000_000  # of the start of an output, and again of its end
_GRACE_SECONDS = 0.5
_DRAIN_SECONDS = 0.1
_PATIENT_DRAIN_SECONDS = 1.0
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])|\r", re.MULTILINE)


def _as_shown(text: str) -> str:
    """What a terminal would be left with: no colours, and a progress bar's last state."""
    text = _ESCAPES.sub("", text)
    return _OVERWRITTEN.sub("", text) if "\r" in text else text


class Job:
    def __init__(
        self,
        command: str,
        folder: Path,
        env: Mapping[str, str],
        executor: Executor,
        witness: CommandWitness | None = None,
    ) -> None:
        self.command = command
        self.exited = threading.Event()
        self.read_up_to = 0  # by the model
        self._lock = threading.Lock()
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._head_chars = self._tail_chars = self._dropped = 0
        self._is_gone = False
        with contextlib.ExitStack() as launching:
            launch = launching.enter_context(executor.launch(command, folder, env))
            self._process = launch.start(folder, witness)
            self._launched = launching.pop_all()
        self._reader = threading.Thread(target=self._read, args=(Mask(launch.masked),), daemon=True)
        self._reader.start()
        threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        with self._launched:
            self._process.wait()
        # Something left in the background may hold the pipe open for ever. With nothing left,
        # the reader is only behind, and the end of the output is worth waiting for.
        left_behind = system.process_group_lives(self._process.popen.pid)
        self._reader.join(_DRAIN_SECONDS if left_behind else _PATIENT_DRAIN_SECONDS)
        self.exited.set()

    def _read(self, mask: Mask) -> None:
        assert self._process.popen.stdout is not None
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with self._process.popen.stdout as pipe:
            while data := os.read(pipe.fileno(), 1 << 16):
                self._keep(mask.feed(decoder.decode(data)))
        self._keep(mask.feed(decoder.decode(b"", final=True), last=True))

    def _keep(self, text: str) -> None:
        with self._lock:
            if self._head_chars < KEPT_CHARS:
                self._head.append(text)
                self._head_chars += len(text)
                return
            self._tail.append(text)
            self._tail_chars += len(text)
            while self._tail_chars > KEPT_CHARS:
                oldest = len(self._tail.popleft())
                self._tail_chars -= oldest
                self._dropped += oldest

    @property
    def exit_code(self) -> int | None:
        return self._process.popen.returncode

    @property
    def is_running(self) -> bool:
        """The shell, or anything it left behind in its process group."""
        # Once gone, always gone: the number may pass to someone else's group.
        if self.exited.is_set() and not self._is_gone:
            self._is_gone = not system.process_group_lives(self._process.popen.pid)
        return not self._is_gone

    def output(self, position: int = 0) -> tuple[str, int]:
        """All that is kept past `position`, as it would be shown, and the position after it."""
        with self._lock:
            resumes = self._head_chars + self._dropped
            missed = resumes - max(position, self._head_chars)
            gap = f"\n[{missed:,} characters were not kept]\n" if missed > 0 else ""
            head, tail = "".join(self._head), "".join(self._tail)
        text = head[position:] + gap + tail[max(0, position - resumes) :]
        return _as_shown(text), resumes + len(tail)

    def output_after(self, position: int, most: int) -> tuple[str, int]:
        """The newest text past `position`, and the position after it."""
        with self._lock:
            end = self._head_chars + self._dropped + self._tail_chars
            wanted = min(most, end - position)
            pieces, size = [], 0
            for piece in reversed([*self._head, *self._tail]):
                if size >= wanted:
                    break
                pieces.append(piece)
                size += len(piece)
        return "".join(reversed(pieces))[size - wanted :], end

    def stop(self) -> None:
        """End the whole process group."""
        if self.is_running:
            holds_pipe = self._reader.is_alive()
            system.end_process_group(self._process.popen.pid, force=False)
            # The pipe is the better sign of an end: a group lives on in unreaped zombies.
            if holds_pipe:
                self._reader.join(_GRACE_SECONDS)
            else:
                time.sleep(_DRAIN_SECONDS)
            system.end_process_group(self._process.popen.pid, force=True)
            self.exited.wait(_GRACE_SECONDS)
            self._is_gone = True


class Jobs:
    """Commands that outlived their call, by number. All end with `close`."""

    def __init__(self) -> None:
        self.by_number: dict[int, Job] = {}
        self._numbers = itertools.count(1)

    def add(self, job: Job) -> int:
        atexit.register(self.close)
        number = next(self._numbers)
        self.by_number[number] = job
        return number

    @property
    def running(self) -> int:
        return sum(job.is_running for job in list(self.by_number.values()))

    def describe(self) -> str:
        return "\n".join(
            f"{number}: {'running' if job.is_running else 'ended'}: {job.command}"
            for number, job in list(self.by_number.items())
        )

    def close(self) -> None:
        atexit.unregister(self.close)
        for job in list(self.by_number.values()):
            job.stop()
