"""Lets a plain ray.init() work on a host that is no node of the cluster.

A driver needs one of the cluster's nodes on its own host. So each driver gets a guest: a node with no CPUs, which ends
when the driver does. It uses no other node that it finds there, as that may be the guest of a driver that ends sooner.
"""

import os
import subprocess
import sys

import ray
from ray._common.utils import load_class
from ray._private import ray_constants, services
from ray._raylet import AuthenticationTokenLoader, Config

find_any_node = services.get_node_to_connect_for_driver


class Guest:
    def __init__(self, head_address):
        self.head_address = head_address
        self.driver = os.getpid()
        words = [sys.executable, os.environ["MUSTER_RAY_NODE"], "guest", "--driver", str(self.driver)]
        # In its own session it outlives a Ctrl-C, which the driver may catch.
        self.process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
        )
        with self.process.stdout as output:
            self.folder = os.fsdecode(output.readline()).rstrip("\n")
        if not self.folder:
            raise RuntimeError(f"Ray's node on this host ended with code {self.process.wait()}")

    def serves(self, head_address):
        return (self.head_address, self.driver) == (head_address, os.getpid()) and self.process.poll() is None


guests = []


def find_own_node(gcs_client, **wanted):
    head_address = os.environ.get("RAY_ADDRESS")
    if gcs_client.address != head_address:
        return find_any_node(gcs_client, **wanted)
    guest = next((guest for guest in guests if guest.serves(head_address)), None)
    if guest is None:
        guest = Guest(head_address)
        guests.append(guest)
    return find_any_node(gcs_client, temp_dir=guest.folder)


def read_variables():
    """Ray reads them once, and the script may have changed them since."""
    if ray.is_initialized():
        return
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, True)


def install():
    services.get_node_to_connect_for_driver = find_own_node
    read_variables()


def hook(runtime_env):
    """ray.init() calls this before it connects, as RAY_RUNTIME_ENV_HOOK names it."""
    install()
    users_hook = os.environ.get("MUSTER_RAY_NEXT_HOOK")
    return load_class(users_hook)(runtime_env) if users_hook else runtime_env


def leave(head_address):
    """Disconnect from a cluster that is about to stop. Ray would end a driver that has lost its head."""
    if ray.is_initialized() and ray.get_runtime_context().gcs_address == head_address:
        ray.shutdown()
    for guest in guests:
        if guest.serves(head_address):
            guest.process.terminate()
            guest.process.wait()
