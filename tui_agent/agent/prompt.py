"""What the model is told besides the conversation.

The system prompt is made once, so that providers' caches keep hitting. All that changes goes in
notes among the messages.
"""

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tui_agent.agent.branch import Branch, Note, Reply, Result
from tui_agent.history import Conversation, Recorder, net_changes, not_redone, recent_take_backs
from tui_agent.printable import some_of
from tui_agent.text.decoding import decode
from tui_agent.text.versions import Kind
from tui_agent.tools.files.file_tool import mtime_ms
from tui_agent.tools.memory import FileMemory, Sighting
from tui_agent.workspace.coverage import VERSION_CONTROL
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.git import Repository
from tui_agent.workspace.paths import OutOfBounds, Workspace, ancestors, config_folder, find_root
from tui_agent.workspace.sensitive import is_secret

MAX_INSTRUCTION_CHARS = 32_000
_MOST_BYTES_READ = 2_000_000
_MOST_PATHS = 30
_INSTRUCTION_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_PROMPT = """\
You are a coding agent in the user's terminal. Keep going until what they ask is done and checked: \
run the project's tests or the code itself, and fix what fails. Then answer briefly in Markdown, \
and say what you could not check.
- Find code with grep and glob, and read it before you change it. Reads in one reply run together.
- Change files with edit, multi_edit and write rather than the shell. Copy old_string exactly.
- CONFLICT means that the file changed since you saw it, often by the user's hand. Read it again \
and keep their change. Never work around it.
- When the user refuses something, do not try another way to the same thing.
- See or revert your own changes with history: git stash and git checkout would take the user's \
work too. Commit only when asked.
- Each command starts a fresh shell in the working folder. Start servers with background.
- The user may write while you work, and may undo your changes. Messages that start with \
[tui-agent] come from the program.
Working folder: {folder}
System: {system}"""


def system_prompt(workspace: Workspace) -> str:
    parts = [_PROMPT.format(folder=workspace.working_dir, system=sys.platform)]
    return "\n\n".join([*parts, *filter(None, map(_instructions, instruction_files(workspace)))])


def instruction_files(workspace: Workspace) -> list[Path]:
    """The user's own, then the workspace's from its root down to the working folder."""
    own = (config_folder() / "AGENTS.md", Path.home() / ".claude" / "CLAUDE.md")
    down = reversed((workspace.working_dir, *workspace.working_dir.parents))
    found = list(filter(os.path.isfile, own))[:1]
    for folder in down:
        found += (
            _instructions_in(workspace, folder) if folder.is_relative_to(workspace.root) else []
        )
    return list(dict.fromkeys(found))


def _instructions_in(workspace: Workspace, folder: Path) -> list[Path]:
    def usable(files: Iterable[Path]) -> list[Path]:
        return list(filter(None, (unguarded(workspace, f) for f in files if os.path.isfile(f))))

    rules = sorted(folder.glob(".claude/rules/**/*.md"))[:_MOST_PATHS]
    main = usable(folder / name for name in _INSTRUCTION_NAMES)[:1]
    return main + usable([folder / "CLAUDE.local.md", *rules])


def unguarded(workspace: Workspace, file: Path) -> Path | None:
    """Where a project's file leads, unless that is a place that `read` would not show unasked."""
    try:
        path = workspace.resolve(str(file))
    except OutOfBounds:
        return None
    return None if is_secret(path) else workspace.root / path


def _instructions(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            text = decode(stream.read(_MOST_BYTES_READ))
    except OSError:
        return ""
    if len(text) > MAX_INSTRUCTION_CHARS:
        text = text[:MAX_INSTRUCTION_CHARS] + "\n[Cut here. Read the file for the rest.]"
    return f"Instructions from {file}:\n\n" + text.replace("\r\n", "\n").strip()


def _listed(paths: Iterable[str]) -> str:
    return some_of(sorted(paths), _MOST_PATHS)


def taken_back_note(conversation: Conversation) -> str | None:
    """What undos have done since the newest turn. Ask before beginning the next."""
    operations = recent_take_backs(conversation)
    changes = net_changes(effect for each in operations for effect in each.file_effects)
    shown = conversation.store.workspace.shown
    paths = [shown(each.path) for each in changes if each.before != each.after]
    notes = [f"The user took back changes to: {_listed(paths)}."] if paths else []
    if any(each.files_left_of for each in not_redone(operations)):
        notes.append("The user removed messages, but what was done in them may still be on disk.")
    return " ".join([*notes, "Read files again before you change them."]) if notes else None


class Briefing:
    """The notes of one branch. Each thing is told once, and of files only their paths."""

    def __init__(
        self,
        branch: Branch,
        memory: FileMemory,
        recorder: Recorder | None,
        allowed: Callable[[], str],
    ) -> None:
        self._branch, self._memory, self._recorder = branch, memory, recorder
        self._workspace, self._allowed = memory.workspace, allowed
        self._checked: dict[Sighting, tuple[int, int] | None] = {}
        self._stale: set[Sighting] = set()
        self._named: set[str] = set()  # in this turn; a server's log changes all the time

    def setting(self, *, turn_start: bool) -> Note | None:
        """The day, the mode and the lie of the land, where the model's idea of them is old."""
        told = self._branch.told
        facts = {"date": time.strftime("Today is %Y-%m-%d."), "mode": self._allowed()}
        if turn_start or "git" not in told:
            facts["git"] = "This is not a git repository."
            if position := Repository(find_root(self._workspace.root)).position():
                midway = f", in an unfinished {position.unfinished}" if position.unfinished else ""
                facts["git"] = f"git is on {position.head}{midway}."
        if "tree" not in told:
            facts["tree"] = f"The working folder holds: {self._top_of_tree() or 'nothing'}"
            facts["tree"] += "".join(self._inactive_environments())
        news = {topic: fact for topic, fact in facts.items() if told.get(topic) != fact}
        return Note("\n".join(news.values()), news) if news else None

    def _top_of_tree(self) -> str:
        with os.scandir(self._workspace.working_dir) as entries:
            names = [
                (not each.is_dir(), each.name)
                for each in itertools.islice(entries, 1000)
                if each.name not in VERSION_CONTROL
            ]
        names.sort(key=lambda each: (each[1].startswith("."), each))
        shown = [name if is_file else f"{name}/" for is_file, name in names[: 2 * _MOST_PATHS]]
        return " ".join(shown) + (" …" if len(names) > len(shown) else "")

    def _inactive_environments(self) -> Iterator[str]:
        """Or a bare `python` tests the project against the system's packages."""
        workspace, on_path = self._workspace, os.get_exec_path()
        for folder in dict.fromkeys((workspace.working_dir, workspace.root)):
            for name in (".venv", "venv"):
                programs = folder / name / ("Scripts" if os.name == "nt" else "bin")
                if os.path.isfile(folder / name / "pyvenv.cfg") and str(programs) not in on_path:
                    shown = workspace.shown(workspace.relative(programs))
                    yield f"\nThe project's Python tools are in {shown}, which is not on PATH."

    def instructions(self) -> Note | None:
        """Of the subfolders that the latest calls have reached."""
        workspace, told = self._workspace, self._branch.told
        latest = itertools.takewhile(
            lambda each: not isinstance(each, Reply), reversed(self._branch.context)
        )
        seen = [each for entry in latest if isinstance(entry, Result) for each in entry.sightings]
        folders = {workspace.root / at for each in seen for at in ancestors(os.fsdecode(each.path))}
        files = [
            file
            for folder in sorted(folders)
            if not workspace.working_dir.is_relative_to(folder)
            for file in _instructions_in(workspace, folder)
            if file.as_uri() not in told
        ]
        text = "\n\n".join(map(_instructions, dict.fromkeys(files)))
        return Note(text, {file.as_uri(): "" for file in files}) if text else None

    def changes(self, *, turn_start: bool) -> Note | None:
        outside = set(self._recorder.outside_changes(look=turn_start) if self._recorder else ())
        disk = Disk(self._workspace.root)
        stale = set()
        for seen in self._memory.sightings():
            path = os.fsdecode(seen.path)
            if seen not in self._stale and self._differs(disk, path, seen):
                self._stale.add(seen)
                stale.add(path)
        shown = self._workspace.shown
        if turn_start:
            self._named.clear()
        others = {path for path in outside - stale - self._named if not disk.is_folder(path)}
        self._named |= others
        notes = []
        if stale:
            notes.append(f"Changed since you last read them: {_listed(map(shown, stale))}.")
        if others:
            notes.append(f"Changed by the user: {_listed(map(shown, others))}.")
        return Note(" ".join(notes)) if notes else None

    def _differs(self, disk: Disk, path: str, seen: Sighting) -> bool:
        # A cheap look is enough here: the lock itself always compares contents.
        try:
            status = disk.status(path)
            now = (mtime_ms(status), status.st_size) if status else None
            if now == self._checked.get(seen, (seen.mtime_ms, seen.size)):
                return False
            self._checked[seen] = now
            state = disk.read(path).state
        except OSError:
            return True
        return state.kind is not Kind.FILE or state.hash != seen.hash
