"""Run the batches that standard input describes on HyperQueue, once its worker is up, and print how long they took.

It gets its fastest settings: no output, journal or encryption. A task that fails makes this fail.
"""

import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil


def with_hq(folder: Path, cpus: int, batches: list[dict[str, Any]]) -> dict[str, float]:
    hq = ["hq", "--server-dir", str(folder), "--output-mode", "json"]

    def ask(*words: str) -> Any:
        return json.loads(subprocess.run([*hq, *words], check=True, stdout=subprocess.PIPE).stdout or "null")

    start = ["server", "start", "--host", "127.0.0.1", *(f"--disable-{peer}-authentication-and-encryption" for peer in ("client", "worker"))]
    with subprocess.Popen([*hq, *start], stdout=subprocess.DEVNULL) as server:
        while server.poll() is None and not (folder / "hq-current" / "access.json").exists():
            time.sleep(0.05)
        ask("server", "info")
        with subprocess.Popen([*hq, "worker", "start", "--cpus", str(cpus), "--overview-interval", "0s"], stdout=subprocess.DEVNULL):
            try:
                ask("worker", "wait", "1")
                before, began = sum(psutil.Process(server.pid).cpu_times()[:2]), time.perf_counter()
                for batch in batches:
                    flags = [f"--array=1-{batch['Count']}", f"--cpus={batch['CPUs']}", "--stdout=none", "--stderr=none"]
                    ask("submit", *flags, "--", *batch["Command"])
                subprocess.run([*hq, "job", "wait", "all"], check=True, stdout=subprocess.DEVNULL)
                took, used = time.perf_counter() - began, sum(psutil.Process(server.pid).cpu_times()[:2]) - before
                finished = sum(job["task_stats"]["finished"] for job in ask("job", "list", "--all"))
            finally:
                subprocess.run([*hq, "server", "stop"], check=False, stdout=subprocess.DEVNULL)
    if finished != sum(batch["Count"] for batch in batches):
        sys.exit(f"only {finished} tasks have succeeded")
    return {"seconds": took, "server_seconds": used}


def serve(folder: Path, cpus: int, parent: Connection) -> None:
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    with LocalCluster(server_dir=str(folder), worker_config=WorkerConfig(cores=cpus)):
        parent.send("up")
        parent.recv()


def with_package(folder: Path, cpus: int, batches: list[dict[str, Any]]) -> dict[str, float]:
    from hyperqueue import Client, Job
    from hyperqueue.ffi.protocol import ResourceRequest

    # The worker forks the process that it lives in, so that must stay small.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(folder, cpus, theirs), daemon=True).start()
    theirs.close()
    ours.recv()
    client, job = Client(folder), Job(max_fails=None)
    for batch in batches:
        for _ in range(batch["Count"]):
            job.program(batch["Command"], stdout=None, stderr=None, resources=ResourceRequest(cpus=batch["CPUs"]))
    submitted = client.submit(job)
    began = time.perf_counter()
    client.wait_for_jobs([submitted])
    return {"seconds": time.perf_counter() - began}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        print(json.dumps((with_hq if shutil.which("hq") else with_package)(Path(temporary).resolve(), **json.load(sys.stdin))))
