"""Committing part of a review through git itself, so that its hooks and settings apply.

Git is run only here, and only when the user asks for a commit or for what is uncommitted.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tui_agent.errors import TuiAgentError
from tui_agent.execution.executor import Mask
from tui_agent.history import Diffs
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import Finished, Request, TextDelta, UserMessage
from tui_agent.session.session import Session
from tui_agent.text.merge import merge
from tui_agent.text.patch import readable_patch
from tui_agent.text.versions import ABSENT, FileDiff, FileState, Kind, digest
from tui_agent.tools.output import cut_middle
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.git import Repository
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.replace import Change
from tui_agent.workspace.sensitive import is_secret
from tui_agent.workspace.system import end_process_group

_FILE, _PROGRAM, _LINK, _NONE = "100644", "100755", "120000", "000000"
_MOST_PATCH = 24_000  # characters
_DRAFTING = (
    "Write a git commit message for the patch. Give a short imperative subject and, only if it "
    "needs one, a brief body that says why. Follow the style of the recent subjects. "
    "Answer with the message alone."
)


@dataclass(frozen=True, slots=True)
class _Object:
    mode: str = _NONE
    id: str = ""


@dataclass(frozen=True, slots=True)
class Proposal:
    """What a commit would change."""

    head: str  # "" before the first commit
    diffs: Sequence[FileDiff]
    remarks: Sequence[str]  # on what is left out, or comes in unasked


class Git:
    """Paths are the workspace's, which may be a folder inside the repository."""

    def __init__(
        self, workspace: Workspace, env: Mapping[str, str], interrupt: Interrupt | None = None
    ) -> None:
        self._root = self._top = workspace.root
        self._env = {**env, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        self._interrupt = interrupt or Interrupt()
        top, self._prefix = self._text("rev-parse", "--show-toplevel", "--show-prefix").split("\n")
        self._top = Path(top)

    def _run(
        self, *words: str, given: bytes = b"", index: Path | None = None, ok: int = 0
    ) -> bytes:
        """`ok` is another exit code that is no failure."""
        env = self._env | ({"GIT_INDEX_FILE": str(index)} if index else {})
        try:
            # With no terminal of its own, a hook that asks fails rather than tears the screen.
            process = subprocess.Popen(
                ["git", "-c", "core.fsmonitor=false", *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._top,
                env=env,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise TuiAgentError("This needs git, which is not installed.") from None
        with process, self._interrupt.waking(lambda: end_process_group(process.pid, force=False)):
            out, errors = process.communicate(given)
        if process.returncode not in (0, ok):
            self._interrupt.check()
            said = cut_middle((errors + out).decode(errors="replace").strip(), 3000)
            raise TuiAgentError(f"git {words[0]} failed. {said}".strip())
        return out

    def _text(self, *words: str, ok: int = 0) -> str:
        return os.fsdecode(self._run(*words, ok=ok)).removesuffix("\n")

    def _records(self, *words: str) -> list[str]:
        return self._text(*words).split("\0")[:-1]

    @property
    def _here(self) -> str:
        return f":(literal){self._prefix}" if self._prefix else "."

    def _head(self) -> str:
        return self._text("rev-parse", "--quiet", "--verify", "HEAD", ok=1)

    def _tree(self, commit: str) -> str:
        return commit or self._text("hash-object", "-t", "tree", "--stdin")

    def _differences(self, *words: str) -> dict[str, tuple[_Object, _Object]]:
        """By their paths from the top."""
        records = self._records(words[0], "--raw", "-z", "--no-renames", "--no-abbrev", *words[1:])
        fields = (record[1:].split() for record in records[::2])
        return {
            path: (_Object(old_mode, old), _Object(new_mode, new))
            for path, (old_mode, new_mode, old, new, _) in zip(records[1::2], fields, strict=True)
        }

    def _checked_out(self, path: str, held: _Object, like: bytes) -> bytes:
        """An object as it would be in the work tree, where the file now holds `like`."""
        if held.mode not in (_FILE, _PROGRAM):
            return self._run("cat-file", "blob", held.id) if held.mode == _LINK else b""
        where = f"--path={self._prefix}{path}"
        data = self._run("cat-file", "--filters", where, held.id)
        if b"\r\n" in like and b"\r" not in data:  # git may be told to take CRLF as LF
            crlf = data.replace(b"\n", b"\r\n")
            if self._run("hash-object", where, "--stdin", given=crlf).decode().strip() == held.id:
                return crlf
        return data

    def uncommitted(self) -> Diffs:
        """From the last commit to the disk, with the files that git does not know yet."""
        found = self._differences(
            "diff", "--ignore-submodules", self._tree(self._head()), "--", self._here
        )
        held = {path: sides[0] for path, sides in found.items()}
        for path in self._records("ls-files", "-z", "-o", "--exclude-standard", "--", self._here):
            held.setdefault(path, _Object())
        held = {p.removeprefix(self._prefix): each for p, each in held.items() if p[-1] != "/"}
        disk = Disk(self._root)
        changes = []
        for path, each in held.items():
            now = disk.read(path).state
            now = ABSENT if now.kind is Kind.FOLDER else now
            changes.append(Change(path, _state(each.mode, each.id, now), now))

        def content(path: str, state: FileState) -> bytes:
            """The old side goes by git's name for it, as it is read only on demand."""
            now = Disk(self._root).read(path).data if state.hash else b""
            return self._checked_out(path, held[path], now) if state.hash == held[path].id else now

        return Diffs(changes, content)

    def propose(
        self, picked: Iterable[tuple[FileDiff, bool]], *, with_secrets: bool = True
    ) -> Proposal:
        """Make each diff's change to the last commit. Each says whether it is a whole file's."""
        head, wanted = self._head(), [each for pair in picked for each in _by_path(*pair)]
        held = {}
        for record in self._records("ls-tree", "-r", "-z", self._tree(head), "--", self._here):
            facts, _, path = record.partition("\t")
            held[path.removeprefix(self._prefix)] = _Object(*facts.split()[::2])
        new = {f"./{self._prefix}{d.path}": d.path for d, _ in wanted if d.path not in held}
        names = os.fsencode("".join(f"{name}\0" for name in new))
        ignored = os.fsdecode(self._run("check-ignore", "-z", "--stdin", given=names, ok=1))
        left = {
            path: "it looks like a secret. Pick it to commit it"
            for path in new.values()
            if is_secret(path) and not with_secrets
        }
        left |= {new[name]: "git ignores it" for name in ignored.split("\0")[:-1]}
        remarks = [f"{path} is left out, as {reason}." for path, reason in left.items()]
        diffs = [
            self._on_top_of(held.get(diff.path, _Object()), diff, is_whole, remarks)
            for diff, is_whole in wanted
            if diff.path not in left
        ]
        return Proposal(head, [diff for diff in diffs if diff.before != diff.after], remarks)

    def _on_top_of(
        self, held: _Object, diff: FileDiff, is_whole: bool, remarks: list[str]
    ) -> FileDiff:
        if diff.problem:
            raise TuiAgentError(f"{diff.path} cannot be committed from here: {diff.problem}")
        old, new = self._checked_out(diff.path, held, diff.new), diff.new
        before = _state(held.mode, digest(old), diff.after)
        after = ABSENT if diff.after.kind is Kind.FOLDER else diff.after
        if before.kind is after.kind is diff.before.kind is Kind.FILE:
            # What was changed before the review's old side stays uncommitted, if it can.
            if (merged := merge(diff.old, old, new)).clean:
                new = merged.result()
            elif is_whole:
                remarks.append(f"{diff.path} goes in whole, with any changes from before these.")
            else:
                raise TuiAgentError(
                    f"The lines picked in {diff.path} rest on others that are not committed. "
                    "Pick them in /diff commit."
                )
            after = replace(after, mode=before.mode) if diff.before.mode == after.mode else after
        after = replace(after, hash=digest(new)) if after.hash else after
        return FileDiff(diff.path, before, after, old, new)

    def recent_subjects(self) -> str:
        return self._text("log", "-8", "--format=%s", "--no-show-signature") if self._head() else ""

    def commit(self, proposal: Proposal, message: str) -> str:
        """Through an index of its own, so that what the user has staged stays staged."""
        position = Repository(self._top).position()
        if position and position.unfinished:
            raise TuiAgentError(
                f"git is in the middle of a {position.unfinished}. Finish it first."
            )
        if self._head() != proposal.head:
            raise TuiAgentError("Another commit was made meanwhile. Look at the changes again.")
        entries = {self._prefix + diff.path: self._stored(diff) for diff in proposal.diffs}
        real = self._top / self._text("rev-parse", "--git-path", "index")
        if os.path.exists(f"{real}.lock"):
            raise TuiAgentError(f"Another git is at work, or has left {real}.lock behind.")
        with tempfile.TemporaryDirectory(prefix="tui-agent-") as folder:
            index, note = Path(folder, "index"), Path(folder, "message")
            note.write_text(message, encoding="utf-8")
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(real, index)  # whose timestamps spare git reading every file
            self._run("read-tree", "--reset", "-i", self._tree(proposal.head), index=index)
            self._stage(entries, index)
            shown = self._run("write-tree", index=index).decode().strip()
            self._run("commit", "--quiet", "--cleanup=whitespace", f"--file={note}", index=index)
        self._bring_index_along(self._tree(proposal.head))
        made = self._text("log", "-1", "--format=%h %s", "--no-show-signature")
        if added := self._differences("diff-tree", "-r", shown, "HEAD"):
            return f"{made}\nA hook put more into it than was shown: {', '.join(added)}"
        return made

    def _stored(self, diff: FileDiff) -> _Object:
        if diff.after.kind is Kind.ABSENT:
            return _Object()
        if diff.after.kind is Kind.SYMLINK:
            return self._written(_LINK, diff.new, "--no-filters")
        mode = _PROGRAM if diff.after.mode & 0o100 else _FILE
        return self._written(mode, diff.new, f"--path={self._prefix}{diff.path}")

    def _written(self, mode: str, data: bytes, how: str) -> _Object:
        name = self._run("hash-object", "-w", "--stdin", how, given=data)
        return _Object(mode, name.decode().strip())

    def _stage(self, entries: Mapping[str, _Object], index: Path | None = None) -> None:
        none = "0" * len(self._tree(""))
        ordered = sorted(entries.items(), key=lambda entry: entry[1].mode)  # removals first
        lines = "".join(f"{each.mode} {each.id or none}\t{path}\0" for path, each in ordered)
        self._run("update-index", "-z", "--index-info", given=os.fsencode(lines), index=index)

    def _bring_index_along(self, parent: str) -> None:
        """Give it the commit's changes, a hook's included, on top of what was staged."""
        staged = self._differences("diff-index", "--cached", parent)
        entries = {}
        for path, (old, new) in self._differences("diff-tree", "-r", parent, "HEAD").items():
            entries[path] = new
            sides = (old, staged[path][1], new) if path in staged else ()
            if sides and all(side.mode in (_FILE, _PROGRAM) for side in sides):
                merged = merge(*(self._run("cat-file", "blob", side.id) for side in sides))
                mode = sides[1].mode if old.mode == new.mode else new.mode
                data = merged.result([True] * len(merged.clashes))
                entries[path] = self._written(mode, data, "--no-filters")
        self._stage(entries)
        self._run("update-index", "-q", "--refresh", ok=1)


def _state(git_mode: str, content_hash: str, like: FileState) -> FileState:
    """Git keeps one bit of a mode, so the others are taken to be as they are now."""
    if git_mode not in (_FILE, _PROGRAM):
        return FileState(Kind.SYMLINK, content_hash) if git_mode == _LINK else ABSENT
    is_alike = like.kind is Kind.FILE and bool(like.mode & 0o100) == (git_mode == _PROGRAM)
    return FileState(Kind.FILE, content_hash, like.mode if is_alike else int(git_mode[3:], 8))


def _by_path(diff: FileDiff, is_whole: bool) -> Iterator[tuple[FileDiff, bool]]:
    if source := diff.renamed_from:
        yield FileDiff(source, diff.before, ABSENT, diff.old), True
        diff = replace(diff, before=ABSENT, old=b"", renamed_from=None)
    yield diff, is_whole


def draft_message(session: Session, proposal: Proposal, interrupt: Interrupt) -> Iterator[str]:
    """The model's draft, piece by piece. It is shown no file that is a likely secret."""
    if session.model is None:
        return
    subjects = Git(session.workspace, session.secrecy.environment(), interrupt).recent_subjects()
    share = max(400, _MOST_PATCH // len(proposal.diffs))
    patches = (
        f"{diff.path} changed\n" if is_secret(diff.path) else readable_patch([diff])
        for diff in proposal.diffs
    )
    patch = cut_middle("".join(cut_middle(each, share) for each in patches), _MOST_PATCH)
    patch = Mask(session.policy.values_to_mask()).feed(patch, last=True)
    text = session.secrecy.clean(f"Recent subjects:\n{subjects}\n\nThe patch:\n{patch}")
    request = Request(_DRAFTING, [UserMessage(text)])
    with contextlib.closing(session.model.stream(request, interrupt)) as deltas:
        for delta in deltas:
            if isinstance(delta, TextDelta):
                yield delta.text
            elif isinstance(delta, Finished) and (usage := delta.usage):
                counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
                session.conversation.add_usage(None, *counts, usage.cost)
