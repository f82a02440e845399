"""Reads and writes the traffic shaping of one pod.

Towards the pod, a token bucket is the root qdisc of its veth's host end. What the pod sends arrives at that end,
where nothing can queue, so a filter redirects it to an ifb device with a token bucket of its own.

A link is claimed before anything else is written to it, and released last. Likewise the ifb device is there before
the ingress qdisc and after it. So wherever the agent is killed, the next one can tell what is ours.
"""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachelet.network import marks
from cachelet.network.netlink import Netlink, read_link
from cachelet.network.objects import INGRESS, ROOT, Bucket, Filters, Link, Qdisc
from cachelet.network.rtnetlink import peer_namespaces
from cachelet.policy.network import NO_LIMITS, Limits

_MAX_POD_LINKS = 32


class MissingKernelFeature(Exception):
    """Its message names the feature that this kernel was built without."""


@dataclass(frozen=True)
class PodLinks:
    """A pod's links on the host, with their qdiscs and filters."""

    tag: str
    links: tuple[Link, ...]
    ifb: Link | None
    qdiscs: Mapping[tuple[int, int], Qdisc]
    filters: Mapping[int, Filters]

    @property
    def claimed(self) -> bool:
        return any(link.tag for link in self.links)

    @property
    def limits(self) -> Limits:
        buckets = filter(None, map(self.bucket, self.links))
        egress = self.bucket(self.ifb) if self.ifb else None
        return Limits(sum(bucket.rate for bucket in buckets), egress.rate if egress else 0)

    def bucket(self, link: Link) -> Bucket | None:
        qdisc = self.qdiscs.get((link.index, ROOT))
        return qdisc.bucket if qdisc else None

    def foreign(self, link: Link, parent: int) -> Qdisc | None:
        """Returns the qdisc under this parent if another tool installed it."""
        qdisc = self.qdiscs.get((link.index, parent))
        if qdisc is None or qdisc.bucket:
            return None
        # An ingress qdisc cannot be marked. It is ours if it has our filter, or is empty on a link that we claimed.
        filters = self.filters.get(link.index) if parent == INGRESS else None
        ours = filters and (filters.ours or (not filters.foreign and link.tag and self.ifb))
        return None if ours else qdisc

    def conflicts(self, limits: Limits) -> list[str]:
        """Describes each qdisc or filter of another tool that is where these limits need one of ours."""
        needed = [(link, ROOT) for link in self.links if limits.ingress]
        needed += [(link, INGRESS) for link in self.links if limits.egress]
        needed += [(self.ifb, ROOT)] if self.ifb and limits.egress else []
        found = []
        for link, parent in needed:
            if qdisc := self.foreign(link, parent):
                found.append(f"{link.name} has the qdisc {qdisc}")
            elif parent == INGRESS and self.filters.get(link.index, Filters()).foreign:
                found.append(f"{link.name} has an ingress filter")
        return found


@contextmanager
def _requires(feature: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EOPNOTSUPP):
            raise MissingKernelFeature(feature) from error
        raise


class Shaper:
    def __init__(self, netlink: Netlink) -> None:
        self.netlink = netlink

    def read(self, tag: str, namespace: int | None = None) -> PodLinks:
        """A pod's links are those claimed for it, and the unclaimed veths that lead into its namespace.

        Only the host's side is asked, so nothing that a pod does to its own links can point us at another's.
        """
        veths, claim = self.netlink.veths(), marks.claim_prefix(tag).encode()
        likely = (read_link(veth) for veth in veths if claim in veth.data or namespace in peer_namespaces(veth))
        links = [
            link
            for link in likely
            if link.kind == "veth"
            and (link.tag == tag or (not link.tag and namespace is not None and link.peer_namespace == namespace))
        ]
        ifb = self.netlink.link(name=marks.ifb(tag))
        ifb = ifb if ifb and ifb.kind == "ifb" else None
        if ifb and not links:
            links = self._redirecting_to(ifb, {veth.link for veth in veths if marks.PREFIX.encode() not in veth.data})
        indexes = {link.index for link in (*links, ifb) if link}
        with _requires("traffic control (CONFIG_NET_SCHED)"):
            qdiscs = self.netlink.qdiscs(indexes) if indexes else {}
        filters = {index: self.netlink.filters(index) for (index, _), q in qdiscs.items() if q.kind == "ingress"}
        return PodLinks(tag, tuple(links), ifb, qdiscs, filters)

    def _redirecting_to(self, ifb: Link, unclaimed: set[int]) -> list[Link]:
        """Finds links whose claim was removed. If only the ifb were deleted, their pod could send nothing at all."""
        candidates = (index for (index, _), qdisc in self.netlink.qdiscs(unclaimed).items() if qdisc.kind == "ingress")
        links = (self.netlink.link(index) for index in candidates if ifb.index in self.netlink.filters(index).targets)
        return [link for link in links if link]

    def bypassing_links(self, namespace: int) -> list[Link]:
        """Returns a pod's links that bypass its veths: hardware, and those such as macvlan whose parent is outside."""
        links = map(read_link, self.netlink.links_in(namespace)[:_MAX_POD_LINKS])
        return [
            link
            for link in links
            if not link.loopback and link.kind != "veth" and (not link.kind or link.peer_namespace is not None)
        ]

    def write(self, state: PodLinks, limits: Limits) -> None:
        """Writes what differs, but not over another tool's qdisc. It undoes its writes on MissingKernelFeature."""
        try:
            self._write(state, limits)
        except MissingKernelFeature:
            with suppress(MissingKernelFeature):
                self._write(self.read(state.tag), state.limits)
            raise

    def remove(self, tag: str) -> PodLinks:
        """Removes a pod's shaping, and returns its links as they were before."""
        state = self.read(tag)
        try:
            self._write(state, NO_LIMITS)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            self._write(self.read(tag), NO_LIMITS)  # The pod's network was being deleted meanwhile.
        return state

    def _write(self, state: PodLinks, limits: Limits) -> None:
        for link in state.links:
            if limits and not link.tag:
                with _requires("alternative names of links (Linux 5.5)"):
                    self.netlink.add_name(link.index, marks.claim(state.tag, link.index))
        self._write_egress(state, limits.egress)
        for link in state.links:
            self._write_bucket(state, link, limits.ingress // len(state.links), link.mtu)
        for link in state.links:
            if link.tag and not limits:
                self.netlink.delete_name(link.index, next(filter(marks.CLAIM.fullmatch, link.other_names)))

    def _write_egress(self, state: PodLinks, rate: int) -> None:
        links = [link for link in state.links if not state.foreign(link, INGRESS)]
        if rate and links:
            ifb = state.ifb or self._add_ifb(state.tag)
            self._write_bucket(state, ifb, rate, max(link.mtu for link in links))
            if not ifb.up:
                self.netlink.set_up(ifb.index)
            for link in links:
                self._redirect(link, state.filters.get(link.index), ifb)
            return
        for link in links:
            if filters := state.filters.get(link.index):
                (self.netlink.delete_redirect if filters.foreign else self.netlink.delete_ingress)(link.index)
        if state.ifb:
            self.netlink.delete_link(state.ifb.index)

    def _add_ifb(self, tag: str) -> Link:
        with _requires("ifb devices (CONFIG_IFB)"):
            self.netlink.add_ifb(marks.ifb(tag))
        if ifb := self.netlink.link(name=marks.ifb(tag)):
            return ifb
        raise OSError(errno.ENODEV, f"{marks.ifb(tag)} was deleted as soon as it was made")

    def _redirect(self, link: Link, filters: Filters | None, ifb: Link) -> None:
        if filters is None:
            with _requires("the ingress qdisc (CONFIG_NET_SCH_INGRESS)"):
                self.netlink.add_ingress(link.index)
        elif filters.targets == (ifb.index,):
            return
        elif filters.ours:
            self.netlink.delete_redirect(link.index)
        with _requires("the u32 filter or the mirred action (CONFIG_NET_CLS_U32, CONFIG_NET_ACT_MIRRED)"):
            self.netlink.add_redirect(link.index, ifb.index)

    def _write_bucket(self, state: PodLinks, link: Link, rate: int, mtu: int) -> None:
        current = state.bucket(link)
        if not rate:
            if current:
                self.netlink.delete_bucket(link.index)
        elif not state.foreign(link, ROOT) and not (current and current.is_close_to(Bucket.sized(rate, mtu))):
            with _requires("the tbf qdisc (CONFIG_NET_SCH_TBF)"):
                self.netlink.set_bucket(link.index, Bucket.sized(rate, mtu))
