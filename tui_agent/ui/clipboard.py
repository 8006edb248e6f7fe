"""What comes from the clipboard, and what goes to it. All but `image_mentions` may block."""

import contextlib
import functools
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tui_agent.errors import TuiAgentError
from tui_agent.images import is_image
from tui_agent.workspace.paths import Workspace

_COPY_SECONDS = 3
_LONGEST_DROP = 8000  # characters
_TMUX_KEEPS_IT = "Not copied: tmux keeps it back. Put `set -g set-clipboard on` in ~/.tmux.conf."
_UP_TO_THE_TERMINAL = (
    "Sent to the terminal's clipboard. If it does not arrive, allow OSC 52 in its settings."
)


def copy(text: str, workspace: Workspace) -> str:
    """The ways besides OSC 52, which tmux and some terminals drop. Returns what to tell."""
    from tui_agent.execution.sandbox import program_outside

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
    """The mention of the clipboard's image, saved for the purpose, or "" if it holds none."""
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
