"""What `cachelet plan -o json` prints."""

from cachelet.api.node import NodeLayout
from cachelet.api.pod import PlannedPod


class Plan(NodeLayout, frozen=True, kw_only=True):
    simulated: str = ""  # the hardware profile, if one was given
    pods: dict[str, PlannedPod] = {}  # by NAMESPACE/NAME, in the order of the input
    warnings: tuple[str, ...] = ()  # doubts about the input
