"""Judging a sandbox by what a command in it really gets done."""

import contextlib
import functools
import os
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tui_agent.execution.sandbox.backend import backend_for, run_briefly
from tui_agent.execution.sandbox.layout import SYSTEM_ENVIRONMENT, Layout
from tui_agent.execution.sandbox.private_folder import PrivateFolder
from tui_agent.execution.special_files import read_small

_probing = threading.Lock()
_PROBE = """
echo > "$1/inside" && echo started
echo > "$2/outside"
cat "$1/hidden"
echo > "/dev/tcp/127.0.0.1/$3"
"""


def distrust(program: str) -> str | None:
    """Why the sandbox is not to be trusted, or None. Only the first call is slow."""
    with _probing:
        return _probe(program)


@functools.cache
def _probe(program: str) -> str | None:
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(contextlib.closing(backend_for(program)))
        try:
            private = stack.enter_context(contextlib.closing(PrivateFolder())).name
            outside = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory()))
            os.mkdir(root := f"{outside}/workspace")
            Path(root, "hidden").write_text("revealed")
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server.setblocking(False)
            argv = ["bash", "-c", _PROBE, "probe", root, outside, str(server.getsockname()[1])]
            layout = Layout(root, private, hidden={f"{root}/hidden"})
            done = run_briefly(backend.launch(layout, argv, root, SYSTEM_ENVIRONMENT))
        except (OSError, subprocess.SubprocessError) as error:
            return f"{backend.name} could not be tried: {error}"
        if b"started" not in done.stdout:
            return _why_refused(backend.name, done.stderr.decode(errors="replace").strip())
        leaks = ["a write outside"] if os.path.exists(f"{outside}/outside") else []
        leaks += ["a read of a hidden file"] if b"revealed" in done.stdout else []
        with contextlib.suppress(BlockingIOError):
            server.accept()[0].close()
            leaks.append("a connection to the host")
        return f"{backend.name} did not stop {' or '.join(leaks)}." if leaks else None


def _why_refused(name: str, complaint: str) -> str:
    said = f"{name} does not work here ({complaint.partition(chr(10))[0] or 'it says nothing'})."
    if name != "bubblewrap":
        return said
    if "Unknown option" in complaint:
        return f"{said} It is too old: install 0.11 or later."
    if read_small("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() == "1":
        return f"{said} AppArmor forbids it namespaces: load the profile bwrap-userns-restrict."
    return f"{said} It needs unprivileged user namespaces, which containers often forbid."
