"""The scheduler counts the slots and ways of every part of a pod."""

import pytest

from cachelet.kube.pods import to_pod
from cachelet.kube.reservations import CacheReservation
from cachelet.scheduler.records import read_pod_record
from cachelet.scheduler.reservations import owners
from cachelet.scheduler.reservations.placement import schedule_reservation
from tests.scheduler.offline import manifest

NO_SLOT, NO_WAYS = "no free control group", "too few free exclusive ways"
EXCLUSIVE = "{exclusive: {max: 4ways}, classes: {batch: {cache: 2ways}}}"


def pod(name="web", containers=("app", "log"), node="", more=None, **keys):
    """`cache_log="1ways"` is the key `cachelet.io/cache.log`."""
    annotations = {f"cachelet.io/{key.replace('_', '.')}": value for key, value in keys.items()} | (more or {})
    found = manifest(name, labels={"app": "db"}, node=node, annotations=annotations)
    found["spec"]["containers"] = [{"name": each} for each in containers]
    return found


def bind(scheduler, found):
    scheduler.cluster.set_pod(found["metadata"]["uid"], read_pod_record(found))


def add_nodes_with_free_slots(scheduler, *counts):
    """A Skylake has 7."""
    for free in counts:
        scheduler.add_node(f"free{free}", "skx")
        for ways in range(4 + free, 11):
            scheduler.bind(f"{free}-{ways}", f"free{free}", cache=f"{ways}ways")


@pytest.mark.parametrize(
    ("asks", "needs"),
    [
        (pod(cache_log="1ways"), 1),
        (pod(cache="2ways", cache_log="1ways"), 2),
        (pod(cache_app="1ways", cache_log="1ways"), 1),
        (pod(cache="10ways", cache_log="9ways"), 0),
        (pod(cache="2ways", cache_typo="1ways"), 1),
    ],
)
def test_each_part_needs_a_slot_unless_it_can_share_one(scheduler, asks, needs):
    add_nodes_with_free_slots(scheduler, 2, 1, 0)
    assert scheduler.filter(asks) == {f"free{free}": NO_SLOT * (free < needs) for free in (0, 1, 2)}


def test_pods_with_equal_keys_and_other_containers_get_their_own_results(scheduler):
    add_nodes_with_free_slots(scheduler, 0)
    assert scheduler.filter(pod(containers=["app"], cache_log="1ways")) == {"free0": ""}
    assert scheduler.filter(pod(cache_log="1ways")) == {"free0": NO_SLOT}


def test_the_ways_of_all_parts_add_up(scheduler):
    scheduler.add_node("n", "skx", EXCLUSIVE)
    too_many = scheduler.filter(pod(exclusive="true", cache="3ways", cache_log="2ways"))
    assert too_many == {"n": "more exclusive ways than the node's exclusive.max"}
    bind(scheduler, pod("first", node="n", exclusive_log="true", cache_log="2ways"))
    assert scheduler.filter(pod(exclusive="true", cache="2ways", cache_log="1ways")) == {"n": NO_WAYS}
    assert scheduler.filter(pod(exclusive="true", cache="2ways", class_log="batch")) == {"n": ""}


@pytest.mark.parametrize(
    ("keys", "begins"),
    [
        ({"class_log": "none"}, "the node would reject it (container log: "),
        ({"cache_log": "12ways"}, "the node lacks the hardware (container log: "),
    ],
)
def test_a_refusal_names_the_container(scheduler, keys, begins):
    scheduler.add_node("n", "skx")
    assert scheduler.filter(pod(**keys))["n"].startswith(begins)


def test_evicting_a_pod_frees_the_ways_of_its_parts(scheduler):
    running = pod("first", node="n", exclusive_log="true", cache_log="3ways")
    scheduler.add_node("n", "skx", EXCLUSIVE, pods=[to_pod(running)])
    bind(scheduler, running)
    assert scheduler.cluster.node_info("n").layout.free_ways == 1
    assert scheduler.cluster.node_info("n", frozenset({"first"})).layout.free_ways == 4


def test_a_part_that_is_named_after_a_finished_container_counts_once(scheduler):
    running = pod("first", ["log"], "n", exclusive_a="true", cache_a="2ways", exclusive_log="true", cache_log="2ways")
    running["spec"]["initContainers"] = [{"name": "a"}]
    scheduler.add_node("n", "skx", EXCLUSIVE, pods=[to_pod(running)])
    running["status"] = {"initContainerStatuses": [{"name": "a", "state": {"terminated": {"exitCode": 0}}}]}
    bind(scheduler, running)
    assert scheduler.cluster.node_info("n").layout.free_ways == 2


def test_a_container_that_starts_again_is_no_change_to_its_pod():
    found = pod(cache_log="1ways")
    before = read_pod_record(found)
    found["status"] = {"containerStatuses": [{"name": "log", "containerID": "c://1", "state": {"running": {}}}]}
    assert read_pod_record(found) == before


@pytest.mark.parametrize(
    ("asks", "kept"),
    [
        (pod(exclusive_app="true", cache_app="2ways", class_log="batch"), True),
        (pod(exclusive_app="true", cache_app="3ways"), False),
        (pod(exclusive_app="true", cache_app="2ways", cache_log="1ways"), False),
    ],
)
def test_a_restricted_reservation_must_hold_every_part_of_its_owner(scheduler, asks, kept):
    for name in "held", "free":
        scheduler.add_node(name, "skx", EXCLUSIVE)
    scheduler.reserve("r", "held", 2, allocatePolicy="Restricted")
    assert bool(scheduler.filter(asks)["free"]) == kept


def test_an_owners_parts_take_over_its_reservation_and_count_as_allocated(scheduler):
    scheduler.add_node("n", "skx", EXCLUSIVE)
    scheduler.reserve("r", "n", 3, owners=["web"])
    bind(scheduler, pod(node="n", exclusive="true", cache="2ways", cache_log="1ways"))
    layout = scheduler.cluster.node_info("n").layout
    allocated = owners.allocated(layout, ["web"])
    assert (allocated["slots"], allocated["ways"], layout.free_ways) == (2, 3, 1)


def test_a_template_reserves_for_the_one_part_that_needs_a_slot(scheduler):
    def place(**keys):
        spec = {"template": {"metadata": pod(**keys)["metadata"]}, "owners": [{"object": {"name": "web"}}]}
        return schedule_reservation(
            scheduler.engine, scheduler.cluster, CacheReservation("r", "r", 1, 0, False, spec, {})
        )

    scheduler.add_node("n", "skx", EXCLUSIVE)
    assert place(exclusive_app="true", cache_app="3ways", class_log="batch").allocatable["ways"] == 3
    assert "holds one control group" in place(cache="3ways", cache_log="1ways").message


def test_goresctrls_keys_count_only_where_they_are_read(scheduler):
    asks = pod(more={"rdt.resources.beta.kubernetes.io/container.log": "batch"})
    scheduler.add_node("no-agent")
    scheduler.add_node("off", "skx")
    assert scheduler.filter(asks) == {"no-agent": "", "off": ""}
    scheduler.add_node("has-it", "skx", "{goresctrlAnnotations: true, classes: {batch: {cache: 2ways}}}")
    scheduler.add_node("lacks-it", "skx", "goresctrlAnnotations: true")
    assert {node for node, reason in scheduler.filter(asks).items() if reason} == {"no-agent", "lacks-it"}
