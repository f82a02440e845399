"""The throttles in force and their pods, kept in a file so that a start without the API server knows them."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

from cachelet.api.state_file import StateFile
from cachelet.api.stored import StoredThrottle, StoredThrottledPod, StoredThrottles
from cachelet.errors import InputError
from cachelet.pod import Pod, is_safe_uid
from cachelet.policy.throttle import Throttle, parse_throttle

log = logging.getLogger(__name__)


class ThrottleFile:
    def __init__(self, socket: Path | None) -> None:
        self._socket = socket
        self._file = StateFile(None, "throttles", StoredThrottles)
        self.throttles: list[Throttle] = []  # as they were found
        self.node_labels: Mapping[str, str] | None = None  # the last that were known
        self._found: dict[str, StoredThrottledPod] = {}  # the pods that the API server has yet to report
        self._released: set[str] = set()

    @property
    def problem(self) -> str:
        return self._file.problem

    @property
    def is_empty(self) -> bool:
        return self._file.value is None and not self.problem

    def load(self) -> None:
        """Call this once the socket is ours, as the last agent may write the file until then."""
        self._file = StateFile(self._socket, "throttles", StoredThrottles)
        stored = self._file.value or StoredThrottles(1, (), {})
        self.node_labels = stored.node_labels
        self._found = {uid: pod for uid, pod in stored.pods.items() if is_safe_uid(uid)}
        for each in stored.throttles:
            try:
                self.throttles.append(parse_throttle(each.name, each.uid, each.created, each.spec))
            except InputError as error:
                log.error("cannot use the throttle %r of %s: %s", each.name, self._file.path, error)

    def bindings(self) -> dict[str, Set[str]]:
        return {uid: set(pod.throttles) for uid, pod in self._found.items()}

    def take_released(self, in_force: Set[str]) -> list[Pod]:
        """The found pods that have lost a throttle since the last call, as the API server last had them."""
        uids = {uid for uid, pod in self._found.items() if not in_force >= set(pod.throttles)} - self._released
        self._released |= uids
        return [_to_pod(uid, self._found[uid]) for uid in sorted(uids)]

    def save(
        self, throttles: Sequence[Throttle], throttled: Iterable[tuple[Pod, Sequence[Throttle]]], all_known: bool
    ) -> None:
        """`all_known` says that the API server has listed the pods, so that the found ones are not needed any more."""
        if all_known:
            self._found = {}
        pods = {pod.uid: _from_pod(pod, bound) for pod, bound in throttled} | self._found
        stored = tuple(StoredThrottle(each.name, each.uid, each.target.since, each.spec) for each in throttles)
        labels = None if self.node_labels is None else dict(self.node_labels)
        self._file.store(StoredThrottles(1, stored, pods, labels) if stored or pods else None)


def _from_pod(pod: Pod, throttles: Sequence[Throttle]) -> StoredThrottledPod:
    return StoredThrottledPod(
        throttles=tuple(throttle.uid for throttle in throttles),
        namespace=pod.namespace,
        name=pod.name,
        labels=dict(pod.all_labels or pod.labels),
        annotations=dict(pod.annotations),
        qos=pod.qos,
        priority=pod.priority,
        created=pod.created,
        over_limit=pod.over_limit,
    )


def _to_pod(uid: str, stored: StoredThrottledPod) -> Pod:
    return Pod(
        uid,
        stored.namespace,
        stored.name,
        stored.labels,
        stored.annotations,
        qos=stored.qos,
        priority=stored.priority,
        created=stored.created,
        started=True,
        over_limit=stored.over_limit,
    )
