"""Runs the guard, for as long as the config has one that can work.

A thread of its own reads the counters, as a read can be slow. Each decision is made on the control manager's thread,
so that it follows from the layout in force and no container waits for more than that.
"""

import logging
import threading
import time
from dataclasses import replace
from functools import partial

from cachelet.api.guard import AT_FLOORS, GuardStatus
from cachelet.control.manager import Manager
from cachelet.guard.readings import STALE_AFTER, Traffic, TrafficReader
from cachelet.guard.regulator import Regulator, busiest
from cachelet.guard.values import Quality
from cachelet.monitor.sampler import Sampler
from cachelet.monitor.usage import describe_usage
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.topology import spell_ids
from cachelet.service.loop import EventLoop
from cachelet.status.guard import describe_guard
from cachelet.status.store import NODE, StatusStore

log = logging.getLogger(__name__)

PERIOD = 1.0
_AFTER_REGROUPING = 0.25  # of a period; otherwise a pod that ends each second would keep the guard still
_POD_PERIODS = 5  # between readings of every pod, which are made only to name the busiest

_Pods = dict[int, dict[str, int]]


class Guard:
    def __init__(self, loop: EventLoop, manager: Manager, fs: Resctrl, status: StatusStore, sampler: Sampler) -> None:
        """`loop` is the manager's."""
        self._loop, self._manager, self._fs, self._status, self._sampler = loop, manager, fs, status, sampler
        self._regulator = Regulator()
        self._stop: threading.Event | None = None  # that of the running thread
        status.subscribe(self._status_changed)

    def stop(self) -> None:
        if stop := self._stop:
            stop.set()

    @property
    def _wanted(self) -> bool:
        """Under Observe no class has a group to measure."""
        layout = self._manager.layout
        return bool(layout.policy.guard_floors) and not layout.observing

    def _status_changed(self, uid: str) -> None:
        if uid == NODE and self._wanted != bool(self._stop):
            self._loop.submit(self._switch)

    def _switch(self) -> None:
        wanted = self._wanted
        if wanted and not self._stop:
            self._regulator, self._stop = Regulator(), threading.Event()
            threading.Thread(target=self._read, args=[self._stop], name="guard", daemon=True).start()
        elif self._stop and not wanted:
            self.stop()
            self._stop = None
            self._loop.cancel("guard")
            self._publish(None)

    def _read(self, stop: threading.Event) -> None:
        reader, periods = TrafficReader(self._fs, time.monotonic), 0
        pods: _Pods = {}
        while not stop.is_set():
            traffic = Traffic()
            try:
                traffic, status = reader.read(), self._status.guard
                if not status or all(socket.phase != AT_FLOORS for socket in status.sockets.values()):
                    periods, pods = 0, {}
                elif (periods := periods + 1) % _POD_PERIODS == 2 or periods == 1:
                    pods = self._busiest_pods(traffic)
            except Exception as error:
                self._loop.log_error(error)
            self._loop.submit(partial(self._decide, stop, traffic, pods, time.monotonic()))
            stop.wait(PERIOD * (_AFTER_REGROUPING if traffic.regrouped else 1))

    def _busiest_pods(self, traffic: Traffic) -> _Pods:
        pods = describe_usage(self._status.node(), self._sampler.reading()).pods

        def rate(name: str, domains: tuple[int, ...]) -> int:
            return sum(use.bytes_per_second or 0 for domain, use in pods[name].domains.items() if domain in domains)

        return {key: busiest({name: rate(name, domains) for name in pods}) for key, domains in traffic.sockets.items()}

    def _decide(self, stop: threading.Event, traffic: Traffic, pods: _Pods, read_at: float) -> None:
        layout = self._manager.layout
        guard, bandwidth = layout.policy.config.guard, layout.policy.hardware.bandwidth
        if stop.is_set() or not (guard and bandwidth and self._wanted):
            return
        counted = {domain for domains in traffic.sockets.values() for domain in domains}
        problem = ""
        if counted and counted != set(bandwidth.domains):
            problem = (
                f"guard: it holds still, as traffic is counted in the domains {spell_ids(counted)}, "
                f"and limited in {spell_ids(bandwidth.domains)}"
            )
            traffic = Traffic()
        elif time.monotonic() - read_at > STALE_AFTER:
            traffic = replace(traffic, quality=dict.fromkeys(traffic.sockets, Quality.STALE))
        caps, status = self._regulator.step(guard, layout, traffic, pods)
        self._manager.set_caps(caps)
        self._publish(status, problem)
        self._loop.cancel("guard")  # The timer fires only if the reading thread is stuck in the kernel.
        self._loop.later("guard", STALE_AFTER + PERIOD, partial(self._decide, stop, traffic, pods, read_at))

    def _publish(self, status: GuardStatus | None, problem: str = "") -> None:
        before = self._status.guard
        if status and status.phase != (before or GuardStatus()).phase:
            log.info("guard: %s", "; ".join(describe_guard(status)))
        self._status.set_guard(status)
        self._status.set_problems("guard", [problem])
