"""An interpreter's blobs. Each is one file on the node's own disk, which all that use it have a hard link to."""

from __future__ import annotations

import collections
import contextlib
import errno
import fcntl
import glob
import mmap
import os
import resource
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, BinaryIO, NamedTuple

from . import _blobs
from ._values import LARGE

# So many chunks are on their way at a time, which bounds the memory of all that pass them on.
WINDOW = 8


class Sent(NamedTuple):
    id: str


class NodeBlobs:
    """`ask` sends the script one of the requests of _requests.py."""

    def __init__(self, ask: Callable[..., Future[Any]]) -> None:
        self._ask = ask
        self._folder = os.path.join(os.environ["MUSTER_SCRATCH"], "blobs")
        # The folders of all the node's interpreters are in this one.
        self._node_folder = os.path.dirname(os.environ["MUSTER_SCRATCH"])
        self._lock = threading.Lock()
        self._paths: dict[str, str] = {}
        self._in_memory: dict[str, BinaryIO] = {}
        self._read_only: dict[str, mmap.mmap] = {}

    def open(self, blob: str) -> BinaryIO:
        with self._lock:
            if blob not in self._paths:
                self._paths[blob] = self._fetch(blob)
            return open(self._paths[blob], "rb")

    def buffer(self, blob: str, is_read_only: bool) -> mmap.mmap:
        """Unless it is read-only, a page is copied when it is written to, so no other call sees the change."""
        if is_read_only and blob in self._read_only:
            return self._read_only[blob]
        with self.open(blob) as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ if is_read_only else mmap.ACCESS_COPY)
        if is_read_only:
            self._read_only[blob] = mapped
        return mapped

    def drop(self, blob: str) -> None:
        """Arrays that are still in use keep their memory."""
        self._read_only.pop(blob, None)
        path = self._paths.pop(blob, None)
        if file := self._in_memory.pop(blob, None):
            file.close()
        elif path:
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _fetch(self, blob: str) -> str:
        # Each mapping holds a descriptor.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        shared, size = self._ask("find", blob).result()
        path = os.path.join(self._folder, blob)
        try:
            os.makedirs(self._folder, exist_ok=True)
            with self._alone_with(blob):
                if not self._link(blob, shared, path):
                    self._copy(blob, shared, size, path)
            return path
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        file = self._in_memory[blob] = os.fdopen(os.memfd_create(blob), "wb")
        self._read(blob, shared, size, file)
        return f"/proc/self/fd/{file.fileno()}"

    @contextlib.contextmanager
    def _alone_with(self, blob: str) -> Iterator[None]:
        with open(os.path.join(self._node_folder, "blobs.lock"), "a") as locks:
            # Where there are no locks, each interpreter may fetch its own copy.
            with contextlib.suppress(OSError):
                fcntl.lockf(locks, fcntl.LOCK_EX, 1, int(blob[:7], 16))
            yield

    def _link(self, blob: str, shared: str, path: str) -> bool:
        for other in [shared, *glob.glob(os.path.join(glob.escape(self._node_folder), "*", "blobs", blob))]:
            with contextlib.suppress(OSError):
                os.link(other, path)
                return True
        return False

    def _copy(self, blob: str, shared: str, size: int, path: str) -> None:
        try:
            with open(path + ".draft", "wb") as draft:
                self._read(blob, shared, size, draft)
            os.rename(draft.name, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path + ".draft")

    def _read(self, blob: str, shared: str, size: int, into: BinaryIO) -> None:
        if os.path.exists(shared):
            with open(shared, "rb") as file:
                shutil.copyfileobj(file, into, LARGE)
        # The script has whatever a network file system does not show yet.
        into.writelines(self._ask_all(("read", blob, start) for start in range(into.tell(), size, LARGE)))
        into.flush()

    def _ask_all(self, requests: Iterator[tuple[Any, ...]]) -> Iterator[Any]:
        asked: collections.deque[Future[Any]] = collections.deque()
        for request in requests:
            asked.append(self._ask(*request))
            if len(asked) >= WINDOW:
                yield asked.popleft().result()
        while asked:
            yield asked.popleft().result()

    def send(self, data: Any) -> Sent:
        """Make a blob of the script's. It stays out of the script's memory unless the script waits for it."""
        blob = _blobs.new_id()
        if folder := self._ask("place", len(data)).result():
            with contextlib.suppress(OSError):
                if os.path.isdir(folder):
                    _blobs.write_file(os.path.join(folder, blob), data)
                else:
                    self._upload(blob, data, to_file=True)
                return Sent(blob)
        self._upload(blob, data, to_file=False)
        return Sent(blob)

    def _upload(self, blob: str, data: Any, to_file: bool) -> None:
        view = memoryview(data)
        starts = range(0, len(view), LARGE)
        list(self._ask_all(("write", blob, to_file, bytes(view[start : start + LARGE])) for start in starts))
