"""A node in memory whose counters a test can drive, or dictate file by file."""

from cachelet.monitor import document
from cachelet.monitor.counters import Channel, Quantity
from cachelet.monitor.limits import LimitWatch
from cachelet.monitor.reader import UsageReader
from cachelet.monitor.sampler import Snapshot
from cachelet.resctrl.tree import path_of
from tests.support.node import Node

TRAFFIC, OCCUPANCY = Channel(Quantity.TRAFFIC, 0), Channel(Quantity.OCCUPANCY, 0)


class Dictated:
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


class MeteredNode(Node):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.fs, self.warnings = Dictated(self.kernel), []
        self.ledger = UsageReader(self.fs, lambda: self.now)
        self.limits = LimitWatch(self.fs, lambda: self.now, lambda *warning: self.warnings.append(warning))

    def current(self):
        return self.hook.manager.node, dict(self.hook.manager.views)

    def work(self, seconds=1, **cores):
        """Let time pass, in which each named pod keeps so many cores busy in the first domain."""
        for uid, count in cores.items():
            self.threads.run(self.tids(uid)[0], count * seconds)
        self.now += seconds

    def dictate(self, uid, text, counter="mbm_total_bytes", whole_group=False):
        ((control, monitor),) = self.where(uid)
        self.fs.texts[path_of(control, "" if whole_group else monitor, f"mon_data/mon_L3_00/{counter}")] = text

    def read(self):
        return self.ledger.read(*self.current())

    def snapshot(self):
        return Snapshot(*self.current(), self.read(), self.limits.verdicts)

    def usage(self):
        return document.usage(self.snapshot(), "")
