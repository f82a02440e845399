"""The annotations for one container, such as `cachelet.io/cache.envoy`, and how they combine with the pod's."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cachelet.policy import goresctrl, koordinator, limits
from cachelet.policy.annotations import BANDWIDTH, CACHE, CLASS, EXCLUSIVE

_KEYS = (CLASS, CACHE, BANDWIDTH, EXCLUSIVE)
_PREFIXES = tuple(f"{key}." for key in (*_KEYS, goresctrl.CONTAINER))
# Kubernetes allows only a DNS label as a container's name. This also makes the name safe in a group's name.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class SplitAnnotations(NamedTuple):
    of_pod: dict[str, str]
    by_container: dict[str, dict[str, str]]  # Each container's own, under the keys that a pod would use.

    def effective(self, name: str) -> dict[str, str]:
        """The annotations of a pod that asks for what this container does."""
        own = self.by_container[name]
        afresh = CLASS in own or goresctrl.CONTAINER in own
        dropped = (*_KEYS, koordinator.ANNOTATION, goresctrl.POD) if afresh else ()
        return {key: value for key, value in self.of_pod.items() if key not in dropped} | own

    def over_limit(self) -> str:
        """The limit that these keys are past, or an empty text."""
        different = {frozenset(own.items()): name for name, own in self.by_container.items()}.values()
        if len(different) > limits.MAX_CONTAINER_REQUESTS:
            return f"its containers have more than the limit of {limits.MAX_CONTAINER_REQUESTS} different sets of keys"
        inherited = (self.effective(name).get(koordinator.ANNOTATION, "") for name in different)
        if sum(map(limits.byte_size, inherited)) > limits.MAX_INHERITED_BYTES:
            return (
                f"{koordinator.ANNOTATION} counts once for each different set of container keys, and is then larger "
                f"than the limit of {limits.MAX_INHERITED_BYTES // 1024} KiB"
            )
        return ""


def has_container_keys(annotations: Mapping[str, str]) -> bool:
    return any(key.startswith(_PREFIXES) for key in annotations)


def split(annotations: Mapping[str, str], with_goresctrl: bool = False) -> SplitAnnotations:
    """A key that cannot name a container is left to the pod, which reports it as unknown."""
    result = SplitAnnotations({}, {})
    for key, value in annotations.items():
        pod_key, _, name = key.rpartition(".")
        is_goresctrl = with_goresctrl and pod_key == goresctrl.CONTAINER
        if not (pod_key in _KEYS or is_goresctrl) or not _NAME.fullmatch(name):
            result.of_pod[key] = value
        elif value.strip() or is_goresctrl:  # To goresctrl, an empty value takes a container out of the pod's class.
            result.by_container.setdefault(name, {})[pod_key] = value
    return result
