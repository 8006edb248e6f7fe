"""What is at a path (its kind, the hash of its bytes, its mode), and two such versions to show."""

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
    # The rest tells how to put a version back, and is no part of which version it is.
    hard_linked: bool = field(default=False, compare=False)
    modified_ns: int | None = field(default=None, compare=False)
    attributes: bytes | None = field(default=None, compare=False)  # extended ones, and the ACL

    @property
    def is_unread(self) -> bool:
        """Too large, unreadable, or special like a socket. Such a file is never replaced."""
        return self.kind is Kind.FILE and self.hash is None

    def same_content(self, other: "FileState") -> bool:
        return self.kind is other.kind and self.hash == other.hash


ABSENT = FileState(Kind.ABSENT)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def short(content_hash: str | None) -> str:
    return content_hash[:8] if content_hash else "none"


@dataclass(frozen=True)
class FileDiff:
    path: str
    before: FileState
    after: FileState
    old: bytes = b""
    new: bytes = b""
    renamed_from: str | None = None
    problem: str | None = None  # why the contents are not there, such as a damaged blob
