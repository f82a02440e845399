"""A hook that uses what docs/hooks.md offers beside its example, and shows in the status what has worked."""

import os

from cachelet.control.pacing import Backoff, Budget
from cachelet.hooks.interface import Hook, Report
from cachelet.outcome import UNMANAGED


class ProbeHook(Hook):
    name = "probe"
    reads = ("example.com/",)

    def __init__(self, cgroups):
        self._reports, self._pods, self._seen = {}, {}, frozenset()

    def _note(self, what):
        self._seen |= {what}
        self._changed("")

    def start(self, loop, changed):
        self._changed = changed
        readable, writable = os.pipe()
        os.write(writable, b"x")

        def slices():
            yield
            self._note("in_background")

        def count():
            self._note("every" if "every, once" in self._seen else "every, once")

        loop.later(key="later", delay=0.01, job=lambda: self._note("later"))
        loop.every(key="every", interval=0.05, job=count)
        loop.in_background(key="background", slices=slices())
        loop.on_readable(fd=readable, job=lambda: os.read(readable, 1) and self._note("on_readable"))
        Backoff(loop, retry=lambda: self._note("Backoff")).failed("key")
        budget = Budget(loop, per_second=0.001, burst=1)
        before = budget.delay()
        budget.spend()
        if before == 0 < budget.delay():
            self._note("Budget")

    def apply(self, update):
        for uid, pod in update.pods.items():
            if pod is None:
                self._reports.pop(uid, None)
                self._note("gone")
            else:
                self._reports[uid] = Report(UNMANAGED, pod=pod)
                self._pods[uid] = {
                    "pod": [pod.uid, pod.namespace, pod.name, pod.cgroup_parent, pod.provisional],
                    "annotations": dict(pod.annotations),
                    "labels": dict(pod.labels),
                    "disabledHooks": list(update.config.disabled_hooks),
                    "configPending": update.config_pending,
                    "complete": update.complete,
                    "reservations": list(update.reservations),
                    "pids": list(update.pids.get(uid, ())),
                }
            if uid in update.urgent:
                self._note("urgent")
            self._changed(uid)

    def sweep(self):
        yield
        self._note("sweep")

    def report(self, uid):
        return self._reports.get(uid)

    def describe(self):
        return {"probe": sorted(self._seen)}

    def describe_pod(self, uid):
        return {"probe": self._pods.get(uid)}
