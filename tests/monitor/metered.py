"""A node in memory whose counters a test can drive, or stub_counters file by file."""

import json
from types import SimpleNamespace

from cachelet.api.document import to_json
from cachelet.kube.conditions import Conditions
from cachelet.kube.pods import ApiPod
from cachelet.monitor.counters import Channel, Quantity
from cachelet.monitor.limits import LimitWatch
from cachelet.monitor.reader import UsageReader
from cachelet.monitor.usage import describe_usage
from cachelet.resctrl.tree import path_of
from tests.support.node import SimulatedNode

TRAFFIC, OCCUPANCY = Channel(Quantity.TRAFFIC, 0), Channel(Quantity.OCCUPANCY, 0)


class StubbedResctrl:
    """resctrl as the monitor sees it. A file in `texts` reads as that, or raises it."""

    def __init__(self, kernel):
        self._kernel, self.texts, self.reads = kernel, {}, 0
        self.before_read = lambda path: None

    def __getattr__(self, name):
        return getattr(self._kernel, name)

    def read(self, path):
        self.reads += 1
        self.before_read(path)
        if isinstance(text := self.texts.get(path), OSError):
            raise text
        return self._kernel.read(path) if text is None else f"{text}\n"


class MeteredNode(SimulatedNode):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.fs, self.verdicts = StubbedResctrl(self.kernel), []
        self.reader = UsageReader(self.fs, lambda: self.now)
        self.limits = LimitWatch(self.fs, lambda: self.now)
        self.warnings = []  # the events that the pods get, each as a uid and a message
        self._conditions = Conditions(None, self.status, SimpleNamespace(emit=self._emit))

    def _emit(self, subject, reason, message, warning):
        assert (reason, warning) == ("LimitNotHolding", True)
        self.warnings.append((subject.uid, message))

    def check_limits(self):
        for uid, each in self.pods.items():
            self._conditions.object_changed(uid, ApiPod(each, uid))
        self.verdicts = self.limits.check(self.status.node())
        self.status.set_limit_verdicts(self.verdicts)

    def work(self, seconds=1, **cores):
        """Let time pass, in which each named pod keeps so many cores busy in the first domain."""
        for uid, count in cores.items():
            self.threads.run(self.tids(uid)[0], count * seconds)
        self.now += seconds

    def stub_counters(self, uid, text, counter="mbm_total_bytes", whole_group=False):
        ((control, monitor),) = self.where(uid)
        self.fs.texts[path_of(control, "" if whole_group else monitor, f"mon_data/mon_L3_00/{counter}")] = text

    def read(self):
        return self.reader.read(self.status.node())

    def usage(self):
        return json.loads(json.dumps(to_json(describe_usage(self.status.node(), self.read()))))
