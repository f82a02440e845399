"""Making one pod's links agree with its grant, and saying what stands in the way."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass

from cachelet.control.cgroups import Cgroups
from cachelet.network import marks, namespaces
from cachelet.network.netlink import Netlink
from cachelet.network.rtnetlink import Channel
from cachelet.network.shaper import MissingPart, Shaper, Site
from cachelet.network.watch import Watch
from cachelet.outcome import Note, Reason
from cachelet.pod import Pod
from cachelet.policy.document import quote
from cachelet.policy.network import NO_LIMITS, Limits
from cachelet.service.loop import EventLoop

_HOST_NETWORK = Note(Reason.HOST_NETWORK, "it is on the host's network, so it has no link of its own to limit")
_NO_PROCESS = Note(Reason.NO_CGROUP, "none of its processes was found, nor its network by them; check --cgroup-root")


@dataclass(frozen=True, slots=True)
class Result:
    limits: Limits = NO_LIMITS  # those on its links
    notes: tuple[Note, ...] = ()
    veths: tuple[str, ...] = ()
    ifb: str = ""
    wrote: bool = False
    retry: bool = False  # no event will tell when it can be done


class PodShaper:
    def __init__(self, channel: Channel, cgroups: Cgroups, loop: EventLoop, on_change: Callable[[str], object]) -> None:
        self._cgroups = cgroups
        self._netlink = Netlink(channel)
        self._shaper = Shaper(self._netlink)
        self._watch = Watch(loop, channel.port, on_change)
        self._bypasses: dict[str, tuple[int, tuple[Note, ...]]] = {}  # by uid, with the namespace that has them

    @property
    def writes(self) -> int:
        return self._netlink.writes

    def limits_of(self, tag: str) -> Limits | None:
        """What is on the links that are claimed for a pod; None if there are none."""
        site = self._shaper.read(tag)
        return site.limits if site.claimed else None

    def has_links(self, tag: str) -> bool:
        return bool(self._shaper.read(tag).links)

    def release(self, tag: str, uid: str = "") -> None:
        self._watch.follow(uid)
        self._bypasses.pop(uid, None)
        self._shaper.remove(tag)

    def apply(self, pod: Pod, limits: Limits) -> Result:
        """Raises OSError."""
        tag, writes = marks.tag_of(pod.uid), self.writes
        self._watch.listen()
        namespace, notes = self._namespace(pod)
        try:
            site = self._shaper.read(tag, namespace)
            if site.claimed or not site.obstacles(limits):
                self._shaper.write(site, limits)
            if self.writes != writes:
                site = self._shaper.read(tag, namespace)
        except MissingPart as part:
            problem = f"its network is not limited as asked, since this kernel lacks {part}"
            self._watch.follow(pod.uid)
            return Result(notes=(Note(Reason.UNSUPPORTED_RESOURCE, problem),))
        self._watch.follow(pod.uid, [link.index for link in (*site.links, site.ifb) if link], namespace)
        if self.writes != writes:
            self._watch.hear(just_written=pod.uid)
        if namespace is not None:
            notes = self._unshaped(pod.uid, namespace, site)
        elif site.links:
            notes = ()
        for obstacle in site.obstacles(limits):
            problem = f"{obstacle}, which another tool installed; let only one tool limit the pod's network"
            notes = (Note(Reason.FOREIGN_QDISC, problem), *notes)
        return Result(
            limits=site.limits,
            notes=notes,
            veths=tuple(link.name for link in site.links),
            ifb=site.ifb.name if site.ifb else "",
            wrote=self.writes != writes,
            retry=namespace is None and not site.links and _HOST_NETWORK not in notes,
        )

    def _namespace(self, pod: Pod) -> tuple[int | None, tuple[Note, ...]]:
        fd = namespaces.open_namespace(pod, self._cgroups)
        if fd is None:
            return None, (_NO_PROCESS,) if pod.started else ()
        try:
            return (None, (_HOST_NETWORK,)) if namespaces.is_hosts(fd) else (self._netlink.namespace_id(fd), ())
        finally:
            os.close(fd)

    def _unshaped(self, uid: str, namespace: int, site: Site) -> tuple[Note, ...]:
        """A pod can make any number of links, so its own are listed once: those that its network gave it are there."""
        if uid not in self._bypasses or self._bypasses[uid][0] != namespace:
            try:
                links = self._shaper.other_ways_out(namespace)
            except OSError as error:
                if error.errno != errno.EAGAIN:
                    raise
                links = []
            problems = (
                f"its link {quote(link.name)} is {link.kind or 'hardware'}, and only a veth can be limited"
                for link in links
            )
            self._bypasses[uid] = (namespace, tuple(Note(Reason.NOT_VETH, problem) for problem in problems)[:3])
        notes = self._bypasses[uid][1]
        if notes or site.links:
            return notes
        problem = "no veth leads from it to the agent's network namespace, so its network is not limited"
        return (Note(Reason.NOT_VETH, problem),)

    def close(self) -> None:
        self._watch.close()
