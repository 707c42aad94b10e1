"""The script's end of one interpreter on a node."""

from __future__ import annotations

import collections
import inspect
import marshal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from . import _output_files, _worker
from ._bridge import DATA, END, Bridge
from ._bundles import Bundle
from ._calls import Call
from ._errors import Error, InterpreterError
from ._worker import CALL, FILES, HEADER, OUTPUT_FILES, RECALL, SETUP, message

VERSION = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"

# Any Python can run this much. It says which it is and where, and then runs the source of _worker if that comes.
_STUB = r"""import os, sys
name = getattr(getattr(sys, "implementation", sys), "name", "python")
hello = "%s %d.%d\t%s\n" % (name, sys.version_info[0], sys.version_info[1], os.environ["MUSTER_NODE"])
os.write(3, hello.encode("utf-8"))
source = os.fdopen(3, "rb", 1 << 16)
size = source.readline()
if size:
    scope = dict(__name__="muster_worker")
    exec(compile(source.read(int(size)), "<muster worker>", "exec"), scope)
    scope["main"](source)
"""
# This runs its first argument in the first of the other arguments that the node has.
_FIRST_FOUND = """code=$1; shift
for python; do command -v "$python" >/dev/null && exec "$python" -u -c "$code"; done
echo "the node has no Python: looked for $*" >&2; exit 127"""


def command(python: str | None) -> list[str]:
    """Return the command of an interpreter's task."""
    usual = [sys.executable, f"python{sys.version_info[0]}.{sys.version_info[1]}", "python3"]
    candidates = [python] if python else usual
    return ["/bin/sh", "-c", _FIRST_FOUND, "python", _STUB, *candidates]


class Interpreter:
    """It connects, gets its set-up and any files that its node lacks, and is then ready until it is released."""

    def __init__(self, bridge: Bridge, link: int, bundles: dict[str, Bundle], job_folder: Path) -> None:
        self._bridge = bridge
        self._link = link
        self._bundles = bundles
        # Where the files belong that its calls make in the node's temporary folders of these names.
        self._folders = {"script": bundles["script"].folder, "job": job_folder}
        self._identity = object()
        self._unread = bytearray()
        self._active_at = time.monotonic()
        # It is None until the stub's line has come.
        self.node: str | None = None
        # These have been sent, in the order in which it answers.
        self.calls: collections.deque[Call] = collections.deque()
        self.ready = False
        self.recalling = False
        self.released = False
        self.has_answered = False
        self.setup_error: Exception | None = None

    def silent_s(self) -> float:
        """The seconds since it last sent anything, or got work after having none."""
        return time.monotonic() - self._active_at

    def send(self, calls: list[Call]) -> None:
        if not self.calls:
            self._active_at = time.monotonic()
        self.calls += calls
        self._bridge.send(DATA, self._link, b"".join([message(CALL, 0, call.payload) for call in calls]))

    def recall(self) -> None:
        """Ask it to drop the calls that it has not begun. It answers with their number."""
        self.recalling = True
        self._bridge.send(DATA, self._link, message(RECALL, 0, b""))

    def release(self) -> None:
        """Let its task end."""
        self.released = True
        self.ready = False
        self._bridge.send(END, self._link)

    def receive(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Answer what belongs to the set-up, and yield the other messages."""
        unread = self._unread
        unread += data
        if self.node is None:
            self._read_hello()
        done = 0
        while self.node is not None and len(unread) - done >= HEADER.size:
            kind, number, size = HEADER.unpack_from(unread, done)
            start = done + HEADER.size
            if len(unread) < start + size:
                break
            done = start + size
            payload = bytes(unread[start:done])
            if kind == FILES:
                self._send_files(marshal.loads(payload))
            elif kind == OUTPUT_FILES:
                self._keep_files(*marshal.loads(payload))
            else:
                yield kind, number, payload
        del unread[:done]
        self._active_at = time.monotonic()

    def _read_hello(self) -> None:
        """Take the stub's line, if all of it has come, and answer it."""
        end = self._unread.find(b"\n")
        if end < 0:
            return
        version, _, self.node = self._unread[:end].decode(errors="replace").partition("\t")
        del self._unread[: end + 1]
        if version == VERSION:
            self._send_setup()
            return
        self.setup_error = InterpreterError(
            f"node {self.node} has a different Python version, {version}, and this script has {VERSION}: "
            "functions cannot pass between versions, so name the right one there with python=PATH"
        )
        self.release()

    def _send_setup(self) -> None:
        source = inspect.getsource(_worker).encode()
        setup = {
            "bundles": {name: (str(bundle.folder), bundle.stamps()) for name, bundle in self._bundles.items()},
            "executable": sys.executable,
            "path": [str(folder) for folder in sys.path],
        }
        self._bridge.send(DATA, self._link, b"%d\n" % len(source) + source + message(SETUP, 0, marshal.dumps(setup)))

    def _keep_files(self, folder: str, files: dict[str, tuple[int, bytes]]) -> None:
        try:
            _output_files.receive(self._identity, self._folders[folder], files)
        except Error as error:
            self.calls[0].files_error = error

    def _send_files(self, lacking: list[str]) -> None:
        try:
            for name in lacking:
                self._bridge.send(DATA, self._link, message(FILES, 0, self._bundles[name].pack()))
            self.ready = not self.released
        except (OSError, ValueError) as error:
            self.setup_error = error
            self.release()
