"""File contents, compressed and keyed by SHA-256. A large one may be a delta on an earlier one."""

import contextlib
import re
import struct
import threading
from bisect import bisect
from collections.abc import Iterator, Mapping

import zstandard

from tui_agent.history.store.database import Store, StoreError
from tui_agent.text.versions import digest, short

_LARGE = 128_000  # once compressed
_LONGEST_CHAIN = 8
# A delta: this byte, which starts no zstd frame; how much of its base's start and end it keeps;
# and what is between them, compressed with what its base has there as the dictionary.
_DELTA = b"D"
_DELTA_HEADER = struct.Struct("<cQQ")


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


class BlobError(StoreError):
    """A stored version is missing or damaged."""


def pack(data: bytes) -> bytes:
    return _codecs.compress(data)


def put_packed(
    store: Store, packed: Mapping[str, bytes], previous: Mapping[str | None, str | None] = {}
) -> None:
    """Call inside the write that refers to them, or pruning may take them first.

    `previous` has, for any of them, the hash of the version of its file that came before.
    """
    whole = [
        (content_hash, data)
        for content_hash, data in packed.items()
        if len(data) < _LARGE
        or not _as_delta(store, content_hash, data, previous.get(content_hash))
    ]
    # Rewriting a row that differs mends a damaged blob before anything new relies on it.
    store.many(
        "INSERT INTO blobs VALUES (?, ?) "
        "ON CONFLICT DO UPDATE SET data = excluded.data WHERE data != excluded.data",
        whole,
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
        data = _unpack(store, content_hash, packed)
    except (zstandard.ZstdError, struct.error, TypeError, MemoryError):
        data = None  # a damaged header claims any size
    if data is None or digest(data) != content_hash:
        raise BlobError(f"The stored version {short(content_hash)} is damaged.")
    return data


def _unpack(store: Store, content_hash: str, packed: bytes) -> bytes | None:
    deltas = []
    while packed[:1] == _DELTA:
        deltas.append(packed)
        sql = "SELECT base, data FROM deltas d JOIN blobs b ON b.hash = base WHERE d.hash = ?"
        rows = store.rows(sql, content_hash)
        if not rows or len(deltas) > 2 * _LONGEST_CHAIN:  # damage can make a circle
            return None
        content_hash, packed = rows[0]
    data = _codecs.decompress(packed)
    for delta in reversed(deltas):
        _, head, tail = _DELTA_HEADER.unpack_from(delta)
        old, end = memoryview(data), len(data) - tail
        codec = zstandard.ZstdDecompressor(dict_data=_dictionary(data[head:end]))
        data = b"".join((old[:head], codec.decompress(delta[_DELTA_HEADER.size :]), old[end:]))
    return data


def _as_delta(store: Store, content_hash: str, packed: bytes, previous: str | None) -> bool:
    """Store it as a sound delta, or find it so stored. False if it must be stored whole."""
    if store.value("SELECT 1 FROM blobs WHERE hash = ?", content_hash):
        # Others may rest on it, so it never gets a new base.
        if _link(store, content_hash)[1]:
            with contextlib.suppress(BlobError):
                get(store, content_hash)
                return True
            store.rows("DELETE FROM deltas WHERE hash = ?", content_hash)
        return False
    if previous is None:
        return False
    number = _link(store, previous)[1] + 1
    if number >= 2**_LONGEST_CHAIN:
        return False
    # Version N rests on N less its lowest bit, so a chain has one link for each bit that is set.
    base = previous
    for _ in range((number - 1).bit_count() - (number & number - 1).bit_count()):
        base = _link(store, base)[0]
    try:
        delta = _delta(get(store, base), _codecs.decompress(packed))
    except BlobError:
        return False
    if 2 * len(delta) > len(packed):
        return False
    store.rows("INSERT INTO blobs VALUES (?, ?)", content_hash, delta)
    store.rows("INSERT OR REPLACE INTO deltas VALUES (?, ?, ?)", content_hash, base, number)
    return True


def _link(store: Store, content_hash: str) -> tuple[str, int]:
    """Its base and its number. A whole version is its own base, with number 0."""
    rows = store.rows("SELECT base, number FROM deltas WHERE hash = ?", content_hash)
    return (rows[0][0], rows[0][1]) if rows else (content_hash, 0)


def _delta(old: bytes, new: bytes) -> bytes:
    # zstd looks at only 16 MB of a dictionary, so the ends that are alike are cut off first.
    view, most = memoryview(new), min(len(old), len(new))
    head = bisect(range(most), False, key=lambda n: not old.startswith(view[: n + 1]))
    tail = bisect(range(most - head), False, key=lambda n: not old.endswith(view[-n - 1 :]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1,
        window_log=min(max((len(old) + len(new)).bit_length(), 10), 27),
        hash_log=min(max(len(old).bit_length() - 2, 14), 22),
    )
    codec = zstandard.ZstdCompressor(dict_data=_dictionary(old), compression_params=parameters)
    return _DELTA_HEADER.pack(_DELTA, head, tail) + codec.compress(new)


def _dictionary(data: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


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


_REFERENCED = """
    SELECT before_hash AS hash FROM effects UNION ALL SELECT after_hash FROM effects
    UNION ALL SELECT hash FROM baseline UNION ALL SELECT output FROM calls
    UNION ALL SELECT hash FROM attachments UNION ALL SELECT hash FROM comments
"""


def drop_unused(store: Store) -> None:
    store.rows(
        f"""WITH RECURSIVE used(hash) AS (
            SELECT hash FROM ({_REFERENCED}) WHERE hash NOT NULL
            UNION SELECT base FROM deltas JOIN used USING (hash))
        DELETE FROM blobs WHERE hash NOT IN used"""
    )


def count(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM blobs"))


def faults(store: Store) -> Iterator[str]:
    """Check every blob that is stored or needed."""
    every = f"SELECT hash FROM blobs UNION SELECT hash FROM ({_REFERENCED}) WHERE hash NOT NULL"
    for (content_hash,) in store.rows(every):
        try:
            get(store, content_hash)
        except BlobError as error:
            yield str(error)
