"""Run the batches that standard input describes on HyperQueue, once its worker is up, and print how long they took.

It gets its fastest settings: no output, journal or encryption. A task that fails makes this fail.
"""

import json
import multiprocessing
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def commands(batch: dict[str, Any]) -> list[list[str]]:
    values = batch["Values"] or ["{}"] * batch["Count"]
    return [[value if word == "{}" else word for word in batch["Command"]] for value in values]


def hq_array(folder: Path, batch: dict[str, Any]) -> list[str]:
    if not batch["Values"]:
        return [f"--array=1-{batch['Count']}", "--", *batch["Command"]]
    lines = folder / "values"
    lines.write_text("\n".join(batch["Values"]))
    script = " ".join('"$HQ_ENTRY"' if word == "{}" else shlex.quote(word) for word in batch["Command"])
    return [f"--each-line={lines}", "--", "sh", "-c", "exec " + script]


def with_hq(folder: Path, cpus: int, batches: list[dict[str, Any]]) -> dict[str, float]:
    hq = ["hq", "--server-dir", str(folder), "--output-mode", "json"]

    def ask(*words: str) -> Any:
        return json.loads(subprocess.run([*hq, *words], check=True, stdout=subprocess.PIPE).stdout or "null")

    no_encryption = [f"--disable-{peer}-authentication-and-encryption" for peer in ("client", "worker")]
    start_server = [*hq, "server", "start", "--host", "127.0.0.1", *no_encryption]
    start_worker = [*hq, "worker", "start", "--cpus", str(cpus), "--overview-interval", "0s"]
    with subprocess.Popen(start_server, stdout=subprocess.DEVNULL) as server:
        while server.poll() is None and not (folder / "hq-current" / "access.json").exists():
            time.sleep(0.05)
        ask("server", "info")
        with subprocess.Popen(start_worker, stdout=subprocess.DEVNULL):
            try:
                ask("worker", "wait", "1")
                cpu_before = cpu_seconds(server.pid)
                began = time.perf_counter()
                for batch in batches:
                    flags = [f"--cpus={batch['CPUs']}", "--stdout=none", "--stderr=none"]
                    if batch["Apart"]:
                        for command in commands(batch):
                            ask("submit", *flags, "--", *command)
                    else:
                        ask("submit", *flags, *hq_array(folder, batch))
                subprocess.run([*hq, "job", "wait", "all"], check=True, stdout=subprocess.DEVNULL)
                took = time.perf_counter() - began
                used = cpu_seconds(server.pid) - cpu_before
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
    client = Client(folder)
    jobs = []
    for batch in batches:
        for command in commands(batch):
            if batch["Apart"] or not jobs:
                jobs.append(Job(max_fails=None))
            jobs[-1].program(command, stdout=None, stderr=None, resources=ResourceRequest(cpus=batch["CPUs"]))
    submitted = [client.submit(jobs[0])]
    began = time.perf_counter()
    submitted += [client.submit(job) for job in jobs[1:]]
    client.wait_for_jobs(submitted)
    return {"seconds": time.perf_counter() - began}


def main() -> None:
    run = with_hq if shutil.which("hq") else with_package
    request = json.load(sys.stdin)
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        timing = run(Path(temporary).resolve(), **request)
        print(json.dumps(timing))


if __name__ == "__main__":
    main()
