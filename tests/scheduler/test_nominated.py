"""A pod that kube-scheduler has preempted for counts on its nominated node."""

import pytest

from cachelet.kube.pods import to_pod
from cachelet.kube.reservations import CacheReservation
from cachelet.scheduler.cluster import AssumedPod
from cachelet.scheduler.nominations import Nominations
from cachelet.scheduler.records import read_pod_record, subject_of
from cachelet.scheduler.reservations.placement import schedule_reservation
from tests.scheduler.offline import manifest
from tests.support.paths import LARGE_SKX

KEPT = "the capacity is kept for a pod that has preempted others"
CONFIG = "exclusive: {max: 6ways}\nclasses: {gold: {cache: 2ways}}"


@pytest.fixture
def scheduler(scheduler):
    for name in ("n", "other"):
        scheduler.add_node(name, LARGE_SKX, CONFIG)
    return scheduler


def exclusive(name, ways, priority=0, **more):
    pod = manifest(name, cache=f"{ways}ways", exclusive="true", **more)
    pod["spec"]["priority"] = priority
    return pod


def nominated(pod, node="n"):
    condition = {"type": "PodScheduled", "status": "False"}
    return pod | {"status": {"nominatedNodeName": node, "conditions": [condition]}}


def terminating(pod):
    return pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "2025-01-01T00:00:00Z"}}


def store(scheduler, *pods):
    for pod in pods:
        scheduler.cluster.set_pod(pod["metadata"]["uid"], read_pod_record(pod))


@pytest.mark.parametrize(("ways", "priority", "reason"), [(3, 0, KEPT), (3, 10, KEPT), (3, 11, ""), (2, 0, "")])
def test_it_counts_against_pods_of_the_same_or_a_lower_priority(scheduler, ways, priority, reason):
    store(scheduler, nominated(exclusive("high", 4, 10)))
    pod = exclusive("web", ways, priority)
    assert scheduler.filter(pod) == {"n": reason, "other": ""}
    assert scheduler.ask("filter", Pod=pod, NodeNames=["n"])["NodeNames"] == ([] if reason else ["n"])  # as at bind


def test_it_counts_neither_against_itself_nor_twice_while_it_is_being_bound(scheduler):
    store(scheduler, high := nominated(exclusive("high", 4, 10)))
    assert scheduler.filter(high)["n"] == ""
    scheduler.cluster.assume(AssumedPod(subject_of(high), to_pod(high), "n"))
    assert scheduler.filter(exclusive("web", 2))["n"] == ""


def test_several_add_up(scheduler):
    store(scheduler, nominated(exclusive("a", 2, 10)), nominated(exclusive("b", 2, 10)))
    assert [scheduler.filter(exclusive("web", ways))["n"] for ways in (2, 3)] == ["", KEPT]


def test_what_it_needs_beyond_its_victims_ways_is_kept(scheduler):
    store(scheduler, victim := exclusive("victim", 3, node="n"), nominated(exclusive("high", 5, 10)))
    assert scheduler.filter(exclusive("web", 1))["n"] == KEPT  # The victims are not known yet.
    assert scheduler.filter(manifest("web", class_="gold"))["n"] == ""
    store(scheduler, terminating(victim))
    assert [scheduler.filter(exclusive("web", ways))["n"] for ways in (1, 2)] == ["", KEPT]


def test_a_size_that_would_keep_its_ways_in_the_shared_pool_is_refused(scheduler):
    store(scheduler, nominated(exclusive("high", 4, 10)))
    assert [scheduler.filter(manifest("web", cache=size))["n"] for size in ("7ways", "8ways")] == ["", KEPT]


def test_one_that_can_never_fit_keeps_nothing(scheduler):
    store(scheduler, nominated(exclusive("high", 7, 10)))
    assert scheduler.filter(exclusive("web", 6))["n"] == ""


@pytest.mark.parametrize(
    "later", [lambda pod: nominated(pod, ""), lambda pod: nominated(pod, "other"), terminating, None]
)
def test_the_end_of_a_nomination_is_a_change_of_the_node(scheduler, later):
    store(scheduler, high := nominated(exclusive("high", 4, 10)))
    changed = []
    scheduler.cluster.subscribe(on_node=changed.append)
    scheduler.cluster.set_pod("high", read_pod_record(later(high)) if later else None)
    assert ("n" in changed, scheduler.filter(exclusive("web", 6))["n"]) == (True, "")


def test_a_reservation_yields_to_it(scheduler):
    store(scheduler, nominated(exclusive("high", 4, -5)))
    template = {"metadata": exclusive("db", 3)["metadata"], "spec": {"nodeName": "n"}}
    reservation = CacheReservation("r", "r", spec={"template": template})
    assert schedule_reservation(scheduler.engine, scheduler.cluster, reservation).refusals["n"].reason == KEPT


def test_an_owner_keeps_its_reservation_and_nothing_more(scheduler):
    scheduler.reserve("r", "n", 4)
    store(scheduler, nominated(exclusive("high", 4, 10, labels={"app": "db"})))
    assert scheduler.filter(exclusive("web", 2))["n"] == ""
    assert scheduler.filter(exclusive("rival", 4, labels={"app": "db"})) == {"n": KEPT, "other": ""}


def test_a_second_preemptor_is_vetoed_unless_both_will_fit(scheduler):
    store(scheduler, exclusive("victim", 2, node="n"), nominated(exclusive("high", 4, 10)))
    victims = {"n": {"Pods": [{"UID": "victim"}], "NumPDBViolations": 0}}
    replies = [scheduler.ask("preempt", Pod=exclusive("b", ways, 5), NodeNameToMetaVictims=victims) for ways in (2, 3)]
    assert [reply["NodeNameToMetaVictims"] for reply in replies] == [victims, {}]


@pytest.mark.parametrize("deleted", [True, False])
def test_it_outlasts_kube_schedulers_only_while_the_agent_has_yet_to_free_the_victims_ways(scheduler, deleted):
    victim = exclusive("victim", 3, node="n")
    scheduler.add_node("n", LARGE_SKX, CONFIG, pods=[to_pod(victim)])
    store(scheduler, high := nominated(exclusive("high", 5, 10)), *[victim] * (not deleted))
    assert scheduler.ask("filter", Pod=high, NodeNames=["n"])["NodeNames"] == []
    store(scheduler, nominated(high, ""))
    assert scheduler.filter(exclusive("web", 2))["n"] == (KEPT if deleted else "")
    victims = {"other": {"Pods": [{"UID": "bystander"}], "NumPDBViolations": 0}}
    reply = scheduler.ask("preempt", Pod=high, NodeNameToMetaVictims=victims)
    assert reply["NodeNameToMetaVictims"] == ({} if deleted else victims)


def test_an_extension_ends_and_is_renewed_only_by_a_new_preemption():
    now = [0.0]
    nominations = Nominations(lambda node: None, lambda: now[0])
    cleared, again = (read_pod_record(nominated(exclusive("high", 1), node)) for node in ("", "n"))
    nominations.extend(cleared, "n")
    assert list(nominations.by_node) == ["n"]
    now[0] = 31
    nominations.expire()
    nominations.extend(cleared, "n")
    assert nominations.by_node == {}
    nominations.update(cleared, again)
    nominations.extend(again, "n")
    nominations.update(again, cleared)
    assert list(nominations.by_node) == ["n"]
