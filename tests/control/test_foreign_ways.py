"""The agent beside another tool's exclusive groups. The simulator refuses any mask that overlaps them."""

import errno
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachelet.planner.reservation import Reservation
from cachelet.sim.profiles import load_profile
from tests.support import oracles
from tests.support.node import SimulatedNode, pod
from tests.support.other_tool import take_ways
from tests.support.planning import exclusive
from tests.support.soak import scaled
from tests.support.workloads import UIDS, pods

EXCLUSIVE = "exclusive: {max: 4ways}"


def beside(profile="skx", config="", folder=None, **held):
    node = SimulatedNode(profile, config, folder, start=False)
    take_ways(node.kernel, **held)
    node.start()
    return node


def assert_a_restart_writes_nothing(node):
    assert node.counters["errors"] == 0
    node.tap.operations.clear()
    node.restart()
    node.wait(5)
    assert node.tap.operations == []


@pytest.mark.parametrize(
    ("profile", "held", "cache", "gets", "outcome"),
    [
        ("skx", 0x7, "25%", "38", "Applied"),
        ("skx", 0x18, "25%", "7", "Applied"),
        ("skx", 0x18, "4ways", "1e0", "Applied"),
        ("skx", 0x1C0, "25%", "7", "Applied"),
        ("skx", 0x7, "8ways", "7f8", "Applied"),
        ("skx", 0x7, "9ways", "7f8", "Degraded ForeignWays"),
        ("skx", 0x18, "7ways", "7e0", "Degraded ForeignWays"),
        ("amd", 0xC, "4ways", "33", "Applied"),
        ("amd", 0xF000, "100%", "fff", "Degraded ForeignWays"),
        ("skx", 0x7, "0-50%", "38", "Degraded ForeignWays"),
        ("skx", 0x7, "50-100%", "7c0", "Applied"),
        ("skx", 0x1, "0-100%", "7fe", "Applied Scaled"),
        ("skx", 0x7F, "10-15%", "80", "Degraded ForeignWays"),
        ("skx", 0x18, "0x3", "3", "Applied"),
        ("skx", 0x18, "0xfc", "e0", "Degraded ForeignWays"),
        ("skx", 0x7, "0x3", "8", "Degraded ForeignWays"),
        ("skx", 0x7, "0-30%", "8", "Degraded ForeignWays"),
        ("skx", 0x7, "0-25%", "8", "Degraded ForeignWays"),
        ("skx", 0x1C0, "60-80%", "20", "Degraded ForeignWays"),
    ],
)
def test_a_request_keeps_its_meaning_or_is_told_why_not(profile, held, cache, gets, outcome):
    node = beside(profile, L3=held)
    node.run(pod("a", cache=cache))
    assert (node.gets("a").split()[0], node.outcome("a")) == (f"L3={gets}", outcome)
    assert outcome == "Applied" or "another tool holds in rt" in node.message("a")
    assert_a_restart_writes_nothing(node)


@pytest.mark.parametrize(
    ("held", "cache", "gets"),
    [(0x180, "0-30%", "f"), (0x180, "30-60%", "70"), (0x7, "30-100%", "7f0"), (0x18, "2ways", "3")],
)
def test_a_mask_that_has_none_of_them_is_never_rewritten(held, cache, gets):
    """Release 21cb34e gives these masks beside such a group too, so an upgrade must leave them."""
    node = SimulatedNode(config=f"classes: {{gold: {{cache: {cache}}}}}")
    node.run(pod("a", cache=cache, bandwidth="30%"), pod("b", **{"class": "gold"}))
    take_ways(node.kernel, L3=held)
    node.tap.operations.clear()
    node.wait()
    assert (node.tap.operations, node.gets("a"), node.gets("b")) == ([], f"L3={gets} MB=30", f"L3={gets} MB=100")
    assert_a_restart_writes_nothing(node)


@pytest.mark.parametrize("ceiling", ["bandwidth: 50%", "cache: 50%"])
@pytest.mark.parametrize(
    ("cache", "gets", "outcome"), [("2ways", "60", "Applied"), ("0x3", "60", "Degraded ForeignWays")]
)
def test_a_mask_that_they_part_from_its_ceiling_does_not_get_all_of_that(ceiling, cache, gets, outcome):
    node = beside(config=f"namespaces: [{{match: ['*'], ceiling: {{{ceiling}}}}}]", L3=0x18)
    node.run(pod("a", cache=cache))
    assert (node.gets("a").split()[0], node.outcome("a")) == (f"L3={gets}", outcome)


def test_a_size_that_outgrows_a_default_below_them_counts_from_the_lowest_way():
    node = beside(config="{sizes: WithinClass, default: {cache: 2ways}}", L3=0x18)
    node.run(pod("a", cache="3ways"), pod("b", cache="4ways"))
    assert [node.gets("a"), node.gets("b")] == ["L3=7 MB=100", "L3=1e0 MB=100"]


def test_a_pod_that_asks_only_for_bandwidth_has_the_free_ways():
    node = beside(L3=0x7)
    node.run(pod("a", bandwidth="30%"))
    assert (node.gets("a"), node.outcome("a")) == ("L3=7f8 MB=30", "Applied")


def test_each_domain_has_its_own_free_ways():
    node = beside(L3={0: 0x1, 1: 0x180})
    node.run(pod("a", cache="3ways"))
    assert node.gets("a") == "L3:0=e;1=7 MB=100"


def test_ways_that_are_held_for_code_are_avoided_for_data_too():
    node = beside("spr:cdp", L3CODE=0x3, L3DATA=0xC, L2=0x1)
    node.run(pod("a", cache="2ways"))
    assert (node.gets("a"), node.outcome("a")) == ("L2=fffe L3CODE=30 L3DATA=30 MB=100", "Applied")


def test_exclusive_ways_and_reservations_begin_above_them(tmp_path):
    node = beside(config=EXCLUSIVE, folder=tmp_path, L3=0x7)
    node.run(exclusive("db", 2), pod("web", cache="2ways"))
    node.reserve(Reservation("r", 1))
    masks = [node.values(name) for name in ("cachelet-exclusive-db", "cachelet-reserved-r", node.group_of("web"), "")]
    assert masks == ["L3=18 MB=100", "L3=20 MB=100", "L3=c0 MB=100", "L3=7c0 MB=100"]
    assert_a_restart_writes_nothing(node)
    node.stop()
    (tmp_path / "cachelet.default-group.json").unlink()
    node.start()
    node.reserve()
    node.end("db")
    assert node.values("") == "L3=7f8 MB=100"


def test_exclusive_ways_stay_below_those_of_devices_on_the_domain_with_fewest():
    node = beside(config=EXCLUSIVE, L3={0: 0x1, 1: 0x7F})
    node.run(exclusive("db", 3))
    assert (node.outcome("db"), node.layout.free_ways) == ("Degraded NoFreeWays", 2)
    assert "on L3 domain 1, where another tool holds ways" in node.message("db")


def test_they_come_and_go_under_a_running_agent():
    node = SimulatedNode(config=EXCLUSIVE)
    node.run(exclusive("db", 2), pod("web", cache="7ways"))
    take_ways(node.kernel, L3=0x7)
    node.wait()
    assert [node.gets("db"), node.gets("web")] == ["L3=18 MB=100", "L3=7e0 MB=100"]
    assert (node.outcome("db"), node.outcome("web")) == ("Applied", "Degraded PoolTooSmall")
    node.kernel.rmdir("rt")
    node.wait()
    assert [node.gets("db"), node.gets("web"), node.outcome("web")] == ["L3=3 MB=100", "L3=1fc MB=100", "Applied"]
    assert node.counters["errors"] == 0


def test_a_change_of_the_mode_alone_is_noticed():
    node = beside(L3=0x7)
    node.run(pod("a", cache="25%"))
    node.kernel.write("rt/mode", "shareable\n")
    node.wait()
    assert node.gets("a") == "L3=7 MB=100"


def test_a_group_that_is_kept_after_a_rejected_edit_avoids_them():
    node = SimulatedNode()
    node.run(pod("a", cache="5ways"), pod("a", cache="lots"))
    take_ways(node.kernel, L3=0x7)
    node.wait()
    assert (node.gets("a"), node.counters["errors"]) == ("L3=18 MB=100", 0)


def test_the_default_group_is_not_restored_over_them():
    node = SimulatedNode(config="default: {cache: 4ways}")
    node.kernel.mkdir("rt")
    node.kernel.write("rt/schemata", "L3:0=180;1=180\n")
    node.kernel.write("rt/mode", "exclusive\n")
    node.wait()
    node.configure("")
    assert (node.values(""), node.counters["errors"]) == ("L3=7f MB=100", 0)


def test_a_default_group_whose_mode_is_exclusive_is_left_alone():
    node = SimulatedNode(config=EXCLUSIVE, start=False)
    node.kernel.write("schemata", "L3:0=f;1=f\n")
    node.kernel.write("mode", "exclusive\n")
    node.start()
    node.run(exclusive("db", 2), pod("a", bandwidth="30%"))
    assert [node.values(""), node.gets("db"), node.gets("a")] == ["L3=f MB=100", "L3=30 MB=100", "L3=7c0 MB=30"]
    assert_a_restart_writes_nothing(node)


def test_no_group_is_tried_where_the_kernel_can_make_none():
    skx = load_profile("skx")
    node = beside(replace(skx, l3=replace(skx.l3, min_cbm_bits=2)), L3=0x6)
    node.run(pod("a", cache="25%"))
    assert (node.outcome("a"), node.layout.free_slots, node.counters["errors"]) == ("Degraded NoFreeSlot", 0, 0)
    assert "too few at the low end of L3 domain 0" in node.message("a")


def test_observe_would_avoid_them():
    node = beside(config="mode: Observe", L3=0x7)
    node.run(pod("a", cache="25%"))
    assert node.layout.would.group_of("a").schemata["L3"] == {0: 0x38, 1: 0x38}


def test_a_group_that_cannot_be_written_gives_its_slot_back_and_is_retried_with_back_off():
    node = SimulatedNode()
    node.tap.fail(errno.EINVAL, lambda verb, path, *_: path.endswith("/schemata"))
    node.run(pod("a", cache="25%"))
    node.wait(30)
    assert (node.groups(), node.outcome("a")) == ([], "Degraded KernelError")
    assert node.tap.operations.count(("mkdir", "cachelet-shared-1")) < 10
    node.tap.heal()
    node.wait(70)
    assert (node.gets("a"), node.outcome("a")) == ("L3=7 MB=100", "Applied")


def test_a_default_group_that_is_narrowed_while_ways_are_exclusive_stays_so(tmp_path):
    node = SimulatedNode(config=EXCLUSIVE, folder=tmp_path)
    node.run(exclusive("db", 2))
    node.kernel.write("schemata", "L3:0=f0;1=f0\n")
    node.wait()
    node.run(pod("a", bandwidth="30%"))
    assert [node.values(""), node.gets("a")] == ["L3=f0 MB=100", "L3=f0 MB=30"]
    assert_a_restart_writes_nothing(node)
    node.end("db")
    node.sweep()
    assert [node.values(""), node.gets("a")] == ["L3=f0 MB=100", "L3=f0 MB=30"]


REGIONS = st.tuples(st.just("take"), st.integers(0, 6), st.integers(1, 2))
EVENTS = st.one_of(
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("end"), UIDS),
    st.tuples(st.just("restart")),
    st.tuples(st.just("release")),
    REGIONS,
)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["skx", "skx:cdp", "amd"])
@settings(max_examples=scaled(6, 400))
@given(st.lists(EVENTS, min_size=8, max_size=16))
def test_no_write_is_refused_and_the_node_settles_whenever_they_come_and_go(machine, events):
    node = SimulatedNode(machine, "{exclusive: {max: 4ways}, classes: {batch: {cache: 0-30%}}}")
    for name, *arguments in events:
        tree = node.tree()
        if name == "take" and "rt" not in tree and len(tree) <= node.layout.policy.hardware.slots:
            mask = ((1 << arguments[1]) - 1) << arguments[0]
            if all(
                value & ~mask for name, line in tree[""].schemata.items() if name != "MB" for value in line.values()
            ):
                take_ways(node.kernel, **{line: mask for line in tree[""].schemata if line.startswith("L3")})
        elif name == "release" and "rt" in tree:
            node.kernel.rmdir("rt")
        elif name in ("run", "restart") or (name == "end" and arguments[0] in node.pods):
            getattr(node, name)(*arguments)
        node.wait(1)
        assert node.counters["errors"] == 0
        assert not oracles.exclusive_overlaps(node.tree(), node.tree())
        assert all(node.group_of(uid) == node.layout.placements[uid].group for uid in node.pods)
    assert_a_restart_writes_nothing(node)
