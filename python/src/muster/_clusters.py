"""Spark and Dask clusters."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import _client, _flags
from ._errors import Error


class Cluster:
    """A cluster that is ready. `env` has the variables that lead its clients to it."""

    def __init__(self, job: _client.Job, view: dict[str, Any]) -> None:
        self.job = job
        self.address: str = view["address"]
        self.dashboard: str = view["dashboard"]
        self.env: dict[str, str] = dict(variable.split("=", 1) for variable in job._bridge.call("cluster_env", target=str(job)))

    def scale(self, workers: int) -> None:
        """Set the number of workers, and return at once."""
        self.job._bridge.warn(self.job._bridge.call("scale", target=str(self.job), workers=workers))


def spark(*, client: _client.Client | None = None, **flags: Any) -> contextlib.AbstractContextManager[Cluster]:
    """Keep a Spark cluster up for a `with` block, in which a new SparkSession finds it. The keywords are the flags of `cluster start`."""
    return _running("spark", client, flags)


def dask(*, client: _client.Client | None = None, **flags: Any) -> contextlib.AbstractContextManager[Cluster]:
    """Keep a Dask cluster up for a `with` block, in which distributed.Client() finds it. The keywords are the flags of `cluster start`."""
    return _running("dask", client, flags)


def own_programs_first() -> dict[str, str]:
    """The script's environment, as if its virtual environment had been activated."""
    return {**os.environ, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)}


@contextlib.contextmanager
def until_exit(job: _client.Job) -> Iterator[None]:
    try:
        yield
    finally:
        # A client that has been closed has seen to it.
        with contextlib.suppress(Error):
            job.cancel()
            job.wait()


@contextlib.contextmanager
def _running(framework: str, client: _client.Client | None, flags: dict[str, Any]) -> Iterator[Cluster]:
    job = (client or _client.current())._submit(own_programs_first(), framework=framework, flags=_flags.pairs(flags))
    with until_exit(job):
        while (view := job._bridge.call("cluster", target=str(job)))["state"] != "ready":
            if view["state"] in ("ended", "failed"):
                raise Error(f"the cluster did not get ready: {view['reason']}\n{job._explain()}")
            job._bridge.warn(job._follow("watch", time.monotonic() + 0.2)["Warnings"])
        ready = Cluster(job, view)
        before = {name: os.environ.get(name) for name in ready.env}
        _set_variables(ready.env)
        try:
            yield ready
        finally:
            _set_variables(before)


def _set_variables(variables: dict[str, str] | dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Dask reads them when it is imported.
    if "dask.config" in sys.modules and any(name.startswith("DASK_") for name in variables):
        sys.modules["dask.config"].refresh()
