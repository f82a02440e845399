"""The status of a ResctrlNode: what an agent publishes about its node, and what the scheduler plans from."""

from cachelet.api.document import Document
from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import Availability, ExclusiveWayCounts, PlannedGroup, SlotCounts

RUNNING, STOPPED = "Running", "Stopped"


class AgentInfo(Document, frozen=True):
    version: str
    state: str
    heartbeat_time: str  # in RFC 3339
    heartbeat_seconds: int


class ResctrlNodeStatus(Document, frozen=True, kw_only=True):
    agent: AgentInfo
    simulated: str = ""
    placement: str = ""
    problems: tuple[str, ...] = ()
    resctrl: Availability
    config: str
    slots: SlotCounts = SlotCounts()
    exclusive_ways: ExclusiveWayCounts
    hardware: HardwareInfo
    groups: tuple[PlannedGroup, ...]
