"""A conversation's temporary folder, which is removed even after a kill."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable

from tui_agent.execution.sandbox.layout import (
    PRIVATE_PREFIX,
    SYSTEM_ENVIRONMENT,
)


class PrivateFolder:
    def __init__(self) -> None:
        # Not in TMPDIR, which other sandboxes can read, and which macOS makes too long for sockets.
        self.name = tempfile.mkdtemp(prefix=PRIVATE_PREFIX, dir=os.path.realpath("/tmp"))
        os.mkdir(f"{self.name}/tmp")
        # Locked before it has the name that a sweep looks for, and for as long as we live.
        owner, draft = tempfile.mkstemp(dir=self.name)
        if _lock(owner):
            os.rename(draft, f"{self.name}/owner")
        self.close: Callable[[], object] = weakref.finalize(self, _give_up, self.name, owner)


def _lock(file: int) -> bool:
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _give_up(folder: str, owner: int) -> None:
    _remove(f"{folder}/tmp")  # first, so that a later sweep can finish if we are cut short
    _remove(folder)
    os.close(owner)


def sweep() -> None:
    """Remove the private folders of this user's runs that were killed."""
    for folder in glob.glob(f"/tmp/{PRIVATE_PREFIX}*"):
        with contextlib.suppress(OSError):
            ours = sys.platform != "win32" and os.lstat(folder).st_uid == os.getuid()
            if ours and not os.path.islink(folder):
                if _lock(owner := os.open(f"{folder}/owner", os.O_RDWR)):
                    _give_up(folder, owner)
                else:
                    os.close(owner)


def _remove(folder: str) -> None:
    """Not as `tempfile` does, which in some versions follows a command's links to change modes."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):
        subprocess.run(
            ["chmod", "-R", "u+rwX", folder], capture_output=True, env=SYSTEM_ENVIRONMENT
        )
        shutil.rmtree(folder, ignore_errors=True)
