"""The connection to `muster bridge-process`, which talks to the server, and is the server if there is none."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from typing import Any, Callable

from . import _setup
from ._errors import Error, InvalidError

# The frames are described in internal/frontend/bridge/frames.go.
PROTOCOL = "3"
REQUEST, DATA, EVENT, END = range(4)
# How long a request is repeated while there is no server that can take it.
SERVER_TIMEOUT_S = 30 * 60
RETRY_PAUSE_S = 0.2
# A request returns this often, so that one which Ctrl-C has abandoned does not last.
LONGEST_WAIT_S = 1.0

log = logging.getLogger("muster")

# It gets a frame's kind, its link, and its bytes or its event. The kind is END when the bridge has gone.
Listener = Callable[[int, int, Any], None]


def find_binary() -> str:
    # It takes long to import, and interpreters do not need it.
    from importlib import metadata

    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("muster") or ():
            if file.name != "muster":
                continue
            path = os.path.normpath(str(file.locate()))
            if os.access(path, os.X_OK):
                return path
    if found := shutil.which("muster"):
        return found
    raise Error("the muster program is missing: install the package again, with pip")


def script_path() -> str | None:
    path = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.path.abspath(path) if path and os.path.exists(path) else None


class Bridge:
    """Any thread may use it. Its own thread reads the frames, and passes each to a caller or a job's listener."""

    def __init__(self, flags: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            words = [find_binary(), "bridge-process", *flags, "--", PROTOCOL, script_path() or sys.executable]
            # In its own session it outlives a Ctrl-C, and can clear up.
            self._process = subprocess.Popen(
                words, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
            )
        self._send_lock = threading.Lock()
        self._warned: set[str] = set()

        # The lock guards all that follows.
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        # Where the answer to each open request goes, or None if the bridge has gone.
        self._answers: dict[int, queue.SimpleQueue[bytes | None]] = {}
        self._listeners: dict[int, Listener] = {}
        self._jobs_of_links: dict[int, int] = {}
        # A task may connect before the answer to its submission has been read, and so before its job has a listener.
        self._early_frames: dict[int, list[tuple[int, int, Any]]] = {}
        self._gone = False

        _open_bridges.add(self)
        threading.Thread(target=self._read, name="muster bridge", daemon=True).start()

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        """It ignores errors, since the listeners and the callers hear of a bridge that has gone."""
        with self._send_lock, contextlib.suppress(OSError):
            self._socket.sendall(_setup.message(kind, number, payload))

    def call(self, do: str, deadline: float | None = None, **fields: Any) -> Any:
        """Return the value of a request. Repeat it while the workspace's server is down, or its disk is full."""
        payload = json.dumps({"do": do, **fields}).encode()
        last_try = time.monotonic() + SERVER_TIMEOUT_S
        while True:
            answer = self._ask(payload)
            if "error" not in answer:
                return answer["value"]
            kind = answer.get("kind")
            if kind == "invalid":
                raise InvalidError(answer["error"])
            if kind not in ("absent", "stalled") or time.monotonic() >= last_try:
                raise Error(answer["error"])
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(answer["error"])
            self.warn([answer["error"] if kind == "stalled" else "waiting for the server: `muster up` brings it back"])
            time.sleep(RETRY_PAUSE_S)

    def _ask(self, payload: bytes) -> dict[str, Any]:
        answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        with self._lock:
            number = next(self._numbers)
            self._answers[number] = answers
            if self._gone:
                answers.put(None)
        self.send(REQUEST, number, payload)
        answer = answers.get()
        if answer is None:
            raise Error("the client has been closed, or its muster process has ended")
        return dict(json.loads(answer))

    def warn(self, warnings: Iterable[str] | None) -> None:
        """Log those that have not been logged before."""
        for warning in warnings or ():
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("muster: %s", warning)

    def listen(self, job: int, listener: Listener) -> None:
        with self._lock:
            self._listeners[job] = listener
            for frame in self._early_frames.pop(job, []):
                listener(*frame)
            if self._gone:
                listener(END, 0, None)

    def _read(self) -> None:
        with contextlib.suppress(OSError, EOFError), self._socket.makefile("rb", 1 << 16) as frames:
            while True:
                frame = _setup.read(frames)
                with self._lock:
                    self._route(*frame)
        with self._lock:
            self._gone = True
            for answers in self._answers.values():
                answers.put(None)
            for listener in self._listeners.values():
                listener(END, 0, None)

    def _route(self, kind: int, number: int, payload: Any) -> None:
        if kind == REQUEST:
            self._answers.pop(number).put(payload)
            return
        if kind == EVENT:
            payload = json.loads(payload)
            self._jobs_of_links[number] = payload["job"]
        job = self._jobs_of_links[number]
        if job in self._listeners:
            self._listeners[job](kind, number, payload)
        else:
            self._early_frames.setdefault(job, []).append((kind, number, payload))

    def close(self) -> None:
        """Return when the process has released all that the script held."""
        if self in _open_bridges:
            _open_bridges.discard(self)
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
            self._process.wait()
            self._socket.close()


_open_bridges: weakref.WeakSet[Bridge] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A forked child that kept the socket would keep the server and the actors from ending with the script."""
    for bridge in list(_open_bridges):
        bridge._gone = True
        # A thread that the child lacks may have held these.
        bridge._lock = threading.Lock()
        bridge._send_lock = threading.Lock()
        os.close(bridge._socket.detach())
    _open_bridges.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
