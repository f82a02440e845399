"""How a namespace's edits are rationed, on a clock that the test moves."""

from dataclasses import replace

import pytest

from cachelet.kube.events import Events, Subject
from cachelet.kube.fair_share import FairShare
from cachelet.kube.pods import ApiPod
from cachelet.pod import Pod
from cachelet.service.loop import EventLoop
from tests.support.waiting import wait_for

CACHE = "cachelet.io/cache"


def pod(name, value, namespace="noisy", **more):
    return ApiPod(Pod(name, namespace, name, annotations={CACHE: value}), name, **more)


class RationedPods:
    def __init__(self):
        self.now, self.pods, self.changes = 1000.0, {}, 0
        self.loop = EventLoop(lambda: self.now)
        self.share = FairShare(self, lambda item, pod: replace(item, pod=pod), self.loop)

    def listed(self, items):
        self.pods = {item.uid: item for item in items}

    def changed(self, item):
        self.pods[item.uid] = item
        self.changes += 1

    def deleted(self, item):
        del self.pods[item.uid]

    def wait(self, seconds):
        for _ in range(round(seconds * 100)):
            self.now += 0.01
            self.loop.step()

    def value(self, name):
        return self.pods[name].pod.annotations[CACHE]


@pytest.fixture
def flooded():
    rationed = RationedPods()
    rationed.share.listed([pod("a", ""), pod("b", ""), pod("other", "", "quiet")])
    for number in range(1000):
        rationed.share.changed(pod("a", str(number)))
    assert 90 <= rationed.changes <= 101
    return rationed


def test_the_latest_edit_arrives_once(flooded):
    before = flooded.changes
    flooded.wait(10)
    assert (flooded.value("a"), flooded.changes) == ("999", before + 1)


def test_a_long_pause_earns_no_more_than_one_burst(flooded):
    flooded.wait(60)
    before = flooded.changes
    for number in range(1000):
        flooded.share.changed(pod("b", str(number)))
    assert 90 <= flooded.changes - before <= 101


def test_another_namespace_does_not_wait(flooded):
    flooded.share.changed(pod("other", "1way", "quiet"))
    assert flooded.value("other") == "1way"


def test_a_new_pod_and_a_started_container_do_not_wait(flooded):
    before = flooded.value("a")
    flooded.share.changed(pod("new", "1way"))
    flooded.share.changed(pod("a", "last", running=frozenset({"id"})))
    assert (flooded.value("new"), flooded.value("a"), flooded.pods["a"].running) == ("1way", before, {"id"})
    flooded.wait(1)
    assert (flooded.value("a"), flooded.pods["a"].running) == ("last", {"id"})


@pytest.mark.parametrize("overtaken_by", ["a deletion", "a list", "an edit back"])
def test_a_delayed_edit_does_not_undo_what_came_after_it(flooded, overtaken_by):
    if overtaken_by == "a deletion":
        flooded.share.deleted(pod("a", "999"))
    elif overtaken_by == "a list":
        flooded.share.listed([pod("a", "listed")])
    else:
        flooded.share.changed(flooded.pods["a"])
    before = dict(flooded.pods)
    flooded.wait(10)
    assert flooded.pods == before


@pytest.mark.parametrize(("size", "fewest", "most"), [(4, 150, 201), (8192, 8, 11)])
def test_a_lasting_flood_gets_its_rate_and_starves_no_pod_of_its_own(flooded, size, fewest, most):
    before = flooded.changes
    flooded.share.changed(pod("b", "once"))
    for number in range(1000):
        flooded.share.changed(pod("a", f"{number:0{size}}"))
        flooded.wait(0.01)
    assert fewest <= flooded.changes - before <= most
    assert flooded.value("b") == "once"


def test_a_flood_of_events_does_not_push_out_another_namespaces():
    class Recorder(list):
        def create(self, path, body):
            self.append(path)

    events = Events(written := Recorder(), "cachelet")
    events.emit(Subject("v1", "Pod", "other", "other", "quiet"), "Applied", "")
    for number in range(1100):
        events.emit(Subject("v1", "Pod", "a", "a", "noisy"), "EditRejected", str(number))
    events.start()
    wait_for("an event", lambda: written)
    events.stop()
    assert written[0] == "/api/v1/namespaces/quiet/events"
