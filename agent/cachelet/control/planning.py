"""Gathers the planner's inputs for this node, and keeps what one plan hands to the next. It writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cachelet.control.cpusets import Cpusets
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.mount import Mount
from cachelet.control.pod_workloads import current_workloads, plannable
from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.layout import Cap, Layout
from cachelet.planner.observe import plan_in_mode
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.throttle import Throttles
from cachelet.policy.workloads import Workload
from cachelet.resctrl.hardware import Hardware


@dataclass(frozen=True)
class NodeSpec:
    """What the sources say of the node, besides its pods. `hooks.interface.Update` explains each field."""

    config: Config = field(default_factory=Config)
    complete: bool = False
    config_pending: bool = False
    reservations: tuple[Reservation, ...] | None = ()
    throttles: Throttles = field(default_factory=dict)


class NodePlanner:
    def __init__(self, config: Config, cpusets: Cpusets, backup: DefaultGroupBackup) -> None:
        self._cpusets, self._backup = cpusets, backup
        self.policy = Policy(config, Hardware(), "resctrl has not been looked at yet")
        self.workloads: dict[str, tuple[Workload, ...]] = {}  # by uid, for this policy
        self.unplanned: set[str] = set()  # the pods that have changed since the last plan
        self.unconfirmed = Unconfirmed()
        self.caps: tuple[Cap, ...] = ()
        self.layout = Layout(self.policy)

    def pod_changed(self, uid: str) -> None:
        self.workloads.pop(uid, None)
        self.unplanned.add(uid)

    def set_policy(self, config: Config, hardware: Hardware, unavailable: str) -> None:
        same_machine = (hardware, unavailable) == (self.policy.hardware, self.policy.unavailable)
        if not same_machine or config is not self.policy.config:
            self.policy, self.workloads = Policy(config, hardware, unavailable), {}

    def plan(self, pods: Mapping[str, Pod], spec: NodeSpec, mount: Mount | None) -> Layout:
        """Returns the layout from before."""
        self.set_policy(spec.config, self.policy.hardware, self.policy.unavailable)
        policy, previous = self.policy, self.layout
        for uid in pods.keys() - self.workloads.keys():
            self.workloads[uid] = current_workloads(policy, pods[uid], previous)
        workloads = tuple(workload for uid in pods for workload in self.workloads[uid])
        workloads = self._cpusets.pin(workloads, pods, policy.hardware)
        if mount:
            self.unconfirmed = mount.recovered.confirm(pods, spec.complete, spec.config_pending)
            workloads = plannable(workloads, self.unconfirmed.pods)
            backup = self._backup.usable_on(policy.hardware)
            tree, caps = mount.store.tree, tuple(cap for cap in self.caps if cap.class_name in policy.guarded)
            inputs = Inputs(
                policy,
                workloads,
                tree,
                previous,
                self.unconfirmed,
                backup,
                spec.reservations,
                caps,
                counters=mount.store.assignable,
                throttles=spec.throttles,
            )
        else:
            inputs = Inputs(policy, workloads, {}, previous, throttles=spec.throttles)
        self.layout = plan_in_mode(inputs)
        self.caps = self.layout.caps
        self.unplanned.clear()
        return previous
