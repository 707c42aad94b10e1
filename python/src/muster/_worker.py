"""What runs on a node. Its source is sent there, so it may import only the standard library until it is set up.

It reads and writes messages on descriptor 3: a kind, a number, a length, and then so many bytes.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import io
import marshal
import os
import pathlib
import pickle
import signal
import stat
import struct
import sys
import threading
import time
import traceback
from typing import Any, BinaryIO

HEADER = struct.Struct(">BII")
# A result starts with the seconds that its call took.
DURATION = struct.Struct(">f")
# A call starts with the length of its function, and whether that may be kept for the next call.
FUNCTION = struct.Struct(">I?")
# The kinds of message. The script sends SETUP, the worker asks for the FILES that it lacks, and the script sends
# those. The worker then answers each CALL with any OUTPUT_FILES, and a RESULT or a FAILURE. It answers a RECALL with
# the number of calls that it has dropped.
SETUP, FILES, CALL, RECALL, RESULT, FAILURE, OUTPUT_FILES = range(7)
CHANNEL = 3
# How long the process may go on after its channel has closed.
EXIT_TIMEOUT_S = 5
MOST_TRACEBACK_CHARACTERS = 1 << 20
MOST_BYTES = 256 << 20


def message(kind: int, number: int, payload: bytes) -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload


def read(source: BinaryIO) -> tuple[int, int, bytes]:
    header = source.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    kind, number, size = HEADER.unpack(header)
    payload = source.read(size)
    if len(payload) < size:
        raise EOFError
    return kind, number, payload


def check_size(what: str, size: int) -> None:
    if size > MOST_BYTES:
        from muster import TooLargeError

        raise TooLargeError(
            f"{what} takes {size / 2**20:,.0f} MiB when pickled, and the limit is {MOST_BYTES >> 20} MiB: "
            "pass a file's name"
        )


def is_shared(folder: str, stamps: dict[str, tuple[int, int]]) -> bool:
    """Say whether this node sees the files as the script does, by their sizes and times."""
    for name, stamp in stamps.items():
        try:
            found = os.stat(os.path.join(folder, name))
        except OSError:
            return False
        if (found.st_size, int(found.st_mtime)) != stamp:
            return False
    return True


class TemporaryFolder:
    """A folder that stands for one of the script's, and is removed. What calls make in it goes to the script."""

    def __init__(self, name: str, folder: str) -> None:
        self.name = name
        self.folder = folder
        self.stamps = self.scan()

    def scan(self) -> dict[str, tuple[int, int, int]]:
        """Return each file's size, time and mode."""
        found = {}
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [folder for folder in folders if folder != "__pycache__"]
            for name in names:
                path = os.path.join(parent, name)
                with contextlib.suppress(FileNotFoundError):
                    info = os.stat(path)
                    if stat.S_ISREG(info.st_mode):
                        found[path] = (info.st_size, info.st_mtime_ns, stat.S_IMODE(info.st_mode))
        return found

    def take_changes(self) -> dict[str, tuple[int, bytes]]:
        """Return the mode and the content of each file that has changed since the last time."""
        before = self.stamps
        self.stamps = self.scan()
        changed = {
            os.path.relpath(path, self.folder): stamp
            for path, stamp in self.stamps.items()
            if before.get(path) != stamp
        }
        if sum(size for size, _, _ in changed.values()) > MOST_BYTES:
            from muster import TooLargeError

            raise TooLargeError(
                f"the call has made over {MOST_BYTES >> 20} MiB of files, which its node removes, "
                f"as it lacks the script's folder: write {', '.join(sorted(changed)[:10])} "
                "to a path that the node keeps"
            )
        return {name: (mode, pathlib.Path(self.folder, name).read_bytes()) for name, (_, _, mode) in changed.items()}


class Worker:
    """The main thread runs the calls. Another reads them, so that it can give them back while one runs."""

    def __init__(self, source: BinaryIO) -> None:
        self.source = source
        # The condition guards the calls and closed.
        self.changed = threading.Condition(threading.Lock())
        self.calls: collections.deque[tuple[int, bytes]] = collections.deque()
        self.closed = False
        self.write_lock = threading.Lock()
        self.load_kept_function = functools.lru_cache(maxsize=32)(pickle.loads)
        self.temporary_folders: list[TemporaryFolder] = []
        if "MUSTER_SANDBOX" in os.environ:
            self.temporary_folders.append(TemporaryFolder("job", os.environ["MUSTER_SANDBOX"]))

    def write(self, kind: int, number: int, payload: bytes) -> None:
        rest = memoryview(message(kind, number, payload))
        with self.write_lock:
            while rest:
                written = os.write(CHANNEL, rest)
                rest = rest[written:]

    def read_value(self) -> Any:
        _, _, payload = read(self.source)
        return marshal.loads(payload)

    def set_up(self) -> None:
        """Ask for the bundles of files that this node does not share with the script, and put all on sys.path."""
        setup = self.read_value()
        is_scripts_python = sys.executable == setup["executable"]
        lacking = [name for name, (folder, stamps) in setup["bundles"].items() if not is_shared(folder, stamps)]
        self.write(FILES, 0, marshal.dumps(lacking))
        for name, (folder, _) in setup["bundles"].items():
            if name in lacking:
                sys.path.insert(0, self.receive_bundle(name))
            elif name == "script" or not is_scripts_python:
                sys.path.insert(0, folder)
        # Another installation's folders may hold extensions that were built for it.
        if is_scripts_python:
            received = [folder for folder in sys.path if folder.startswith(os.environ["MUSTER_SCRATCH"])]
            sys.path[:] = dict.fromkeys(received + setup["path"] + sys.path)

    def receive_bundle(self, name: str) -> str:
        """Write the next bundle's files, and return their folder. Calls run in the script's."""
        folder = os.path.join(os.environ["MUSTER_SCRATCH"], name)
        os.makedirs(folder, exist_ok=True)
        for file, content in self.read_value().items():
            path = pathlib.Path(folder, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if name == "script":
            os.chdir(folder)
            self.temporary_folders.append(TemporaryFolder(name, folder))
        return folder

    def listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                kind, number, payload = read(self.source)
                with self.changed:
                    if kind == RECALL:
                        self.write(RECALL, len(self.calls), b"")
                        self.calls.clear()
                    else:
                        self.calls.append((number, payload))
                        self.changed.notify()
        with self.changed:
            self.closed = True
            self.changed.notify()
        # Neither a call that nobody waits for nor a thread that one has left may keep the resources.
        time.sleep(EXIT_TIMEOUT_S)
        os._exit(0)

    def serve(self) -> None:
        threading.Thread(target=self.listen, daemon=True).start()
        while True:
            with self.changed:
                while not self.calls and not self.closed:
                    self.changed.wait()
                if self.closed:
                    return
                number, payload = self.calls.popleft()
            began = time.perf_counter()
            kind, answer = self.run(payload)
            # It is sent before the next call starts, so a crash is always that of the first call with no answer.
            self.write(kind, number, DURATION.pack(time.perf_counter() - began) + answer)

    def send_output_files(self) -> None:
        for folder in self.temporary_folders:
            if files := folder.take_changes():
                self.write(OUTPUT_FILES, 0, marshal.dumps((folder.name, files)))

    def run(self, payload: bytes) -> tuple[int, bytes]:
        """Run one call, and return the kind and the payload of its answer."""
        import cloudpickle

        try:
            size, is_kept = FUNCTION.unpack_from(payload)
            end = FUNCTION.size + size
            load = self.load_kept_function if is_kept else pickle.loads
            function = load(payload[FUNCTION.size : end])
            arguments, keywords = pickle.loads(memoryview(payload)[end:])
            try:
                answer = cloudpickle.dumps(function(*arguments, **keywords))
            finally:
                self.send_output_files()
            check_size("the result", len(answer))
            return RESULT, answer
        except BaseException as error:
            return FAILURE, describe_failure(error)


def describe_failure(error: BaseException) -> bytes:
    """Return its traceback as text and, if that can be pickled, the exception itself."""
    import cloudpickle

    # The first frame is the worker's own.
    frames = error.__traceback__ and error.__traceback__.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    text = f"on node {os.environ['MUSTER_NODE']}:\n" + "".join(lines)
    try:
        pickled = cloudpickle.dumps(error)
        check_size("the exception", len(pickled))
    except Exception:
        pickled = b""
    return marshal.dumps((text[-MOST_TRACEBACK_CHARACTERS:], pickled))


def outer_layers_first(file: io.IOBase) -> tuple[bool, bool, bool]:
    """Sort text files first, then wrappers such as gzip's, then buffers, and raw files last."""
    is_binary = not isinstance(file, io.TextIOBase)
    is_built_in = type(file).__module__ == "_io"
    return is_binary, is_built_in, isinstance(file, io.RawIOBase)


def close_files() -> None:
    """Write out the files that calls have left open, as the end of a script would."""
    files = [file for file in gc.get_objects() if issubclass(type(file), io.IOBase)]
    files.sort(key=outer_layers_first)
    for file in files:
        with contextlib.suppress(Exception):
            if file.writable() and file.fileno() > CHANNEL:
                file.close()


def close_files_on_sigterm() -> None:
    own = os.getpid()

    def end(number: int, _: object) -> None:
        # A forked child has copies of the buffers.
        if os.getpid() == own:
            close_files()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    signal.signal(signal.SIGTERM, end)


def main(source: BinaryIO) -> None:
    os.set_inheritable(CHANNEL, False)
    close_files_on_sigterm()
    worker = Worker(source)
    with contextlib.suppress(EOFError, BrokenPipeError):
        worker.set_up()
        worker.serve()
    close_files()
