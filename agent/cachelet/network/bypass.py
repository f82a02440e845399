"""Notices that packets may go past a pod's limits on the host. It is then limited inside its namespace, or told why.

Attaching a tcx program causes no event, and a `bpf_redirect_peer` may be on any link. So each limited pod is polled.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cachelet.files import describe
from cachelet.network import privileges, programs
from cachelet.network.evidence import Evidence, Sample
from cachelet.network.inside import InsideShaper, is_shaped_inside
from cachelet.network.netlink import Netlink
from cachelet.network.objects import Bucket, Filters
from cachelet.network.shaper import MissingKernelFeature, PodLinks
from cachelet.outcome import Note, Reason
from cachelet.policy.network import Limits
from cachelet.service.loop import EventLoop

_SHORTEST_INTERVAL = 2.0
_PODS_A_SECOND = 25
_ETHERNET_HEADER = 14  # A link counts it, and a filter may not.
_COUNTS_REDIRECT_PEER = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 7)
_REMEDY = "to limit it inside its own namespace, give the agent CAP_SYS_ADMIN (the chart's `enterPodNetworks`)"


@dataclass(slots=True)
class _Watched:
    state: PodLinks
    limits: Limits
    # Only a redirect makes the two ends of a veth count differently, so all that they ever counted is evidence.
    ingress: Evidence = field(default_factory=lambda: Evidence(Sample(0, 0, 0)))
    egress: Evidence = field(default_factory=Evidence)
    program: str = ""
    inside: bool = False
    written: tuple[Limits, list[tuple[int, int]]] | None = None  # the limits inside, and the links' indexes and MTUs
    sent: tuple[float, int] | None = None  # the time and the bytes at the last look, while those limits held
    escaped: str = ""  # how it got past the limits inside
    notes: tuple[Note, ...] = ()


class BypassWatch:
    def __init__(
        self, netlink: Netlink, inside: InsideShaper, loop: EventLoop, on_change: Callable[[str], object]
    ) -> None:
        """`on_change` is called with the uid of a pod for which `check` would now return something else."""
        self._netlink, self._inside, self._loop, self._on_change = netlink, inside, loop, on_change
        self._pods: dict[str, _Watched] = {}
        self._node_has_programs: bool | None = None  # It is looked up once for each round.

    def check(self, uid: str, state: PodLinks, limits: Limits) -> tuple[Note, ...]:
        """Returns why the limits on these links may not hold, and watches them from then on. Raises OSError."""
        pod = self._pods.get(uid)
        if pod is None or {link.index for link in pod.state.links} != {link.index for link in state.links}:
            pod = self._pods[uid] = _Watched(state, limits)
        pod.state, pod.limits = state, limits
        pod.inside |= any(map(is_shaped_inside, state.links))
        self._schedule()
        pod.notes = self._examine(pod)
        return pod.notes

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def close(self) -> None:
        self._pods.clear()
        self._loop.cancel(self)

    def _schedule(self) -> None:
        interval = max(_SHORTEST_INTERVAL, len(self._pods) / _PODS_A_SECOND)
        self._loop.later(self, interval, lambda: self._loop.in_background(self, self._poll()))

    def _poll(self) -> Iterator[None]:
        self._node_has_programs = None
        if self._pods:
            self._schedule()
        for uid in list(self._pods):
            if pod := self._pods.get(uid):
                try:
                    changed = self._examine(pod) != pod.notes
                except OSError:  # The pod's own turn reads its links again, and reports the error if it lasts.
                    changed = True
                if changed:
                    self._on_change(uid)
                yield None

    def _examine(self, pod: _Watched) -> tuple[Note, ...]:
        doubt = "" if pod.inside else self._doubt(pod)
        if pod.inside or ((doubt or self._may_be_redirected_to(pod)) and privileges.may_enter_namespaces()):
            doubt = self._limit_inside(pod)
        elif doubt:
            doubt = f"{doubt}; {_REMEDY}"
        return (Note(Reason.BYPASSED, doubt),) if doubt else ()

    def _may_be_redirected_to(self, pod: _Watched) -> bool:
        """This is reason enough to limit a pod inside, but not to call it Degraded."""
        if not (pod.limits.ingress and privileges.may_enter_namespaces()):
            return False
        if self._node_has_programs is None:
            found = programs.links_with_tcx(self._netlink) or programs.links_with_bpf_filters(self._netlink)
            self._node_has_programs = bool(found)
        return self._node_has_programs

    def _doubt(self, pod: _Watched) -> str:
        """Says why the limits on the host may not hold. It is empty if nothing suggests that."""
        filters = self._count(pod)
        found = (programs.program_on(self._netlink, link, filters[link.index]) for link in pod.state.links)
        program = next(filter(None, found), "")
        if program != pod.program:  # What passed before it was attached says nothing of it.
            pod.program, pod.ingress.passed, pod.egress.passed = program, False, False
        if pod.limits.ingress and pod.ingress.bypassed:
            return "packets reach it past its ingress limit, as with bpf_redirect_peer"
        if pod.limits.egress and pod.egress.bypassed:
            return f"its packets leave past its egress limit, as {program or 'a tcx program or a filter takes them'}"
        if pod.limits.egress and not pod.egress.passed and (program or any(f.earlier for f in filters.values())):
            return f"{program or 'its veth has the filter of another tool'}, so its egress limit may not hold"
        if pod.limits.ingress and program and not (pod.ingress.passed and _COUNTS_REDIRECT_PEER):
            return f"{program}, so its ingress limit may not hold"
        return ""

    def _count(self, pod: _Watched) -> dict[int, Filters]:
        """Adds a sample to the evidence of each direction, and returns the filters that it read for that."""
        links, netlink, now = pod.state.links, self._netlink, self._loop.clock()

        def received_by_pod() -> int:
            return sum(netlink.traffic(link.peer, link.peer_namespace).received_bytes for link in links)

        def sent_by_pod() -> int:
            counters = (netlink.traffic(link.index) for link in links)
            return sum(each.received_bytes - _ETHERNET_HEADER * each.received_packets for each in counters)

        if pod.limits.ingress:
            before, limited = received_by_pod(), sum(netlink.traffic(link.index).sent_bytes for link in links)
            pod.ingress.add(Sample(before, limited, received_by_pod()), now)
        before = sent_by_pod() if pod.limits.egress else 0
        filters = {link.index: netlink.filters(link.index, pod.state.ingress_kind(link)) for link in links}
        if pod.limits.egress and all(each.targets for each in filters.values()):
            pod.egress.add(Sample(before, sum(each.redirected for each in filters.values()), sent_by_pod()), now)
        else:
            pod.egress = Evidence()
        return filters

    def _limit_inside(self, pod: _Watched) -> str:
        """Writes or repairs the limits in the pod's namespace, and says why they may not hold either."""
        cannot = "eBPF programs may take its packets past the limits on the host, and it cannot be limited inside"
        wanted, pod.inside = (pod.limits, [(link.index, link.mtu) for link in pod.state.links]), True
        try:
            result = self._inside.write(pod.state, pod.limits)
        except MissingKernelFeature as feature:
            return f"{cannot}: this kernel lacks {feature}"
        except OSError as error:
            return f"{cannot}: {describe(error)}"
        if result.obstructed:
            return f"{cannot}: it has a qdisc or a filter of its own"
        if pod.written != wanted:
            pod.written, pod.sent = wanted, None
        elif result.changed:
            pod.escaped = "the limits inside its namespace were changed, and may be again; take NET_ADMIN from it"
        if self._sent_too_much(pod) and not pod.escaped:
            pod.escaped = "it sent past the limit inside its namespace; take NET_RAW and NET_ADMIN from it"
        return pod.escaped

    def _sent_too_much(self, pod: _Watched) -> bool:
        """A packet socket can skip the qdisc of the pod's own link."""
        began, rate = time.monotonic(), pod.limits.egress  # The kernel's buckets fill by this clock, not the loop's.
        sent = sum(self._netlink.traffic(link.index).received_bytes for link in pod.state.links)
        last, pod.sent = pod.sent, (began, sent)
        bursts = sum(Bucket.sized(rate, link.mtu).burst for link in pod.state.links)
        return bool(rate and last and sent - last[1] > 1.25 * rate * (time.monotonic() - last[0]) + 2 * bursts)
