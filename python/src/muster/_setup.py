"""What an interpreter runs first. Its source is sent there, so it may import only the standard library.

It reads and writes messages on descriptor 3: a kind, a number, a length, and then so many bytes.
"""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import pathlib
import struct
import sys
from typing import Any, BinaryIO

CHANNEL = 3
HEADER = struct.Struct(">BII")
# The script sends SETUP, the interpreter asks for the FILES that it lacks, and the script sends those.
SETUP, FILES = range(2)
# Then the script sends these. A RECALL is answered with the number of calls that were dropped. DROP names blobs.
CALL, RECALL, REPLY, DROP = range(2, 6)
# Each call gets a RESULT or a FAILURE. The others may come before that. An ASK gets the REPLY of its number.
RESULT, FAILURE, BEGUN, OUTPUT_FILES, PRINTED, ACTORS, ASK = range(6, 13)
# A call's number has these bits: it is an initializer, it is to send BEGUN, and its function stays loaded.
FIRST, TIMED, KEPT = 1, 2, 4
# A RESULT or a FAILURE starts with the seconds that its call took.
DURATION = struct.Struct(">f")


def message(kind: int, number: int, payload: bytes) -> bytes:
    return HEADER.pack(kind, number, len(payload)) + payload


def read(source: BinaryIO | io.IOBase) -> tuple[int, int, bytes]:
    header = source.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    kind, number, size = HEADER.unpack(header)
    payload = source.read(size)
    if len(payload) < size:
        raise EOFError
    return kind, number, payload


def write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(CHANNEL, rest) :]


def is_shared(stamps: dict[str, tuple[int, int]]) -> bool:
    """Say whether this node sees the files as the script does, by their sizes and times."""
    for path, stamp in stamps.items():
        try:
            found = os.stat(path)
        except OSError:
            return False
        if (found.st_size, int(found.st_mtime)) != stamp:
            return False
    return True


def unpack_bundle(folder: str, files: dict[str, bytes | None]) -> None:
    os.makedirs(folder, exist_ok=True)
    for name, content in files.items():
        path = pathlib.Path(folder, name)
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content)


def set_up(source: BinaryIO) -> dict[str, Any]:
    """Ask for the bundles of files that this node does not share with the script, and put all on sys.path."""
    setup: dict[str, Any] = marshal.loads(read(source)[2])
    is_scripts_python = sys.executable == setup["executable"]
    lacking = [name for name, (_, stamps) in setup["bundles"].items() if not is_shared(stamps)]
    write(message(FILES, 0, marshal.dumps(lacking)))
    setup["copies"] = {name: os.path.join(os.environ["MUSTER_SCRATCH"], name) for name in lacking}
    for name, (folder, _) in setup["bundles"].items():
        if name in lacking:
            unpack_bundle(setup["copies"][name], marshal.loads(read(source)[2]))
            sys.path.insert(0, setup["copies"][name])
        elif name == "script" or not is_scripts_python:
            sys.path.insert(0, folder)
    # Another installation's folders may hold extensions that were built for it.
    if is_scripts_python:
        sys.path[:] = dict.fromkeys([*reversed(setup["copies"].values()), *setup["path"], *sys.path])
    return setup


def main(source: BinaryIO) -> None:
    os.set_inheritable(CHANNEL, False)
    with contextlib.suppress(EOFError, BrokenPipeError):
        setup = set_up(source)
        from muster._worker import Worker

        Worker(source, setup).serve()
