"""Running a hook that was written against the public interface, `Hook`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cachelet.hooks.interface import Hook, Update
from cachelet.policy.config import Config
from cachelet.service.loop import EventLoop
from cachelet.status.store import NODE, StatusStore


class HookAdapter:
    """A built-in hook writes its reports to the status. A `Hook` must be asked for them, and this does the asking."""

    def __init__(self, loop: EventLoop, status: StatusStore, hook: Hook) -> None:
        self.loop, self.name, self.reads = loop, hook.name, hook.reads
        self._status, self._hook = status, hook

    def start(self) -> None:
        self._hook.start(self.loop, self._publish)

    def apply(self, update: Update) -> None:
        self._hook.apply(update)
        for uid in update.pods:
            self._publish(uid)

    def sweep(self) -> Iterator[object]:
        return self._hook.sweep()

    def check(self, config: Config) -> None:
        self._hook.check(config)

    def close(self) -> None:
        self._hook.close()

    def add_keys(self, document: dict[str, Any]) -> None:
        """Add the hook's own keys to the JSON of a NodeStatus."""
        _merge(document, self._hook.describe())
        for entry in document["pods"].values():
            _merge(entry, self._hook.describe_pod(entry["uid"]))

    def _publish(self, uid: str) -> None:
        if uid != NODE:
            report = self._hook.report(uid)
            objection = self._hook.objection(uid) or ""
            self._status.set_report(self.name, uid, replace(report, objection=objection) if report else None)


def _merge(into: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(into.get(key), dict):
            into[key] = {**into[key], **value}
        elif isinstance(into.get(key), list | tuple):
            into[key] = [*into[key], *value]
        else:
            into[key] = value
