"""Which settings of a config go with which machine. Equal machines with the same settings are checked once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from cachelet.policy.config import Config, Mode
from cachelet.policy.node import Policy
from cachelet.tools.check.machines import Machine


@dataclass
class Target:
    machine: Machine
    config: Config
    entry: int | None  # the entry of `nodes` that `config` comes from
    certain: bool  # False if the entry may not be meant for this machine, whose labels are unknown.
    names: list[str] = field(default_factory=list)  # of all the machines that it stands for

    @property
    def name(self) -> str:
        others = f" and {len(self.names) - 1} more" if len(self.names) > 1 else ""
        entry = "" if self.entry is None else f" {'with' if self.certain else 'if it matches'} nodes[{self.entry}]"
        return self.machine.name + others + entry

    @cached_property
    def policy(self) -> Policy:
        """Under Observe nothing is degraded, so it would hide what fails on the day that a fleet begins to enforce."""
        return Policy(replace(self.config, mode=Mode.ENFORCE), self.machine.current.hardware)


def targets_of(machines: Iterable[Machine], config: Config) -> list[Target]:
    targets: list[Target] = []
    for machine in machines:
        for new in _candidates(machine, config):
            if (target := next((each for each in targets if _are_alike(each, new)), None)) is None:
                targets.append(target := new)
            if machine.name not in target.names:
                target.names.append(machine.name)
    return targets


def _candidates(machine: Machine, config: Config) -> Iterator[Target]:
    labels = machine.labels or {}
    chosen = next((index for index, (selector, _) in enumerate(config.nodes) if selector.matches(labels)), None)
    yield Target(machine, config.for_node(labels), chosen, certain=True)
    for index, (_, settings) in enumerate(config.nodes if machine.labels is None else ()):
        if index != chosen:
            yield Target(machine, settings, index, certain=False)


def _are_alike(one: Target, other: Target) -> bool:
    def traits(target: Target) -> tuple[object, ...]:
        current = target.machine.current
        accepted = max(current.hardware.slots, len(current.static_groups))
        return target.entry, target.certain, accepted, current.hardware, target.machine.topology

    return traits(one) == traits(other)
