"""Makes and deletes the CacheThrottles of a TYPE/NAME."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import msgspec

from cachelet.api.document import from_json, to_json
from cachelet.api.throttle import KIND, PLURAL, PodSelector, ThrottleCeiling, ThrottleSpec
from cachelet.errors import InputError, OperationError
from cachelet.kube.api import ApiError, Json, Patch, format_time, parse_time, path_of
from cachelet.policy.config import API_VERSION
from cachelet.policy.throttle import Throttle, parse_throttle
from cachelet.policy.units import parse_bandwidth, parse_cache
from cachelet.tools.kubectl.cluster import Cluster, naming_the_role
from cachelet.tools.kubectl.targets import POD, Target

_COLLECTION = path_of(API_VERSION, PLURAL)
_ROLE = "the ClusterRole cachelet-throttle"
_MAX_NAME = 253


def parse_ceiling(amount: str, of_cache: bool) -> ThrottleCeiling:
    """The amount is spelled anew, as the CRD takes fewer spellings than people use."""
    if of_cache:
        return ThrottleCeiling(cache=str(parse_cache(amount)))
    try:
        return ThrottleCeiling(bandwidth=str(parse_bandwidth(amount)))
    except InputError as error:
        with suppress(InputError):
            parse_cache(amount)
            error.args = (f"{error}; for the cache, add --cache",)
        raise


def throttle_name(target: Target, resource: str) -> str:
    """Each resource has a throttle of its own, so that one command does not change when another's limit ends."""
    name = f"{target.namespace}.{target.kind.name}.{target.name}"
    if len(name) + len(resource) >= _MAX_NAME:
        name = f"{name[:200].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"
    return f"{name}.{resource}"


def put_throttle(
    cluster: Cluster, target: Target, found: Json, ceiling: ThrottleCeiling, seconds: float, node: str, dry_run: bool
) -> tuple[Throttle, str]:
    """`found` is the target's object, and 0 seconds is for ever. Also returns `created` or `configured`."""
    user, now = _whoami(cluster)
    spec = ThrottleSpec(
        namespace=target.namespace,
        selector=_selector_of(target, found),
        pod_name=target.name if target.kind is POD else "",
        node_name=node,
        ceiling=ceiling,
        expires=format_time(now + seconds) if seconds else "",
        set_by=user,
    )
    name, query = throttle_name(target, "cache" if ceiling.cache else "bandwidth"), {"dryRun": "All" * dry_run}
    body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": to_json(spec)}
    with _writing():
        try:
            return _read_throttle(cluster.api.request("POST", _COLLECTION, body, query)), "created"
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        change = [{"op": "replace", "path": "/spec", "value": body["spec"]}]
        return _read_throttle(cluster.api.patch(f"{_COLLECTION}/{name}", change, Patch.JSON, **query)), "configured"


def list_throttles(cluster: Cluster) -> list[Throttle]:
    """Newest first. It leaves out those that no agent could read either."""
    throttles = []
    try:
        for found in cluster.items(_COLLECTION):
            with suppress(InputError, msgspec.ValidationError):
                throttles.append(_read_throttle(found))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return sorted(throttles, key=lambda each: -each.target.since)


def throttles_of(throttles: Iterable[Throttle], target: Target, found: Json | None) -> list[Throttle]:
    """Those that this command made for the target, and those written by hand for just the same pods."""
    names = {throttle_name(target, resource) for resource in ("bandwidth", "cache")}
    selector = _selector_of(target, found) if found else None

    def has_same_pods(spec: ThrottleSpec) -> bool:
        same = spec.pod_name == target.name if target.kind is POD else selector and spec.selector == selector
        return spec.namespace == target.namespace and bool(same)

    return [each for each in throttles if each.name in names or has_same_pods(each.spec)]


def delete_throttle(cluster: Cluster, throttle: Throttle, dry_run: bool) -> None:
    with _writing():
        try:
            cluster.api.delete(path_of(API_VERSION, PLURAL, throttle.name), {"dryRun": ["All"] * dry_run})
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise


def _selector_of(target: Target, found: Json) -> PodSelector | None:
    return None if target.kind is POD else from_json(PodSelector, found["spec"]["selector"])


def _whoami(cluster: Cluster) -> tuple[str, float]:
    """Also returns the API server's time, as a laptop's clock may be wrong."""
    with naming_the_role("the ClusterRole system:basic-user"):
        review = cluster.api.create(path_of("authentication.k8s.io/v1", "selfsubjectreviews"), {})
    return review["status"]["userInfo"]["username"], parse_time(review["metadata"]["creationTimestamp"])


def _read_throttle(found: Json) -> Throttle:
    metadata = found["metadata"]
    created = parse_time(metadata["creationTimestamp"])
    return parse_throttle(metadata["name"], metadata["uid"], created, from_json(ThrottleSpec, found.get("spec")))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        with naming_the_role(_ROLE):
            yield
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise OperationError(f"the server has no {PLURAL}; apply deploy/crds, as Helm upgrades no CRD") from error
        raise
