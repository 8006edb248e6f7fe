"""Telling what a build made from what it is made of, as builds go by timestamps.

A source that comes back must be dated now, or what was built from its other version would pass
for current. An output must get its old time, or it would hide every edit made since then.
"""

import functools
import re
from collections.abc import Sequence

from tui_agent.history.log.records import FileEffect, Origin
from tui_agent.history.observe.consumed import command_of
from tui_agent.history.store.database import Store

_SUFFIXES = (".o", ".obj", ".a", ".lib", ".so", ".dll", ".exe", ".class", ".jar", ".tsbuildinfo")
_FOLDERS = frozenset({"build", "_build", "dist", "out", "obj", "target"})
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_BUILD = re.compile(
    r"(\w+=\S* |time |timeout \S+ |npx |(ba)?sh )*"
    r"(g?make|ninja|cmake --build|meson compile|latexmk|tsc"
    r"|(npm|pnpm|yarn) (run )?build|\S*build\.sh)\b"
)
_WRITES_NO_SOURCE = re.compile(r"(cd|echo|cat|ls|head|tail|grep|true|sleep|\./[^\s.]+)(\s|$)")
_REWRITES_SOURCES = re.compile(r"(fmt|\b(format|lint|fix|style|tidy|sed|perl|patch|git))\b|>>")


class Builds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._command = functools.cache(self._read_command)

    def made(self, path: str, history: Sequence[FileEffect], content: bytes) -> bool:
        """`history` is what the conversation has done to the path, and `content` what is there."""
        writes = [effect for effect in history if effect.origin is not Origin.TAKE_BACK]
        if not writes or any(effect.origin is Origin.TOOL for effect in writes):
            return False
        if path.endswith(_SUFFIXES) or content.startswith(_MACHINE_CODE):
            return True
        folders = path.split("/")[:-1]
        in_output_folder = not _FOLDERS.isdisjoint(folders[:1] + folders[-1:])
        commands = (self._command(effect.operation) for effect in writes)
        return all(builds or (in_output_folder and not rewrites) for builds, rewrites in commands)

    def _read_command(self, operation: int) -> tuple[bool, bool]:
        """Whether it does nothing but build, and whether it may rewrite sources."""
        sql = "SELECT arguments FROM operations o JOIN calls c ON c.id = o.call WHERE o.id = ?"
        text = command_of(self._store.value(sql, operation) or "")
        parts = [part.strip() for part in re.split(r"&&|\|\|?|[;\n]", text) if part.strip()]
        others = [part for part in parts if not _BUILD.match(part)]
        harmless = all(
            _WRITES_NO_SOURCE.match(at) and ">" not in at.replace(">&", "") for at in others
        )
        rewrites = bool(_REWRITES_SOURCES.search(text))
        return len(others) < len(parts) and harmless and not rewrites, rewrites
