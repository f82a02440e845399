"""A readiness gate under the whole agent, with a kernel that hangs. The API server is a record of patches."""

import threading
from types import SimpleNamespace

from cachelet.kube.conditions import Conditions
from cachelet.kube.pods import ApiPod, Condition
from tests.support.waiting import wait_for, wait_until_equal


def test_a_gate_shuts_while_a_container_that_was_let_go_at_the_deadline_is_unplaced(bench):
    def patch(path, body, kind):
        (entry,) = body["status"]["conditions"]
        written.append(Condition(entry["status"] == "True", entry["reason"], entry["message"]))
        conditions.object_changed(pod.uid, ApiPod(pod, pod.uid, gated=True, condition=written[-1]))

    def reason():
        return written and written[-1].reason

    bench.start()
    pod, written = bench.pod("web", cache="25%"), []
    first = bench.run(pod)
    conditions = Conditions(SimpleNamespace(patch=patch), bench.agent.store, SimpleNamespace(emit=lambda *_: None))
    conditions.queue.start()
    conditions.object_changed(pod.uid, ApiPod(pod, pod.uid, gated=True))
    wait_until_equal(reason, "Applied")

    released = threading.Event()
    bench.tap.before = lambda *_: released.wait(60)
    try:
        bench.nri.start_container(pod, second := bench.spawn(pod))
        wait_until_equal(reason, "Placing")
    finally:
        released.set()
    wait_for("the gate to open", lambda: reason() == "Applied")
    assert bench.group_of(second) == bench.group_of(first) != ""
    conditions.queue.stop()
