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
import struct
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from importlib import metadata
from typing import Any, Callable

from ._errors import Error, InvalidError

PROTOCOL = "2"
REQUEST, DATA, EVENT, END = range(4)
HEADER = struct.Struct(">BII")
SERVER_PATIENCE_S = 30 * 60

log = logging.getLogger("muster")

# It gets a frame's kind, its link, and its bytes or its event. The kind is END when the bridge has gone.
Listener = Callable[[int, int, Any], None]


def find_binary() -> str:
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("muster") or ():
            if file.name == "muster" and os.access(path := os.path.normpath(str(file.locate())), os.X_OK):
                return path
    if found := shutil.which("muster"):
        return found
    raise Error("the muster program is missing: install the package again, with pip")


def script_path() -> str | None:
    path = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.path.abspath(path) if path and os.path.exists(path) else None


class Bridge:
    def __init__(self, flags: list[str]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            words = [find_binary(), "bridge-process", *flags, "--", PROTOCOL, script_path() or sys.executable]
            # In its own session it outlives a Ctrl-C, and can clear up.
            self._process = subprocess.Popen(words, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
        self._sending, self._lock = threading.Lock(), threading.Lock()
        self._numbers = itertools.count(1)
        self._answers: dict[int, queue.SimpleQueue[bytes | None]] = {}
        self._by_job: dict[int, Listener] = {}
        self._jobs_of_links: dict[int, int] = {}
        # A task may connect before the answer to its submission has been read.
        self._early: dict[int, list[tuple[int, int, Any]]] = {}
        self._warned: set[str] = set()
        self._gone = False
        _open_bridges.add(self)
        threading.Thread(target=self._read, name="muster bridge", daemon=True).start()

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        """A bridge that has gone shows to the listeners."""
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(HEADER.pack(kind, number, len(payload)) + payload)

    def call(self, do: str, deadline: float | None = None, **fields: Any) -> Any:
        """Repeat a request while the workspace's server is down, or its disk is full."""
        payload = json.dumps({"do": do, **fields}).encode()
        last_try = time.monotonic() + SERVER_PATIENCE_S
        while (answer := self._ask(payload)).get("kind") in ("absent", "stalled") and time.monotonic() < last_try:
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(answer["error"])
            self.warn([answer["error"] if answer["kind"] == "stalled" else "waiting for the server: `muster up` brings it back"])
            time.sleep(0.2)
        if "error" in answer:
            raise (InvalidError if answer.get("kind") == "invalid" else Error)(answer["error"])
        return answer["value"]

    def _ask(self, payload: bytes) -> dict[str, Any]:
        box: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        with self._lock:
            number = next(self._numbers)
            self._answers[number] = box
            if self._gone:
                box.put(None)
        self.send(REQUEST, number, payload)
        if (answer := box.get()) is None:
            raise Error("the client has been closed, or its muster process has ended")
        return dict(json.loads(answer))

    def warn(self, warnings: Iterable[str] | None) -> None:
        for warning in warnings or ():
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("muster: %s", warning)

    def listen(self, job: int, listener: Listener) -> None:
        with self._lock:
            self._by_job[job] = listener
            for frame in self._early.pop(job, []) + [(END, 0, None)] * self._gone:
                listener(*frame)

    def _read(self) -> None:
        with contextlib.suppress(OSError), self._socket.makefile("rb", 1 << 16) as frames:
            while len(header := frames.read(HEADER.size)) == HEADER.size:
                kind, number, size = HEADER.unpack(header)
                if len(payload := frames.read(size)) == size:
                    with self._lock:
                        self._route(kind, number, payload)
        with self._lock:
            self._gone = True
            for box in self._answers.values():
                box.put(None)
            for listener in self._by_job.values():
                listener(END, 0, None)

    def _route(self, kind: int, number: int, payload: Any) -> None:
        if kind == REQUEST:
            self._answers.pop(number).put(payload)
            return
        if kind == EVENT:
            payload = json.loads(payload)
            self._jobs_of_links[number] = payload["job"]
        job = self._jobs_of_links[number]
        if job in self._by_job:
            self._by_job[job](kind, number, payload)
        else:
            self._early.setdefault(job, []).append((kind, number, payload))

    def close(self) -> None:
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
        bridge._gone, bridge._lock, bridge._sending = True, threading.Lock(), threading.Lock()
        os.close(bridge._socket.detach())
    _open_bridges.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
