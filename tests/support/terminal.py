"""The real program in a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

import pyte

PATIENCE_SECONDS = 30
PROGRAM = (sys.executable, "-m", "tui_agent")
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[(?:[<>=][\d;]*\w|\?[\d;]*\$p)")


class Terminal:
    def __init__(self, *arguments, cwd, size=(100, 30), program=PROGRAM, **env):
        self._master, self.tty = pty.openpty()
        termios.tcsetwinsize(self.tty, size[::-1])
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self.output = b""
        self.process = subprocess.Popen(
            [*program, *arguments],
            stdin=self.tty,
            stdout=self.tty,
            stderr=self.tty,
            cwd=cwd,
            env={**os.environ, "TERM": "xterm-256color", "COLUMNS": "", "LINES": "", **env},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.tty)

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    @property
    def screen(self):
        return "\n".join(self._screen.display)

    @property
    def cells(self):
        """As the eye has them: a space shows only its background."""
        rows = (self._screen.buffer[y] for y in range(self._screen.lines))
        cells = ([row[x] for x in range(self._screen.columns)] for row in rows)
        return [[each.bg if each.data == " " else each for each in row] for row in cells]

    @property
    def title(self):
        return self._screen.title

    def send(self, keys):
        os.write(self._master, keys.encode())

    def read(self, seconds):
        """What the program has written, waiting that long for the first of it."""
        with contextlib.suppress(OSError):
            if select.select([self._master] if self._master else [], [], [], seconds)[0]:
                return os.read(self._master, 1 << 16)
        return b""

    def until(self, wanted):
        holds = wanted if callable(wanted) else lambda: wanted in self.screen
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (data := self.read(0.01)) or not holds():
            assert time.monotonic() < deadline, f"Never true: {wanted!r}\n{self.screen}"
            self.output += data
            self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data))
            if data and holds():
                return

    def until_exit(self):
        self.until(
            lambda: (
                self.process.poll() is not None
                and not select.select([self._master] if self._master else [], [], [], 0)[0]
            )
        )
        return self.process.returncode

    @property
    def is_restored(self):
        cooked = termios.tcgetattr(self.tty)[3] & termios.ICANON
        return bool(cooked) and self.output.rfind(b"\x1b[?1049l") > self.output.rfind(
            b"\x1b[?1049h"
        )
