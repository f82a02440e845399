"""Tells from rtnetlink's events whose shaping may have drifted. It listens only while there is a pod to watch."""

from collections.abc import Callable, Collection

from cachelet.network.rtnetlink import Events, Message, Type, peer_namespaces
from cachelet.service.loop import EventLoop

_CHANGES = frozenset(
    {Type.NEW_LINK, Type.DELETE_LINK, Type.NEW_QDISC, Type.DELETE_QDISC, Type.NEW_FILTER, Type.DELETE_FILTER}
)


class LinkWatch:
    def __init__(self, loop: EventLoop, own_port: int, on_change: Callable[[str], object]) -> None:
        self._loop, self._own_port, self._on_change = loop, own_port, on_change
        self._events: Events | None = None
        self._pods: dict[str, tuple[Collection[int], int | None]] = {}
        self._by_link: dict[int, str] = {}
        self._by_namespace: dict[int, str] = {}

    def listen(self) -> None:
        """Call this before reading what is to be watched, or a change in between is missed."""
        if self._events is None:
            self._events = Events()
            self._loop.on_readable(self._events.fileno(), self.read_events)

    def follow(self, uid: str, links: Collection[int], namespace: int | None) -> None:
        """Watches these links, and new ones that lead into the namespace, in place of the pod's earlier ones."""
        old_links, old_namespace = self._pods.pop(uid, ((), None))
        for index in old_links:
            self._by_link.pop(index, None)
        if old_namespace is not None and self._by_namespace.get(old_namespace) == uid:  # The kernel reuses nsids.
            del self._by_namespace[old_namespace]
        if links or namespace is not None:
            self._pods[uid] = (links, namespace)
            self._by_link |= dict.fromkeys(links, uid)
        if namespace is not None:
            self._by_namespace[namespace] = uid
        if not self._pods:
            self.close()

    def forget(self, uid: str) -> None:
        self.follow(uid, (), None)

    def read_events(self, just_written: str = "") -> None:
        """Events about links do not say who caused them, so those for a pod that we have just written to are ours."""
        events, lost = self._events.drain() if self._events else ([], False)
        changed = set(self._pods) if lost else set()
        for event in events:
            if event.type in _CHANGES and event.port != self._own_port:
                uid = self._pod_of(event)
                if uid and not (uid == just_written and event.type == Type.NEW_LINK):
                    changed.add(uid)
        for uid in changed:
            self._on_change(uid)

    def _pod_of(self, event: Message) -> str | None:
        if event.link in self._by_link or event.type != Type.NEW_LINK:
            return self._by_link.get(event.link)
        return next(filter(None, map(self._by_namespace.get, peer_namespaces(event))), None)

    def close(self) -> None:
        if self._events:
            self._loop.ignore(self._events.fileno())
            self._events.close()
            self._events = None
