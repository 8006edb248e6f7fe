"""What a sandboxed command may not see or change, whichever sandbox it runs in."""

import contextlib
import functools
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tui_agent.execution.special_files import Findings, git_folders, read_small, read_whole
from tui_agent.text.versions import digest
from tui_agent.workspace import sensitive
from tui_agent.workspace.disk import changed_before
from tui_agent.workspace.git import Repository
from tui_agent.workspace.paths import Workspace, ancestors, is_git_data, is_within, parent

SYSTEM_PROGRAMS = "/usr/bin:/bin:/run/current-system/sw/bin"
SYSTEM_ENVIRONMENT = {"PATH": SYSTEM_PROGRAMS}
PRIVATE_PREFIX = "tui-agent-sandbox-"
SCRATCH_IN_NODE_MODULES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".astro")
_GIT_RUNS = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n]+?)"?\s*$', re.I | re.M)


@dataclass(slots=True)
class Layout:
    """Every path is absolute, and has no link in it."""

    root: str
    private: str  # the conversation's own folder, with `tmp` in it
    read_only: bool = False
    protected: set[str] = field(default_factory=set)  # in the workspace, and not writable
    hidden: set[str] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)  # folders to read, within hidden ones
    replaced: dict[str, str] = field(default_factory=dict)  # by a copy in `private`
    indexes: dict[str, str] = field(default_factory=dict)  # git's, likewise, where that can be done
    repositories: list[str] = field(default_factory=list)  # each `.git`
    pinned: set[str] = field(default_factory=set)  # folders that cannot be renamed
    named: set[str] = field(default_factory=set)  # what the command is likely to look for
    lasting: str | None = None  # a writable folder that outlives the conversation


def lay_out(
    workspace: Workspace,
    found: Findings,
    layout: Layout,
    readable: Collection[str],
    keep_copy: Callable[[str], str],
) -> None:
    """Fill in `layout`, but for its pins. `readable` secrets are by real path, and `keep_copy`
    makes text a file."""
    home = os.path.realpath(Path.home())
    settings = {f"{home}/{name}" for name in sensitive.HOME_SETTINGS}
    protected = [*found.protected, *found.repositories]
    for repository in found.repositories:
        if repository.endswith("/.git"):
            layout.repositories.append(repository)
            folders = git_folders(repository)
            settings.add(f"{folders[-1]}/config")
            layout.named.update(folders)
            protected += (*folders, *_run_by_git(parent(repository), folders[-1]))

    named = [path for path in layout.named if sensitive.is_secret(path) and os.path.isfile(path)]
    secrets = [*found.secrets, *(each for each in named if not is_within(each, layout.root))]
    for path in (*secrets, *_credentials(home, layout.root), *found.closed):
        if path in settings or not os.access(path, os.F_OK) or _is_public_certificate(path):
            continue
        if (real := os.path.realpath(path)) in readable:
            protected.append(real)
        elif path.endswith("/.npmrc"):
            settings.add(path)
            protected.append(path)
        else:
            layout.hidden.add(real)
    layout.hidden.update(str(own) for own in workspace.own_folders if own.exists())
    shared = filter(os.path.isdir, (f"{home}/{name}" for name in sensitive.HOME_SHARED))
    layout.shown.update(at for at in map(os.path.realpath, shared) if parent(at) in layout.hidden)

    for path in settings:
        text = read_small(path)
        if (cleaned := _without_credentials(text)) != text:
            layout.replaced[os.path.realpath(path)] = keep_copy(cleaned)
    for path in readable:
        layout.replaced.pop(path, None)

    for real in map(os.path.realpath, set(protected)):
        layout.named.add(real)
        if is_within(parent(real), layout.root) and os.path.exists(real):
            layout.protected.add(real)


def pin(layout: Layout, found: Iterable[str]) -> None:
    """Moved under another name, a secret or a repository would not be found the next time."""
    for path in (*layout.hidden, *layout.replaced, *found):
        layout.pinned.update(each for each in ancestors(path) if is_within(each, layout.root))
    layout.pinned.discard(layout.root)


@dataclass(slots=True)
class Tracked:
    """The likely secrets that git holds, and can print whether or not we hide them."""

    values: set[str] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)  # as they are just what git holds
    changed: set[str] = field(default_factory=set)

    def look(
        self,
        repository: str,
        layout: Layout,
        secrets: Collection[str],
        git: Callable[[str, str, str, Sequence[str]], bytes],
    ) -> None:
        tree, index = parent(repository), f"{git_folders(repository)[0]}/index"
        inside = sorted(
            path
            for path in (*layout.hidden, *layout.replaced)
            if is_within(path, tree) and not is_git_data(path)
        )
        if not (inside and os.path.isfile(index)):
            return
        listing = os.fsdecode(git(_LIST_STAGED, repository, index, inside))
        closed = []
        for blob, name in re.findall(r"\d+ (\w+) \d\t([^\0]+)\0", listing):
            path = f"{tree}/{name}"
            self.values |= sensitive.likely_credentials(read_small(path))
            if not _is_as_git_has_it(path, tree, blob):
                self.changed.add(path)
            elif (
                path in secrets
                and sensitive.OFTEN_COMMITTED.match(name)
                and not sensitive.runs_unasked(name)
            ):
                layout.hidden.discard(path)
                self.shown.add(path)
                continue
            closed.append(path)
        # Git would fail on a file that it cannot read, so it gets an index that says not to look.
        if closed and (content := git(_QUIET_INDEX, repository, index, closed)):
            copy = f"{layout.private}/{digest(os.fsencode(index))}"
            if not (os.path.exists(copy) and Path(copy).read_bytes() == content):
                Path(draft := f"{copy}.new").write_bytes(content)
                # Git tells by the index's own time which of its entries are too new to trust.
                shutil.copystat(index, draft)
                os.replace(draft, copy)
            layout.indexes[index] = copy


_LIST_STAGED = 'shift; GIT_LITERAL_PATHSPECS=1 git ls-files -sz -- "$@"'
_QUIET_INDEX = r"""
set -e
export GIT_INDEX_FILE="$TMPDIR/.index-$RANDOM" GIT_LITERAL_PATHSPECS=1
trap 'rm -f "$GIT_INDEX_FILE"' EXIT
cp -p "$1" "$GIT_INDEX_FILE"
shift
git ls-files -z -- "$@" | git update-index -z --assume-unchanged --stdin
cat "$GIT_INDEX_FILE"
"""


def _is_as_git_has_it(path: str, tree: str, blob: str) -> bool:
    content = read_whole(path)
    return content is not None and blob in Repository(Path(tree)).names_for(content)


_without_credentials = functools.lru_cache(maxsize=64)(sensitive.without_credentials)


def _is_public_certificate(path: str) -> bool:
    text = read_small(path) if path.endswith(".pem") else ""
    return bool(re.search("BEGIN (CERTIFICATE|PUBLIC KEY)", text)) and "PRIVATE" not in text


def _run_by_git(tree: str, data: str) -> Iterator[str]:
    """Hooks and settings that a repository keeps among its ordinary files."""
    yield from (entry.path for entry in _entries(f"{data}/hooks") if entry.is_symlink())
    for name, value in _GIT_RUNS.findall(read_small(f"{data}/config")):
        yield os.path.join(data if name.lower() == "path" else tree, value)


def _entries(folder: str) -> Iterable[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _credentials(home: str, root: str) -> Iterator[str]:
    """Outside the workspace: in the usual places, and in the folders above it."""
    yield from (each for each in sensitive.SYSTEM_CREDENTIALS if os.access(each, os.R_OK))
    yield from (f"{home}/{name}" for name in sensitive.HOME_CREDENTIALS)
    of_tools = [each.path for each in _entries(home) if each.name.startswith(".")]
    of_tools += [each.path for each in _entries(f"{home}/.config")]
    for folder in (home, *of_tools, *ancestors(root)):
        with contextlib.suppress(OSError):
            status = os.stat(folder)
            if stat.S_ISDIR(status.st_mode):
                settled = changed_before(status, time.time_ns())
                search = _secrets_in if settled else _secrets_in.__wrapped__
                yield from search(folder, folder == home or folder in of_tools, status.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _secrets_in(folder: str, at_home: bool, _changed: int) -> list[str]:
    return [
        each.path
        for each in _entries(folder)
        if (
            sensitive.is_secret(each.path)
            or (at_home and sensitive.HOME_SECRET_FILES.match(each.name))
        )
        and os.path.isfile(each.path)
    ]
