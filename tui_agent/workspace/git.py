"""Where git's HEAD points, read without running git."""

import re
from pathlib import Path

from tui_agent.workspace.paths import find_root


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip() if path.is_file() else ""
    except OSError:
        return ""


def _commit(text: str) -> str:
    """HEAD can name any file, so show nothing of one that does not hold a hash."""
    return text[:8] if re.match("[0-9a-f]{40}", text) else ""


def git_head(inside: Path) -> str:
    """Such as "main at 1a2b3c4d", or "" outside a repository."""
    root = find_root(inside)
    folder = root / ".git"
    if pointer := _text(folder):  # a linked work tree or a submodule
        folder = root / pointer.removeprefix("gitdir: ")
    head = _text(folder / "HEAD")
    if not head.startswith("ref: "):
        return _commit(head)
    ref = head.removeprefix("ref: ")
    common = folder / _text(folder / "commondir")
    commit = _text(common / ref)
    if not commit:
        packed = _text(common / "packed-refs").splitlines()
        commit = next((line for line in packed if line.endswith(f" {ref}")), "")
    branch = ref.removeprefix("refs/heads/")
    return f"{branch} at {_commit(commit)}" if _commit(commit) else branch
