"""The script's end of one interpreter on a node."""

from __future__ import annotations

import collections
import inspect
import marshal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from . import _made, _worker
from ._bridge import DATA, END, Bridge
from ._bundles import Bundle
from ._calls import Call
from ._errors import Error, InterpreterError
from ._worker import CALL, FILES, HEADER, MADE, RECALL, SETUP, message

VERSION = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"

# Any Python can run this much, and say which it is.
_STUB = r"""import os, sys
name = getattr(getattr(sys, "implementation", sys), "name", "python")
os.write(3, ("%s %d.%d\t%s\n" % (name, sys.version_info[0], sys.version_info[1], os.environ["MUSTER_NODE"])).encode("utf-8"))
source = os.fdopen(3, "rb", 1 << 16)
size = source.readline()
if size:
    scope = dict(__name__="muster_worker")
    exec(compile(source.read(int(size)), "<muster worker>", "exec"), scope)
    scope["main"](source)
"""
_FIRST_FOUND = """code=$1; shift
for python; do command -v "$python" >/dev/null && exec "$python" -u -c "$code"; done
echo "the node has no Python: looked for $*" >&2; exit 127"""


def command(python: str | None) -> list[str]:
    usual = [sys.executable, f"python{sys.version_info[0]}.{sys.version_info[1]}", "python3"]
    return ["/bin/sh", "-c", _FIRST_FOUND, "python", _STUB, *([python] if python else usual)]


class Interpreter:
    def __init__(self, bridge: Bridge, link: int, bundles: dict[str, Bundle], job_folder: Path) -> None:
        self._bridge, self._link, self._bundles = bridge, link, bundles
        # Where the files that it makes in its stand-ins for these belong.
        self._folders = {"script": bundles["script"].folder, "job": job_folder}
        self._identity = object()
        self._unread = bytearray()
        self.node: str | None = None
        # In the order in which it answers.
        self.calls: collections.deque[Call] = collections.deque()
        self.ready = self.recalling = self.dismissed = self.has_answered = False
        self.fault: Exception | None = None
        self.active_at = time.monotonic()

    def send(self, calls: list[Call]) -> None:
        if not self.calls:
            self.active_at = time.monotonic()
        self.calls += calls
        self._bridge.send(DATA, self._link, b"".join([message(CALL, 0, call.payload) for call in calls]))

    def recall(self) -> None:
        self.recalling = True
        self._bridge.send(DATA, self._link, message(RECALL, 0, b""))

    def dismiss(self) -> None:
        self.dismissed, self.ready = True, False
        self._bridge.send(END, self._link)

    def receive(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Answer what belongs to the set-up, and yield the other messages."""
        unread, done = self._unread, 0
        unread += data
        if self.node is None and b"\n" in unread:
            done = unread.index(b"\n") + 1
            self._greet(*unread[: done - 1].decode(errors="replace").partition("\t")[::2])
        while self.node is not None and len(unread) - done >= HEADER.size:
            kind, number, size = HEADER.unpack_from(unread, done)
            if len(unread) < (end := done + HEADER.size + size):
                break
            payload, done = bytes(unread[done + HEADER.size : end]), end
            if kind == FILES:
                self._send_files(marshal.loads(payload))
            elif kind == MADE:
                self._keep_files(*marshal.loads(payload))
            else:
                yield kind, number, payload
        del unread[:done]
        self.active_at = time.monotonic()

    def _greet(self, version: str, node: str) -> None:
        self.node = node
        if version != VERSION:
            hint = "functions cannot pass between versions, so name the right one there with python=PATH"
            self.fault = InterpreterError(f"node {node} has a different Python version, {version}, and this script has {VERSION}: {hint}")
            self.dismiss()
            return
        source = inspect.getsource(_worker).encode()
        bundles = {name: (str(bundle.folder), bundle.stamps()) for name, bundle in self._bundles.items()}
        setup = marshal.dumps({"bundles": bundles, "executable": sys.executable, "path": [str(folder) for folder in sys.path]})
        self._bridge.send(DATA, self._link, b"%d\n" % len(source) + source + message(SETUP, 0, setup))

    def _keep_files(self, folder: str, files: dict[str, tuple[int, bytes]]) -> None:
        try:
            _made.receive(self._identity, self._folders[folder], files)
        except Error as error:
            self.calls[0].fault = error

    def _send_files(self, lacking: list[str]) -> None:
        try:
            for name in lacking:
                self._bridge.send(DATA, self._link, message(FILES, 0, self._bundles[name].pack()))
            self.ready = not self.dismissed
        except (OSError, ValueError) as error:
            self.fault = error
            self.dismiss()
