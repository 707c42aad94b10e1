"""Importing this makes muster joblib's back end, so `n_jobs=-1` uses all the nodes.

Job flags go in `joblib.parallel_config("muster", cpus=4)`. Other back ends can still be chosen there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib.parallel import AutoBatchingMixin, FallbackToBackend, ParallelBackendBase, SequentialBackend

from . import _client
from ._executor import Executor


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    supports_inner_max_num_threads = False

    def __init__(self, nesting_level: int | None = None, **flags: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._flags = flags
        self._futures: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0")
        if n_jobs is None or n_jobs > 0:
            return n_jobs or 1
        cpus: float = _client.current()._bridge.call("capacity")
        # With one, joblib would run the calls in the script.
        return max(2, math.floor(cpus / float(self._flags.get("cpus") or 1)) + 1 + n_jobs)

    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **_: Any) -> int:
        count = self.effective_n_jobs(n_jobs)
        if count == 1:
            raise FallbackToBackend(SequentialBackend(nesting_level=self.nesting_level))
        self.parallel = parallel
        self._executor = _executor_for(count, self._flags)
        return count

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], object] | None = None) -> Future[Any]:
        future = self._executor.submit(func)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback:
            future.add_done_callback(callback)
        return future

    # That is its name up to joblib 1.4.
    apply_async = submit

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            future.stop()

    def terminate(self) -> None:
        self.reset_batch_stats()


_latest: tuple[Any, Executor] | None = None


def _executor_for(count: int, flags: dict[str, Any]) -> Executor:
    """One Parallel often follows another, and then finds the interpreters warm."""
    global _latest
    settings = _client.current(), count, flags
    if _latest is None or _latest[0] != settings:
        _latest = settings, Executor(count, **{"name": "joblib", **flags})
    return _latest[1]


joblib.register_parallel_backend("muster", Backend, make_default=True)
