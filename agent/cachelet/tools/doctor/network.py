"""Checks for what may take pods' packets past their network limits."""

import os
from collections.abc import Iterator

from cachelet.api.doctor import Finding, Level
from cachelet.files import describe
from cachelet.tools.doctor.host import Host

_REMEDY = (
    "If pods have network limits, give the agent CAP_SYS_ADMIN (the chart's `enterPodNetworks`), so that it limits "
    "them inside their namespaces. Without it, a pod whose packets go past a limit is Degraded."
)


def datapath(host: Host) -> Iterator[Finding]:
    if not os.path.lexists(host.path("/proc/self/ns/net")):  # The links here say nothing of a copy of a host's files.
        return
    from cachelet.network.survey import survey

    try:
        found = survey()
    except OSError as error:
        message = f"the links cannot be read: {describe(error)}"
        yield Finding("network", Level.WARNING, message, "Network limits need rtnetlink and traffic control.")
        return

    def on(feature: str) -> str:
        first, *others = found.links[feature]
        return f"{first} and {len(others)} more" if others else first

    programs = [f"{found.ebpf_cni} forwards packets in eBPF"] if found.ebpf_cni else []
    for feature, what in ("tcx", "tcx programs"), ("tc-bpf", "tc BPF filters"):
        programs += [f"there are {what} on {on(feature)}"] if feature in found.links else []
    if programs:
        message = f"{'; '.join(programs)}. Their verdicts, and bpf_redirect_peer, can skip the limits on the host"
        yield Finding("network", Level.WARNING, message, _REMEDY)
    if "netkit" in found.links:
        message = f"there are netkit devices ({on('netkit')}), and a pod on one gets no network limit"
        yield Finding("network", Level.WARNING, message, "If pods have network limits, have the CNI use veths.")
    if "clsact" in found.links:
        yield Finding("network", Level.OK, f"another tool's clsact qdisc is on {on('clsact')}, and can be shared")
    if not found.features:
        unlisted = "" if found.tcx_listed else "; only root can list tcx programs"
        yield Finding("network", Level.OK, f"no eBPF program or netkit device was found on the links{unlisted}")
