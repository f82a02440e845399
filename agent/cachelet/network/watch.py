"""Which pods' shaping may have drifted, from the kernel's events. It listens only while there is a pod to watch."""

from collections.abc import Callable, Collection

from cachelet.network.rtnetlink import Events, Message, Type, peer_namespaces
from cachelet.service.loop import EventLoop

_CHANGES = frozenset(
    {Type.NEW_LINK, Type.DELETE_LINK, Type.NEW_QDISC, Type.DELETE_QDISC, Type.NEW_FILTER, Type.DELETE_FILTER}
)


class Watch:
    def __init__(self, loop: EventLoop, own_port: int, suspect: Callable[[str], object]) -> None:
        self._loop, self._own_port, self._suspect = loop, own_port, suspect
        self._events: Events | None = None
        self._pods: dict[str, tuple[Collection[int], int | None]] = {}
        self._by_link: dict[int, str] = {}
        self._by_namespace: dict[int, str] = {}

    def listen(self) -> None:
        """Call this before reading what is to be watched, or a change in between is missed."""
        if self._events is None:
            self._events = Events()
            self._loop.on_readable(self._events.fileno(), self.hear)

    def follow(self, uid: str, links: Collection[int] = (), namespace: int | None = None) -> None:
        """With neither links nor a namespace, stop."""
        old_links, old_namespace = self._pods.pop(uid, ((), None))
        for index in old_links:
            self._by_link.pop(index, None)
        if old_namespace is not None and self._by_namespace.get(old_namespace) == uid:  # ids are used again
            del self._by_namespace[old_namespace]
        if links or namespace is not None:
            self._pods[uid] = (links, namespace)
            self._by_link |= dict.fromkeys(links, uid)
        if namespace is not None:
            self._by_namespace[namespace] = uid
        if not self._pods:
            self.close()

    def hear(self, just_written: str = "") -> None:
        """Events about links do not say who caused them, so those for a pod that we have just written to are ours."""
        events, lost = self._events.drain() if self._events else ([], False)
        suspects = set(self._pods) if lost else set()
        for event in events:
            if event.type in _CHANGES and event.port != self._own_port:
                uid = self._pod_of(event)
                if uid and not (uid == just_written and event.type == Type.NEW_LINK):
                    suspects.add(uid)
        for uid in suspects:
            self._suspect(uid)

    def _pod_of(self, event: Message) -> str | None:
        if event.link in self._by_link or event.type != Type.NEW_LINK:
            return self._by_link.get(event.link)
        return next(filter(None, map(self._by_namespace.get, peer_namespaces(event))), None)

    def close(self) -> None:
        if self._events:
            self._loop.ignore(self._events.fileno())
            self._events.close()
            self._events = None
