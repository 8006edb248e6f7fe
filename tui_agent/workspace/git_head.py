"""Where git's HEAD points, read without running git."""

from pathlib import Path


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip() if path.is_file() else ""
    except OSError:
        return ""


def git_head(root: Path) -> str:
    """Such as "main at 1a2b3c4d", or "" outside a repository."""
    folder = root / ".git"
    if pointer := _text(folder):  # a linked work tree or a submodule
        folder = root / pointer.removeprefix("gitdir: ")
    head = _text(folder / "HEAD")
    if not head.startswith("ref: "):
        return head[:8]
    ref = head.removeprefix("ref: ")
    common = folder / _text(folder / "commondir")
    commit = _text(common / ref)
    if not commit:
        packed = _text(common / "packed-refs").splitlines()
        commit = next((line for line in packed if line.endswith(f" {ref}")), "")
    branch = ref.removeprefix("refs/heads/")
    return f"{branch} at {commit[:8]}" if commit else branch
