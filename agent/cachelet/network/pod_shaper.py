"""Puts a pod's network limits on its links, and reports what prevents that."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass

from cachelet.control.cgroups import Cgroups
from cachelet.network import marks, namespaces
from cachelet.network.bypass import BypassWatch
from cachelet.network.inside import InsideShaper, remove_limits
from cachelet.network.netlink import Netlink
from cachelet.network.rtnetlink import Channel
from cachelet.network.shaper import MissingKernelFeature, PodLinks, Shaper
from cachelet.network.watch import LinkWatch
from cachelet.outcome import Note, Reason
from cachelet.pod import Pod
from cachelet.policy.document import quote
from cachelet.policy.network import NO_LIMITS, Limits
from cachelet.service.loop import EventLoop

_HOST_NETWORK = Note(Reason.HOST_NETWORK, "it is on the host's network, so it has no link of its own to limit")
_NO_PROCESS = Note(Reason.NO_CGROUP, "none of its processes was found, nor its network by them; check --cgroup-root")


@dataclass(frozen=True, slots=True)
class Result:
    limits: Limits = NO_LIMITS  # These are read back from its links.
    notes: tuple[Note, ...] = ()
    veths: tuple[str, ...] = ()
    ifb: str = ""
    wrote: bool = False
    retry: bool = False  # The pod has no network yet, and no event will announce it.


class PodShaper:
    def __init__(self, channel: Channel, cgroups: Cgroups, loop: EventLoop, on_change: Callable[[str], object]) -> None:
        """`on_change` is called on the loop with the uid of a pod whose links somebody else may have changed."""
        self._cgroups = cgroups
        self._netlink = Netlink(channel)
        self._shaper = Shaper(self._netlink)
        self._watch = LinkWatch(loop, channel.port, on_change)
        self._inside = InsideShaper(self._netlink)
        self._bypass_watch = BypassWatch(self._netlink, self._inside, loop, on_change)
        self._other_links: dict[str, tuple[int, tuple[Note, ...]]] = {}  # by uid, with the namespace that has them

    @property
    def writes(self) -> int:
        return self._netlink.writes

    def limits_of(self, tag: str) -> Limits | None:
        """Returns the limits on the links that are claimed for a pod, or None if no link is."""
        state = self._shaper.read(tag)
        return state.limits if state.claimed else None

    def has_links(self, tag: str) -> bool:
        return bool(self._shaper.read(tag).links)

    def release(self, tag: str, uid: str = "") -> None:
        self._watch.forget(uid)
        self._other_links.pop(uid, None)
        self._bypass_watch.forget(uid)
        remove_limits(self._shaper, self._inside, self._shaper.read(tag))

    def lift_all(self) -> None:
        """Removes every token bucket of ours. It takes far longer to remove the ifb devices, which limit nothing."""
        self._bypass_watch.close()
        self._netlink.delete_all_buckets()
        self._inside.lift_all()

    def apply(self, pod: Pod, limits: Limits) -> Result:
        """Writes what differs from `limits`, and watches the pod's links from then on. Raises OSError."""
        tag, writes = marks.tag_of(pod.uid), self.writes
        self._watch.listen()
        namespace, notes = self._namespace(pod)
        try:
            state = self._shaper.read(tag, namespace)
            if state.claimed or not state.conflicts(limits):
                self._shaper.write(state, limits)
            if self.writes != writes:
                state = self._shaper.read_links(tag, [link.index for link in state.links])
        except MissingKernelFeature as feature:
            problem = f"its network is not limited as asked, since this kernel lacks {feature}"
            self._watch.forget(pod.uid)
            self._bypass_watch.forget(pod.uid)
            return Result(notes=(Note(Reason.UNSUPPORTED_RESOURCE, problem),))
        self._watch.follow(pod.uid, [link.index for link in (*state.links, state.ifb) if link], namespace)
        if state.claimed:
            bypassed = self._bypass_watch.check(pod.uid, state, limits)
        else:
            bypassed = ()
            self._bypass_watch.forget(pod.uid)
        if self.writes != writes:
            self._watch.read_events(just_written=pod.uid)
        if namespace is not None:
            notes = self._unshaped(pod.uid, namespace, state)
        elif state.links:
            notes = ()
        for conflict in state.conflicts(limits):
            problem = f"{conflict}, which another tool installed; let only one tool limit the pod's network"
            notes = (Note(Reason.FOREIGN_QDISC, problem), *notes)
        return Result(
            limits=state.limits,
            notes=(*notes, *bypassed),
            veths=tuple(link.name for link in state.links),
            ifb=state.ifb.name if state.ifb else "",
            wrote=self.writes != writes,
            retry=namespace is None and not state.links and _HOST_NETWORK not in notes,
        )

    def _namespace(self, pod: Pod) -> tuple[int | None, tuple[Note, ...]]:
        fd = namespaces.open_namespace(pod, self._cgroups)
        if fd is None:
            return None, (_NO_PROCESS,) if pod.started and not pod.stopped else ()
        try:
            return (
                (None, (_HOST_NETWORK,)) if namespaces.is_host_namespace(fd) else (self._netlink.namespace_id(fd), ())
            )
        finally:
            os.close(fd)

    def _unshaped(self, uid: str, namespace: int, state: PodLinks) -> tuple[Note, ...]:
        """Warns of links that cannot be limited. They are listed once, as the pod can later add any number itself."""
        if uid not in self._other_links or self._other_links[uid][0] != namespace:
            try:
                links = self._shaper.bypassing_links(namespace)
            except OSError as error:
                if error.errno != errno.EAGAIN:
                    raise
                links = []
            problems = (
                f"its link {quote(link.name)} is {link.kind or 'hardware'}, and only a veth can be limited"
                for link in links
            )
            self._other_links[uid] = (namespace, tuple(Note(Reason.NOT_VETH, problem) for problem in problems)[:3])
        notes = self._other_links[uid][1]
        if notes or state.links:
            return notes
        problem = "no veth leads from it to the agent's network namespace, so its network is not limited"
        return (Note(Reason.NOT_VETH, problem),)

    def close(self) -> None:
        self._watch.close()
        self._bypass_watch.close()
