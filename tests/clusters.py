"""A real Ray cluster of several nodes on this machine, kept to it as the product's own is."""

import contextlib

from a3c.backends.ray.connection import borrowed, kept_to_this_machine

_NODE = {"num_cpus": 1, "object_store_memory": 100 << 20}
_QUICK_VERDICTS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class Nodes:
    def __init__(self, cluster, home):
        self._cluster, self._home = cluster, home

    @property
    def address(self):
        return self._cluster.address

    def add(self, **options):
        with borrowed(self._home):
            return self._cluster.add_node(**_NODE, **options)

    def remove_one(self):
        self._cluster.remove_node(next(iter(self._cluster.worker_nodes)), allow_graceful=False)


@contextlib.contextmanager
def two_nodes():
    with kept_to_this_machine() as home:
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            nodes = Nodes(cluster, home)
            nodes.add(include_dashboard=False, _system_config=_QUICK_VERDICTS)
            nodes.add()
            yield nodes
        finally:
            cluster.shutdown()
