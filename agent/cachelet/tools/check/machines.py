"""The machines to check on: profiles, and the ResctrlNodes of a file or of a cluster."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

import msgspec

from cachelet.api.check import CheckFinding, Severity
from cachelet.api.document import to_json
from cachelet.api.resctrlnode import ResctrlNodeStatus
from cachelet.errors import InputError
from cachelet.kube.api import Api, ApiError, Json, path_of
from cachelet.kube.resctrlnode import COLLECTION, KIND, read_node
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.topology import Topology
from cachelet.sim import profile_file
from cachelet.sim.spec import simulate
from cachelet.tools.plan.manifests import Manifest, errors_from, read_manifests

_HOW_TO_LIST = "`kubectl get resctrlnodes,nodes -o yaml`"


@dataclass(frozen=True)
class Machine:
    name: str
    current: Policy  # Its hardware, and the config in force, which decides what a node that is short of slots accepts.
    labels: Mapping[str, str] | None  # None if they are unknown.
    topology: Topology | None = None  # A ResctrlNode does not tell it, and a profile does.


@dataclass
class Fleet:
    machines: list[Machine] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    findings: list[CheckFinding] = field(default_factory=list)

    def add_profile(self, spec: str, labels: Mapping[str, str] | None) -> None:
        """`spec` is a profile, or a file of ResctrlNodes. `labels` are for the machines whose own are unknown."""
        objects = read_manifests([Path(spec)], False, []) if spec == "-" or os.path.isfile(spec) else None
        if objects is None or (spec != "-" and any(each.kind == profile_file.KIND for each in objects)):
            fs = simulate(spec)
            self.machines.append(Machine(spec, Policy(Config(), discover(fs)), labels, fs.topology()))
            return
        known, before = dict(_name_and_labels(each) for each in objects if each.kind == "Node"), len(self.machines)
        for each in objects:
            if each.kind == KIND:
                name = _name_and_labels(each)[0]
                self._add_node(name, each.root["status"].value, known.get(name, labels), 0.0, each.place.file)
        if len(self.machines) == before:
            raise InputError(
                f"{spec}: has no {profile_file.KIND}, and no readable {KIND} of a running agent with resctrl; "
                f"give the output of `cachelet sim capture`, or of {_HOW_TO_LIST}"
            )

    def add_cluster(self, api: Api) -> None:
        """A cluster that cannot be read gives a warning, as that says nothing against the config."""
        try:
            found = list(_list(api, COLLECTION))
            nodes = (each["metadata"] for each in _list(api, path_of("v1", "nodes")))
            labels = {node["name"]: node.get("labels") or {} for node in nodes}
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # Before the first install there is no such resource.
                remedy = "Make sure that the API server can be reached, and allows listing nodes and resctrlnodes."
                self._warn("", f"cannot list the cluster's machines: {error}", remedy)
            return
        for each in found:
            if (name := each["metadata"]["name"]) in labels:
                self._add_node(name, each.get("status"), labels[name], time.time(), "")
            else:
                self.skipped[name] = "its Node is gone"

    def _add_node(self, name: str, status: object, labels: Mapping[str, str] | None, now: float, file: str) -> None:
        if not status:
            self.skipped[name] = "its agent has not reported yet"
            return
        try:
            # In a file every scalar was read as text.
            typed: Json = to_json(msgspec.convert(status, ResctrlNodeStatus, strict=False, str_keys=True))
            node = read_node({"metadata": {"name": name}, "status": typed})
        except (InputError, msgspec.ValidationError) as error:
            self._warn(file, f"{name} is not checked: {error}", f"Use the agents' version, and {_HOW_TO_LIST}.")
            return
        if node.policy.unavailable:
            self.skipped[name] = "it has no resctrl"
        elif not node.alive(now):
            self.skipped[name] = "its agent is not running"
        else:
            self.machines.append(Machine(name, node.policy, labels))

    def _warn(self, file: str, message: str, remedy: str) -> None:
        self.findings.append(
            CheckFinding(severity=Severity.WARNING, file=file, reason="UnreadMachine", message=message, remedy=remedy)
        )


def _list(api: Api, path: str) -> Iterable[Json]:
    return (each for page in api.pages(path) for each in page.get("items") or ())


def _name_and_labels(each: Manifest) -> tuple[str, dict[str, str]]:
    with errors_from(each.origin):
        labels = each.root["metadata"]["labels"].entries()
        return each.root["metadata"]["name"].text(), {key: v.text() if v else "" for key, v in labels.items()}
