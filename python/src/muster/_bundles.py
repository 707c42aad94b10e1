"""The files that a node gets if it does not share them with the script."""

from __future__ import annotations

import contextlib
import glob
import marshal
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import cloudpickle

from ._bridge import script_path
from ._errors import InvalidError, TooLargeError
from ._node_files import MOST_FILE_BYTES


class Bundle:
    """Some files for one folder, which goes on a node's sys.path."""

    def __init__(self, folder: Path, files: Iterable[Path], others: Mapping[str, Path]) -> None:
        """`others` has paths by their names in the folder."""
        self.folder = folder
        self._paths = {**{str(file.relative_to(folder)): file for file in files}, **others}

    def stamps(self) -> dict[str, tuple[int, int]]:
        """Return each file's size and time, by which a node knows whether it shares the folder.

        They are taken anew for each interpreter, so that an edit does not make a shared folder look like another.
        """
        stamps = {}
        for path in self._paths.values():
            with contextlib.suppress(OSError):
                if path.is_file():
                    stamps[str(path)] = (path.stat().st_size, int(path.stat().st_mtime))
        return stamps

    def pack(self) -> bytes:
        stamps = self.stamps()
        size = sum(size for size, _ in stamps.values())
        if size > MOST_FILE_BYTES:
            raise TooLargeError(
                f"what the script needs of {self.folder} takes {size >> 20:,} MiB, and the limit is "
                f"{MOST_FILE_BYTES >> 20} MiB: `put` the data, or pass a path that the node has"
            )
        contents = {name: path.read_bytes() for name, path in self._paths.items() if str(path) in stamps}
        return marshal.dumps({**{name: None for name, path in self._paths.items() if path.is_dir()}, **contents})


def _package(initializer: str) -> Bundle:
    folder = Path(initializer).parent
    return Bundle(folder.parent, folder.rglob("*.py"), {})


def _script_folder() -> Path:
    return Path(script_path() or Path.cwd() / "script").resolve().parent


def _beside_script(patterns: list[str]) -> Bundle:
    folder = _script_folder()
    files = list(folder.glob("*.py"))
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir() and _is_package(entry):
                files += Path(entry).rglob("*.py")
    return Bundle(folder, files, {name: path for pattern in patterns for name, path in matching(pattern).items()})


def _is_package(entry: os.DirEntry[str]) -> bool:
    # A package needs no __init__.py, and then shows by having been imported.
    imported_from = getattr(sys.modules.get(entry.name), "__path__", ())
    return os.path.exists(os.path.join(entry, "__init__.py")) or entry.path in imported_from


def matching(pattern: str) -> dict[str, Path]:
    """Return what a pattern matches, and all under that: beside the script, or else in the working folder."""
    for folder in (_script_folder(), Path.cwd()):
        matches = glob.glob(os.path.join(glob.escape(str(folder)), pattern), recursive=True)
        found = [Path(os.path.normpath(path)) for path in matches]
        if found and all(folder in path.parents for path in found):
            found += [inner for path in found if path.is_dir() for inner in path.rglob("*")]
            return {str(path.relative_to(folder)): path for path in found}
    raise InvalidError(f"files: {pattern!r} must match something inside {_script_folder()}, or the working folder")


def find(patterns: list[str]) -> dict[str, Bundle]:
    """Return all that an interpreter needs. The patterns are those of `Client(files=...)`."""
    return {
        "cloudpickle": _package(cloudpickle.__file__),
        "muster": _package(__file__),
        "script": _beside_script(patterns),
    }
