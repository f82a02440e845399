"""A node in memory that things happen to, and the checks that must hold whatever did."""

from contextlib import suppress

from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.planner.ways import overlap
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import names, schemata
from cachelet.resctrl.tree import path_of, read_tasks
from tests.support.node import Killed, SimulatedNode


class World:
    def __init__(self, machine, config, folder=None):
        self.node = SimulatedNode(machine, config, folder, start=False)
        self.untouched_default = self.node.tree()[""].schemata
        self.foreign = {}
        self.fuse = None
        self.audit = lambda: None
        self.node.tap.after = self._after_write
        self.node.start()

    def _after_write(self, name, path, *_):
        assert not path.startswith("COS"), "wrote to a foreign group"
        self.audit()
        if self.fuse is not None:
            self.fuse -= 1
            if not self.fuse:
                self.fuse = None
                raise Killed

    def play(self, steps):
        for name, *arguments in steps:
            try:
                getattr(self, name)(*arguments)
            except Killed:
                self.node.restart()

    def finish(self):
        self.fuse = None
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
        self.node.configure(text)

    def restart(self):
        self.go_down()
        self.node.start()

    def go_down(self):
        if self.node.hook:
            self.node.stop()

    def kill_after(self, writes):
        self.fuse = writes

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
        assert ({n: g.schemata for n, g in again.groups.items()}, again.default) == (
            {n: g.schemata for n, g in layout.groups.items()},
            layout.default,
        )
        assert {uid: p.group for uid, p in again.placements.items()} == {
            u: p.group for u, p in layout.placements.items()
        }
        node.restart()
        node.wait(5)
        assert node.tap.operations == []

    def assert_within_ceilings(self):
        node, layout = self.node, self.node.layout
        for uid, each in node.pods.items():
            ceiling = layout.policy.resolve(each).ceiling
            if ceiling is None or ceiling.group not in layout.groups:  # a machine without control groups
                continue
            group, limits = (
                node.group_of(uid),
                ceiling.bound.by_exclusive_ways[
                    min(layout.max_exclusive_ways_used, len(ceiling.bound.by_exclusive_ways) - 1)
                ],
            )
            for name, line in node.tree()[group].schemata.items():
                for domain, value in line.items():
                    if name == "MB":
                        assert value <= limits[name][domain]
                    elif name.startswith("L3") and names.kind_of(group) is names.Kind.EXCLUSIVE:
                        assert value.bit_count() <= ceiling.bound.by_exclusive_ways[0][name][domain].bit_count()
                    else:
                        assert not value & ~limits[name][domain]

    def assert_exclusive_ways_are_exclusive(self):
        tree = self.node.tree()
        inhabited = [n for n in tree if not n or (names.is_ours(n) and read_tasks(self.node.kernel, n))]
        for name in inhabited:
            if names.kind_of(name) is names.Kind.EXCLUSIVE:
                others = [n for n in inhabited if n != name and overlap(tree[n].schemata, tree[name].schemata)]
                assert not others, f"{name} overlaps {others} after {self.node.tap.operations[-5:]}"
