"""Sum squares on a Ray cluster and check that every worker took part.

Usage: RAY_ADDRESS=HOST:PORT python ray_sum.py [--workers N]

It does not wait for workers: starting it before they are ready is a failure.
"""

import argparse
import os
import sys

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

COUNT = 100_000
EXPECTED = (COUNT - 1) * COUNT * (2 * COUNT - 1) // 6


def main(expected_workers: int) -> None:
    # Without an address, ray.init() would silently start a cluster of its own.
    if not os.environ.get("RAY_ADDRESS"):
        sys.exit("ray_sum: RAY_ADDRESS is not set")

    @ray.remote
    def squares(numbers: list[int], start: int, step: int) -> tuple[str, list[int]]:
        return ray.get_runtime_context().get_node_id(), [n * n for n in numbers[start::step]]

    ray.init()
    workers = [node["NodeID"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
    # Lists as long as these pass through the nodes' object stores, in both directions.
    numbers = ray.put(list(range(COUNT)))
    calls = []
    for index, worker in enumerate(workers):
        there = NodeAffinitySchedulingStrategy(worker, soft=False)
        calls.append(squares.options(scheduling_strategy=there).remote(numbers, index, len(workers)))
    parts = dict(ray.get(calls))

    if len(parts) != expected_workers:
        sys.exit(f"ray_sum: {len(parts)} workers took part, want {expected_workers}")
    total = sum(map(sum, parts.values()))
    if total != EXPECTED:
        sys.exit(f"ray_sum: sum is {total}, want {EXPECTED}")
    print(f"ok ray_sum {total}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    main(parser.parse_args().workers)
