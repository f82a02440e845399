"""Which pods `top` is to show, and which nodes it must ask for them."""

from dataclasses import dataclass

from cachelet.errors import OperationError
from cachelet.kube.api import path_of
from cachelet.tools.kubectl.agents import Agents
from cachelet.tools.kubectl.cluster import Cluster, key_of, node_of
from cachelet.tools.kubectl.nodes import resctrl_nodes
from cachelet.tools.kubectl.targets import parse_target, pods_of


@dataclass(frozen=True)
class Scope:
    agents: Agents
    nodes: frozenset[str]
    pods: frozenset[str] | None = None  # by NAMESPACE/NAME; None is all

    def has(self, key: str) -> bool:
        return self.pods is None or key in self.pods


def choose_scope(cluster: Cluster, typed_target: str, namespace: str, selector: str, node: str) -> Scope:
    """An empty argument narrows nothing."""
    if node and not cluster.find(path_of("v1", "nodes", node)):
        raise OperationError(f'nodes "{node}" not found')
    if typed_target:
        target = parse_target(typed_target, namespace)
        pods = pods_of(cluster, target, cluster.get(target.path))
    elif namespace or selector:
        pods = list(cluster.pods(namespace, selector, node))
    elif node:
        return Scope(Agents(cluster, [node]), frozenset([node]))
    else:
        agents = Agents(cluster)
        return Scope(agents, frozenset(agents.nodes | {each["metadata"]["name"] for each in resctrl_nodes(cluster)}))
    nodes = frozenset(name for name in map(node_of, pods) if name and node in ("", name))
    return Scope(Agents(cluster, nodes), nodes, frozenset(map(key_of, pods)))
