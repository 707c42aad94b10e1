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
from typing import BinaryIO

HEADER = struct.Struct(">BII")
# A result starts with the seconds that its call took.
TOOK = struct.Struct(">f")
# A call starts with the length of its function, and whether that may be kept for the next call.
FUNCTION = struct.Struct(">I?")
SETUP, FILES, CALL, RECALL, RESULT, FAILURE, MADE = range(7)
MOST_BYTES = 256 << 20


def message(kind: int, number: int, payload: bytes) -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload


def read(source: BinaryIO) -> tuple[int, int, bytes]:
    header = source.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    kind, number, size = HEADER.unpack(header)
    if len(payload := source.read(size)) < size:
        raise EOFError
    return kind, number, payload


def check_size(what: str, size: int) -> None:
    if size > MOST_BYTES:
        from muster import TooLargeError

        raise TooLargeError(
            f"{what} takes {size / 2**20:,.0f} MiB when pickled, and the limit is {MOST_BYTES >> 20} MiB: pass a file's name"
        )


def is_there(folder: str, files: dict[str, tuple[int, int]]) -> bool:
    try:
        return all(
            (found := os.stat(os.path.join(folder, name))).st_size == size and int(found.st_mtime) == modified
            for name, (size, modified) in files.items()
        )
    except OSError:
        return False


class StandIn:
    """A folder that stands for one of the script's, and is removed. What calls make in it goes to the script."""

    def __init__(self, name: str, folder: str) -> None:
        self.name, self.folder = name, folder
        self.seen = self.look()

    def look(self) -> dict[str, tuple[int, int, int]]:
        found = {}
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [folder for folder in folders if folder != "__pycache__"]
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    if stat.S_ISREG((info := os.stat(path)).st_mode):
                        found[path] = (info.st_size, info.st_mtime_ns, stat.S_IMODE(info.st_mode))
        return found

    def take_news(self) -> dict[str, tuple[int, bytes]]:
        before, self.seen = self.seen, self.look()
        news = {os.path.relpath(path, self.folder): stamp for path, stamp in self.seen.items() if before.get(path) != stamp}
        if sum(size for size, _, _ in news.values()) > MOST_BYTES:
            from muster import TooLargeError

            raise TooLargeError(
                f"the call has made over {MOST_BYTES >> 20} MiB of files, which its node removes, as it lacks the script's folder: "
                f"write {', '.join(sorted(news)[:10])} to a path that the node keeps"
            )
        return {name: (mode, pathlib.Path(self.folder, name).read_bytes()) for name, (_, _, mode) in news.items()}


class Worker:
    def __init__(self, source: BinaryIO) -> None:
        self.source = source
        self.calls: collections.deque[tuple[int, bytes]] = collections.deque()
        self.changed = threading.Condition(threading.Lock())
        self.writing = threading.Lock()
        self.closed = False
        self.load_function = functools.lru_cache(maxsize=32)(pickle.loads)
        self.stand_ins = [StandIn("job", os.environ["MUSTER_SANDBOX"])] if "MUSTER_SANDBOX" in os.environ else []

    def write(self, kind: int, number: int, payload: bytes) -> None:
        rest = memoryview(message(kind, number, payload))
        with self.writing:
            while rest:
                rest = rest[os.write(3, rest) :]

    def set_up(self) -> None:
        """Ask for the bundles of files that this node does not share with the script."""
        setup = marshal.loads(read(self.source)[2])
        lacking = [name for name, (folder, files) in setup["bundles"].items() if not is_there(folder, files)]
        self.write(FILES, 0, marshal.dumps(lacking))
        for name, (folder, _) in setup["bundles"].items():
            if name in lacking:
                folder = os.path.join(os.environ["MUSTER_SCRATCH"], name)
                for file, content in marshal.loads(read(self.source)[2]).items():
                    os.makedirs(os.path.dirname(path := os.path.join(folder, file)), exist_ok=True)
                    with open(path, "wb") as written:
                        written.write(content)
                if name == "script":
                    os.makedirs(folder, exist_ok=True)
                    os.chdir(folder)
                    self.stand_ins.append(StandIn(name, folder))
            elif name != "script" and sys.executable == setup["executable"]:
                continue
            sys.path.insert(0, folder)
        # Another installation's folders may hold extensions that were built for it.
        if sys.executable == setup["executable"]:
            own = [folder for folder in sys.path if folder.startswith(os.environ["MUSTER_SCRATCH"])]
            sys.path[:] = dict.fromkeys(own + setup["path"] + sys.path)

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
        time.sleep(5)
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
            self.write(kind, number, TOOK.pack(time.perf_counter() - began) + answer)

    def send_made_files(self) -> None:
        for stand_in in self.stand_ins:
            if files := stand_in.take_news():
                self.write(MADE, 0, marshal.dumps((stand_in.name, files)))

    def run(self, payload: bytes) -> tuple[int, bytes]:
        import cloudpickle

        try:
            size, kept = FUNCTION.unpack_from(payload)
            function = (self.load_function if kept else pickle.loads)(payload[FUNCTION.size : FUNCTION.size + size])
            arguments, keywords = pickle.loads(memoryview(payload)[FUNCTION.size + size :])
            try:
                answer = cloudpickle.dumps(function(*arguments, **keywords))
            finally:
                self.send_made_files()
            check_size("the result", len(answer))
            return RESULT, answer
        except BaseException as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            text = f"on node {os.environ['MUSTER_NODE']}:\n" + "".join(traceback.format_exception(type(error), error, frames))
            try:
                pickled = cloudpickle.dumps(error)
                check_size("the exception", len(pickled))
            except Exception:
                pickled = b""
            return FAILURE, marshal.dumps((text[-(1 << 20) :], pickled))


def close_files() -> None:
    """Write out the files that calls have left open, as the end of a script would. Outer layers go first."""
    files = [file for file in gc.get_objects() if issubclass(type(file), io.IOBase)]
    files.sort(key=lambda file: (not isinstance(file, io.TextIOBase), type(file).__module__ == "_io", isinstance(file, io.RawIOBase)))
    for file in files:
        with contextlib.suppress(Exception):
            if file.writable() and file.fileno() > 3:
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
    os.set_inheritable(3, False)
    close_files_on_sigterm()
    worker = Worker(source)
    with contextlib.suppress(EOFError, BrokenPipeError):
        worker.set_up()
        worker.serve()
    close_files()
