"""How a handle reaches its actor: in the script directly, and from a node through the script."""

from __future__ import annotations

import concurrent.futures
import pickle
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ._future import Future
from ._node_blobs import NodeBlobs
from ._values import pack, unpack


class Link(Protocol):
    id: str

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any], waits: bool) -> Future[Any]: ...

    def destroy(self) -> Future[Any]: ...


# The actors that this process has handles of.
links: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_node: _Node | None = None


def find(actor: str) -> Link:
    link = links.get(actor)
    if link is None and _node:
        link = links[actor] = _NodeLink(actor, _node)
    if link is None:
        raise ReferenceError("the actor has been released")
    return link  # type: ignore[no-any-return]


def serve_on_node(ask: Callable[..., concurrent.futures.Future[Any]], blobs: NodeBlobs) -> None:
    global _node
    _node = _Node(ask, blobs)


def take_change() -> list[str] | None:
    """Return the actors that this interpreter has handles of, if those may have changed since the last time."""
    if not _node or not _node.has_changed:
        return None
    _node.has_changed = False
    return list(links)


class _Node:
    def __init__(self, ask: Callable[..., concurrent.futures.Future[Any]], blobs: NodeBlobs) -> None:
        self.ask = ask
        self.blobs = blobs
        self.has_changed = False
        # The thread that reads replies cannot load one, as that may take more replies.
        self._loader: concurrent.futures.Executor | None = None

    def request(self, *request: Any) -> Future[Any]:
        self._loader = loader = self._loader or concurrent.futures.ThreadPoolExecutor(1)
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        self.ask(*request).add_done_callback(lambda reply: loader.submit(self._load, reply, future))
        return future

    def _load(self, reply: concurrent.futures.Future[Any], future: Future[Any]) -> None:
        try:
            error, description, loan = reply.result()
            if error:
                raise pickle.loads(error)
            try:
                future.set_result(unpack(description, self.blobs)[0])
            finally:
                if loan:
                    self.ask("give_back", loan)
        except BaseException as error:
            future.set_exception(error)


class _NodeLink:
    def __init__(self, actor: str, node: _Node) -> None:
        self.id = actor
        self._node = node
        node.has_changed = True

    def __del__(self) -> None:
        self._node.has_changed = True

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any], waits: bool) -> Future[Any]:
        packed = pack((*values, *keywords.values()), self._node.blobs.send)
        return self._node.request("call", self.id, packed.describe(), tuple(keywords), waits)

    def destroy(self) -> Future[Any]:
        return self._node.request("destroy", self.id)
