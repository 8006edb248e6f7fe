"""File contents, compressed and keyed by SHA-256."""

import re
import threading
from collections.abc import Iterator, Mapping

import zstandard

from tui_agent.history.store.database import Store, StoreError
from tui_agent.text.versions import digest, short


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


class BlobError(StoreError):
    """A stored version is missing or damaged."""


def pack(data: bytes) -> bytes:
    return _codecs.compress(data)


def put_packed(store: Store, packed: Mapping[str, bytes]) -> None:
    """Call inside the write that refers to them, or pruning may take them first."""
    # Rewriting a row that differs mends a damaged blob before anything new relies on it.
    store.many(
        "INSERT INTO blobs VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET data = excluded.data WHERE data != excluded.data",
        list(packed.items()),
    )


def put(store: Store, data: bytes) -> str:
    content_hash = digest(data)
    put_packed(store, {content_hash: pack(data)})
    return content_hash


def get(store: Store, content_hash: str | None) -> bytes:
    """The verified bytes. No hash, as for a folder, is no bytes."""
    if content_hash is None:
        return b""
    packed = store.value("SELECT data FROM blobs WHERE hash = ?", content_hash)
    if packed is None:
        raise BlobError(f"The stored version {short(content_hash)} is missing from the history.")
    try:
        data = _codecs.decompress(packed)
    except (zstandard.ZstdError, TypeError, MemoryError):  # a damaged header claims any size
        data = None
    if data is None or digest(data) != content_hash:
        raise BlobError(f"The stored version {short(content_hash)} is damaged.")
    return data


def find(store: Store, prefix: str) -> str:
    """The one hash that starts with `prefix`."""
    prefix = prefix.lower()
    if not re.fullmatch("[0-9a-f]{4,64}", prefix):
        raise StoreError(f"{prefix!r} is not a hash: give at least four of its hex digits.")
    found = store.rows("SELECT hash FROM blobs WHERE hash GLOB ? LIMIT 2", f"{prefix}*")
    if len(found) != 1:
        count = "Several stored versions have" if found else "No stored version has"
        raise StoreError(f"{count} a hash that starts with {prefix}.")
    return str(found[0][0])


REFERENCED = """
    SELECT before_hash AS hash FROM effects UNION ALL SELECT after_hash FROM effects
    UNION ALL SELECT hash FROM baseline UNION ALL SELECT output FROM calls
    UNION ALL SELECT hash FROM attachments UNION ALL SELECT hash FROM comments
"""


def faults(store: Store) -> Iterator[str]:
    """Check every blob that is stored or needed."""
    every = f"SELECT hash FROM blobs UNION SELECT hash FROM ({REFERENCED}) WHERE hash NOT NULL"
    for (content_hash,) in store.rows(every):
        try:
            get(store, content_hash)
        except BlobError as error:
            yield str(error)
