"""A kill after each write of a domain's move, a change of mode, a guard's step and a throttle's end.

skx has 2 domains of 11 ways, and counts bandwidth in percent. amd has 4 domains of 16 ways, and counts in 1/8 GB/s.
A table gives each pod's `MASK/BANDWIDTH` on each domain. Its last entry also stands for the remaining domains.
"""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from cachelet.planner.layout import Cap
from cachelet.resctrl.tree import read_tasks
from cachelet.sim.profiles import load_profile
from tests.control.test_pinned import PinningNode
from tests.support import oracles
from tests.support.node import Killed, pod
from tests.support.throttles import throttle

# With this capacity, 10% is 16 on AMD.
CONFIG = """
bandwidthCapacity: 20GB/s
exclusive: {max: 4ways}
"""


def pairs(group):
    return list(zip(group.schemata["L3"].values(), group.schemata["MB"].values(), strict=True))


def table(node):
    tree, rows = node.tree(), {}
    for uid in node.pods:
        cells = [f"{mask:x}/{bandwidth}" for mask, bandwidth in pairs(tree[node.group_of(uid)])]
        while len(cells) > 1 and cells[-1] == cells[-2]:
            cells.pop()
        rows[uid] = " ".join(cells)
    return rows


def amounts(node):
    """The most that any thread of each pod has."""
    tree, most = node.tree(), {}
    for uid in node.pods:
        for group, _ in node.where(uid):
            for domain, (mask, bandwidth) in enumerate(pairs(tree[group])):
                for unit, amount in (("ways", mask.bit_count()), ("bandwidth", bandwidth)):
                    most[uid, domain, unit] = max(amount, most.get((uid, domain, unit), 0))
    return most


def assert_exclusive_ways_are_exclusive(node):
    """A pinned pod's group has the shared pool on its other domains, and only the pool has the highest way."""
    highest_way = int(node.kernel.read("info/L3/cbm_mask"), 16).bit_length() - 1
    in_use = {name: group for name, group in node.tree().items() if not name or read_tasks(node.kernel, name)}
    for name in filter(oracles.is_exclusive, in_use):
        ways = oracles.l3_ways(in_use[name])
        own = {(domain, way) for domain, way in ways if (domain, highest_way) not in ways}
        assert not [other for other in in_use if other != name and own & oracles.l3_ways(in_use[other])], name


def restart(node):
    """The next agent first plans from the tree alone, and then hears of the pods one by one, the youngest first."""
    node.restart(complete=False, report=False)
    for uid in reversed(node.pods):
        node.send({uid: node.pods[uid]})
    node.complete = True
    node.send({})


def kill_after_each_write(prepare, change, before, after, audit=lambda node: None):
    """Yields the node that each next agent has converged, and first one whose agent was not killed.

    No write may give a pod more than it has both before and after the change.
    """
    most = None
    for writes in itertools.count(0):
        with tempfile.TemporaryDirectory() as folder:
            node = prepare(Path(folder))
            assert table(node) == before
            first, seen = amounts(node), []

            def after_write(*_, node=node, seen=seen, writes=writes):
                assert_exclusive_ways_are_exclusive(node)
                audit(node)
                seen.append(amounts(node))
                if len(seen) == writes:
                    raise Killed

            node.tap.operations.clear()
            node.tap.after = after_write
            try:
                try:
                    change(node)
                    node.wait(1.1)
                    if writes:
                        assert writes > 2
                        return
                except Killed:
                    restart(node)
                node.wait(5)
                assert table(node) == after
                most = most or {key: max(amount, first[key]) for key, amount in amounts(node).items()}
                for each in seen:
                    assert not {key: amount for key, amount in each.items() if amount > most[key]}
                assert node.counters["errors"] == 0
            except AssertionError as error:
                error.add_note(f"with a kill after write {writes} of {node.tap.operations}")
                raise
            node.tap.after = lambda *_: None
            yield node


MOVES = {
    "skx": (
        {"moves": "3/100 7ff/100", "stays": "c/100 7ff/100", "small": "70/30 7/30", "plain": "7f0/100 7ff/100"},
        {"moves": "7fc/100 3/100", "stays": "3/100 7fc/100", "small": "1c/30", "plain": "7fc/100"},
    ),
    "amd": (
        {
            "moves": "3/2048 ffff/2048",
            "stays": "c/2048 ffff/2048",
            "small": "70/48 7/48",
            "plain": "fff0/2048 ffff/2048",
        },
        {
            "moves": "fffc/2048 3/2048 ffff/2048",
            "stays": "3/2048 fffc/2048 ffff/2048",
            "small": "1c/48 1c/48 7/48",
            "plain": "fffc/2048 fffc/2048 ffff/2048",
        },
    ),
}


@pytest.mark.parametrize("machine", MOVES)
@pytest.mark.parametrize(("lower", "upper"), [("moves", "stays"), ("stays", "moves")])
def test_a_pinned_pod_moves_to_another_domain(machine, lower, upper):
    first, second = (str(min(cpus)) for _, cpus in load_profile(machine).l3.cpus[:2])

    def prepare(folder):
        node = PinningNode(folder, CONFIG, machine, folder)
        node.run_pinned(lower, 2, first)
        node.run_pinned(upper, 2, first)
        node.run(pod("small", cache="3ways", bandwidth="30%"), pod("plain"))
        return node

    def both_have_their_ways(node):
        assert len(node.alone_in("moves")) >= 2
        assert [domain for domain, _ in node.alone_in("stays")].count(0) >= 2

    before, after = MOVES[machine]
    before = before | {lower: before["moves"], upper: before["stays"]}
    for node in kill_after_each_write(prepare, lambda n: n.pin("moves", second), before, after, both_have_their_ways):
        assert node.outcome("moves") == node.outcome("stays") == "Applied"


ENFORCE = f"""{CONFIG}
default: {{bandwidth: 50%}}
classes: {{batch: {{cache: 2ways, bandwidth: 20%}}}}
namespaces: [{{match: [ci], ceiling: {{cache: 4ways, bandwidth: 40%}}}}]
"""
OBSERVE = f"{ENFORCE}mode: Observe\n"
ENFORCED = {
    "skx": {"db": "3/60", "job": "c/20", "web": "1c/30", "build": "3c/40", "plain": "7fc/50"},
    "amd": {"db": "3/96", "job": "c/32", "web": "1c/48", "build": "3c/64", "plain": "fffc/80"},
}
OPERATORS_DEFAULT = {"skx": "7ff/90", "amd": "ffff/90"}


@pytest.mark.parametrize("machine", ENFORCED)
@pytest.mark.parametrize(("old", "new"), [(ENFORCE, OBSERVE), (OBSERVE, ENFORCE)], ids=["lift", "restore"])
def test_the_mode_changes(machine, old, new):
    """Observe lifts our limits, but not the one that the operator had put on the default group."""

    def prepare(folder):
        node = PinningNode(folder, "", machine, folder)
        node.stop()
        node.kernel.write("schemata", "MB:" + ";".join(f"{d}=90" for d in node.tree()[""].schemata["MB"]) + "\n")
        node.configure(old)
        node.start()
        node.run(pod("db", cache="2ways", exclusive="true", bandwidth="60%"), pod("job", class_="batch"))
        node.run(pod("web", cache="3ways", bandwidth="30%"), pod("build", "ci"), pod("plain"))
        return node

    tables = {ENFORCE: ENFORCED[machine], OBSERVE: dict.fromkeys(ENFORCED[machine], OPERATORS_DEFAULT[machine])}
    for node in kill_after_each_write(prepare, lambda node: node.configure(new), tables[old], tables[new]):
        assert node.outcome("job") == node.outcome("build") == ("Applied" if new == ENFORCE else "Observed")
        assert len(node.groups()) == (4 if new == ENFORCE else 0)


GUARDED = f"""{CONFIG}
classes: {{batch: {{cache: 4ways}}}}
guard: {{capacity: 100GB/s, throttle: [{{class: batch}}]}}
"""


@pytest.mark.parametrize(("machine", "full", "own", "low"), [("skx", 100, 80, 10), ("amd", 2048, 128, 16)])
@pytest.mark.parametrize(("old", "new"), [(None, 40), (60, 20), (20, 60), (40, None)])
def test_the_guard_takes_a_step(machine, full, own, low, old, new):
    """The step is on domain 0, and the cap on the others stays at 30. The next agent reads both from the tree."""

    def cap(node, value):
        others = dict.fromkeys(list(node.tree()[""].schemata["MB"])[1:], 30)
        node.hook.manager.set_caps((Cap("batch", others | ({0: value} if value else {})),))

    def prepare(folder):
        node = PinningNode(folder, GUARDED, machine, folder)
        node.run(pod("db", cache="2ways", exclusive="true"), pod("small", class_="batch", cache="1ways"))
        node.run(pod("job", class_="batch"), pod("own", class_="batch", bandwidth="80%"))
        node.run(pod("low", class_="batch", bandwidth="10%"))
        cap(node, old)
        return node

    def under(value):
        capped = {"small": f"4/{value or full} 4/30", "job": f"3c/{value or full} 3c/30"}
        return released | capped | {"own": f"3c/{value or own} 3c/30"}

    released = {"db": f"3/{full}", "low": f"3c/{low}", "small": f"4/{full}", "job": f"3c/{full}", "own": f"3c/{own}"}
    for node in kill_after_each_write(prepare, lambda node: cap(node, new), under(old), under(new)):
        node.hook.manager.set_caps(())
        assert table(node) == released


THROTTLED = {
    "skx": {"db": "1/20", "stays": "7fe/40", "ends": "2/20", "high": "7fe/60", "low": "7fe/50"},
    "amd": {"db": "1/32", "stays": "fffe/64", "ends": "2/32", "high": "fffe/96", "low": "fffe/80"},
}
# On Intel it waits in the nearest tighter group. On AMD it would draw on that group's limit, so it has the default.
WITHOUT_A_SLOT = {"skx": "7fe/40", "amd": "fffe/2048"}
ENDED = {
    "skx": {"db": "3/100", "stays": "7fc/40", "ends": "1c/70", "high": "7fc/60", "low": "7fc/50"},
    "amd": {"db": "3/2048", "stays": "fffc/64", "ends": "1c/112", "high": "fffc/96", "low": "fffc/80"},
}


@pytest.mark.parametrize("machine", THROTTLED)
@pytest.mark.parametrize("full", [True, False], ids=["full", "with-room"])
def test_a_throttle_ends_while_another_stays(machine, full):
    """On the full node, the throttle's own group has taken the slot of the pod `low`."""
    profile = load_profile(machine)
    profile = replace(profile, mb=replace(profile.mb, closids=6)) if full else profile
    ending, staying = (throttle("ending", cache="1ways", bandwidth="20%"),), (throttle("staying", bandwidth="40%"),)

    def bind(node, **throttles):
        node.throttles = throttles
        node.send({})

    def prepare(folder):
        node = PinningNode(folder, CONFIG + "classes: {web: {cache: 3ways, bandwidth: 70%}}", profile, folder)
        node.run(pod("db", cache="2ways", exclusive="true", priority=2), pod("stays"), pod("ends", class_="web"))
        bind(node, stays=staying)
        node.run(pod("high", bandwidth="60%", priority=1), pod("low", bandwidth="50%"))
        bind(node, stays=staying, ends=ending, db=ending)
        assert ("cachelet-throttle-ending" in node.groups()) == full
        return node

    def db_has_a_way(node):
        assert node.domains_of("db") == node.tree()[""].schemata["L3"].keys()

    before = THROTTLED[machine] | ({"low": WITHOUT_A_SLOT[machine]} if full else {})
    for node in kill_after_each_write(prepare, lambda n: bind(n, stays=staying), before, ENDED[machine], db_has_a_way):
        assert [node.outcome(uid) for uid in ("db", "low", "stays")] == ["Applied", "Applied", "Applied Throttled"]
        assert len(node.groups()) == 5
