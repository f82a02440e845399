"""Shapes the pod's own end of its veths, which no program on the host can take packets past.

The layout is the host's, with the directions exchanged. Entering a namespace takes CAP_SYS_ADMIN. No socket is kept
there, as it would keep the namespace alive.
"""

import ctypes
import errno
import glob
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from cachelet.files import raise_if_shortage
from cachelet.network import marks, privileges
from cachelet.network.netlink import Netlink, read_link
from cachelet.network.objects import Link
from cachelet.network.rtnetlink import Channel
from cachelet.network.shaper import PodLinks, Shaper
from cachelet.policy.network import NO_LIMITS, Limits

_CLONE_NEWNET = 0x40000000
_MAX_REPLIES = 256  # A pod with NET_ADMIN can make any number of qdiscs and filters.
_NAMESPACES = ("/var/run/netns/*", "/proc/[0-9]*/ns/net")


class Written(NamedTuple):
    changed: bool
    obstructed: bool  # The pod has a qdisc or a filter of its own where ours must go.


def is_shaped_inside(link: Link) -> bool:
    return marks.inside(link.index) in link.other_names


class InsideShaper:
    def __init__(self, host: Netlink) -> None:
        self._host = host
        self._paths: dict[int, str] = {}  # where each nsid was last found

    def write(self, state: PodLinks, limits: Limits) -> Written:
        """`state` is of the host's ends. Raises OSError and MissingKernelFeature."""
        namespace, *others = {link.peer_namespace for link in state.links}
        if others or namespace is None:
            raise OSError(errno.EXDEV, "its veths do not all lead to one namespace")
        with self._entered(namespace) as shaper:
            for link in state.links:
                # The state may have been read before an earlier call marked the link.
                if not (is_shaped_inside(link) or is_shaped_inside(self._host.link(link.index) or link)):
                    self._host.add_name(link.index, marks.inside(link.index))
            ends = shaper.read_links(state.tag, [link.peer for link in state.links])
            exchanged = Limits(ingress=limits.egress, egress=limits.ingress)
            shaper.write(ends, exchanged)
            filtered = limits.ingress and any(filters.foreign for filters in ends.filters.values())
            return Written(shaper.netlink.writes > 0, bool(filtered or ends.conflicts(exchanged)))

    def remove(self, state: PodLinks) -> None:
        marked = list(filter(is_shaped_inside, state.links))
        for namespace in {link.peer_namespace for link in marked}:
            if namespace is not None:
                with self._entered(namespace) as shaper:
                    peers = [link.peer for link in marked if link.peer_namespace == namespace]
                    shaper.write(shaper.read_links(state.tag, peers), NO_LIMITS)
        for link in marked:
            self._host.delete_name(link.index, marks.inside(link.index))

    def lift_all(self) -> None:
        """Removes the token buckets in every pod's namespace. Each pod's own removal reports a failure."""
        marked = (read_link(veth) for veth in self._host.links_of_kind("veth") if marks.INSIDE.encode() in veth.data)
        for link in filter(is_shaped_inside, marked):
            if link.peer_namespace is not None:
                with suppress(OSError), self._entered(link.peer_namespace) as shaper:
                    shaper.netlink.delete_all_buckets()

    @contextmanager
    def _entered(self, namespace: int) -> Iterator[Shaper]:
        if not privileges.may_enter_namespaces():
            raise OSError(errno.ENOTSUP, "the limits inside the pod's namespace can be changed only with CAP_SYS_ADMIN")
        fd = self._open(namespace)
        try:
            with ThreadPoolExecutor(1) as thread:  # Only this thread enters the namespace, and it ends there.
                channel = thread.submit(_channel_in, fd).result()
        finally:
            os.close(fd)
        netlink = Netlink(channel)
        with closing(channel):
            try:
                yield Shaper(netlink)
            finally:
                self._host.writes += netlink.writes

    def _open(self, namespace: int) -> int:
        """Searches by the nsid, because `cleanup` knows no pods, and the agent none that went while it was away."""
        for path in self._candidates(namespace):
            try:
                fd = os.open(path, os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK)
            except OSError as error:
                raise_if_shortage(error)
                continue
            with suppress(OSError):  # The file is no namespace.
                if (found := self._host.known_namespace_id(fd)) is not None:
                    self._paths[found] = path
                if found == namespace:
                    return fd
            os.close(fd)
        raise OSError(errno.ESRCH, "the pod's network namespace was not found")

    def _candidates(self, namespace: int) -> Iterator[str]:
        if namespace in self._paths:
            yield self._paths.pop(namespace)
        known = set(self._paths.values())
        for pattern in _NAMESPACES:
            yield from sorted(glob.glob(pattern), key=known.__contains__)


def remove_limits(host: Shaper, inside: InsideShaper, state: PodLinks) -> None:
    """Removes a pod's shaping from both ends. If its own cannot be reached, the marks stay for a later attempt."""
    try:
        inside.remove(state)
    except OSError:
        for link in filter(state.bucket, (*state.links, *state.ifbs)):
            host.netlink.delete_bucket(link.index)
        raise
    host.remove(state)


def _channel_in(namespace_fd: int) -> Channel:
    if ctypes.CDLL(None, use_errno=True).setns(namespace_fd, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return Channel(_MAX_REPLIES)
