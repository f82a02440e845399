"""Who may use a reservation, and where one may go."""

import pytest

from cachelet.api.document import from_json
from cachelet.api.reservation import TemplateSpec
from cachelet.kube.pods import to_pod
from cachelet.kube.reservations import CacheReservation
from cachelet.scheduler import Cycle
from cachelet.scheduler.records import NodeRecord, Taint, subject_of
from cachelet.scheduler.reservations import constraints, owners, status
from cachelet.scheduler.reservations.placement import schedule_reservation
from tests.scheduler.offline import manifest
from tests.support.paths import LARGE_SKX

ELSEWHERE = "the pod's reservation is on another node"


def owner(cache, exclusive="true", name="db"):
    return manifest(name, labels={"app": "db"}, cache=cache, exclusive=exclusive)


@pytest.fixture
def scheduler(scheduler):
    for name in ("held", "free"):
        scheduler.add_node(name, LARGE_SKX, "exclusive: {max: 6ways}\nclasses: {gold: {cache: 2ways}}")
    return scheduler


def kept_to_reservation(scheduler, pod):
    return scheduler.filter(pod) == {"held": "", "free": ELSEWHERE}


@pytest.mark.parametrize(
    ("spec", "pod", "fits"),
    [
        ({"allocatePolicy": "Restricted"}, owner("9Mi"), True),
        ({"allocatePolicy": "Restricted"}, owner("10Mi"), False),
        ({"allocatePolicy": "Restricted"}, owner("9Mi", "false"), True),
        ({"allocatePolicy": "Restricted"}, owner("10Mi", "false"), False),
        ({}, owner("6ways"), True),
        ({}, owner("7ways"), False),
        ({}, manifest("db", labels={"app": "db"}), False),
        ({}, manifest("db", labels={"app": "db"}, class_="gold"), False),
        ({}, manifest("web", cache="3ways", exclusive="true"), False),
        ({"unschedulable": True}, owner("9Mi"), False),
        ({"expires": "2001-01-01T00:00:00Z"}, owner("9Mi"), False),
    ],
)
def test_three_reserved_ways(scheduler, spec, pod, fits):
    scheduler.reserve("r", "held", 3, **spec)
    assert kept_to_reservation(scheduler, pod) == fits


def test_others_see_all_of_it_as_taken_even_what_its_owner_leaves_unused(scheduler):
    scheduler.bind("first", "held", cache="1way", exclusive="true")
    scheduler.reserve("r", "held", 4, owners=["first"], allocateOnce=False, allocatePolicy="Restricted")
    assert scheduler.filter(manifest("web", cache="2ways", exclusive="true"))["held"] == ""
    assert scheduler.filter(manifest("web", cache="3ways", exclusive="true"))["held"] == "too few free exclusive ways"


@pytest.mark.parametrize(
    ("spec", "wanted", "fits"),
    [
        ({"allocateOnce": True}, "1way", False),
        ({"allocateOnce": False}, "5ways", True),
        ({"allocateOnce": False, "allocatePolicy": "Restricted"}, "1way", False),  # it would need a second slot
    ],
)
def test_a_second_owner(scheduler, spec, wanted, fits):
    scheduler.bind("first", "held", cache="1way", exclusive="true")
    scheduler.reserve("r", "held", 4, owners=["first"], **spec)
    assert kept_to_reservation(scheduler, owner(wanted)) == fits


def test_equal_owners_share_one_slot(scheduler):
    scheduler.bind("first", "held", cache="3ways")
    scheduler.reserve("r", "held", 3, owners=["first"], allocateOnce=False, allocatePolicy="Restricted")
    assert kept_to_reservation(scheduler, owner("3ways", "false"))


def test_the_fullest_fit_wins_unless_another_names_the_pod_already(scheduler):
    scheduler.reserve("loose", "free", 5)
    scheduler.reserve("small", "free", 1)
    scheduler.reserve("exact", "held", 3)
    assert kept_to_reservation(scheduler, owner("2ways"))
    scheduler.reserve("loose", "free", 5, owners=["db"])
    assert scheduler.filter(owner("2ways")) == {"held": ELSEWHERE, "free": ""}


def test_an_owner_that_loses_a_race_starts_over_rather_than_take_a_worse_fit_on_that_node(scheduler):
    scheduler.add_node("held", LARGE_SKX, "exclusive: {max: 9ways}")
    for name, node, ways in (("near", "held", 3), ("large", "held", 6), ("far", "free", 3)):
        scheduler.reserve(name, node, ways)
    pod = owner("3ways")
    cycle = Cycle(to_pod(pod), pod, subject_of(pod), scheduler.cluster)
    assert scheduler.engine.filter(cycle, ["held", "free"])[0] == ["held", "free"]
    scheduler.reserve("near", "held", 3, owners=["other"])
    left, refusals = scheduler.engine.filter(cycle, ["held"])  # as bind does
    assert (left, refusals["held"].reason) == ([], "the pod's reservation was taken or has ended")
    assert scheduler.filter(pod) == {"held": ELSEWHERE, "free": ""}


def test_an_owner_that_cannot_reach_its_reservation_goes_elsewhere(scheduler):
    scheduler.reserve("r", "held", 3)
    assert scheduler.ask("filter", Pod=owner("3ways"), NodeNames=["free"])["NodeNames"] == ["free"]


METADATA = {
    "namespace": "prod",
    "name": "db-0",
    "uid": "u1",
    "labels": {"app": "db"},
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "s1", "controller": True}
    ],
}


@pytest.mark.parametrize(
    ("entries", "matches"),
    [
        ([{"object": {"namespace": "prod", "name": "db-0"}}], True),
        ([{"object": {"name": "db-0", "uid": "u2"}}], False),
        ([{"controller": {"kind": "StatefulSet", "name": "db", "namespace": "prod", "controller": True}}], True),
        ([{"controller": {"name": "db", "namespace": "test"}}], False),
        ([{"controller": {"kind": "ReplicaSet", "name": "db"}}], False),
        ([{"object": {"namespace": "test"}, "labelSelector": {"matchLabels": {"app": "db"}}}], False),
        ([{"object": {"namespace": "test"}}, {"labelSelector": {"matchLabels": {"app": "db"}}}], True),
        ([{"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In"}]}}], False),
        ([], False),
    ],
)
def test_entries_are_ored_and_their_parts_anded(entries, matches):
    assert owners.is_for(CacheReservation("r", "r", spec={"owners": entries}), METADATA) == matches


def test_a_selector_that_makes_no_sense_keeps_it_pending_with_the_reason(scheduler):
    spec = {"owners": [{"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In"}]}}]}
    failure = schedule_reservation(scheduler.engine, scheduler.cluster, CacheReservation("r", "r", spec=spec))
    assert "spec.owners[0].labelSelector.matchExpressions[0].values: In takes at least one" in failure.message


def test_no_namespace_rule_applies_to_a_reservation(scheduler):
    scheduler.add_node("n", "skx", "exclusive: {max: 6ways}\nnamespaces: [{match: ['*'], ceiling: {cache: 1way}}]")
    template = {"metadata": owner("25%")["metadata"], "spec": {"nodeName": "n"}}
    place = schedule_reservation(
        scheduler.engine, scheduler.cluster, CacheReservation("r", "r", spec={"template": template})
    )
    assert (place.node, place.allocatable["ways"]) == ("n", 3)


@pytest.mark.parametrize(
    ("annotations", "foreign", "reason"),
    [
        ({"cache": "2ways", "exclusive": "true"}, ["COS1"], "another tool's group can fill the exclusive ways"),
        ({"cache": "9ways"}, [], "too few shared ways"),
    ],
)
def test_it_is_not_placed_where_its_owner_would_be_refused(scheduler, annotations, foreign, reason):
    scheduler.add_node("n", "skx", "exclusive: {max: 6ways}", foreign=foreign)
    scheduler.bind("other", "n", cache="3ways", exclusive="true")
    pod = manifest("db", **annotations)
    assert reason in scheduler.filter(pod)["n"]
    template = {"metadata": pod["metadata"], "spec": {"nodeName": "n"}}
    failure = schedule_reservation(
        scheduler.engine, scheduler.cluster, CacheReservation("r", "r", spec={"template": template})
    )
    assert reason in failure.refusals["n"].reason


@pytest.mark.parametrize(("once", "helps"), [(False, True), (True, False)])
def test_an_owner_may_preempt_another_from_a_reservation_that_lasts(scheduler, once, helps):
    scheduler.reserve("r", "held", 6, owners=["first"], allocateOnce=once)
    scheduler.bind("first", "held", cache="3ways", exclusive="true")
    victims = {"held": {"Pods": [{"UID": "first"}], "NumPDBViolations": 0}}
    reply = scheduler.ask("preempt", Pod=owner("6ways"), NodeNameToMetaVictims=victims)
    assert reply["NodeNameToMetaVictims"] == (victims if helps else {})


def test_a_misspelt_key_in_its_template_is_reported(scheduler):
    template = {"metadata": manifest("db", cache="25%", exclusiv="true")["metadata"]}
    place = schedule_reservation(
        scheduler.engine, scheduler.cluster, CacheReservation("r", "r", spec={"template": template})
    )
    scheduler.engine.post_bind(place.cycle, place.node)
    assert scheduler.events == [
        ("r", "'cachelet.io/exclusiv': unknown annotation, ignored; did you mean 'cachelet.io/exclusive'?")
    ]


def affinity(*terms):
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("spec", "taint", "allowed"),
    [
        ({"nodeName": "other"}, None, False),
        ({"nodeName": "n", "nodeSelector": {"zone": "a"}}, None, True),
        ({"nodeSelector": {"zone": "b"}}, None, False),
        (affinity(label("zone", "In", "b"), label("cores", "Gt", "8")), None, True),
        (affinity(label("cores", "Lt", "8"), label("zone", "Gt", "1"), {}), None, False),
        (affinity({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n"]}]}), None, False),
        ({}, "PreferNoSchedule", True),
        ({}, "NoSchedule", False),
        ({"tolerations": [{"operator": "Exists"}]}, "NoExecute", True),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, "NoSchedule", True),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, "NoSchedule", False),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, "NoSchedule", False),
    ],
)
def test_where_a_template_may_go(spec, taint, allowed):
    node = NodeRecord("n", {"zone": "a", "cores": "16"}, (Taint("gpu", "yes", taint),) if taint else ())
    assert (constraints.refusal(from_json(TemplateSpec, spec), node) is None) == allowed


@pytest.mark.parametrize(("ttl", "seconds"), [(None, 86400), ("1h30m", 5400), ("1.5s", 1.5), (0, None), ("0s", None)])
def test_ttl(ttl, seconds):
    found = CacheReservation("r", "r", created=100, spec={} if ttl is None else {"ttl": ttl})
    assert found.expires == (100 + seconds if seconds else float("inf"))


def test_a_condition_that_stays_false_keeps_its_transition_time():
    again = status.unschedulable(status.unschedulable({}, "no slot", 0), "x" * 2000, 60)
    (condition,) = again["conditions"]
    assert (condition["lastTransitionTime"], len(condition["message"])) == ("1970-01-01T00:00:00Z", 1024)
