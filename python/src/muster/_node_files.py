"""On a node, keep the files that calls write from being lost."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import pathlib
import signal
import stat

from ._errors import TooLargeError
from ._setup import CHANNEL

# Files go between a script and a node in one message.
MOST_FILE_BYTES = 256 << 20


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
        if sum(size for size, _, _ in changed.values()) > MOST_FILE_BYTES:
            raise TooLargeError(
                f"the call has made over {MOST_FILE_BYTES >> 20} MiB of files, which its node removes, "
                f"as it lacks the script's folder: write {', '.join(sorted(changed)[:10])} "
                "to a path that the node keeps"
            )
        return {name: (mode, pathlib.Path(self.folder, name).read_bytes()) for name, (_, _, mode) in changed.items()}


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
    def end(number: int, _: object) -> None:
        close_files()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def block(how: int) -> None:
        signal.pthread_sigmask(how, [signal.SIGTERM])

    def forget_in_child() -> None:
        # It has copies of the buffers, which it must not write.
        if signal.getsignal(signal.SIGTERM) is end:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        block(signal.SIG_UNBLOCK)

    signal.signal(signal.SIGTERM, end)
    # Python drops a signal that a new child gets, and a Pool then waits for ever for that child to end.
    os.register_at_fork(
        before=lambda: block(signal.SIG_BLOCK),
        after_in_parent=lambda: block(signal.SIG_UNBLOCK),
        after_in_child=forget_in_child,
    )
