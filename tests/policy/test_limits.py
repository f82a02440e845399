"""What a tenant can put in a pod: past a limit it is Rejected, and no stream of edits is remembered."""

import gc
import json
import tracemalloc
from types import SimpleNamespace

import pytest

from cachelet.hooks.registry import Registry
from cachelet.kube.pods import to_pod
from cachelet.kube.reservations import CacheReservation
from cachelet.network.request import request_of
from cachelet.pod import Pod, Source
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.policy.request import Setting
from cachelet.resctrl.hardware import discover
from cachelet.scheduler.dispatch import ErrorDispatcher
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.records import read_pod_record, subject_of
from cachelet.scheduler.reservations.placement import schedule_reservation
from cachelet.sim.spec import simulate
from tests.scheduler.offline import OfflineScheduler, manifest
from tests.support.hooks import RunningHooks
from tests.support.waiting import wait_for

CACHE, KOORDINATOR, NETWORK = "cachelet.io/cache", "node.koordinator.sh/resctrl", "koordinator.sh/networkQOS"
BEST_EFFORT = {"koordinator.sh/qosClass": "BE"}
CONFIG = """
classes: {batch: {cache: 0-30%, network: {egress: 8M}}}
qos: {BE: batch}
namespaces: [{match: [default], ceiling: {bandwidth: 50%}}]
onFailure: Fail
"""


def keys(count, value="1"):
    return {f"cachelet.io/k{number}": value for number in range(count)}


def per_cache(entries):
    return f"{{llc: {{schemataPerCache: [{entries}]}}}}"


PAST_A_LIMIT = {
    "a large value": ({CACHE: "5" * 250_000}, {}, "cachelet.io/cache: the value is larger than the limit of 32 KiB"),
    "wide characters": ({CACHE: "\u20ac" * 11_000}, {}, "limit of 32 KiB"),
    "a large unknown key": ({"cachelet.io/x": "5" * 33_000}, {}, "limit of 32 KiB"),
    "a large network value": ({NETWORK: "5" * 33_000}, {}, "limit of 32 KiB"),
    "many keys": (keys(12_500), {}, "limit of 320 annotations and labels"),
    "many labels": ({}, keys(12_500), "limit of 320 annotations and labels"),
    "large together": (keys(8, "5" * 30_000), {}, "limit of 48 KiB"),
    "many values": ({KOORDINATOR: per_cache(",".join("~" * 16_000))}, {}, "limit of 1,024 keys and values"),
    "many YAML values": ({KOORDINATOR: "x:\n" + "- - - a     \n" * 900}, {}, "limit of 1,024 keys and values"),
    "aliases": ({KOORDINATOR: per_cache("&a {range: [1, 9]}" + ",*a" * 60)}, {}, "keys and values for a text of this"),
    "many domains": ({KOORDINATOR: per_cache('{"range": [10, 90]},' * 65)}, {}, "limit of 64 entries"),
    "many lines": ({KOORDINATOR: "\n" * 30_000 + "{"}, {}, "limit of 1,024 lines"),
    "nesting": ({KOORDINATOR: "[   " * 100 + "]" * 100}, {}, "more than 64 levels"),
}
past_a_limit = pytest.mark.parametrize(("annotations", "labels", "limit"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)


@past_a_limit
@pytest.mark.parametrize("source", [Source.NRI, Source.API])
def test_the_pod_is_rejected_and_has_its_class_within_its_ceiling(annotations, labels, limit, source, tmp_path):
    found = manifest("web", annotations=annotations, labels=labels | BEST_EFFORT)
    hooks = RunningHooks(tmp_path)
    hooks.dispatcher.configure(parse_text(CONFIG))
    with hooks:
        whole = Pod("web", "default", "web", labels | BEST_EFFORT, annotations)
        hooks.dispatcher.pod_running(source, to_pod(found, hooks.dispatcher.reads) if source is Source.API else whole)
        status, kept = wait_for("its status", lambda: hooks.status.pod("web")), hooks.dispatcher.pod("web")
        assert limit in hooks.status.objection("web")
    assert (status.state, status.reason, status.class_name) == ("Rejected", "InvalidAnnotation", "batch")
    assert {"L3=f", "MB=50"} <= set(status.granted.split())
    assert request_of(kept, parse_text(CONFIG)).limits.egress == 1_000_000
    assert len(repr(kept)) < 70_000


@past_a_limit
def test_the_scheduler_refuses_what_the_agent_would_reject(annotations, labels, limit):
    scheduler = OfflineScheduler()
    for node in "ab":
        scheduler.add_node(node, "skx")
    assert scheduler.filter(manifest("web", cache="1way")) == {"a": "", "b": ""}
    reasons = scheduler.filter(manifest("web", annotations=annotations, labels=labels))
    assert [limit in reason for reason in reasons.values()] == [True, True]


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 4}], ids=["compact", "indented"])
def test_a_setting_for_each_of_64_domains_is_let_in(layout):
    llc = [{"cacheID": number, "range": [0, 9]} for number in range(64)]
    mb = [{"cacheID": number, "percent": 9} for number in range(64)]
    text = json.dumps({"llc": {"schemataPerCache": llc}, "mb": {"schemataPerCache": mb}}, **layout)
    request = new_policy().resolve(to_pod(manifest("web", annotations={KOORDINATOR: text})))
    assert (request.rejection, len(request.settings)) == (None, 128)


def test_four_keys_for_each_of_64_containers_are_let_in_beside_anything_that_others_read():
    ours = {f"cachelet.io/{key}.{n:050}": "20-80%" for key in ("class", "cache", "bandwidth", "x") for n in range(64)}
    theirs = {"example.com/large": "5" * 200_000} | {f"example.com/{number}": "" for number in range(1000)}
    pod = to_pod(manifest("web", annotations=ours | theirs))
    assert (pod.over_limit, pod.annotations) == ("", ours | theirs)


def test_an_edit_back_within_the_limits_is_accepted():
    registry = Registry(("cachelet.io/",), expect_api=True)
    registry.report(Source.NRI, Pod("web", "default", "web", annotations=keys(400)))
    assert new_policy().resolve(registry.get("web")).rejection
    registry.report(Source.API, Pod("web", "default", "web", annotations={CACHE: "1way"}))
    assert new_policy().resolve(registry.get("web")).rejection is None


def new_policy():
    return Policy(parse_text(""), discover(simulate("skx")))


def retained_mib(edit, count):
    tracemalloc.start()
    try:
        for number in range(count):
            edit(number)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / 2**20
    finally:
        tracemalloc.stop()


def test_the_agent_does_not_remember_edits():
    policy = new_policy()

    def edit(number):
        policy.resolve(Pod("web", "default", "web", annotations={CACHE: f"{number:032000}"}))

    assert retained_mib(edit, 300) < 2


def test_edits_do_not_push_out_the_request_of_another_pod():
    policy, other = new_policy(), Pod("other", "default", "other", annotations={CACHE: "1way"})
    request = policy.resolve(other)
    for number in range(300):
        policy.resolve(Pod("web", "default", "web", annotations={CACHE: f"{number:02000}"}))
    assert policy.resolve(other) is request


@pytest.mark.parametrize("key", [CACHE, "example.com/large"])
def test_the_scheduler_does_not_remember_edits(key):
    scheduler = OfflineScheduler()
    for node in "ab":
        scheduler.add_node(node, "skx")

    def edit(number):
        annotations = {CACHE: f"{number + 1}Ki", key: f"{number:032000}"}
        scheduler.filter(manifest("web", annotations=annotations))
        scheduler.bind("bound", "a", annotations=annotations)
        scheduler.failures.clear()

    assert retained_mib(edit, 200) < 5


def test_the_scheduler_keeps_little_of_a_pending_pod_that_is_past_a_limit():
    found = manifest("web", annotations=keys(12_500) | {"example.com/team": "a"})
    found["metadata"]["managedFields"] = [{"fieldsV1": {f"f:{key}": {} for key in keys(12_500)}}]
    found["status"] = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    record = read_pod_record(found)
    assert record.manifest["metadata"]["annotations"] == {"example.com/team": "a"}
    assert len(repr(record)) < 2000


def test_pods_that_pass_the_filter_and_are_never_bound_do_not_fill_the_scheduler():
    scheduler = OfflineScheduler()
    scheduler.add_node("a")

    def ask(number):
        scheduler.filter(manifest(f"web-{number}", annotations={"example.com/large": f"{number:0250000}"}))

    assert retained_mib(ask, 150) < 20


def test_requests_that_are_spelled_differently_are_compared_in_full_only_once(monkeypatch):
    def resolved(text):
        return policy.resolve(Pod("web", "default", "web", annotations={KOORDINATOR: text}))

    policy, text = new_policy(), per_cache("{cacheID: 1, range: [0, 50]}")
    one, same, other = resolved(text), resolved(f"{text} # a comment"), resolved(text.replace("50", "60"))
    assert one == same != other
    monkeypatch.setattr(Setting, "__eq__", lambda *_: pytest.fail("the settings were compared again"))
    assert one == same != other


@pytest.mark.parametrize(("count", "reason"), [(512, ""), (513, "limit of 512 containers")])
def test_the_limit_on_containers_counts_every_kind(count, reason):
    found = manifest("web", cache="1way")
    found["spec"]["containers"] = [{"name": f"c{number}"} for number in range(count - 2)]
    found["spec"] |= {"initContainers": [{"name": "init"}], "ephemeralContainers": [{"name": "debug"}]}
    scheduler = OfflineScheduler()
    scheduler.add_node("a", "skx")
    refusal = scheduler.filter(found)["a"]
    assert (reason in refusal, bool(refusal)) == (True, bool(reason))
    assert len(to_pod(found).containers) <= 512


@pytest.mark.parametrize(
    ("annotations", "limit"),
    [
        (keys(321), "limit of 320 annotations"),
        ({CACHE: "1way"} | keys(2, "5" * 30_000), "limit of 48 KiB"),
        ({f"{CACHE}.c{number}": f"{number + 1}Ki" for number in range(17)}, "limit of 16 different"),
    ],
)
def test_a_reservations_template_has_the_limits_of_a_pod(annotations, limit):
    scheduler = OfflineScheduler()
    scheduler.add_node("a", "skx")
    reservation = CacheReservation("r", "r", spec={"template": {"metadata": {"annotations": annotations}}})
    assert limit in schedule_reservation(scheduler.engine, scheduler.cluster, reservation).message


def test_failures_that_wait_for_a_slow_handler_do_not_fill_the_scheduler():
    scheduler, emitted = OfflineScheduler(), []
    events = SimpleNamespace(emit=lambda subject, *_, **__: emitted.append(subject.name))
    errors = ErrorDispatcher(scheduler.engine, events, lambda kind: None)  # Nothing is handled until it is started.

    def fail(number):
        found = manifest(f"web-{number}", annotations={"example.com/large": f"{number:0250000}"})
        errors.report(Failure(FailureKind.BIND, Cycle(to_pod(found), found, subject_of(found), scheduler.cluster), ""))

    assert retained_mib(fail, 150) < 20
    errors.start()
    wait_for("an event for each", lambda: len(emitted) == 150)
    errors.stop()
    fail(150)
    assert len(emitted) == 150, "a failure skipped the handlers, although the backlog is empty"
