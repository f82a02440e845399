"""The keys that each program reads, and those that it has beside goresctrl's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from cachelet.policy.document import Value, nearest
from cachelet.policy.fields import Field
from cachelet.tools.imports.goresctrl_sources import Program, Source

_Shape: TypeAlias = "Mapping[str, _Shape] | None"

_ANY = "*"
_SHARES = dict.fromkeys(("unified", "code", "data"))
_ALLOCATIONS: dict[str, _Shape] = {
    "l2Allocation": {_ANY: _SHARES},
    "l3Allocation": {_ANY: _SHARES},
    "mbAllocation": None,
}
_DENIALS = {"kubernetes": dict.fromkeys(("denyPodAnnotation", "denyContainerAnnotation"))}
_OPTIONS: dict[str, _Shape] = {resource: {"optional": None} for resource in ("l2", "l3", "mb")}
_ANNOTATIONS = {
    Program.NRI_PLUGINS: "rdtclass.resource-policy.nri.io",
    Program.CRI_RESOURCE_MANAGER: "rdtclass.cri-resource-manager.intel.com",
}


@dataclass(frozen=True)
class Switches:
    """What a program does with the classes that goresctrl makes."""

    enforced: bool = True
    by_qos: bool = False  # A pod gets the class that is named after its QoS class.
    monitoring: bool = True


def known_part(source: Source, ignore_unknown: bool, notes: list[str]) -> Field:
    """Leaves out the keys that the program ignores. Of the runtimes, some refuse such a key and some ignore it."""
    program = source.program
    lenient = ignore_unknown or program is not Program.RUNTIME

    def prune(field: Field, shape: _Shape) -> Value:
        if shape is None or not isinstance(field.value, dict):
            return field.value
        spelling = {key.lower(): key for key in shape}
        kept: dict[str, Value] = {}
        for key, entry in field.entries().items():
            if not entry and program is Program.NRI_PLUGINS:  # Helm and the API server both drop a null.
                continue
            if known := spelling.get(_ANY) or spelling.get(key.lower()):
                kept[key] = prune(entry, shape[known])
            elif lenient or shape is _SHARES:
                notes.append(f"{entry.path}: not carried over, as {program.value} ignores it; {nearest(key, shape)}")
            else:
                remedy = "if your runtime ignores such keys, as CRI-O does, add --ignore-unknown-keys"
                raise entry.error(f"unknown key; {nearest(key, shape)} ({remedy})")
        return kept

    return Field(prune(source.field, _shape(program)), source.field.path)


def _shape(program: Program) -> _Shape:
    rdt_class = {**_ALLOCATIONS, **(_DENIALS if program is Program.RUNTIME else {})}
    shape: dict[str, _Shape] = {
        "partitions": {_ANY: {**_ALLOCATIONS, "classes": {_ANY: rdt_class}}},
        "options": _OPTIONS,
    }
    if program is Program.NRI_PLUGINS:
        shape |= dict.fromkeys(("enable", "force", "usePodQoSAsDefaultClass"))
    elif program is Program.CRI_RESOURCE_MANAGER:
        shape["options"] = _OPTIONS | dict.fromkeys(("mode", "monitoringDisabled"))
    return shape


def read_switches(program: Program, root: Field, notes: list[str]) -> Switches:
    if program is Program.RUNTIME or not root:
        return Switches()
    if program is Program.NRI_PLUGINS:
        given = root.any_case("enable", "force", "usePodQoSAsDefaultClass")[0]
        switch = given["enable"]
        switches = Switches(enforced=_is_on(switch), by_qos=_is_on(given["usePodQoSAsDefaultClass"]))
        if _is_on(given["force"]):
            notes.append(f"{given['force'].path}: not carried over; cachelet never removes another tool's group")
    else:
        given = root.any_case("options")[0]["options"].any_case("mode", "monitoringDisabled")[0]
        switch = given["mode"]
        mode = switch.choice(("Full", "Discovery", "Disabled")) if switch else "Full"
        monitoring = mode != "Disabled" and not _is_on(given["monitoringDisabled"])
        switches = Switches(enforced=mode == "Full", by_qos=True, monitoring=monitoring)
    if not switches.enforced:
        notes.append(
            f"{switch.path}: {program.value} does not set up these classes, so the config has `mode: Observe`; "
            "change that to enforce them"
        )
    notes.append(f"pods' {_ANNOTATIONS[program]} annotations are not read; change them to cachelet.io/class")
    return switches


def _is_on(field: Field) -> bool:
    return bool(field) and field.boolean()
