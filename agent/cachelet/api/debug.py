"""What the `cachelet debug` commands print with `-o json`, and what they store."""

import msgspec
from msgspec import UNSET, UnsetType

from cachelet.api.document import Document


class ReportedPod(Document, frozen=True):
    """The key that `debug start` and `debug annotate` add to the pod's entry in the status."""

    pod: str  # NAMESPACE/NAME


class DebugPodStatus(Document, frozen=True):
    uid: str
    pid: int
    running: bool
    annotations: dict[str, str]
    state: str  # empty, like `group`, if the agent does not know the pod
    group: str


class DebugPodList(Document, frozen=True):
    pods: dict[str, DebugPodStatus]  # by NAMESPACE/NAME


class StepResult(Document, frozen=True):
    """One step of a scenario. The pod's outcome is left out if the step stopped it or could not be taken."""

    step: str
    pod: str
    unmet: tuple[str, ...] = ()  # the expectations that did not come true
    state: str | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    message: str | UnsetType = UNSET
    group: str | UnsetType = UNSET
    granted: str | UnsetType = UNSET


class ReplayReport(Document, frozen=True):
    simulated: str  # the hardware profile, if the scenario had an agent of its own
    steps: tuple[StepResult, ...]


class RecordedPod(msgspec.Struct, frozen=True):
    """Its keys are in snake case, and release 0.1.0 refuses a record that has a key which it does not know."""

    uid: str
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    cgroup_parent: str


class DebugPodRecord(Document, frozen=True):
    """The file `<socket>.pods/UID.json`, by which a later command finds a debug pod."""

    pod: RecordedPod
    cgroup: str  # the folder of its one container
    pid: int
