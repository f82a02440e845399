"""Throttles as values, and as objects for the API server."""

from cachelet.api.document import from_json
from cachelet.api.throttle import ThrottleSpec
from cachelet.policy.throttle import parse_throttle

THROTTLES = "/apis/cachelet.io/v1alpha1/cachethrottles"


def throttle(name="incident", spec=None, created=0.0, **ceiling):
    whole = {"namespace": "default", "ceiling": ceiling or {"bandwidth": "20%"}, **(spec or {"selector": {}})}
    return parse_throttle(name, f"uid-of-{name}", created, from_json(ThrottleSpec, whole))


def throttle_manifest(name, **spec):
    whole = {"namespace": "default", "ceiling": {"bandwidth": "20%"}, **spec}
    return {"apiVersion": "cachelet.io/v1alpha1", "kind": "CacheThrottle", "metadata": {"name": name}, "spec": whole}
