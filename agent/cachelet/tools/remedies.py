"""What to do about each reason that a pod's outcome can have."""

from cachelet.outcome import Reason

_CORRECT = "Correct the annotation; an edit takes effect without a restart where the agent watches the API server."
_IF_RESERVED = "If the message names a reservation that is meant for this pod, set its schedulerName and recreate it."

REMEDIES: dict[str, str] = {
    Reason.SCALED: "",
    Reason.NOT_PINNED: "To be pinned, it must be Guaranteed, with whole CPUs, under kubelet's static CPU policy.",
    Reason.NO_TOPOLOGY: "Check that the L3 caches in /sys/devices/system/cpu have the ids that the schemata have.",
    Reason.HELD: "If this lasts, check the agent's link to the API server in `cachelet status`.",
    Reason.OUTSIDE_CLASS: "Ask for a position inside the class's ways, or set `sizes: WithinClass` in the config.",
    Reason.LEAVES_SHARED_LIMIT: "Remove the annotation. To lower the total, tighten the limit that the pods share.",
    Reason.THROTTLED: "An operator can end it with `kubectl cachelet unthrottle`. No annotation does.",
    Reason.NOT_THROTTLED: "Throttle a resource that this node can limit, which `cachelet doctor` tells.",
    Reason.UNKNOWN_CONTAINER: f"Each container key must end in the name of one of the pod's containers. {_CORRECT}",
    Reason.NO_RESCTRL: "Run `cachelet doctor` on this node, or schedule the pod on one that has resctrl.",
    Reason.NO_FREE_SLOT: "It gets its request once a control group is free. Or use a class, or ask for exactly what "
    f"another pod has. `cachelet status` shows who holds them. {_IF_RESERVED}",
    Reason.NO_FREE_WAYS: f"It gets the ways when enough are free. {_IF_RESERVED} Otherwise ask for fewer, raise "
    "exclusive.max in the config, or move an exclusive pod to another node.",
    Reason.POOL_IN_USE: "It gets the ways once no pod of higher priority needs them. Ask for fewer, raise its "
    "priority, or use another node.",
    Reason.SHARED_BANDWIDTH: "It gets a limit of its own once a control group is free. `cachelet status` shows who "
    "holds them.",
    Reason.UNSUPPORTED_RESOURCE: "Run `cachelet doctor`, which tells whether the resource can be turned on. If not, "
    "drop that part of the request, or use another node.",
    Reason.UNCONVERTIBLE_UNIT: "Ask in the node's own unit, or set bandwidthCapacity in the config.",
    Reason.UNKNOWN_DOMAIN: "Name only domains that this node has, or give one value for all of them.",
    Reason.UNKNOWN_FIELD: "Correct or remove the key. The rest of the request is applied.",
    Reason.TOO_LARGE: "Ask for less, or use a percentage, which fits every node. Under `sizes: WithinClass`, use a "
    "larger class.",
    Reason.UNSUPPORTED_MASK: "Use a mask without gaps, or a range such as 20-80%.",
    Reason.CEILING: "Ask for no more than the ceiling, or raise it under `namespaces` in the config.",
    Reason.POOL_TOO_SMALL: "Ask for less, or lower exclusive.max in the config.",
    Reason.FOREIGN_OVERLAP: "Move the other tool's group off these ways, or remove it. cachelet never changes it.",
    Reason.FOREIGN_WAYS: "Ask for less, or have the other tool give up ways; `cachelet doctor` shows which it holds.",
    Reason.FOREIGN_GROUP: "Stop the other tool from managing this pod; `cachelet doctor` may name it. Then remove "
    "its group, or restart the pod.",
    Reason.NO_CGROUP: "Give the agent the host's cgroup tree with --cgroup-root.",
    Reason.HOST_NETWORK: "Only a pod with a network of its own can be limited. Drop hostNetwork, or the limit.",
    Reason.NOT_VETH: "Only veth links can be limited. Use the network plugin's own limits, or drop this one.",
    Reason.FOREIGN_QDISC: "Another tool shapes this pod's link, often for the kubernetes.io/ingress-bandwidth and "
    "egress-bandwidth annotations. Use only one of the two.",
    Reason.BYPASSED: "The chart's `enterPodNetworks` lets the agent limit a pod inside its own namespace. Those limits "
    "hold only if the pod has neither NET_ADMIN nor NET_RAW.",
    Reason.LOCKED: "Find the holder of the lock with `lslocks`, and let it finish. The agent keeps trying.",
    Reason.KERNEL_ERROR: "The agent keeps trying. If this lasts, run `cachelet doctor` and read `dmesg`.",
    Reason.INTERNAL_ERROR: "This is a bug. Please report it with the agent's log.",
    Reason.INVALID_ANNOTATION: f"{_CORRECT} `cachelet plan` checks it beforehand.",
    Reason.UNKNOWN_CLASS: "Name a class that the config has, or add this one under `classes`.",
    Reason.CLASS_NOT_ALLOWED: "Name a class that the namespace may use, or allow this one under `namespaces` in the "
    "config.",
    Reason.EXCLUSIVE_NOT_ALLOWED: "Remove cachelet.io/exclusive, or change the config as the message says.",
    Reason.EDIT_REJECTED: "Correct the annotation, or undo the edit. A replacement of this pod would start as if it "
    "had no annotations.",
}
