"""The system prompt. It is made once, so that providers' prompt caches keep hitting."""

import sys
from collections.abc import Iterator
from pathlib import Path

from tui_agent.text.decoding import decode
from tui_agent.workspace.paths import OutOfBounds, Workspace, config_folder
from tui_agent.workspace.sensitive import is_secret

MAX_INSTRUCTION_CHARS = 32_000
_MOST_BYTES_READ = 2_000_000

_PROMPT = """\
You are a coding agent in the user's terminal. Do what they ask, check it where you can, and \
answer briefly in Markdown.

- Find code with grep and glob, and read it before you change it. Reads in one reply run together.
- Change files with edit, multi_edit and write rather than the shell. Copy old_string exactly.
- CONFLICT means that the file changed since you saw it, often by the user's hand. Read it again \
and keep their change. Never work around it.
- ACCESS_DENIED is the user's decision. Do not try another way to the same thing.
- Each command starts a fresh shell in the working folder. Start servers with background.
- The user may write while you work, and may undo your changes. @path names a file. Messages \
that start with [tui-agent] come from the program.

Working folder: {folder}
System: {system}"""


def system_prompt(workspace: Workspace) -> str:
    parts = [_PROMPT.format(folder=workspace.working_dir, system=sys.platform)]
    for file in dict.fromkeys(_instruction_files(workspace)):
        try:
            if not file.is_file():
                continue
            with file.open("rb") as stream:
                text = decode(stream.read(_MOST_BYTES_READ))
        except OSError:
            continue
        if len(text) > MAX_INSTRUCTION_CHARS:
            text = text[:MAX_INSTRUCTION_CHARS] + "\n[Cut here. Read the file for the rest.]"
        parts.append(f"Instructions from {file}:\n\n" + text.replace("\r\n", "\n").strip())
    return "\n\n".join(parts)


def _instruction_files(workspace: Workspace) -> Iterator[Path]:
    """The user's own, then the workspace's from its root down to the working folder."""
    yield config_folder() / "AGENTS.md"
    for folder in reversed((workspace.working_dir, *workspace.working_dir.parents)):
        if folder.is_relative_to(workspace.root):
            try:
                path = workspace.resolve(str(folder / "AGENTS.md"))
            except OutOfBounds:
                continue
            if not is_secret(path):
                yield workspace.root / path
