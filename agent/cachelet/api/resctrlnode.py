"""A ResctrlNode: what an agent publishes about its node, and what the scheduler plans from."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, UnsetType

from cachelet.api.document import Document
from cachelet.api.guard import GuardSummary
from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import Availability, ExclusiveWayCounts, PlannedGroup, SlotCounts
from cachelet.api.schema import DATE_TIME, doc, one_of

RUNNING, STOPPED = "Running", "Stopped"
_MISSED_HEARTBEATS = 3


class AgentInfo(Document, frozen=True):
    version: str
    state: Annotated[
        str,
        doc("Stopped after an orderly exit. After a crash it stays Running, and the heartbeat ages."),
        one_of(RUNNING, STOPPED),
    ]
    heartbeat_time: Annotated[str, DATE_TIME]
    heartbeat_seconds: Annotated[int, doc("The agent counts as gone after three times this long without a heartbeat.")]

    @property
    def expires(self) -> float:
        """When the agent counts as gone, in seconds since the epoch. In an unknown state, the heartbeat alone tells."""
        if self.state == STOPPED or not self.heartbeat_time:
            return 0.0
        return datetime.fromisoformat(self.heartbeat_time).timestamp() + self.heartbeat_seconds * _MISSED_HEARTBEATS


class ResctrlNodeStatus(Document, frozen=True, kw_only=True):
    """The scheduler cannot plan without the fields that have no default."""

    agent: AgentInfo
    mode: Annotated[
        str, doc("Enforce, or Observe, under which no limit is set. `config` and `groups` are as under Enforce.")
    ] = ""
    simulated: Annotated[str, doc("The hardware profile, if resctrl is simulated inside the agent.")] = ""
    placement: Annotated[
        str,
        doc("AtStart with NRI. Late without it, when a container runs briefly before it is confined."),
        one_of("AtStart", "Late"),
    ] = ""
    problems: Annotated[tuple[str, ...], doc("What is wrong with the node or the config.")] = ()
    resctrl: Availability
    # This is text because the API server sorts an object's keys, and classes get their slots in order.
    config: Annotated[str, doc("The AgentConfig in force on this node, with its `nodes` entry applied, as JSON.")]
    config_hash: Annotated[str, doc("The start of the SHA-256 of the config file that is in force.")] = ""
    slots: Annotated[SlotCounts, doc("Control groups, besides the default group.")] = SlotCounts()
    exclusive_ways: Annotated[ExclusiveWayCounts, doc("L3 ways that pods may have to themselves.")]
    guard: Annotated[GuardSummary, doc("Absent unless the node has a guard.")] | UnsetType = UNSET
    hardware: HardwareInfo
    groups: Annotated[tuple[PlannedGroup, ...], doc('Every control group. The default group is named "/".')]


class AgentVersion(Document, frozen=True):
    version: str


class AgentVersionOnly(Document, frozen=True):
    """The part of a status that is read when the rest cannot be, to tell which version wrote it."""

    agent: AgentVersion
