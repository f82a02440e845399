"""A readiness gate under the whole daemon, with a kernel that hangs. The API server is a record of patches."""

import threading
from dataclasses import replace
from types import SimpleNamespace

from cachelet.kube.conditions import Conditions
from cachelet.kube.pods import ApiPod, Condition
from tests.support.waiting import wait_for, wait_until_equal


def test_a_gate_shuts_while_a_container_that_was_let_go_at_the_deadline_is_unplaced(bench):
    def patch(path, body, kind):
        (entry,) = body["status"]["conditions"]
        condition = Condition(entry["status"] == "True", entry["reason"], entry["message"])
        pods[pod.uid] = replace(pods[pod.uid], condition=condition)

    def reason():
        return (condition := pods[pod.uid].condition) and condition.reason

    bench.start()
    pod = bench.pod("web", cache="25%")
    first = bench.run(pod)
    pods, dispatcher = {pod.uid: ApiPod(pod, pod.uid, gated=True)}, bench.agent.dispatcher
    conditions = Conditions(SimpleNamespace(patch=patch), dispatcher, SimpleNamespace(emit=lambda *_: None), pods.get)
    dispatcher.listeners.append(conditions.look_at)
    conditions.queue.start()
    conditions.look_at(pod.uid)
    wait_until_equal(reason, "Applied")

    released = threading.Event()
    bench.tap.before = lambda *_: released.wait(60)
    try:
        bench.nri.start_container(pod, second := bench.spawn(pod))
        conditions.look_at(pod.uid)  # as kubelet's report of the container does
        wait_until_equal(reason, "Placing")
    finally:
        released.set()
    wait_for("the gate to open", lambda: reason() == "Applied")
    assert bench.group_of(second) == bench.group_of(first) != ""
    conditions.queue.stop()
