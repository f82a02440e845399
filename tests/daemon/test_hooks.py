"""The agent as a runtime meets it."""

import threading
from dataclasses import replace

import pytest

from cachelet.runtime.client import Refused
from tests.support.fake_nri import NriError
from tests.support.waiting import wait_for

GROUP = "cachelet-shared-1"


def test_a_process_is_confined_when_its_start_is_answered_and_the_groups_go_with_the_pod(bench):
    bench.start()
    web = bench.pod("web", uid="0123456789abcdef0123456789abcdef", cache="25%")
    pid = bench.run(web)
    assert bench.kernel.membership(pid) == (GROUP, f"cachelet-{web.uid}")
    status = bench.client.status()
    assert status["groups"][GROUP]["schemata"] == {"MB": {"0": "100", "1": "100"}, "L3": {"0": "7", "1": "7"}}
    assert status["pods"]["default/web"].items() >= {"group": GROUP, "state": "Applied", "reason": ""}.items()
    bench.kill(pid)
    bench.nri.stop_sandbox(web)
    wait_for("the group to go", lambda: not bench.groups())


def test_without_a_pid_the_cgroup_is_read_and_zero_is_never_written(bench):
    bench.start()
    web = bench.pod("web", cache="25%")
    pid = bench.spawn(web)
    bench.nri.run_sandbox(web)
    bench.nri.start_container(web, pid=0)
    assert bench.group_of(pid) == GROUP
    assert {operation[2] for operation in bench.tap.operations if operation[1].endswith("tasks")} == {f"{pid}\n"}


def test_without_a_cgroup_the_runtimes_process_is_confined_and_the_pod_is_told(bench):
    bench.start()
    web = replace(bench.pod("web", cache="25%"), cgroup_parent="/../../etc")
    pid = bench.spawn()
    bench.nri.run_sandbox(web)
    bench.nri.start_container(web, pid)
    assert (bench.group_of(pid), bench.entry(web)["reason"]) == (GROUP, "NoCgroup")


def test_a_process_that_is_added_to_the_cgroup_joins(bench):
    bench.start()
    web = bench.pod("web", cache="25%")
    bench.run(web)
    pid = bench.spawn(web)
    wait_for("it to join", lambda: bench.group_of(pid) == GROUP)


def test_nri_and_grpc_may_both_report_a_pod(bench):
    bench.start()
    web = bench.pod("web", cache="25%")
    bench.client.run_sandbox(web)
    pid = bench.run(web)
    bench.client.start_container(web)
    assert (list(bench.client.status()["pods"]), bench.groups()) == (["default/web"], [GROUP])
    bench.kill(pid)
    bench.nri.stop_sandbox(web)
    wait_for("the group to go", lambda: not bench.groups())


def test_a_hook_is_answered_while_resctrl_blocks_and_the_pod_is_placed_later(bench):
    bench.start()
    released = threading.Event()
    bench.tap.before = lambda *_: released.wait(60)
    pid = bench.run(bench.pod("web", cache="25%"))
    assert (bench.group_of(pid), bench.client.status()["counters"]["missedDeadlines"]) == ("", 1)
    released.set()
    wait_for("it to be placed", lambda: bench.group_of(pid) == GROUP)


def test_synchronize_is_answered_before_its_work_and_a_start_does_not_wait_behind_that(bench):
    pods = [bench.pod(f"p{n}", cache="25%") for n in range(150)]
    bench.start()
    bench.stop()
    for pod in pods:
        bench.nri.run_sandbox(pod)
    last = bench.spawn(pods[-1])
    released = threading.Event()
    bench.tap.before = lambda name, path, *_: "mon_groups" in path and released.wait(60)
    bench.start()
    wait_for("the first pod's turn", lambda: any("mon_groups" in operation[1] for operation in bench.tap.operations))
    bench.nri.start_container(pods[-1], last)
    released.set()
    wait_for("every pod", lambda: len(bench.kernel.folders(f"{GROUP}/mon_groups")) == 150)
    made = [path.rpartition("/")[2] for name, path, *_ in bench.tap.operations if name == "mkdir"]
    assert made[:3] == [GROUP, "cachelet-uid-p0", "cachelet-uid-p149"]


def test_a_list_that_breaks_off_removes_nothing(bench):
    bench.start()
    for n in range(4):
        bench.run(bench.pod(f"p{n}", cache=f"{n + 1}ways"))
    bench.stop()
    bench.tap.operations.clear()
    bench.start(accept=False)
    bench.nri.accept(synchronize=False)
    bench.nri.synchronize(chunks=2, stop_after=1)
    bench.nri.drop()
    bench.nri.accept(chunks=2)
    wait_for("the pods", lambda: len(bench.client.status()["pods"]) == 4)
    assert bench.tap.operations == []


@pytest.mark.parametrize("value", ["{", '{"llc": {"schemata": {"range": [80, 20]}}}', " " * 33_000 + "{}"])
def test_a_malformed_annotation_is_rejected_and_the_pod_starts(bench, value):
    bench.start()
    web = replace(bench.pod("web"), annotations={"node.koordinator.sh/resctrl": value})
    assert bench.group_of(bench.run(web)) == ""
    assert bench.entry(web)["state"] == "Rejected"
    assert bench.entry(web)["message"].startswith("node.koordinator.sh/resctrl")


def test_under_fail_only_a_new_pod_with_an_annotation_of_its_own_is_refused(bench):
    bench.start("{onFailure: Fail, classes: {wide: {l2: 50%}}, qos: {LS: wide}}")
    plain, typo, large = bench.pod("plain"), bench.pod("typo", cache="30"), bench.pod("large", cache="1Gi")
    bench.run(plain)
    assert bench.entry(plain)["state"] == "Degraded"
    with pytest.raises(NriError, match=r"default/typo: InvalidAnnotation: cachelet\.io/cache: '30' is ambiguous"):
        bench.run(typo)
    bench.client.run_sandbox(large)
    with pytest.raises(Refused, match="1Gi is more than"):
        bench.client.create_container(large)
    bench.client.start_container(large)
    bench.client.create_container(large, "sidecar")


def test_a_grpc_sandbox_that_never_came_up_is_dropped(bench):
    bench.start(accept=False, nri_socket=None)
    failed, alive = bench.pod("failed", cache="25%"), bench.pod("alive", cache="50%")
    bench.spawn(alive)
    for pod in (failed, alive):
        bench.client.run_sandbox(pod)
    for remaining in (2, 1):
        bench.agent.dispatcher.expire()
        assert sum(bool(bench.agent.dispatcher.pod(pod.uid)) for pod in (failed, alive)) == remaining
    assert bench.agent.dispatcher.pod(alive.uid)
