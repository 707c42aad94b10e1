"""What an interpreter may ask of the script, and what the script holds for it."""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from . import _actor_links, _blobs
from ._blobs import Blob
from ._calls import Arguments, Call
from ._errors import Error
from ._future import Future
from ._values import LARGE, Description, Packed


class Requests:
    """Those of one interpreter. Each `_on_` method is one, and returns its reply or the future of an actor's call."""

    def __init__(
        self,
        folder: str,
        own_actor: str,
        calls: Sequence[Call],
        reply: Callable[[int, bytes], None],
        drop: Callable[[str], None],
    ) -> None:
        self._folder = folder
        self._reply = reply
        self._drop = drop
        self._own_actor = own_actor
        self._calls = calls
        self._uploads: dict[str, io.BytesIO] = {}
        # The results of actors' calls that it is still loading, and the actors that it has handles of.
        self._loans: dict[int, Packed] = {}
        self._actors: list[Any] = []
        # It has let go of these, but may have put them in the result that comes next.
        self._former_actors: list[Any] = []

    def answer(self, number: int, payload: bytes) -> None:
        name, *arguments = marshal.loads(payload)
        try:
            value = getattr(self, f"_on_{name}")(*arguments)
        except (OSError, ReferenceError) as error:
            self._reply(number, marshal.dumps((str(error), None)))
            return
        if isinstance(value, Future):
            value._when_done(lambda future: self._reply(number, marshal.dumps(("", self._lend(number + 1, future)))))
        else:
            self._reply(number, marshal.dumps(("", value)))

    def hold_actors(self, ids: list[str]) -> None:
        self._former_actors = self._actors
        self._actors = [_actor_links.links.get(actor) for actor in ids]

    def let_go(self) -> None:
        self._former_actors = []

    def receive(self, description: Description) -> Packed:
        """Take over what the interpreter has packed."""
        return _blobs.rebuild(description, self._take_blob, _actor_links.links.get)

    def _take_blob(self, blob: str) -> Blob:
        if upload := self._uploads.pop(blob, None):
            return Blob(blob, upload.getvalue())
        return Blob(blob, path=os.path.join(self._folder, blob))

    def _on_find(self, blob: str) -> tuple[str, int]:
        found = _blobs.find(blob)
        found.users.append(self._drop)
        return found.path, found.size()

    def _on_read(self, blob: str, start: int) -> bytes:
        with _blobs.find(blob).open() as file:
            file.seek(start)
            return file.read(LARGE)

    def _on_place(self, size: int) -> str:
        """Return the folder for a new blob, or "" for the script's memory."""
        with contextlib.suppress(OSError):
            _blobs.check_room(self._folder, size)
            is_wanted = not self._calls or self._calls[0].future._is_wanted
            return "" if is_wanted else self._folder
        return ""

    def _on_write(self, blob: str, to_file: bool, chunk: bytes) -> None:
        path = os.path.join(self._folder, blob)
        if to_file:
            with open(path, "ab") as file:
                file.write(chunk)
            return
        if blob not in self._uploads:
            self._uploads[blob] = io.BytesIO()
            # A first try may have filled the disk.
            with contextlib.suppress(OSError):
                os.unlink(path)
        self._uploads[blob].write(chunk)

    def _on_call(self, actor: str, description: Description, keywords: tuple[str, ...], waits: bool) -> Future[Any]:
        arguments = Arguments(self.receive(description), keywords)
        if waits and actor == self._own_actor:
            refused: Future[Any] = Future()
            refused.set_exception(Error("an actor cannot wait for a call to itself: use `self`"))
            return refused
        return _actor_links.find(actor).add(arguments, is_input=True)  # type: ignore[attr-defined, no-any-return]

    def _on_destroy(self, actor: str) -> Future[Any]:
        return _actor_links.find(actor).destroy()

    def _lend(self, loan: int, future: Future[Any]) -> tuple[bytes, Description, int]:
        if error := future.exception():
            return pickle.dumps(error if isinstance(error, Error) else Error(repr(error))), (), 0
        packed = future._packed
        if packed is None:
            return b"", ((None,),), 0
        if not packed.actors and not packed.blobs():
            return b"", packed.describe(), 0
        self._loans[loan] = packed
        return b"", packed.describe(), loan

    def _on_give_back(self, loan: int) -> None:
        """The next answer says which of its actors are still held."""
        self._actors += self._loans.pop(loan).actors
