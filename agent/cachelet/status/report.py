"""What one hook did for one pod."""

from dataclasses import dataclass

from cachelet.api.pod import PodNetwork, PodStatus
from cachelet.outcome import Outcome
from cachelet.pod import Pod


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    in_force: bool = False  # The pod holds an Applied allocation, and nothing of it runs outside that.
    granted: str = ""  # in a few words, such as `L3=f MB=30`
    pod: Pod | None = None  # the version of the pod that this is about
    objection: str = ""  # why a new pod's container is refused under `onFailure: Fail`
    resctrl: PodStatus | None = None  # the fields of the pod's status that the resctrl hook knows
    network: PodNetwork | None = None
    would: "Report | None" = None  # Under Observe, the report that Enforce would give.
