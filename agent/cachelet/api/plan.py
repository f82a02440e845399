"""What manifests would get on one machine, which `cachelet plan -o json` prints."""

from cachelet.api.node import NodeLayout
from cachelet.api.pod import PlannedPod


class Plan(NodeLayout, frozen=True, kw_only=True):
    pods: dict[str, PlannedPod] = {}  # by NAMESPACE/NAME
    warnings: tuple[str, ...] = ()
