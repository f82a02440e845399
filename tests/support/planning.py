"""Drives the planner alone, with no hook and no threads."""

from dataclasses import replace
from functools import cache

from cachelet.planner.inputs import Inputs, Unconfirmed
from cachelet.planner.plan import plan
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import ControlGroup, read_schemata
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from tests.support.node import pod

THREE_SLOTS = "spr:cdp,cdpl2"
NOTHING_UNCONFIRMED = Unconfirmed()


def exclusive(uid, ways, **more):
    return pod(uid, cache=f"{ways}ways", exclusive="true", **more)


@cache
def _machine(profile):
    name, _, options = profile.partition(":")
    kernel = SimulatedResctrl(load_profile(name), [options])
    return kernel, discover(kernel), read_schemata(kernel, "")


@cache
def _stored(profile, text):
    """What the simulated kernel holds after this text is written. It raises for a value that the kernel refuses."""
    kernel, _, _ = _machine(profile)
    kernel.write("schemata", text)
    return read_schemata(kernel, "")


class PlannedNode:
    """Calls `plan` after every change, with the last layout and with the tree that writing that layout would leave."""

    def __init__(self, profile="skx", config="", foreign=(), **hardware):
        """`foreign` names other tools' groups. Further arguments replace fields of the profile's hardware."""
        self._profile = profile
        _, found, self.unrestricted = _machine(profile)
        self.hardware = replace(found, **hardware)
        self.policy = Policy(parse_text(config), self.hardware)
        self.foreign = {name: ControlGroup(self.unrestricted) for name in foreign}
        self.pods, self.layout = {}, None
        self.exclusive_domains = {}  # By uid. They stand for what the pods' cpusets would tell.
        self._inputs = {"default_backup": self.unrestricted}
        self._ours = {"": ControlGroup(self.unrestricted)}
        self.replan()

    @property
    def tree(self):
        return self._ours | self.foreign

    def inputs(self):
        workloads = tuple(
            replace(
                each,
                request=replace(
                    each.request, pinned=True, exclusive_domains=frozenset(self.exclusive_domains[each.id])
                ),
            )
            if each.id in self.exclusive_domains
            else each
            for each in all_workloads(self.policy, self.pods.values())
        )
        return Inputs(self.policy, workloads, self.tree, self.layout, **self._inputs)

    def replan(self, **inputs):
        """Arguments are fields of Inputs, and hold for later plans too."""
        self._inputs |= inputs
        self.layout = layout = plan(self.inputs())
        wanted = {"": {**self.unrestricted, **layout.default}} | {n: g.schemata for n, g in layout.groups.items()}
        for lines in filter(None, wanted.values()):
            assert _stored(self._profile, schemata.render(lines)) == lines
        self._ours = {name: ControlGroup(dict(lines)) for name, lines in wanted.items()}
        for uid, placement in layout.placements.items():
            if placement.monitored:
                self._ours[placement.group].monitors.add(f"cachelet-{uid}")

    def run(self, *pods):
        """Starts pods one after another, or edits running ones."""
        for each in pods:
            self.pods[each.uid] = each
            self.replan()
        return self

    def end(self, *uids):
        for uid in uids:
            del self.pods[uid]
            self.replan()

    def configure(self, text):
        self.policy = Policy(parse_text(text), self.hardware)
        self.replan()

    def reserve(self, *reservations):
        self.replan(reservations=reservations)

    def restart(self, *edited, unconfirmed=NOTHING_UNCONFIRMED, **inputs):
        """Forgets the layout, so that only the tree is left to plan from. Pods in `edited` change meanwhile."""
        self.pods |= {each.uid: each for each in edited}
        self.layout = None
        self.replan(unconfirmed=unconfirmed, **inputs)

    def groups(self):
        return sorted(self.layout.groups)

    def group_of(self, uid):
        return self.layout.placements[uid].group

    def values(self, group):
        """A group's schemata in a few words, such as `L3=f MB=30`."""
        return schemata.summarize(dict(sorted(self.tree[group].schemata.items())))

    def gets(self, uid):
        return self.values(self.group_of(uid))

    def outcome(self, uid):
        outcome = self.layout.placements[uid].outcome
        return f"{outcome.state} {outcome.reason}".strip()

    def message(self, uid):
        return self.layout.placements[uid].outcome.message

    def phase(self, uid):
        return self.layout.placements[uid].phase
