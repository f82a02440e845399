"""Reads and writes the traffic shaping of one pod.

Towards the pod, a token bucket is the root qdisc of its veth's host end. What the pod sends arrives at that end,
where nothing can queue, so a filter redirects it to an ifb device with a token bucket of its own.

The filter is on a `clsact` qdisc, which a CNI may share. Release 21cb34e used an `ingress` qdisc, and that stays as
long as it is intact, because the two cannot be exchanged without a gap.

A link is claimed before anything else is written to it, and released last. Likewise the ifb device is there before
the filter's qdisc and after it. So wherever the agent is killed, the next one can tell what is ours.
"""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachelet.network import marks
from cachelet.network.discovery import CLAIM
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
    ifbs: tuple[Link, ...]  # There are two only while the layout changes.
    qdiscs: Mapping[tuple[int, int], Qdisc]
    filters: Mapping[int, Filters]

    @property
    def ifb(self) -> Link | None:
        return self.ifbs[0] if self.ifbs else None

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

    def ingress_kind(self, link: Link) -> str:
        """Returns the kind of the qdisc that our filter is on, or would be on."""
        qdisc = self.qdiscs.get((link.index, INGRESS))
        return qdisc.kind if qdisc else "clsact"

    def foreign(self, link: Link, parent: int) -> Qdisc | None:
        """Returns the qdisc under this parent if another tool installed it, and it cannot be shared."""
        qdisc = self.qdiscs.get((link.index, parent))
        if qdisc is None or qdisc.bucket or qdisc.kind == "clsact":
            return None
        # An ingress qdisc cannot be marked. It is ours if it has our filter, or is empty on a link that we claimed.
        filters = self.filters.get(link.index) if parent == INGRESS else None
        has_ifb = any(ifb.name == marks.ifb(self.tag, "ingress") for ifb in self.ifbs)
        ours = filters and (filters.ours or (not filters.foreign and link.tag and has_ifb))
        return None if ours else qdisc

    def would_hide_filter(self, link: Link) -> bool:
        """Tells whether our filter would keep packets from one that shares its clsact qdisc."""
        return self.ingress_kind(link) == "clsact" and self.filters.get(link.index, Filters()).later

    def conflicts(self, limits: Limits) -> list[str]:
        """Describes each qdisc or filter of another tool that is where these limits need one of ours."""
        needed = [(link, ROOT) for link in self.links if limits.ingress]
        needed += [(link, INGRESS) for link in self.links if limits.egress]
        needed += [(self.ifb, ROOT)] if self.ifb and limits.egress else []
        found = []
        for link, parent in needed:
            if qdisc := self.foreign(link, parent):
                found.append(f"{link.name} has the qdisc {qdisc}")
            elif parent == INGRESS and self.would_hide_filter(link):
                found.append(f"{link.name} has an ingress filter of priority {marks.PRIORITIES['clsact']} or more")
            elif parent == INGRESS and self.ingress_kind(link) == "ingress" and self.filters[link.index].foreign:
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
        veths, claim = self.netlink.links_of_kind("veth"), marks.claim_prefix(tag).encode()
        likely = (read_link(veth) for veth in veths if claim in veth.data or namespace in peer_namespaces(veth))
        links = [
            link
            for link in likely
            if link.kind == "veth"
            and (link.tag == tag or (not link.tag and namespace is not None and link.peer_namespace == namespace))
        ]
        if not links and (ifbs := self._ifbs(tag)):
            links = self._redirecting_to(ifbs, {veth.link for veth in veths if not CLAIM.search(veth.data)})
        return self._state(tag, links)

    def read_links(self, tag: str, indexes: Sequence[int]) -> PodLinks:
        """Reads veths that are known to be the pod's, without listing all of the node's."""
        return self._state(tag, [link for link in map(self.netlink.link, indexes) if link and link.kind == "veth"])

    def _ifbs(self, tag: str) -> tuple[Link, ...]:
        found = (self.netlink.link(name=marks.ifb(tag, kind)) for kind in marks.PRIORITIES)
        return tuple(link for link in found if link and link.kind == "ifb")

    def _state(self, tag: str, links: Sequence[Link]) -> PodLinks:
        ifbs = self._ifbs(tag)
        indexes = {link.index for link in (*links, *ifbs)}
        with _requires("traffic control (CONFIG_NET_SCHED)"):
            qdiscs = self.netlink.qdiscs(indexes) if indexes else {}
        return PodLinks(tag, tuple(links), ifbs, qdiscs, self.netlink.filters_on(qdiscs))

    def _redirecting_to(self, ifbs: Sequence[Link], unclaimed: set[int]) -> list[Link]:
        """Finds links whose claim was removed. If only the ifb were deleted, their pod could send nothing at all."""
        filters, targets = self.netlink.filters_on(self.netlink.qdiscs(unclaimed)), {ifb.index for ifb in ifbs}
        links = (self.netlink.link(index) for index, found in filters.items() if targets.intersection(found.targets))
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
                self._write(self.read_links(state.tag, [link.index for link in state.links]), state.limits)
            raise

    def remove(self, state: PodLinks) -> None:
        try:
            self._write(state, NO_LIMITS)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            self._write(self.read(state.tag), NO_LIMITS)  # The pod's network was being deleted meanwhile.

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
        usable = (link for link in state.links if not (state.foreign(link, INGRESS) or state.would_hide_filter(link)))
        links = list(usable) if rate else []
        ifb = None
        if links:
            name = marks.ifb(state.tag, "clsact" if "clsact" in map(state.ingress_kind, links) else "ingress")
            ifb = next((ifb for ifb in state.ifbs if ifb.name == name), None) or self._add_ifb(name)
            self._write_bucket(state, ifb, rate, max(link.mtu for link in links))
            if not ifb.up:
                self.netlink.set_up(ifb.index)
            for link in links:
                self._redirect(state, link, ifb)
        for link in state.links:
            if link not in links:
                self._remove_redirect(state, link)
        for unused in state.ifbs:
            if unused != ifb:
                self.netlink.delete_link(unused.index)

    def _add_ifb(self, name: str) -> Link:
        with _requires("ifb devices (CONFIG_IFB)"):
            self.netlink.add_ifb(name)
        if ifb := self.netlink.link(name=name):
            return ifb
        raise OSError(errno.ENODEV, f"{name} was deleted as soon as it was made")

    def _redirect(self, state: PodLinks, link: Link, ifb: Link) -> None:
        filters, kind = state.filters.get(link.index), state.ingress_kind(link)
        if filters is None:
            if marks.own_clsact(link.index) not in link.other_names:
                self.netlink.add_name(link.index, marks.own_clsact(link.index))
            with _requires("the clsact qdisc (CONFIG_NET_SCH_INGRESS)"):
                self.netlink.add_clsact(link.index)
        elif filters.targets == (ifb.index,):
            return
        elif filters.ours:
            self.netlink.delete_redirect(link.index, kind)
        with _requires("the u32 filter or the mirred action (CONFIG_NET_CLS_U32, CONFIG_NET_ACT_MIRRED)"):
            self.netlink.add_redirect(link.index, kind, ifb.index)

    def _remove_redirect(self, state: PodLinks, link: Link) -> None:
        """The qdisc goes too if we added it and no other tool has a filter on it."""
        kind, marked = state.ingress_kind(link), marks.own_clsact(link.index) in link.other_names
        if link.index in state.filters and not state.foreign(link, INGRESS):
            filters = self.netlink.filters(link.index, kind)  # A CNI may have added one since the links were read.
            shared = kind == "clsact" and (not marked or self.netlink.has_outgoing_filters(link.index))
            if not (shared or filters.foreign):
                self.netlink.delete_ingress(link.index, kind)
            elif filters.ours:
                self.netlink.delete_redirect(link.index, kind)
        if marked:
            self.netlink.delete_name(link.index, marks.own_clsact(link.index))

    def _write_bucket(self, state: PodLinks, link: Link, rate: int, mtu: int) -> None:
        current = state.bucket(link)
        if not rate:
            if current:
                self.netlink.delete_bucket(link.index)
        elif not state.foreign(link, ROOT) and not (current and current.is_close_to(Bucket.sized(rate, mtu))):
            with _requires("the tbf qdisc (CONFIG_NET_SCH_TBF)"):
                self.netlink.set_bucket(link.index, Bucket.sized(rate, mtu))
