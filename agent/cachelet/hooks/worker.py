"""A hook on its own thread, so that one that fails or hangs stops no other."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from cachelet.files import describe, is_shortage
from cachelet.hooks.interface import Update
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.service.loop import EventLoop
from cachelet.service.queue import WorkQueue
from cachelet.status.store import StatusStore


class BuiltinHook(Protocol):
    """What a worker runs. It is constructed with its loop and the StatusStore, and writes its reports there.

    The members mean what they do in `Hook`. All but `check` run on the worker's thread.
    """

    name: str
    reads: tuple[str, ...]
    loop: EventLoop

    def start(self) -> None:
        """This runs before the first `apply`, and again if it raised."""

    def apply(self, update: Update) -> None: ...

    def sweep(self) -> Iterator[object]: ...

    def check(self, config: Config) -> None: ...

    def close(self) -> None: ...


@dataclass
class _Batch:
    """All that came in while the hook was busy."""

    pods: dict[str, Pod | None] = field(default_factory=dict)
    urgent: set[str] = field(default_factory=set)
    pids: dict[str, list[int]] = field(default_factory=dict)
    done: Future[None] = field(default_factory=Future)


class Worker:
    def __init__(self, hook: BuiltinHook, status: StatusStore, sweep_interval: float) -> None:
        self.hook, self._status = hook, status
        self._queue: WorkQueue[None] = WorkQueue(hook.loop, lambda _: self._apply())
        self._lock = threading.Lock()
        self._latest = Update(Config())
        self._batch: _Batch | None = None
        self._failed_pods: Mapping[str, Pod | None] = {}  # These are given to the hook again.
        self._started = False
        self._thread = threading.Thread(target=self._run, name=f"hook-{hook.name}", daemon=True)
        hook.loop.every("sweep", sweep_interval, self._sweep)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.hook.loop.stop()
        if self._thread.is_alive():
            self._thread.join(timeout=2)  # It may be stuck in the kernel.

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def send(self, update: Update) -> Future[None]:
        """Safe from any thread. The future is done once the hook has applied the update, or has failed to."""
        with self._lock:
            if self._batch is None:
                self._batch = _Batch()
                self.hook.loop.submit(partial(self._queue.process_now, None))
            batch, self._latest = self._batch, update
            batch.pods |= update.pods
            batch.urgent |= update.urgent
            for uid, pids in update.pids.items():
                batch.pids.setdefault(uid, []).extend(pids)
            return batch.done

    def _run(self) -> None:
        try:
            self.hook.loop.run()
        finally:
            if self._started:
                self.hook.close()

    def _apply(self) -> None:
        with self._lock:
            latest, batch, self._batch = self._latest, self._batch or _Batch(), None
        pods, name = {**self._failed_pods, **batch.pods}, self.hook.name
        try:
            if not self._started:
                self.hook.start()
                self._started = True
            self.hook.apply(replace(latest, pods=pods, urgent=batch.urgent, pids=batch.pids))
        except Exception as error:
            self._failed_pods = pods
            cause = describe(error) if isinstance(error, OSError) and is_shortage(error) else repr(error)
            self._status.set_hook_failure(name, pods, f"the {name} hook failed: {cause}")
            raise
        else:
            self._failed_pods = {}
            self._status.set_hook_failure(name, (), "")
        finally:
            batch.done.set_result(None)

    def _sweep(self) -> None:
        if self._started:
            self.hook.loop.in_background("sweep", self.hook.sweep())
