"""What is at a path: its kind, the hash of its bytes, and its mode."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    ABSENT = "absent"
    FILE = "file"
    SYMLINK = "symlink"
    FOLDER = "folder"


@dataclass(frozen=True, slots=True)
class FileState:
    """A symlink's bytes are its target. Folders and absent paths have no hash."""

    kind: Kind
    hash: str | None = None
    mode: int = 0
    hard_linked: bool = field(default=False, compare=False)


ABSENT = FileState(Kind.ABSENT)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def short(content_hash: str | None) -> str:
    return content_hash[:8] if content_hash else "none"
