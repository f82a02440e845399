"""All of the agent's metrics, for one scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric

from cachelet.monitor.agent_metrics import HookDurations, agent_metrics
from cachelet.monitor.guard_metrics import guard_metrics
from cachelet.monitor.sampler import Sampler
from cachelet.monitor.usage_metrics import usage_metrics
from cachelet.status.store import StatusStore


class Collector:
    def __init__(self, status: StatusStore, sampler: Sampler, durations: HookDurations) -> None:
        self._status, self._sampler, self._durations = status, sampler, durations
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        reading, status = self._sampler.reading(), self._status.node()
        yield from usage_metrics(status, reading)
        yield from agent_metrics(status)
        if status.guard:
            yield from guard_metrics(status.guard)
        yield from self._durations.collect()
