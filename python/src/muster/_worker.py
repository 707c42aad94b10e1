"""What runs in an interpreter, once _setup.py has made this package importable there."""

from __future__ import annotations

import collections
import contextlib
import itertools
import marshal
import multiprocessing
import os
import sys
import threading
import time
import traceback
from concurrent.futures import Future
from typing import Any, BinaryIO, NoReturn

import cloudpickle

from . import _actor_links, _definitions, _setup
from ._errors import Error
from ._node_blobs import NodeBlobs
from ._node_files import TemporaryFolder, close_files, close_files_on_sigterm
from ._printing import Tee
from ._setup import (
    ACTORS,
    ASK,
    BEGUN,
    CALL,
    CHANNEL,
    DURATION,
    FAILURE,
    FIRST,
    KEPT,
    OUTPUT_FILES,
    RECALL,
    REPLY,
    RESULT,
    TIMED,
)
from ._values import pack, unpack

# How long the process may go on after its channel has closed.
EXIT_TIMEOUT_S = 5
MOST_TRACEBACK_CHARACTERS = 1 << 20
MOST_EXCEPTION_BYTES = 16 << 20
MOST_KEPT_FUNCTIONS = 32


class Worker:
    """The main thread runs the calls. Another reads them, so that it can give them back while one runs."""

    def __init__(self, source: BinaryIO, setup: dict[str, Any]) -> None:
        self.source = source
        self.is_actor: bool = setup["is_actor"]
        self.is_forked = False
        # The condition guards the calls and closed.
        self.changed = threading.Condition(threading.Lock())
        self.calls: collections.deque[tuple[int, bytes]] = collections.deque()
        self.closed = False
        self.write_lock = threading.RLock()
        self.numbers = itertools.count()
        self.asked: dict[int, Future[Any]] = {}
        self.blobs = NodeBlobs(self.ask)
        _actor_links.serve_on_node(self.ask, self.blobs)
        # Each function has the definitions that have come with it.
        self.kept_functions: dict[bytes, tuple[Any, list[Any]]] = {}
        self.temporary_folders: list[TemporaryFolder] = []
        self.take_place_of_script(setup)

    def take_place_of_script(self, setup: dict[str, Any]) -> None:
        if "MUSTER_SANDBOX" in os.environ:
            self.temporary_folders.append(TemporaryFolder("job", os.environ["MUSTER_SANDBOX"]))
        script = setup["script"]
        if copy := setup["copies"].get("script"):
            os.chdir(copy)
            self.temporary_folders.append(TemporaryFolder("script", copy))
            script = script and os.path.join(copy, os.path.basename(script))
        if script:
            # A process that multiprocessing spawns finds the script's functions there.
            sys.modules["__main__"].__file__ = script
        # With the script's key, the proxies of a multiprocessing.Manager work here.
        multiprocessing.current_process().authkey = setup["authkey"]
        if setup["shows_output"]:
            sys.stdout, sys.stderr = Tee(sys.stdout, 1, self.write), Tee(sys.stderr, 2, self.write)

    def leave_to_parent(self) -> None:
        """A forked child must neither answer a call nor keep the channel open."""
        if not self.is_forked:
            self.is_forked = True
            os.dup2(os.open(os.devnull, os.O_RDWR), CHANNEL, inheritable=False)

    def write(self, kind: int, number: int, payload: bytes) -> None:
        if not self.is_forked:
            with self.write_lock:
                _setup.write(_setup.message(kind, number, payload))

    def ask(self, *request: Any) -> Future[Any]:
        if self.is_forked:
            raise Error("a process that a call has forked cannot reach the script")
        number = next(self.numbers)
        reply = self.asked[number] = Future()
        self.write(ASK, number, marshal.dumps(request))
        return reply

    def listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self.take(*_setup.read(self.source))
        with self.changed:
            self.closed = True
            self.changed.notify()
        # Neither a call that nobody waits for nor a thread that one has left may keep the resources.
        time.sleep(EXIT_TIMEOUT_S)
        os._exit(0)

    def take(self, kind: int, number: int, payload: bytes) -> None:
        if kind == CALL:
            with self.changed:
                self.calls.append((number, payload))
                self.changed.notify()
        elif kind == RECALL:
            with self.changed:
                self.write(RECALL, len(self.calls), b"")
                self.calls.clear()
        elif kind == REPLY:
            problem, value = marshal.loads(payload)
            reply = self.asked.pop(number)
            if problem:
                reply.set_exception(OSError(problem))
            else:
                reply.set_result(value)
        else:
            self.blobs.drop(payload.decode())
            for described in list(self.kept_functions):
                if payload in described:
                    self.kept_functions.pop(described, None)

    def serve(self) -> None:
        close_files_on_sigterm()
        os.register_at_fork(after_in_child=self.leave_to_parent)
        threading.Thread(target=self.listen, daemon=True).start()
        try:
            while call := self.next_call():
                began = time.perf_counter()
                kind, answer = self.run(*call)
                self.report_actors()
                # It is sent before the next call starts, so a crash is always that of the first call with no answer.
                self.write(kind, 0, DURATION.pack(time.perf_counter() - began) + answer)
        finally:
            close_files()

    def next_call(self) -> tuple[int, bytes] | None:
        with self.changed:
            while not self.calls and not self.closed:
                self.changed.wait()
            return None if self.closed else self.calls.popleft()

    def report_actors(self) -> None:
        """The script keeps an actor for as long as an interpreter has a handle of it."""
        if (held := _actor_links.take_change()) is not None:
            self.write(ACTORS, 0, marshal.dumps(held))

    def run(self, bits: int, payload: bytes) -> tuple[int, bytes]:
        """Run one call, and return the kind and the payload of its answer."""
        try:
            described, arguments, names = marshal.loads(payload)
            function, definitions = self.load_function(described, bits & KEPT)
            _definitions.loaded = definitions = definitions.copy()
            values = unpack(arguments, self.blobs)
            _definitions.loaded = None
            _definitions.publish(reversed(definitions))
            count = len(values) - len(names)
            if bits & TIMED:
                self.write(BEGUN, 0, b"")
            try:
                result = function(*values[:count], **dict(zip(names, values[count:])))
            finally:
                if self.is_forked:
                    end_child(sys.exc_info()[1])
                self.send_output_files()
            if bits & FIRST:
                _definitions.keep_globals(() if self.is_actor else definitions)
                result = None
            return RESULT, marshal.dumps(pack((result,), self.blobs.send).describe())
        except BaseException as error:
            if self.is_actor and isinstance(error, SystemExit):
                raise
            return FAILURE, describe_failure(error)

    def load_function(self, described: bytes, is_kept: int) -> tuple[Any, list[Any]]:
        if found := self.kept_functions.get(described):
            return found
        definitions = _definitions.loaded = []
        found = unpack(marshal.loads(described), self.blobs)[0], definitions
        if is_kept:
            for oldest in list(self.kept_functions)[: -MOST_KEPT_FUNCTIONS + 1]:
                self.kept_functions.pop(oldest, None)
            self.kept_functions[described] = found
        return found

    def send_output_files(self) -> None:
        for folder in self.temporary_folders:
            if files := folder.take_changes():
                self.write(OUTPUT_FILES, 0, marshal.dumps((folder.name, files)))


def end_child(error: BaseException | None) -> NoReturn:
    """End a forked child that has left its call, with the exit code that the end of a script would give."""
    code = error.code if isinstance(error, SystemExit) else error
    if isinstance(code, BaseException):
        traceback.print_exc()
    elif code is not None and not isinstance(code, int):
        print(code, file=sys.stderr)
    os._exit(code if isinstance(code, int) else int(code is not None))


def describe_failure(error: BaseException) -> bytes:
    """Return its traceback as text and, if that can be pickled, the exception itself."""
    # The first frame is the worker's own.
    frames = error.__traceback__ and error.__traceback__.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    text = f"on node {os.environ['MUSTER_NODE']}:\n" + "".join(lines)
    pickled = b""
    with contextlib.suppress(Exception):
        pickled = cloudpickle.dumps(error)
    return marshal.dumps((text[-MOST_TRACEBACK_CHARACTERS:], pickled if len(pickled) < MOST_EXCEPTION_BYTES else b""))
