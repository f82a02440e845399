"""The status document: what `cachelet status -o json` prints. Its keys are public."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from cachelet.daemon.options import Options
from cachelet.daemon.reload import LiveConfig
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.planner.document import describe_outcome


def status(dispatcher: Dispatcher, config: LiveConfig, options: Options) -> dict[str, Any]:
    document: dict[str, Any] = {
        "version": version("cachelet"),
        "simulated": options.simulate,
        "resctrlRoot": "" if options.simulate else str(options.resctrl_root.absolute()),
        "cgroupRoot": str(options.cgroup_root.absolute()),
        "complete": dispatcher.complete,
        "sources": {
            source.value: {"connected": link.connected, "detail": link.detail}
            for source, link in dict(dispatcher.links).items()
        },
        "config": {"path": str(config.path or ""), "generation": config.generation, "error": config.error},
        "counters": {name: dispatcher.counters[name] for name in ("missedDeadlines", "refusals")},
    }
    pods: dict[str, dict[str, Any]] = {}
    pending = []
    # A StatefulSet's new pod can come before the old one of that name has gone. The new one gets the plain name.
    for pod in sorted(dispatcher.pods(), key=lambda pod: -pod.created):
        if (report := dispatcher.report(pod.uid)) is None:
            pending.append(pod.key)
            continue
        entry = {"uid": pod.uid, **describe_outcome(report.outcome), "granted": report.granted}
        for hook in dispatcher.hooks:
            _merge(entry, hook.describe_pod(pod.uid))
        pods[f"{pod.key}@{pod.uid}" if pod.key in pods else pod.key] = entry
    for hook in dispatcher.hooks:  # after the pods, so that every group they name is listed
        _merge(document, hook.describe())
    if config.error:
        _merge(document, {"problems": [f"the new config is refused, and the old one stays: {config.error}"]})
    return {**document, "pods": dict(sorted(pods.items())), "pending": sorted(pending)}


def _merge(into: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(into.get(key), dict):
            into[key] = {**into[key], **value}
        elif isinstance(into.get(key), list):
            into[key] = [*into[key], *value]
        else:
            into[key] = value
