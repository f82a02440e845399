"""Plays pod events, restarts and drift on a simulated node, and checks what must hold after any of them."""

from contextlib import suppress

import yaml

from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import path_of, read_tasks
from tests.support import oracles
from tests.support.node import Killed, SimulatedNode


class World:
    def __init__(self, machine, config, folder=None):
        self.node = SimulatedNode(machine, config, folder, start=False)
        self.untouched_default = self.node.tree()[""].schemata
        self.hardware, self.config = discover(self.node.kernel), yaml.safe_load(config) or {}
        self.foreign = {}
        self.writes_until_kill = None
        self.audit = lambda: None
        self.node.tap.after = self._after_write
        self.node.start()

    def _after_write(self, name, path, *_):
        assert not path.startswith("COS"), "wrote to a foreign group"
        self.audit()
        if self.writes_until_kill is not None:
            self.writes_until_kill -= 1
            if not self.writes_until_kill:
                self.writes_until_kill = None
                raise Killed

    def play(self, steps):
        for name, *arguments in steps:
            try:
                getattr(self, name)(*arguments)
            except Killed:
                self.node.restart()

    def finish(self):
        self.writes_until_kill = None
        if not self.node.hook:
            self.node.start()
        self.node.wait(30)

    def run(self, new):
        self.node.run(new)

    def end(self, uid):
        if uid in self.node.pods:
            self.node.end(uid)

    def fork(self, uid):
        if uid in self.node.pods:
            self.node.cgroups.members[uid].add(self.node.threads.spawn(self.node.tids(uid)[0]))

    def configure(self, text):
        self.config = yaml.safe_load(text) or {}
        self.node.configure(text)

    def restart(self):
        self.go_down()
        self.node.start()

    def go_down(self):
        if self.node.hook:
            self.node.stop()

    def kill_after(self, writes):
        self.writes_until_kill = writes

    def wait(self):
        self.node.wait()

    def _pick(self, index, also=()):
        choices = [*also, *filter(names.is_ours, self.node.groups())]
        return choices[index % len(choices)] if choices else None

    def scribble(self, index):
        if group := self._pick(index):
            lines = self.node.tree()[group].schemata
            wrong = {name: {min(line): 70 if name == "MB" else 0x1E} for name, line in lines.items()}
            self.node.kernel.write(f"{group}/schemata", schemata.render(wrong))

    def remove_group(self, index):
        if group := self._pick(index):
            self.node.kernel.rmdir(group)

    def remove_monitor(self, uid):
        for name, group in self.node.tree().items():
            if f"cachelet-{uid}" in group.monitors:
                self.node.kernel.rmdir(path_of(name, f"cachelet-{uid}"))

    def pull_thread(self, uid, index):
        if uid in self.node.pods:
            target = path_of(self._pick(index, also=[""]), file="tasks")
            self.node.kernel.write(target, f"{self.node.tids(uid)[-1]}\n")

    def plant_orphan(self, index):
        with suppress(OSError):
            self.node.kernel.mkdir(["cachelet-shared-99", "cachelet-pod-x", "mon_groups/cachelet-x"][index % 3])

    def toggle_foreign(self, index):
        name = f"COS{index}"
        if self.foreign.pop(name, None):
            self.node.kernel.rmdir(name)
            return
        with suppress(OSError):
            self.node.kernel.mkdir(name)
            tid = self.node.threads.spawn()
            self.node.kernel.write(f"{name}/tasks", f"{tid}\n")
            self.foreign[name] = (self.node.tree()[name].schemata, {tid})

    def assert_converged(self):
        node, tree, layout = self.node, self.node.tree(), self.node.layout
        ours = {name: group.schemata for name, group in tree.items() if names.is_ours(name)}
        assert ours == {name: group.schemata for name, group in layout.groups.items()}
        assert tree[""].schemata == {**self.untouched_default, **layout.default}
        assert layout.placements.keys() == node.pods.keys()
        monitors = set()
        for uid, placement in layout.placements.items():
            place = (placement.group, f"cachelet-{uid}" if placement.monitored else "")
            assert node.where(uid) == {place}
            assert node.report(uid).outcome == placement.outcome
            monitors |= {place} if placement.monitored else set()
        assert {(name, monitor) for name, group in tree.items() for monitor in group.monitors} == monitors
        assert {name: (tree[name].schemata, read_tasks(node.kernel, name)) for name in layout.foreign} == self.foreign

    def assert_stable(self):
        """Neither a sweep, nor a restart, nor planning from the tree alone finds anything to change."""
        node, layout = self.node, self.node.layout
        node.tap.operations.clear()
        node.sweep()
        # Without monitoring groups only the threads tell who is where, and the restart below reads those.
        known = None if all(placement.monitored for placement in layout.placements.values()) else layout
        workloads = all_workloads(layout.policy, node.pods.values())
        again = plan(Inputs(layout.policy, workloads, node.tree(), known, default_backup=node.backup.lines))
        ours = {name: group.schemata for name, group in node.tree().items() if name.startswith("cachelet-")}
        assert {name: group.schemata for name, group in again.groups.items()} == ours
        assert {**self.untouched_default, **again.default} == node.tree()[""].schemata
        assert {uid: p.group for uid, p in again.placements.items()} == {uid: node.group_of(uid) for uid in node.pods}
        node.restart()
        node.wait(5)
        assert node.tap.operations == []

    def assert_within_ceilings(self, uids=None, count_only=False):
        """Between two writes the shared pool may be moving, and then only the number of ways can be compared."""
        node, config, tree = self.node, self.config, self.node.tree()
        for uid in node.pods if uids is None else uids & node.pods.keys():
            for group, _ in node.where(uid):
                above = oracles.above_ceiling(config, self.hardware, node.pods[uid].namespace, tree, group, count_only)
                assert not above, f"{uid} is above its ceiling in {group!r} after {node.tap.operations[-5:]}"

    def assert_exclusive_ways_are_exclusive(self):
        """An empty group fills no way, and other tools' groups are not ours to move."""
        tree = self.node.tree()
        in_use = [
            name for name in tree if not name or (name.startswith("cachelet-") and read_tasks(self.node.kernel, name))
        ]
        assert not oracles.exclusive_overlaps(tree, in_use), f"after {self.node.tap.operations[-5:]}"
