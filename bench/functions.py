"""Time no-op functions on one system, once its workers are warm, and print the seconds.

Usage: functions.py muster|muster-submit|dask|parsl CALLS WORKERS
"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

Runner = Callable[[range], list[int]]


def same(x: int) -> int:
    return x


@contextlib.contextmanager
def on_muster(workers: int, one_by_one: bool = False) -> Iterator[Runner]:
    import muster

    with muster.Client(here=True), muster.Executor(workers) as executor:
        if one_by_one:
            yield lambda xs: [future.result() for future in [executor.submit(same, x) for x in xs]]
        else:
            yield lambda xs: list(executor.map(same, xs))


@contextlib.contextmanager
def on_dask(workers: int) -> Iterator[Runner]:
    from distributed import Client

    with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield lambda xs: client.gather(client.map(same, xs, pure=False))


@contextlib.contextmanager
def on_parsl(workers: int) -> Iterator[Runner]:
    import parsl
    from parsl.executors import HighThroughputExecutor

    # Its executor is called directly, without the dataflow kernel's work for each task, and with no log.
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=workers, prefetch_capacity=200, poll_period=1)
    executor.provider.init_blocks = 1
    with parsl.load(parsl.Config(executors=[executor], initialize_logging=False, strategy="none")):
        yield lambda xs: [future.result() for future in [executor.submit(same, {}, x) for x in xs]]


def main() -> None:
    name, calls, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    systems = {"muster": on_muster, "muster-submit": lambda n: on_muster(n, one_by_one=True), "dask": on_dask, "parsl": on_parsl}
    with systems[name](workers) as run:
        run(range(-500, 0))
        began = time.perf_counter()
        results = run(range(calls))
        took = time.perf_counter() - began
    if results != list(range(calls)):
        sys.exit(f"{name} has given wrong results")
    print(took)


if __name__ == "__main__":
    main()
