"""A RuntimeEvents that records its calls."""

from collections.abc import Callable

from cachelet.pod import Pod

UID = "11111111-2222-3333-4444-555555555555"
WEB = Pod(
    uid=UID,
    namespace="shop",
    name="web",
    labels={"app": "web"},
    annotations={"cachelet.io/cache": "25%"},
    cgroup_parent=f"/kubepods/burstable/pod{UID}",
)


class Recorder:
    def __init__(self) -> None:
        self.events: list[tuple] = []
        self.links: list[tuple[bool, str]] = []
        self.sources = set()
        self.refusal: str | None = None
        self.before: Callable[[str], object] = lambda kind: None

    def take(self) -> list[tuple]:
        taken, self.events = self.events, []
        return taken

    def kinds(self) -> list[str]:
        return [event[0] for event in self.take()]

    def _record(self, source, kind, *details):
        self.before(kind)
        self.sources.add(source)
        self.events.append((kind, *details))

    def pod_running(self, source, pod, pids=()):
        self._record(source, "running", pod, list(pids))

    def pod_stopped(self, source, uid):
        self._record(source, "stopped", uid)

    def container_creating(self, source, pod):
        self._record(source, "creating", pod)
        return self.refusal

    def container_starting(self, source, pod, pids=()):
        self._record(source, "starting", pod, list(pids))

    def synchronize(self, source, pods, idle=()):
        self._record(source, "synchronize", sorted(pods, key=lambda pod: pod.uid))

    def link_changed(self, source, connected, detail):
        self.links.append((connected, detail))
