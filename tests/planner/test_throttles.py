"""A throttle only tightens, finds room on a full node, and says what it took."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.node import pod
from tests.support.planning import PlannedNode, exclusive
from tests.support.throttles import throttle

CLASSES = "classes: {gold: {cache: 30-100%}, batch: {cache: 0-30%, bandwidth: 30%}}\nexclusive: {max: 50%}\n"
SLOW = throttle(bandwidth="20%")
OWN_GROUP = "cachelet-throttle-incident"


def bind(node, *uids, to=(SLOW,)):
    node.replan(throttles=dict.fromkeys(uids, to))
    return node


def full(*pods, profile="skx", config=""):
    """A node whose slots are all taken by its classes and these pods."""
    slots = len(PlannedNode(profile, config).run(*pods).groups())
    return PlannedNode(profile, config, slots=slots).run(*pods)


@pytest.mark.parametrize(
    ("running", "ceiling", "gets"),
    [
        (pod("p"), {"bandwidth": "20%"}, "L3=7ff MB=20"),
        (pod("p", bandwidth="10%"), {"bandwidth": "20%"}, "L3=7ff MB=10"),
        (pod("p", cache="25%", bandwidth="90%"), {"bandwidth": "20%"}, "L3=7 MB=20"),
        (pod("p", class_="gold"), {"cache": "2ways"}, "L3=30 MB=100"),
        (pod("p", class_="gold"), {"cache": "0x3c"}, "L3=30 MB=100"),
        (pod("p", class_="gold"), {"cache": "0x7"}, "L3=70 MB=100"),
        (pod("p", class_="batch"), {"cache": "50%"}, "L3=f MB=30"),
        (exclusive("p", 4), {"cache": "2ways", "bandwidth": "50%"}, "L3=3 MB=50"),
    ],
)
def test_a_throttle_takes_from_what_the_pod_has_and_its_end_gives_that_back(running, ceiling, gets):
    node = PlannedNode(config=CLASSES).run(running)
    before = node.gets("p"), node.outcome("p")
    assert (bind(node, "p", to=(throttle(**ceiling),)).gets("p"), node.outcome("p")) == (gets, "Applied Throttled")
    assert (bind(node).gets("p"), node.outcome("p")) == before


def test_the_others_of_its_group_are_left_alone():
    node = PlannedNode().run(pod("p", cache="25%"), pod("twin", cache="25%"))
    group = node.group_of("twin")
    assert (bind(node, "p").gets("twin"), node.group_of("twin")) == ("L3=7 MB=100", group)


def test_of_several_throttles_the_tightest_value_of_each_holds():
    both = (throttle("new", bandwidth="50%", cache="3ways"), SLOW)
    assert bind(PlannedNode().run(pod("p")), "p", to=both).gets("p") == "L3=7 MB=20"


def test_it_binds_containers_with_keys_of_their_own():
    node = bind(PlannedNode().run(pod("p", **{"bandwidth.app": "100%", "cache.app": "25%"})), "p")
    assert (node.gets("p"), node.gets("p@app")) == ("L3=7ff MB=20", "L3=7 MB=20")


def test_on_amd_containers_divide_the_limit_and_pods_that_shared_one_still_do():
    node = PlannedNode("amd").run(pod("p", **{"cache.app": "25%"}), pod("a"), pod("b"))
    bind(node, "p", "a", "b", to=(throttle(bandwidth="4GB/s"),))
    assert [node.gets(key) for key in ("p", "p@app", "a")] == ["L3=ffff MB=16", "L3=f MB=16", "L3=ffff MB=32"]
    assert node.group_of("a") == node.group_of("b")


def test_on_amd_it_does_not_draw_on_the_equal_limit_of_a_class():
    node = PlannedNode("amd", "classes: {batch: {bandwidth: 4GB/s}}").run(pod("innocent", class_="batch"), pod("p"))
    assert bind(node, "p", to=(throttle(bandwidth="4GB/s"),)).group_of("p") != node.group_of("innocent")


@pytest.mark.parametrize("ceiling", [{"bandwidth": "20%"}, {"cache": "1way"}])
def test_on_amd_a_pod_that_it_takes_out_of_a_shared_limit_is_told_that_the_total_can_rise(ceiling):
    for profile, is_told in (("amd", True), ("skx", False)):
        node = PlannedNode(profile, CLASSES).run(pod("innocent", class_="batch"), pod("p", class_="batch"))
        assert ("together they may now use more" in bind(node, "p", to=(throttle(**ceiling),)).message("p")) == is_told


@pytest.mark.parametrize("edit_comes_first", [True, False])
def test_an_invalid_edit_neither_escapes_a_throttle_nor_outlasts_it(edit_comes_first):
    node, invalid = PlannedNode().run(pod("p", cache="25%"), pod("twin", cache="25%")), pod("p", cache="plenty")
    bind(node.run(invalid) if edit_comes_first else node, "p").run(invalid)
    assert (node.gets("p"), node.layout.placements["p"].applied) == ("L3=7 MB=20", True)
    bind(node).replan()
    assert (node.gets("p"), node.outcome("p")) == ("L3=7 MB=100", "Rejected EditRejected")
    assert node.layout.placements["p"].applied


def test_a_reload_meanwhile_keeps_the_last_valid_request_unless_it_forbids_that():
    node = bind(PlannedNode().run(pod("p", cache="0x3c")), "p").run(pod("p", cache="plenty"))
    node.configure("classes: {unrelated: {cache: 50%}}")
    assert node.gets("p") == "L3=3c MB=20"
    node.configure("namespaces: [{match: [default], ceiling: {cache: 2ways}}]")
    assert node.gets("p") == "L3=3 MB=20"


def test_it_keeps_the_limits_that_another_tool_put_on_the_default_group():
    node = PlannedNode().run(pod("p"))
    node.replan(default_backup={**node.unrestricted, "L3": {0: 0x700, 1: 0x700}})
    assert bind(node, "p").gets("p") == "L3=700 MB=20"


def test_a_node_that_cannot_enforce_it_says_so_and_does_not_degrade_the_pod():
    node = bind(PlannedNode("hsw").run(pod("p"), pod("q", cache="25%")), "p", "q")
    assert (node.outcome("p"), node.outcome("q")) == ("Unmanaged NotThrottled", "Applied NotThrottled")
    assert "has no memory bandwidth allocation" in node.message("p")


def test_on_a_full_node_the_pod_gets_the_nearest_tighter_group_and_nobody_loses_one():
    node = bind(full(pod("a", bandwidth="10%"), pod("b", bandwidth="30%"), pod("c", bandwidth="50%"), pod("p")))
    bind(node, "p", to=(throttle(bandwidth="40%"),))
    assert (node.group_of("p"), node.outcome("p")) == (node.group_of("b"), "Applied Throttled")
    assert "it has the group cachelet-shared-2, as the node has no room" in node.message("p")
    assert {node.outcome(uid) for uid in "abc"} == {"Applied"}


def test_without_a_tighter_group_it_takes_the_slot_of_the_least_important_pod_which_is_told():
    node = bind(full(pod("low", bandwidth="50%"), pod("high", bandwidth="60%", priority=1), pod("p")), "p")
    assert (node.group_of("p"), node.gets("p"), node.outcome("p")) == (OWN_GROUP, "L3=7ff MB=20", "Applied Throttled")
    assert (node.outcome("low"), node.outcome("high")) == ("Degraded NoFreeSlot", "Applied")
    assert "CacheThrottle" in node.message("low")
    layout = node.layout
    node.replan()
    assert node.layout.groups == layout.groups
    node.restart()
    assert (node.group_of("p"), node.outcome("high")) == (OWN_GROUP, "Applied")
    assert (bind(node).outcome("low"), node.gets("low")) == ("Applied", "L3=7ff MB=50")


def test_many_different_requests_take_one_slot_between_them():
    node = full(*(pod(f"innocent{n}", bandwidth=f"{n}0%") for n in range(5, 9)))
    noisy = {f"p{n}": pod(f"p{n}", cache=f"{n}ways") for n in range(2, 6)}
    bind(node.run(*noisy.values()), *noisy)
    assert {node.gets(uid) for uid in noisy} == {"L3=3 MB=20"}
    assert sum(node.outcome(f"innocent{n}") != "Applied" for n in range(5, 9)) == 1


def test_a_pod_that_waits_with_a_tight_annotation_is_bound_too():
    node = bind(full(pod("a", cache="25%")).run(pod("p", bandwidth="10%")), "p")
    assert (node.gets("p"), node.outcome("p")) == ("L3=7ff MB=10", "Applied Throttled")


def test_a_pod_that_lacked_a_slot_before_stays_degraded_in_a_tighter_group():
    node = bind(full(pod("a", bandwidth="10%")).run(pod("p", bandwidth="50%")), "p")
    assert (node.gets("p"), node.outcome("p")) == ("L3=7ff MB=10", "Degraded NoFreeSlot")


def test_a_pod_that_waits_for_exclusive_ways_is_bound_meanwhile():
    node = bind(PlannedNode(config=CLASSES).run(exclusive("a", 6), exclusive("p", 2)), "p")
    assert (node.gets("p"), node.outcome("p")) == ("L3=7c0 MB=20", "Degraded NoFreeWays")


def test_where_classes_have_every_slot_one_without_pods_gives_way():
    config = "classes: {idle: {cache: 50%}, busy: {cache: 80%}}"
    node = bind(full(pod("innocent", class_="busy"), pod("p"), config=config), "p")
    assert (node.groups(), node.outcome("innocent")) == (["cachelet-class-busy", OWN_GROUP], "Applied")
    assert "cachelet-class-idle is not made" in node.layout.problems[0]


_requests = st.fixed_dictionaries(
    {},
    optional={
        "cache": st.sampled_from(["2ways", "50%", "60-100%", "plenty"]),
        "bandwidth": st.sampled_from(["10%", "50%", "100%"]),
        "class": st.sampled_from(["gold", "batch"]),
        "exclusive": st.just("true"),
    },
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(_requests, min_size=2, max_size=6), st.integers(2, 5), st.sampled_from(["skx", "amd"]))
def test_a_pod_that_it_does_not_bind_loses_its_group_only_to_the_throttles_own(requests, slots, profile):
    node = PlannedNode(profile, CLASSES, slots=slots).run(*(pod(f"p{n}", **each) for n, each in enumerate(requests)))
    holders = {uid for uid, each in node.layout.placements.items() if not each.waiting} - {"p0"}
    bind(node, "p0", to=(throttle(bandwidth="20%", cache="3ways"),))
    assert OWN_GROUP in node.groups() or not any(node.layout.placements[uid].waiting for uid in holders)


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("abcde"), _requests, st.sets(st.sampled_from("abc"))), max_size=10),
    st.integers(2, 5),
)
def test_no_annotation_and_no_shortage_lets_a_pod_exceed_its_throttle(steps, slots):
    node = PlannedNode(config=CLASSES, slots=slots)
    for uid, annotations, bound in steps:
        bind(node, *bound, to=(throttle(bandwidth="20%", cache="3ways"),)).run(pod(uid, **annotations))
        for each in bound & node.pods.keys():
            lines = node.tree[node.group_of(each)].schemata
            assert max(lines["MB"].values()) <= 20
            assert max(mask.bit_count() for mask in lines["L3"].values()) <= 3
