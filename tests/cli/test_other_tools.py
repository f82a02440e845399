"""A node with other tools' groups is captured, and every reader of it comes to the agent's result."""

import time
from dataclasses import replace

import pytest

from cachelet.errors import InputError
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import read_tasks, read_tree
from cachelet.scheduler.records import read_agent_record
from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profile_file import parse_profile, render_profile
from cachelet.sim.profiles import load_profile
from cachelet.tools.doctor import other_tools
from cachelet.tools.plan.node import plan_node
from cachelet.tools.verify.limits import wide_masks
from tests.scheduler.offline import OfflineScheduler, manifest
from tests.support.node import SimulatedNode, pod
from tests.support.other_tool import lock_ways, take_ways
from tests.support.planning import exclusive
from tests.support.resctrlnode import published_status


@pytest.fixture
def node():
    """Ways 7 and 8 are exclusive, and way 0 of domain 1 is pseudo-locked."""
    node = SimulatedNode(replace(load_profile("skx"), pseudo_locking=True), "exclusive: {max: 4ways}")
    take_ways(node.kernel, L3=0x180)
    lock_ways(node.kernel, domain=1, mask=0x1)
    node.wait()
    return node


def replayed(fs):
    return SimulatedResctrl(parse_profile(render_profile(capture(fs, "node")[0]), "node"))


def test_a_pseudo_locked_group_holds_neither_a_slot_nor_tasks(node):
    node.run(*(pod(f"p{ways}", cache=f"{ways}ways") for ways in range(1, 7)))
    assert {node.outcome(uid) for uid in node.pods} == {"Applied"}
    assert read_tasks(node.kernel, "locked") == set()


def test_plan_agrees_with_the_daemon_on_the_node_and_on_its_capture(node):
    pods = [exclusive("db", 2), pod("web", cache="25%"), pod("job", bandwidth="30%"), pod("big", cache="8ways")]
    node.run(*pods)
    assert (node.gets("db"), node.outcome("big")) == ("L3:0=3;1=6 MB=100", "Degraded ForeignWays")
    for fs in node.kernel, replayed(node.kernel):
        planned = plan_node(fs, node.config, pods, "", ()).pods.values()
        assert [(each.granted, each.message) for each in planned] == [
            (node.gets(p.uid), node.message(p.uid)) for p in pods
        ]


@pytest.mark.parametrize(
    ("asked", "refusal"),
    [
        ({"cache": "6ways"}, ""),
        ({"cache": "7ways"}, "too few ways, as another tool holds some"),
        ({"cache": "2ways", "exclusive": "true"}, ""),
    ],
)
def test_the_scheduler_learns_of_them_from_the_resctrlnode(node, asked, refusal):
    scheduler = OfflineScheduler()
    scheduler.add_node("n")
    published = {"metadata": {"name": "n"}, "status": published_status(node.layout, node.tree(), time.time())}
    scheduler.cluster.set_agent("n", read_agent_record(published), time.time())
    assert scheduler.filter(manifest("web", **asked)) == {"n": refusal}


def test_doctor_names_each_group_and_its_ways(node):
    findings = other_tools.foreign_ways(discover(node.kernel), node.tree())
    assert [finding.message for finding in findings] == [
        "the group locked is pseudo-locked, and holds L3:1=1",
        "the group rt is exclusive, and holds L3:0=180;1=180",
    ]


def test_a_narrowed_default_group_is_captured_and_named():
    fs = SimulatedResctrl(load_profile("skx"))
    assert not list(other_tools.narrowed_default(Policy(Config(), discover(fs)), read_tree(fs)))
    fs.write("schemata", "L3:0=f;1=f\n")
    (finding,) = other_tools.narrowed_default(Policy(Config(), discover(fs)), read_tree(replayed(fs)))
    assert "narrowed to L3=f," in finding.message


def test_verify_uses_the_longest_run_of_free_ways():
    fs = SimulatedResctrl(load_profile("skx"))
    take_ways(fs, L3=0x2)
    fs.mkdir("cachelet.verify")
    assert wide_masks(discover(fs), read_tree(fs)) == {"L3": {0: 0x7FC, 1: 0x7FC}}


@pytest.mark.parametrize(
    ("groups", "problem"),
    [
        ("[{name: rt, mode: exclusive, schemata: ['L3:0=7']}]", "refuse the profile's group 'rt': 'Schemata overlaps'"),
        ("[{name: rt, mode: pseudo-locked}]", "Pseudo-locking not supported"),
        ("[{name: rt}, {name: rt}]", "File exists"),
        ("[{name: a/b}]", "neither a folder's name"),
        ("[{name: rt, mode: mine}]", "mode"),
    ],
)
def test_a_profile_whose_groups_cannot_exist_is_refused(groups, problem):
    with pytest.raises(InputError, match=problem):
        SimulatedResctrl(parse_profile(f"{render_profile(load_profile('skx'))}groups: {groups}\n", "node"))
