"""Runs one of Ray's nodes until SIGTERM: a cluster's head, a worker, or a guest, which serves a driver outside.

It does what `ray start --block` does, through the same classes. That command has no flags to leave out the client
server, or the dashboard's process, which asks clouds' metadata services where it is even with usage reports off.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import ray

# Earlier releases differ in these classes, and before 2.52 they would ignore the token.
OLDEST = (2, 61)
if tuple(map(int, re.findall(r"\d+", ray.__version__)[:2])) < OLDEST:
    sys.exit(f"muster: Ray {ray.__version__} is too old: install ray>={OLDEST[0]}.{OLDEST[1]}")

import psutil  # noqa: E402  Ray brings it.
from ray._private import services  # noqa: E402
from ray._private.node import Node  # noqa: E402
from ray._private.parameter import RayParams  # noqa: E402
from ray.core.generated.gcs_pb2 import GcsNodeInfo  # noqa: E402

MIB = 1 << 20
# The part of a worker's memory that holds objects is Ray's own default.
STORE_SHARE = 0.3
LEAST_STORE = 80 * MIB
# A node with no CPUs holds only a driver's objects. Ray puts what does not fit on disk.
DRIVER_STORE = 1024 * MIB
LONGEST_SOCKET_PATH = 107
POLL_S = 0.25


class NodeWithoutPages(Node):
    def start_api_server(self, **_):
        pass

    def start_monitor(self):
        """The monitor tells a driver of tasks that no node fits. Given an address, it would open a fixed port."""
        start = services.start_monitor
        services.start_monitor = lambda *words, **options: start(*words, **{**options, "monitor_ip": None})
        super().start_monitor()


def parse_flags():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["head", "worker", "guest"])
    parser.add_argument("--folder")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    parser.add_argument("--survey", type=Path, help="where a head writes its number of workers")
    parser.add_argument("--driver", type=int, help="the process that a guest ends with")
    for size in ("--cpus", "--gpus", "--memory-mib"):
        parser.add_argument(size, type=int, default=0)
    return parser.parse_args()


def store_size(memory):
    if memory == 0:
        return DRIVER_STORE
    # Ray refuses a large store that /dev/shm cannot hold, and puts a small one on disk.
    room = max(DRIVER_STORE, 0.95 * shutil.disk_usage("/dev/shm").free)
    return int(max(LEAST_STORE, min(STORE_SHARE * memory, room)))


def socket_folder(folder):
    """Return a name for the folder that a socket's path has room for, and that needs no quotes in Ray's commands."""
    if len(folder + "/raylet") <= LONGEST_SOCKET_PATH and re.fullmatch(r"[\w/.-]+", folder, re.ASCII):
        return folder
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}"


def start(flags):
    is_head = flags.role == "head"
    head_address = os.environ["RAY_ADDRESS"]
    memory = flags.memory_mib * MIB
    store = store_size(memory)
    folder = socket_folder(flags.folder)
    # The ports that are not named here are left to the kernel, or are not opened.
    parameters = RayParams(
        gcs_address=None if is_head else head_address,
        gcs_server_port=flags.port,
        dashboard_port=0,
        dashboard_agent_listen_port=0,
        node_ip_address=flags.host or services.get_node_ip_address(head_address),
        num_cpus=flags.cpus,
        num_gpus=flags.gpus,
        memory=max(0, memory - store),
        object_store_memory=store,
        temp_dir=folder + "/tmp",
        raylet_socket_name=folder + "/raylet",
        plasma_store_socket_name=folder + "/store",
    )
    return NodeWithoutPages(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=True)


def leave_threads_to_ray():
    """Ray gives each task as many threads as it has CPUs, unless the variable is set. muster's is for all of them."""
    threads = os.environ.get("OMP_NUM_THREADS")
    if f"OMP_NUM_THREADS={threads}" in os.environ.get("MUSTER_CHOSEN", "").split():
        del os.environ["OMP_NUM_THREADS"]


def write_survey(node, path):
    try:
        nodes = node.get_gcs_client().get_all_node_info(timeout=5, state_filter=GcsNodeInfo.ALIVE)
    except ray.exceptions.RpcError:
        # The last answer stands while the head is too busy for another.
        return
    workers = sum(1 for info in nodes.values() if info.resources_total.get("CPU"))
    draft = path.with_suffix(".new")
    draft.write_text(str(workers))
    draft.replace(path)


def fail_if_a_process_has_ended(node):
    for name, process in node.dead_processes():
        # Its logs go with the folder.
        for log in sorted(Path(node.get_logs_dir_path()).glob(name + ".*")):
            print(*log.read_text(errors="replace").splitlines()[-10:], sep="\n", file=sys.stderr)
        sys.exit(f"muster: Ray's {name} has ended with code {process.returncode}")


def stop(node):
    """Return when none of the node's processes is left. node is None if it has not started in full."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    processes = psutil.Process().children(recursive=True)
    if node:
        node.kill_all_processes(check_alive=False, allow_graceful=True)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


def run(flags):
    node = None
    try:
        node = start(flags)
        if flags.role == "guest":
            print(node.get_temp_dir_path(), flush=True)
        while flags.role != "guest" or os.getppid() == flags.driver:
            fail_if_a_process_has_ended(node)
            if flags.role == "head":
                write_survey(node, flags.survey)
            time.sleep(POLL_S)
    finally:
        stop(node)


def main():
    flags = parse_flags()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    leave_threads_to_ray()
    if flags.folder:
        run(flags)
        return
    with tempfile.TemporaryDirectory(prefix="muster-ray-") as flags.folder:
        run(flags)


if __name__ == "__main__":
    main()
