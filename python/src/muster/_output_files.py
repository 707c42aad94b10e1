"""Put in place the files that calls have made in a folder that their node removes."""

from __future__ import annotations

import os
import threading
import time
import uuid
from pathlib import Path

from ._errors import Error

_BEGAN = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
_lock = threading.Lock()
# Of each file, the interpreter that has sent it.
_senders: dict[Path, object] = {}


def receive(sender: object, folder: Path, files: dict[str, tuple[int, bytes]]) -> None:
    """Raise Error for the files that could not be kept."""
    problems = []
    for name, (mode, content) in files.items():
        try:
            with _lock:
                _put(sender, folder, name, mode, content)
        except (OSError, Error) as error:
            problems.append(f"{name}: {error}")
    if problems:
        raise Error("the call has made files that could not be carried back from its node: " + "; ".join(problems))


def _put(sender: object, folder: Path, name: str, mode: int, content: bytes) -> None:
    """An interpreter may replace its own file. Any other that it would replace is refused or set aside."""
    path = Path(os.path.normpath(folder / name))
    if folder not in path.parents:
        raise Error(f"it lies outside {folder}")
    is_anothers = _senders.get(path) is not sender and path.exists()
    if is_anothers and path.read_bytes() != content:
        if path in _senders:
            raise Error("a call in another interpreter has made it too, so give each call's file its own name")
        # The call may not have seen the older file, and have meant to add to it.
        kept = folder / "muster-replaced" / _BEGAN / path.relative_to(folder)
        kept.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.rename(kept)
    _senders.setdefault(path, sender)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".muster-{uuid.uuid4().hex}")
    try:
        draft.touch(0o600)
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
