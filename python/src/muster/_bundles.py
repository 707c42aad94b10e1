"""The files that a node gets if it does not share them with the script."""

from __future__ import annotations

import contextlib
import glob
import marshal
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import cloudpickle

from ._bridge import script_path
from ._errors import InvalidError
from ._worker import check_size


class Bundle:
    """Some files under one folder, which goes on a node's sys.path."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self.folder = folder
        self._files = list(files)

    def stamps(self) -> dict[str, tuple[int, int]]:
        """Return each file's size and time, by which a node knows whether it shares the folder.

        They are taken anew for each interpreter, so that an edit does not make a shared folder look like another.
        """
        stamps = {}
        for file in self._files:
            with contextlib.suppress(OSError):
                if file.is_file():
                    stamps[str(file.relative_to(self.folder))] = (file.stat().st_size, int(file.stat().st_mtime))
        return stamps

    def pack(self) -> bytes:
        stamps = self.stamps()
        check_size(f"what the script needs of {self.folder}", sum(size for size, _ in stamps.values()))
        return marshal.dumps({name: (self.folder / name).read_bytes() for name in stamps})


def _package(initializer: str) -> Bundle:
    folder = Path(initializer).parent
    return Bundle(folder.parent, folder.rglob("*.py"))


def _beside_script(patterns: list[str]) -> Bundle:
    folder = Path(script_path() or Path.cwd() / "script").resolve().parent
    files = list(folder.glob("*.py"))
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir() and _is_package(entry):
                files += Path(entry).rglob("*.py")
    for pattern in patterns:
        files += _matching(folder, pattern)
    return Bundle(folder, files)


def _is_package(entry: os.DirEntry[str]) -> bool:
    # A package needs no __init__.py, and then shows by having been imported.
    imported_from = getattr(sys.modules.get(entry.name), "__path__", ())
    return os.path.exists(os.path.join(entry, "__init__.py")) or entry.path in imported_from


def _matching(folder: Path, pattern: str) -> list[Path]:
    """Return what a pattern matches in the folder, and all that lies under that."""
    matches = glob.glob(os.path.join(glob.escape(str(folder)), pattern), recursive=True)
    found = [Path(os.path.normpath(path)) for path in matches]
    if not found or any(folder not in path.parents for path in found):
        raise InvalidError(f"files: {pattern!r} must match something inside {folder}")
    return found + [inner for path in found if path.is_dir() for inner in path.rglob("*")]


def find(patterns: list[str]) -> dict[str, Bundle]:
    """Return all that an interpreter needs. The patterns are those of `Client(files=...)`."""
    return {
        "cloudpickle": _package(cloudpickle.__file__),
        "muster": _package(__file__),
        "script": _beside_script(patterns),
    }
