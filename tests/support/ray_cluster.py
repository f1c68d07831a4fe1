"""A Ray cluster of a head and two one-core machines, all on loopback.

Ray's head starts a helper that asks cloud metadata addresses where it runs, even with usage reporting and the dashboard
off. Nothing here needs that helper, so it is never started.
"""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # or the workers would give way to every test that runs beside them
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use loopback, and look for no outward address
}
_NODE = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "object_store_memory": 100 << 20}


def add_machine(cluster):
    return cluster.add_node(num_cpus=1, **_NODE)


@contextmanager
def loopback_cluster():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _ENVIRONMENT.items():
            patch.setenv(name, value)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        ray = pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its environment was set"
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        quiet = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
        head = {"num_cpus": 0, "_system_config": quick_to_notice, **quiet}
        cluster = Cluster(initialize_head=True, head_node_args=_NODE | head)
        try:
            add_machine(cluster)
            add_machine(cluster)
            yield cluster
        finally:
            cluster.shutdown()
