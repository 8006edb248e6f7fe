"""The sandbox on macOS: a layout as a profile for `sandbox-exec`."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tui_agent.execution.executor import Launch
from tui_agent.execution.sandbox.layout import SCRATCH_IN_NODE_MODULES, Layout
from tui_agent.workspace.paths import ancestors, is_within

# Not the key chain, the pasteboard, Launch Services or the name resolver: each is a way out.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs") (sysctl-name "kern.proc.all"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control"))
(allow file-read*)
(deny file-read-data (regex #"^/dev/ttys"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
# macOS has no signal for a parent's death. The pipe closes when we end, however we end.
_GUARD = """
{ read -r _ <&"$1"; kill -KILL 0; } >/dev/null 2>&1 &
shift
exec "$@"
"""


class Seatbelt:
    name = "Seatbelt"
    temporary = None  # nothing can be mounted, so the private folder goes by its own path

    def __init__(self, program: str) -> None:
        self._program = program

    def can_overlay(self, folder: str) -> bool:
        return False

    @contextlib.contextmanager
    def launch(
        self, layout: Layout, argv: Sequence[str], folder: str, env: Mapping[str, str]
    ) -> Iterator[Launch]:
        confined = [self._program, "-p", profile(layout, _listening_ports()), *argv]
        with guarded(confined, env) as launch:
            yield launch

    def stand_by(self, layout: Layout, folder: str, env: Mapping[str, str]) -> bool:
        return False

    def close(self) -> None:
        pass


@contextlib.contextmanager
def guarded(argv: Sequence[str], env: Mapping[str, str]) -> Iterator[Launch]:
    """Its process group ends with the block, or with us."""
    reading, writing = os.pipe()
    try:
        yield Launch(
            ["/bin/bash", "-p", "-c", _GUARD, "guard", str(reading), *argv], env, [reading]
        )
    finally:
        os.close(reading)
        os.close(writing)


def profile(layout: Layout, host_ports: Iterable[str]) -> str:
    """Of two rules that match, the later one holds."""
    ours = [f"{layout.private}/tmp", *filter(None, [layout.lasting])]
    scratch = [
        f"{path}/{name}"
        for path in layout.protected
        if path.endswith("/node_modules") and not layout.read_only
        for name in SCRATCH_IN_NODE_MODULES
    ]
    around = [path for path in layout.hidden if is_within(layout.root, path)]
    # No copy can be put in a file's place, so settings with a password in them are hidden.
    hidden = {*layout.hidden, *layout.replaced}.difference(around)
    sockets = f"(subpath {_quoted(ours[0])})"
    rules = [
        _BASE,
        _rule("deny file-read-data", "subpath", around),
        _rule("allow file-read-data", "subpath", [layout.root]),
        _rule("allow file-write*", "subpath", [] if layout.read_only else [layout.root]),
        _rule("deny file-write*", "subpath", layout.protected),
        _rule("allow file-write*", "subpath", scratch),
        _rule("deny file-read-data file-write*", "subpath", hidden),
        _rule("allow file-read-data", "subpath", layout.shown),
        _rule("deny file-write-unlink", "literal", {*layout.pinned, layout.root, *_above(layout)}),
        _rule("allow file-read-data file-write*", "subpath", ours),
        f"(allow network-bind network-inbound (local unix-socket {sockets}))",
        f"(allow network-outbound (remote unix-socket {sockets}))",
        # The loopback is the host's, so its ports are closed one by one.
        _rule("deny network-outbound", "remote ip", [f"localhost:{port}" for port in host_ports]),
    ]
    return "\n".join(filter(None, rules))


def _above(layout: Layout) -> Iterator[str]:
    """Rules go by path, so a protected file would lose its rule if its folder moved."""
    for path in layout.protected:
        yield from (folder for folder in ancestors(path) if is_within(folder, layout.root))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _rule(verdict: str, kind: str, subjects: Iterable[str]) -> str:
    """Nothing for no subjects: a rule with no filter would match everything."""
    filters = " ".join(f"({kind} {_quoted(each)})" for each in sorted(subjects))
    return f"({verdict} {filters})" if filters else ""


def _listening_ports() -> set[str]:
    table = subprocess.run(["/usr/sbin/netstat", "-an"], capture_output=True, check=True).stdout
    bound = r"^(?:tcp|udp)\d* +\d+ +\d+ +\S+\.(\d+) +\*\.\*"
    return set(re.findall(bound, table.decode(errors="replace"), re.MULTILINE))
