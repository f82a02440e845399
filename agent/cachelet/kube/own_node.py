"""The agent's watch of its own Node, whose labels select its config and whose uid owns its ResctrlNode."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachelet.kube.api import Api, Json, path_of
from cachelet.kube.watch import Watch

log = logging.getLogger(__name__)


class Node(NamedTuple):
    uid: str
    labels: Mapping[str, str]


class OwnNode:
    def __init__(
        self, api: Api, name: str, on_change: Callable[[Node | None], object], on_problem: Callable[[str], object]
    ) -> None:
        self._on_change, self._on_problem = on_change, on_problem
        self._not_found = f"there is no Node named {name}; check --node-name"
        self.node: Node | None = None
        selector = f"metadata.name={name}"
        self.watch = Watch(api, path_of("v1", "nodes"), _read, self, fields=selector, on_problem=self._report)

    def missing(self) -> str:
        """Why the Node is not known; empty if it is."""
        if not self.watch.synced.is_set():
            return f"the Node is not known yet: {self.watch.problem}"
        return "" if self.node else self._not_found

    def listed(self, items: list[Node]) -> None:
        self.node = items[0] if items else None
        if self.node is None:
            log.warning("%s", self._not_found)
        self._report("")
        self._on_change(self.node)

    def changed(self, item: Node) -> None:
        if item != self.node:
            self.listed([item])

    def deleted(self, item: Node) -> None:
        self.listed([])

    def _report(self, watch_problem: str) -> None:
        self._on_problem(watch_problem or ("" if self.node else self._not_found))


def _read(found: Json) -> Node:
    return Node(found["metadata"]["uid"], found["metadata"].get("labels") or {})
