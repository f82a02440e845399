"""Finds the eBPF programs that may take a pod's packets past its limits. What they do with a packet cannot be read."""

from cachelet.network import privileges, tcx
from cachelet.network.netlink import Netlink
from cachelet.network.objects import Filters, Link

# These CNIs attach a program to every pod's veth, and each has a link by which it is known.
_EBPF_CNIS = {"cilium_host": "Cilium", "bpfin.cali": "Calico's eBPF mode"}


def program_on(netlink: Netlink, link: Link, filters: Filters) -> str:
    """Describes the program that sees a pod's packets before our filter does. It is empty if none is known."""
    if "bpf" in filters.earlier:
        return f"{link.name} has a tc BPF filter"
    attached = tcx.has_ingress_program(link.index) if privileges.may_query_programs() else None
    if attached is None and (cni := ebpf_cni(netlink)):
        return f"{cni} forwards its packets in eBPF"
    return f"{link.name} has a tcx program" if attached else ""


def ebpf_cni(netlink: Netlink) -> str:
    return next((cni for name, cni in _EBPF_CNIS.items() if netlink.link(name=name)), "")


def links_with_tcx(netlink: Netlink) -> list[int] | None:
    """Returns None if the programs cannot be listed."""
    if not privileges.may_query_programs():
        return None
    answers = {index: tcx.has_ingress_program(index) for index in netlink.indexes()}
    return None if None in answers.values() else [index for index, attached in answers.items() if attached]


def links_with_bpf_filters(netlink: Netlink) -> list[int]:
    return [index for index, filters in netlink.filters_on(netlink.qdiscs()).items() if "bpf" in filters.earlier]
