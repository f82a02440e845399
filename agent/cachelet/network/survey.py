"""Finds what on this node's links bears on network limits, for `doctor` and `sim capture`. It only reads."""

from contextlib import closing
from typing import NamedTuple

from cachelet.network import marks, programs
from cachelet.network.netlink import Netlink, read_link
from cachelet.network.rtnetlink import Channel


class Survey(NamedTuple):
    links: dict[str, list[str]]  # the names of the links that have each feature: tcx, tc-bpf, clsact and netkit
    ebpf_cni: str
    tcx_listed: bool

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.links, *(["ebpf-cni"] if self.ebpf_cni else []))


def survey() -> Survey:
    """Raises OSError."""
    with closing(Channel()) as channel:
        netlink = Netlink(channel)

        def names(indexes: list[int]) -> list[str]:
            return [link.name for link in map(netlink.link, indexes) if link]

        tcx = programs.links_with_tcx(netlink)
        with_clsact = (netlink.link(index) for (index, _), qdisc in netlink.qdiscs().items() if qdisc.kind == "clsact")
        found = {
            "tcx": names(tcx or []),
            "tc-bpf": names(programs.links_with_bpf_filters(netlink)),
            "clsact": [
                link.name for link in with_clsact if link and marks.own_clsact(link.index) not in link.other_names
            ],
            "netkit": [link.name for link in map(read_link, netlink.links_of_kind("netkit")) if link.kind == "netkit"],
        }
        return Survey(
            {name: links for name, links in found.items() if links}, programs.ebpf_cni(netlink), tcx is not None
        )
