"""The script's end of one interpreter on a node."""

from __future__ import annotations

import collections
import functools
import inspect
import marshal
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _bundles, _output_files, _setup
from ._bridge import DATA, END, script_path
from ._calls import Call
from ._errors import Error, InterpreterError
from ._printing import Printer
from ._requests import Requests
from ._setup import (
    ACTORS,
    ASK,
    BEGUN,
    DROP,
    FAILURE,
    FILES,
    HEADER,
    OUTPUT_FILES,
    PRINTED,
    RECALL,
    REPLY,
    RESULT,
    SETUP,
    message,
)

if TYPE_CHECKING:
    from ._client import Client
    from ._supply import Settings

_ANSWERS = (RESULT, FAILURE)
VERSION = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"

# Any Python can run this much. It says which it is and where, and then runs the source of _setup if that comes.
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


class Surroundings:
    """What a dispatcher's interpreters have in common. `drop` gets a link, and a blob that it no longer needs."""

    def __init__(self, client: Client, settings: Settings, drop: Callable[[int, str], None]) -> None:
        self.bridge = client._bridge
        self.settings = settings
        self.drop = drop
        self.blob_folder = client._blob_folder
        self.bundles = _bundles.find(client._files)
        # Where the files belong that calls make in a node's temporary folders of these names.
        self.folders = {"script": self.bundles["script"].folder, "job": Path.cwd()}


class Interpreter:
    """It connects, gets its set-up, any files that its node lacks and its first call, and is then ready."""

    def __init__(self, surroundings: Surroundings, link: int, job: int, task: int) -> None:
        self._surroundings = surroundings
        self._send = send = functools.partial(surroundings.bridge.send, DATA, link)
        self._link = link
        self.job, self.task = job, task
        self._identity = object()
        self._unread = bytearray()
        self._active_at = time.monotonic()
        # The next call may have the same blobs, which then need not travel again.
        self._last_blobs: list[Any] = []
        # It is None until the stub's line has come.
        self.node: str | None = None
        # These have been sent, in the order in which it answers.
        self.calls: collections.deque[Call] = collections.deque()
        # When the first of those has begun, if that has a time limit.
        self.begun_at = 0.0
        self.printer = Printer()
        self.requests = Requests(
            surroundings.blob_folder(),
            surroundings.settings.actor,
            self.calls,
            reply=lambda number, payload: send(message(REPLY, number, payload)),
            drop=functools.partial(surroundings.drop, link),
        )
        self.has_files = self.ready = self.recalling = self.released = False
        self.answers = 0
        self.setup_error: Exception | None = None
        # The call for which its task has been cancelled, and that call's error.
        self.ended_for: tuple[Call, Error] | None = None

    def silent_s(self) -> float:
        """The seconds since its last answer, or got work after having none."""
        return time.monotonic() - self._active_at

    def send(self, calls: list[Call], bits: int = 0) -> None:
        if not self.calls:
            self._active_at = time.monotonic()
        self.calls += calls
        self._last_blobs = calls[-1].function.packed.blobs() + calls[-1].arguments.packed.blobs() or self._last_blobs
        self._send(b"".join([call.message(bits) for call in calls]))

    def recall(self) -> None:
        """Ask it to drop the calls that it has not begun. It answers with their number."""
        if not self.recalling:
            self.recalling = True
            self._send(message(RECALL, 0, b""))

    def drop(self, blob: str) -> None:
        if not self.released:
            self._send(message(DROP, 0, blob.encode()))

    def release(self) -> None:
        """Let its task end."""
        self.released = True
        self.ready = False
        self._surroundings.bridge.send(END, self._link)

    def receive(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Yield the answers to calls and recalls, and deal with the other messages."""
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
            if kind in _ANSWERS:
                self.begun_at = 0
                self.printer.flush()
            if kind in _ANSWERS or kind == RECALL:
                self._active_at = time.monotonic()
                yield kind, number, payload
                self.requests.let_go()
            else:
                self._handle(kind, number, payload)
        del unread[:done]

    def _handle(self, kind: int, number: int, payload: bytes) -> None:
        if kind == ASK:
            self.requests.answer(number, payload)
        elif kind == BEGUN:
            self.begun_at = time.monotonic()
        elif kind == PRINTED:
            self.printer.add(number, payload)
        elif kind == ACTORS:
            self.requests.hold_actors(marshal.loads(payload))
        elif kind == OUTPUT_FILES:
            self._keep_files(*marshal.loads(payload))
        else:
            self._send_files(marshal.loads(payload))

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
        source = inspect.getsource(_setup).encode()
        bundles, settings = self._surroundings.bundles, self._surroundings.settings
        setup = {
            "bundles": {name: (str(bundle.folder), bundle.stamps()) for name, bundle in bundles.items()},
            "executable": sys.executable,
            "path": [str(folder) for folder in sys.path],
            "script": script_path(),
            "authkey": bytes(multiprocessing.current_process().authkey),
            "is_actor": bool(settings.actor),
            "shows_output": settings.shows_output,
        }
        self._send(b"%d\n" % len(source) + source + message(SETUP, 0, marshal.dumps(setup)))

    def _keep_files(self, folder: str, files: dict[str, tuple[int, bytes]]) -> None:
        try:
            _output_files.receive(self._identity, self._surroundings.folders[folder], files)
        except Error as error:
            self.calls[0].files_error = error

    def _send_files(self, lacking: list[str]) -> None:
        try:
            for name in lacking:
                self._send(message(FILES, 0, self._surroundings.bundles[name].pack()))
            self.has_files = True
            self._active_at = time.monotonic()
        except (OSError, ValueError) as error:
            self.setup_error = error
            self.release()
