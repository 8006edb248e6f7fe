"""What comes from the clipboard, and what goes to it."""

import contextlib
import functools
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from textual._xterm_parser import XTermParser
from textual.message import Message

from tui_agent.errors import TuiAgentError
from tui_agent.images import is_image
from tui_agent.workspace.paths import Workspace

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_COPY_SECONDS = 3
_LONGEST_DROP = 8000  # characters
_TMUX_KEEPS_IT = "Not copied: tmux keeps it back. Put `set -g set-clipboard on` in ~/.tmux.conf."
_UP_TO_THE_TERMINAL = (
    "Sent to the terminal's clipboard. If it does not arrive, allow OSC 52 in its settings."
)


def copy(text: str, workspace: Workspace) -> str:
    """The ways besides OSC 52, which tmux and some terminals drop. It blocks, and returns
    what to tell the user."""
    from tui_agent.execution.sandbox.backend import program_outside

    def takes_it(command: Sequence[str]) -> bool:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            if program := program_outside(workspace, command[0]):
                # No pipes: xclip and wl-copy leave a child behind, which would hold them open.
                subprocess.run(
                    [program, *command[1:]],
                    input=text.encode(errors="replace"),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=_COPY_SECONDS,
                    check=True,
                    start_new_session=True,
                )
                return True
        return False

    in_tmux = bool(os.environ.get("TMUX"))
    tmux_has_it = in_tmux and takes_it(("tmux", "load-buffer", "-w", "-"))
    if any(map(takes_it, _copying_commands())):
        return "Copied"
    if tmux_has_it:
        return "Copied to tmux's buffer, which passes it on to the terminal's clipboard."
    return _TMUX_KEEPS_IT if in_tmux else _UP_TO_THE_TERMINAL


def _copying_commands() -> list[tuple[str, ...]]:
    if os.environ.get("SSH_CONNECTION"):
        return []  # this machine's clipboard is not the user's
    commands = {
        ("pbcopy",): sys.platform == "darwin",
        ("wl-copy",): os.environ.get("WAYLAND_DISPLAY"),
        ("xclip", "-selection", "clipboard"): os.environ.get("DISPLAY"),
        ("xsel", "--clipboard", "--input"): os.environ.get("DISPLAY"),
    }
    return [command for command, applies in commands.items() if applies]


class PasteGuard:
    """Shows each escape inside a paste as ␛, however the input is cut into reads."""

    def __init__(self) -> None:
        self._is_inside = False
        self._tail = ""  # inside, what is held back; outside, the last that was passed on

    def filter(self, data: str) -> str:
        passed = ""
        while data:
            text, sent = self._tail + data, 0 if self._is_inside else len(self._tail)
            before, mark, data = text.partition(_PASTE_END if self._is_inside else _PASTE_START)
            self._tail = ""
            if not mark:
                at = before.rfind("\x1b")
                if at >= 0 and any(m.startswith(before[at:]) for m in (_PASTE_START, _PASTE_END)):
                    self._tail = before[at:]
            if self._is_inside:
                before = before.removesuffix(self._tail).replace("\x1b", "␛")
            passed += (before + mark)[sent:]
            self._is_inside ^= bool(mark)
        return passed


@functools.cache
def keep_pastes_whole() -> None:
    """Textual takes what follows an escape in a paste for keys, so a coloured log could press
    Enter and type a command. It has no public way in."""
    feed = XTermParser.feed
    guards: defaultdict[XTermParser, PasteGuard] = defaultdict(PasteGuard)

    def guarded(self: XTermParser, data: str) -> Iterable[Message]:
        passed = guards[self].filter(data)
        return feed(self, passed) if passed or not data else ()  # "" is the end of the input

    XTermParser.feed = guarded  # type: ignore[method-assign]


def image_mentions(pasted: str) -> str:
    """`@"path"` for each, if the text is nothing but the paths of images, as a terminal writes
    those of dropped files. Else ""."""
    if len(text := pasted.strip()) > _LONGEST_DROP:
        return ""
    readings = [text.splitlines()]
    with contextlib.suppress(ValueError):
        readings.append([each.strip('"') for each in shlex.split(text, posix=os.name == "posix")])
    return next(filter(None, map(_mentions, readings)), "")


def _mentions(written: Iterable[str]) -> str:
    mentions = ""
    for path in written:
        if path.startswith("file://"):
            from urllib.request import url2pathname

            path = url2pathname(path.removeprefix("file://").removeprefix("localhost"))
        if '"' in path or not _is_image_file(os.path.expanduser(path)):
            return ""
        mentions += f'@"{path}" '
    return mentions


def _is_image_file(path: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isabs(path) and os.path.isfile(path):
            with open(path, "rb") as file:
                return is_image(file.read(1024))
    return False


@functools.cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    """It goes when we exit. By then the history has its own copy of each image that was sent."""
    return tempfile.TemporaryDirectory(prefix="tui-agent-paste-")


def pasted_image() -> str:
    """The mention of the clipboard's image, saved for the purpose, or "" if it holds none.
    It blocks."""
    from PIL import Image, ImageGrab, UnidentifiedImageError

    try:
        found = ImageGrab.grabclipboard()
        if not isinstance(found, Image.Image):
            return _mentions(found or ())  # files that were copied in Explorer
        file = Path(tempfile.mkdtemp(dir=_private_folder().name), "clipboard.png")
        found.save(file, compress_level=1)
    except NotImplementedError:
        raise TuiAgentError(
            "Pasting an image needs wl-paste or xclip. You can also drop its file here."
        ) from None
    except UnidentifiedImageError:
        return ""  # xclip answers with text, whatever it was asked for
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise TuiAgentError(f"Cannot read the clipboard: {error}") from error
    return _mentions([str(file)])
