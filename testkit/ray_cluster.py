"""A real two-node Ray cluster that can contact nothing but itself.

Ray runs whatever it is sent, and looks outward for its own address, so the cluster and its callers live in a
network namespace that has only loopback. They have process ids of their own too, so none outlives the first.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from testkit.collector import wait_until

PORT = 10001
ADDRESS = f"ray://127.0.0.1:{PORT}"
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Whatever its name says, this makes Ray take loopback as its address, and not ask a public resolver.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # whose handlers now and then hang the head's new client servers
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_niceness": "0",  # else its workers starve on a busy machine
}


def isolated(*command):
    # With no resolver named, Ray's look-ups of its own host name stay on loopback.
    set_up = 'ip link set lo up && mount --bind /dev/null /etc/resolv.conf && "$@"'
    return [*_UNSHARE, "sh", "-c", set_up, "sh", *map(str, command)]


def can_isolate():
    return (
        bool(shutil.which("unshare")) and not subprocess.run(isolated("true"), capture_output=True).returncode
    )


def is_isolated():
    return sys.platform == "linux" and os.getppid() == 1 and [n for _, n in socket.if_nameindex()] == ["lo"]


@contextmanager
def ray_cluster(nodes=2):
    """Each node has one CPU. Yields a function that adds one more."""
    assert is_isolated(), "run this through isolated()"
    # A short path, because Ray keeps Unix sockets there.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file the head asks clouds' metadata services where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        os.environ.update(_SETTINGS, HOME=home, RAY_TMPDIR=home, RAY_AUTH_TOKEN=secrets.token_hex(32))
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        add_node = partial(cluster.add_node, node_ip_address="127.0.0.1")
        try:
            add_node(include_dashboard=False, ray_client_server_port=PORT, no_monitor=True)
            for _ in range(nodes - 1):
                add_node()
            wait_until(_listens)
            yield add_node
        finally:
            cluster.shutdown()


def _listens():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0
