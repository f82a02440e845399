"""kubectl's TYPE/NAME, and the pods that it stands for."""

from dataclasses import dataclass
from typing import NamedTuple

from cachelet.errors import InputError, OperationError
from cachelet.kube.api import Json, path_of
from cachelet.policy.document import nearest, quote
from cachelet.tools.kubectl.cluster import Cluster, node_of


class Kind(NamedTuple):
    name: str
    short: str
    api_version: str

    def path(self, namespace: str, name: str = "") -> str:
        return path_of(self.api_version, f"{self.name}s", name, namespace)


POD = Kind("pod", "po", "v1")
KINDS = (
    POD,
    Kind("deployment", "deploy", "apps/v1"),
    Kind("statefulset", "sts", "apps/v1"),
    Kind("daemonset", "ds", "apps/v1"),
    Kind("replicaset", "rs", "apps/v1"),
    Kind("job", "job", "batch/v1"),
)
_KIND_BY_WORD = {word: kind for kind in KINDS for word in (kind.name, f"{kind.name}s", kind.short)}
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@dataclass(frozen=True)
class Target:
    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)


def find_kind(word: str) -> Kind | None:
    """`kubectl get -o name` writes the API group too, as in deployment.apps."""
    word, dot, group = word.lower().partition(".")
    kind = _KIND_BY_WORD.get(word)
    return kind if kind and (not dot or group.rpartition(".")[2] == kind.api_version.partition("/")[0]) else None


def parse_target(typed: str, namespace: str) -> Target:
    """A bare name is a pod's."""
    word, slash, name = typed.rpartition("/")
    if not (kind := find_kind(word) if slash else POD):
        hint = nearest(word, [each.name for each in KINDS])
        raise InputError(f"{quote(word)} is not a type that has pods; {hint} (a namespace goes after -n)")
    if name in ("", ".", ".."):
        raise InputError(f"expected TYPE/NAME, such as pod/web, found {quote(typed)}")
    return Target(kind, namespace, name)


def pods_of(cluster: Cluster, target: Target, found: Json) -> list[Json]:
    """`found` is the target's object."""
    if target.kind is POD:
        return [found]
    return list(cluster.pods(target.namespace, selector_text(found["spec"]["selector"])))


def current_pods(cluster: Cluster, target: Target, found: Json | None) -> list[Json]:
    """Like `pods_of`, but it reads a pod again too. A target that does not exist has none."""
    latest = cluster.find(target.path) if target.kind is POD else found
    return pods_of(cluster, target, latest) if latest else []


def one_pod(cluster: Cluster, target: Target) -> Json:
    """Like `kubectl logs`, it takes one of a workload's pods, and prefers one that runs."""
    if not (pods := pods_of(cluster, target, cluster.get(target.path))):
        raise OperationError(f"{target} has no pods")
    return max(pods, key=lambda pod: (pod["status"].get("phase") == "Running", bool(node_of(pod))))


def selector_text(selector: Json) -> str:
    equal = (f"{key}={value}" for key, value in selector.get("matchLabels", {}).items())
    others = (
        _OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values", ())))
        for each in selector.get("matchExpressions", ())
    )
    return ",".join((*equal, *others))
