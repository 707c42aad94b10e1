"""Time the calls that standard input describes on one system, once its workers are warm."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator

Runner = Callable[[Callable[[int], int], range], list[int]]


def identity(x: int) -> int:
    return x


def identity_after_a_process(x: int) -> int:
    """Return x only if the process has succeeded."""
    import os  # Parsl sends a function without its globals.

    pid = os.posix_spawn("/bin/true", ["true"], {})
    _, status = os.waitpid(pid, 0)
    return x + status


@contextlib.contextmanager
def on_muster(workers: int, one_by_one: bool = False) -> Iterator[Runner]:
    import muster

    with muster.Client(here=True), muster.Executor(workers) as executor:
        if one_by_one:
            yield lambda f, xs: [future.result() for future in [executor.submit(f, x) for x in xs]]
        else:
            yield lambda f, xs: list(executor.map(f, xs))


@contextlib.contextmanager
def on_dask(workers: int) -> Iterator[Runner]:
    from distributed import Client

    with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield lambda f, xs: client.gather(client.map(f, xs, pure=False))


@contextlib.contextmanager
def on_parsl(workers: int) -> Iterator[Runner]:
    import parsl
    from parsl.executors import HighThroughputExecutor

    # Its executor is called directly, without the dataflow kernel's work for each task.
    executor = HighThroughputExecutor(
        address="127.0.0.1", max_workers_per_node=workers, prefetch_capacity=200, poll_period=1
    )
    executor.provider.init_blocks = 1
    with parsl.load(parsl.Config(executors=[executor], initialize_logging=False, strategy="none")):
        yield lambda f, xs: [future.result() for future in [executor.submit(f, {}, x) for x in xs]]


def main(system: str, calls: int, workers: int, spawning: bool = False) -> None:
    systems = {
        "muster map": on_muster,
        "muster submit": lambda n: on_muster(n, one_by_one=True),
        "Dask map": on_dask,
        "Parsl": on_parsl,
    }
    function = identity_after_a_process if spawning else identity
    with systems[system](workers) as run:
        run(function, range(-500, 0))  # This warms the workers up.
        began = time.perf_counter()
        results = run(function, range(calls))
        took = time.perf_counter() - began
    if results != list(range(calls)):
        sys.exit(f"{system} has given wrong results")
    print(json.dumps({"seconds": took}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
