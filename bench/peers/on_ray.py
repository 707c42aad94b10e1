"""Time four loads on muster or on Ray, as standard input says, once the workers are warm."""

import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy


class System(NamedTuple):
    # It turns a function into one that returns a future.
    remote: Callable[[Callable[..., Any]], Callable[..., Any]]
    # It returns the like of a new Counter's `add`.
    counter: Callable[[], Callable[..., Any]]
    put: Callable[[Any], Any]
    get: Callable[[list[Any]], list[Any]]


def successor(x: int) -> int:
    return x + 1


def part_sum(array: Any, part: int, parts: int) -> float:
    size = len(array) // parts
    return float(array[part * size : (part + 1) * size].sum())


class Counter:
    total = 0

    def add(self, n: int) -> int:
        self.total += n
        return self.total


@contextlib.contextmanager
def on_muster(workers: int) -> Iterator[System]:
    import muster

    with muster.Client(here=True), muster.Executor(workers) as executor:

        def counter() -> Any:
            executor.shutdown()
            return muster.remote_class(Counter, wait=False)().add

        yield System(
            remote=lambda function: lambda *arguments: executor.submit(function, *arguments),
            counter=counter,
            put=executor.put,
            get=lambda futures: [future.result() for future in futures],
        )


@contextlib.contextmanager
def on_ray(workers: int) -> Iterator[System]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    with tempfile.TemporaryDirectory() as folder:
        ray.init(num_cpus=workers, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir=folder)
        actors = []

        def counter() -> Any:
            actors.append(ray.remote(Counter).remote())
            return actors[-1].add.remote

        yield System(lambda function: ray.remote(function).remote, counter, ray.put, ray.get)
        ray.shutdown()


def megabytes_of_all_processes() -> float:
    """Those in this network namespace are the system's. A page that several share counts once."""
    kib = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if os.readlink(process / "ns/net") == os.readlink("/proc/self/ns/net"):
                kib += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return kib * 1024 / 1e6


def timed(run: Callable[[], Any], wanted: Any) -> float:
    began = time.perf_counter()
    got = run()
    took = time.perf_counter() - began
    if got != wanted:
        sys.exit("the results are wrong")
    return took


def measure(system: System, calls: int) -> dict[str, float]:
    step, summed = system.remote(successor), system.remote(part_sum)
    few = calls // 10 or 1
    array = numpy.ones(25_000 * few)
    kept = []

    def chain() -> list[Any]:
        last = 0
        for _ in range(few):
            last = step(last)
        return system.get([last])

    def on_array() -> list[Any]:
        kept.append(system.put(array))
        return system.get([summed(kept[0], part, few) for part in range(few)])

    for _ in range(4):
        system.get([summed(array[:10], 0, 1) for _ in range(500)] + [step(x) for x in range(500)])
        time.sleep(0.25)
    counted = list(range(1, calls + 1))
    figures = {
        "calls/s": calls / timed(lambda: system.get([step(x) for x in range(calls)]), counted),
        "chained calls/s": few / timed(chain, [few]),
        "array s": timed(on_array, [25_000] * few),
        "array MB": megabytes_of_all_processes(),
    }
    add = system.counter()
    system.get([add(0) for _ in range(500)])
    figures["actor calls/s"] = calls / timed(lambda: system.get([add(1) for _ in range(calls)]), counted)
    return figures


def main(system: str, calls: int, workers: int, **_: Any) -> None:
    with {"muster": on_muster, "Ray": on_ray}[system](workers) as started:
        figures = measure(started, calls)
    print(json.dumps({"figures": figures}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
