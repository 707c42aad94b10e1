"""The script's blobs. Each is in its memory, or in a file of its client's folder in the workspace."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO

from ._values import Description, Packed, unpack

# No file may leave the workspace's disk with less than this, or take more than half of what it has.
SPARE_BYTES = 1 << 30
SAMPLE_BYTES = 64

_by_id: weakref.WeakValueDictionary[str, Blob] = weakref.WeakValueDictionary()
_by_sample: weakref.WeakValueDictionary[tuple[int, bytes], Blob] = weakref.WeakValueDictionary()


def new_id() -> str:
    return os.urandom(12).hex()


def find(blob: str) -> Blob:
    return _by_id[blob]


def has_files_in(folder: str) -> bool:
    return any(os.path.dirname(blob.path) == folder for blob in list(_by_id.values()))


class Blob:
    """Its file and the nodes' copies go when nothing refers to it."""

    def __init__(self, id: str, data: bytes = b"", path: str = "") -> None:
        self.id = id
        self.data = data
        self.path = path
        # Each gets its id when it has gone.
        self.users: list[Callable[[str], None]] = []
        _by_id[id] = self
        finalizer = weakref.finalize(self, _drop, id, path, self.users, os.getpid())
        finalizer.atexit = False  # type: ignore[misc]

    def open(self) -> BinaryIO:
        return open(self.path, "rb") if self.path else io.BytesIO(self.data)

    def size(self) -> int:
        return os.path.getsize(self.path) if self.path else len(self.data)


def _drop(blob: str, path: str, users: list[Callable[[str], None]], owner: int) -> None:
    if os.getpid() != owner:
        return
    for tell in users:
        tell(blob)
    with contextlib.suppress(OSError):
        os.unlink(path)


def snapshot(data: Any) -> Blob:
    """Return a blob in memory: the one that has these bytes already, or a copy of them."""
    view = memoryview(data)
    # Any byte may have changed since the last call, so the sample only says which blob to compare with.
    key = len(view), view[:: len(view) // SAMPLE_BYTES].tobytes()
    blob = _by_sample.get(key)
    if blob is None or not blob.data.startswith(view):
        blob = _by_sample[key] = Blob(new_id(), bytes(data))
    return blob


def check_room(folder: str, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > min(free // 2, free - SPARE_BYTES):
        raise OSError(f"{folder} has too little room")


def write_file(path: str, data: Any) -> None:
    """Raise OSError, and leave nothing, if the disk cannot spare the room."""
    check_room(os.path.dirname(path), len(data))
    try:
        with open(path, "xb") as file:
            file.write(data)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(path)
        raise


def stored(folder: str, data: Any) -> Blob:
    """Return a blob in a file, which nodes can read without the script, or else in memory."""
    path = os.path.join(folder, new_id())
    try:
        write_file(path, data)
    except OSError:
        return snapshot(data)
    return Blob(os.path.basename(path), path=path)


class _Source:
    def open(self, blob: str) -> BinaryIO:
        return find(blob).open()

    def buffer(self, blob: str, is_read_only: bool) -> bytearray:
        copy = bytearray(find(blob).size())
        with self.open(blob) as file:
            if file.readinto(copy) < len(copy):  # type: ignore[attr-defined]
                raise EOFError(f"{find(blob).path} has been cut short")
        return copy


SOURCE = _Source()


def load(packed: Packed) -> Any:
    """Return a copy of a single value."""
    return unpack(packed.describe(), SOURCE)[0]


def rebuild(description: Description, find_blob: Callable[[str], Blob], find_actor: Callable[[str], Any]) -> Packed:
    """Undo `describe` for what a node has packed, which has no inputs."""
    packed = Packed()
    if len(description) == 1:
        packed.plain = description[0]
        return packed
    pieces, buffers, _, actors, _ = description
    packed.pieces = [piece if isinstance(piece, bytes) else find_blob(piece) for piece in pieces]
    packed.buffers = [find_blob(buffer) for buffer in buffers]
    packed.actors = [find_actor(actor) for actor in actors]
    return packed
