"""Spark, Dask and Ray clusters."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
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
        variables = job._bridge.call("cluster_env", target=str(job))
        self.env: dict[str, str] = dict(variable.split("=", 1) for variable in variables)

    def scale(self, workers: int) -> None:
        """Set the number of workers, and return at once."""
        warnings = self.job._bridge.call("scale", target=str(self.job), workers=workers)
        self.job._bridge.warn(warnings)


def spark(*, client: _client.Client | None = None, **flags: Any) -> contextlib.AbstractContextManager[Cluster]:
    """Keep a Spark cluster up for a `with` block, in which a new SparkSession finds it.

    The keywords are the flags of `cluster start`.
    """
    return _running("spark", client, flags)


def dask(*, client: _client.Client | None = None, **flags: Any) -> contextlib.AbstractContextManager[Cluster]:
    """Keep a Dask cluster up for a `with` block, in which distributed.Client() finds it.

    The keywords are the flags of `cluster start`.
    """
    return _running("dask", client, flags)


@contextlib.contextmanager
def ray(*, client: _client.Client | None = None, **flags: Any) -> Iterator[Cluster]:
    """Keep a Ray cluster up for a `with` block, in which ray.init() finds it. Leaving the block disconnects from it.

    The keywords are the flags of `cluster start`.
    """
    with contextlib.ExitStack() as after, _running("ray", client, flags) as cluster, contextlib.ExitStack() as before:
        # Without Ray, the script can still start programs that have it.
        if importlib.util.find_spec("ray"):
            driver = _import_ray_driver(cluster)
            driver.install()
            # These run before and after the cluster has stopped.
            before.callback(driver.leave, cluster.address)
            after.callback(driver.read_variables)
        yield cluster


def _import_ray_driver(cluster: Cluster) -> Any:
    """It is internal/framework/ray_driver.py, which new interpreters find through the cluster's PYTHONPATH."""
    folder = cluster.env["PYTHONPATH"].split(os.pathsep)[0]
    sys.path.insert(0, folder)
    try:
        return importlib.import_module("muster_ray_driver")
    finally:
        sys.path.remove(folder)


def activated_environment() -> dict[str, str]:
    """The script's environment, as if its virtual environment had been activated."""
    return {**os.environ, "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)}


@contextlib.contextmanager
def cancelling_on_exit(job: _client.Job) -> Iterator[None]:
    try:
        yield
    finally:
        # A client that has been closed has seen to it.
        with contextlib.suppress(Error):
            job.cancel()
            job.wait()


@contextlib.contextmanager
def _running(framework: str, client: _client.Client | None, flags: dict[str, Any]) -> Iterator[Cluster]:
    client = client or _client.current()
    job = client._submit(activated_environment(), framework=framework, flags=_flags.pairs(flags))
    with cancelling_on_exit(job):
        ready = _await_ready(job)
        before = {name: os.environ.get(name) for name in ready.env}
        _set_variables(ready.env)
        try:
            yield ready
        finally:
            _set_variables(before)


def _await_ready(job: _client.Job) -> Cluster:
    while True:
        view = job._bridge.call("cluster", target=str(job))
        if view["state"] == "ready":
            return Cluster(job, view)
        if view["state"] in ("ended", "failed"):
            raise Error(f"the cluster did not get ready: {view['reason']}\n{job._explain()}")
        update = job._follow("watch", time.monotonic() + 0.2)
        job._bridge.warn(update["Warnings"])


def _set_variables(variables: dict[str, str] | dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Dask reads them when it is imported.
    if "dask.config" in sys.modules and any(name.startswith("DASK_") for name in variables):
        sys.modules["dask.config"].refresh()
