"""Attaching monitoring to the daemon: the usage for `top`, the watch on limits, and `/metrics`."""

import gzip
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from http import HTTPStatus
from typing import TYPE_CHECKING

from cachelet.monitor import document, limits
from cachelet.monitor.sampler import Sampler
from cachelet.service.http import Reply, Route

if TYPE_CHECKING:
    from cachelet.daemon.agent import Agent


def start(agent: "Agent", running: ExitStack) -> Callable[[], Mapping[str, object]]:
    """Returns what makes the usage document."""

    def warn(uid: str, message: str) -> None:
        for sink in agent.warning_sinks:
            sink(uid, limits.REASON, message)

    sampler = Sampler(agent.fs, agent.resctrl.manager, warn)
    sampler.start()
    running.callback(sampler.stop)
    agent.status_parts.append(lambda status: document.add_to_status(status, sampler.limits.verdicts))
    if agent.options.metrics_address:
        agent.routes["/metrics"] = _metrics(agent, sampler)
    return lambda: document.usage(sampler.snapshot(), agent.options.simulate)


def _metrics(agent: "Agent", sampler: Sampler) -> Route:
    from prometheus_client import CollectorRegistry, ProcessCollector
    from prometheus_client.exposition import choose_encoder, gzip_accepted

    from cachelet.monitor.health import HealthCollector
    from cachelet.monitor.metrics import UsageCollector

    registry = CollectorRegistry()
    health = HealthCollector(agent.dispatcher, agent.resctrl, lambda: agent.config.error, agent.options.simulate)
    agent.dispatcher.on_call = health.on_call
    registry.register(UsageCollector(sampler.snapshot))
    registry.register(health)
    ProcessCollector(registry=registry)
    one_at_a_time = threading.Lock()  # a page can take megabytes to make

    def route(headers: Mapping[str, str]) -> Reply:
        encode, content_type = choose_encoder(headers.get("accept", ""))
        with one_at_a_time:
            page = encode(registry)
        if gzip_accepted(headers.get("accept-encoding", "")):
            return Reply(
                HTTPStatus.OK, gzip.compress(page, 1), {"Content-Type": content_type, "Content-Encoding": "gzip"}
            )
        return Reply(HTTPStatus.OK, page, {"Content-Type": content_type})

    return route
