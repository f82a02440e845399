"""A hook on its own thread, so that one that fails or hangs stops no other."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cachelet.hooks.interface import Hook, Update
from cachelet.pod import Pod
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

_RETRY = 5.0


@dataclass
class _Batch:
    """All that came in while the hook was busy."""

    base: Update
    pods: dict[str, Pod | None] = field(default_factory=dict)
    urgent: set[str] = field(default_factory=set)
    pids: dict[str, Sequence[int]] = field(default_factory=dict)
    answers: list[Callable[[], object]] = field(default_factory=list)
    done: threading.Event = field(default_factory=threading.Event)


class Worker:
    def __init__(self, hook: Hook, sweep_interval: float, changed: Callable[[str], None]) -> None:
        self.hook, self._sweep_interval, self._changed = hook, sweep_interval, changed
        self.loop = EventLoop()
        self.failure = ""  # why the hook's last update did not go through
        self._lock = threading.Lock()
        self._batch: _Batch | None = None
        self._unapplied: Mapping[str, Pod | None] = {}
        self._latest: Update | None = None
        self._applied: Update | None = None
        self._held_back: list[str] | None = None  # changes, while a container waits for its answer
        self._started = False
        self._thread = threading.Thread(target=self._run, name=f"hook-{hook.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.loop.stop()
        if self._thread.is_alive():
            self._thread.join(timeout=2)  # it may be stuck in the kernel

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def ignores(self, pod: Pod) -> bool:
        """A hook's word counts only if it has applied all that it was sent: a new config may be among that."""
        return self._applied is self._latest and self.hook.ignores(pod)

    def send(self, update: Update, answer: Callable[[], object] | None = None) -> threading.Event:
        """Once the hook has applied the update, its thread calls `answer` and sets the event that is returned."""
        with self._lock:
            is_new = self._batch is None
            batch = self._batch = self._batch or _Batch(update)
            batch.answers += [answer] if answer else []
            batch.base = self._latest = update
            batch.pods |= update.pods
            batch.urgent |= update.urgent
            for uid, pids in update.pids.items():
                batch.pids[uid] = (*batch.pids.get(uid, ()), *pids)
        if is_new:  # outside the lock, which the woken thread takes first
            self.loop.submit(self._apply)
        return batch.done

    def _run(self) -> None:
        self.loop.every("sweep", self._sweep_interval, self._sweep)
        try:
            self.loop.run()
        finally:
            if self._started:
                self.hook.close()

    def _apply(self) -> None:
        with self._lock:
            batch, self._batch = self._batch, None
        assert batch
        pods = {**self._unapplied, **batch.pods}
        changes: list[str] = []
        self._held_back = changes if batch.answers else None
        try:
            if not self._started:
                self.hook.start(self.loop, self._note_change)
                self._started = True
            self.hook.apply(replace(batch.base, pods=pods, urgent=batch.urgent, pids=batch.pids))
            failure, self._unapplied, self._applied = "", {}, batch.base
        except Exception as error:
            failure, self._unapplied = f"the {self.hook.name} hook failed: {error!r}", pods
            if failure != self.failure:
                log.exception("the %s hook failed, and will be tried again", self.hook.name)
            self.loop.later("apply again", _RETRY, self._again)
        finally:
            for answer in batch.answers:
                answer()
            self._held_back = None
            batch.done.set()
        for uid in changes:
            self._changed(uid)
        if failure or self.failure:
            self.failure = failure
            for uid in pods:
                self._changed(uid)

    def _note_change(self, uid: str) -> None:
        if self._held_back is None:
            self._changed(uid)
        else:
            self._held_back.append(uid)

    def has_failed(self, uid: str) -> bool:
        return uid in self._unapplied

    def _again(self) -> None:
        with self._lock:
            if self._batch is None and self._latest:
                self._batch = _Batch(self._latest)
                self.loop.submit(self._apply)

    def _sweep(self) -> None:
        if self._started:
            self.loop.in_background("sweep", self.hook.sweep())
