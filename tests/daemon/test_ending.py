"""Only the kernel's word ends a pod, whatever its sources say."""

import errno
import os
import shutil
from dataclasses import replace

import pytest

from cachelet.pod import Source
from tests.support.waiting import wait_for, wait_until_equal

EXCLUSIVE = "exclusive: {max: 3ways}"
STAMP = {"kubernetes.io/config.seen": "2026-01-01T00:00:00Z"}  # kubelet puts this on every pod


def exclusive_pod(bench, name, **more):
    pod = bench.pod(name, cache="3ways", exclusive="true")
    return replace(pod, annotations={**pod.annotations, **more})


def group_for(pod):
    return f"cachelet-exclusive-{pod.uid}"


def settle(bench):
    """A container's start is answered only after the groups show all that came before it."""
    marker = bench.pod("marker")
    bench.agent.dispatcher.container_starting(Source.API, marker)
    bench.entry(marker)
    bench.agent.dispatcher.pod_stopped(Source.API, marker.uid)
    wait_for("the marker to go", lambda: marker.key not in bench.agent.status()["pods"])


def through_nri(bench, pod):
    bench.nri.run_sandbox(pod)
    bench.nri.start_container(pod)


def through_proxy(bench, pod):
    bench.client.run_sandbox(pod)
    bench.client.start_container(pod)


def through_api(bench, pod):
    bench.agent.dispatcher.container_starting(Source.API, replace(pod, cgroup_parent=""))


def through_proxy_and_api(bench, pod):
    through_proxy(bench, pod)
    through_api(bench, pod)


def delete_object(bench, pod):
    bench.agent.dispatcher.pod_stopped(Source.API, pod.uid)


def leave_out_of_nris_list(bench, pod):
    bench.nri.drop()
    bench.nri.remove_sandbox(pod)
    bench.nri.accept()


def stop_after_the_proxys_restart(bench, pod):
    bench.client.stop_sandbox(replace(pod, cgroup_parent=""))
    bench.client.start_container(replace(pod, cgroup_parent=""))


HINTS = {
    "a stop over NRI": (through_nri, lambda bench, pod: bench.nri.stop_sandbox(pod)),
    "a shorter list from NRI": (through_nri, leave_out_of_nris_list),
    "a stop through the proxy": (through_proxy, lambda bench, pod: bench.client.stop_sandbox(pod)),
    "a stop and a late post hook, without a cgroup parent": (through_proxy, stop_after_the_proxys_restart),
    "a deleted object": (through_api, delete_object),
    "a deleted object, while the proxy's stop is lost": (through_proxy_and_api, delete_object),
    "a shorter list from the API": (through_api, lambda bench, _: bench.agent.dispatcher.synchronize(Source.API, [])),
}


@pytest.mark.parametrize(("start", "hint"), HINTS.values(), ids=HINTS)
def test_limits_hold_until_the_last_thread_ends(bench, start, hint):
    bench.start()
    web = bench.pod("web", cache="25%")
    first, last = bench.spawn(web), bench.spawn(web)
    start(bench, web)
    wait_until_equal(lambda: bench.group_of(last), "cachelet-shared-1")
    hint(bench, web)
    bench.kill(first)
    settle(bench)
    assert bench.group_of(last) == "cachelet-shared-1"
    bench.kill(last)
    wait_until_equal(lambda: (bench.groups(), bench.agent.status()["pods"]), ([], {}))


def test_a_stop_after_our_restart_keeps_a_running_pod_that_nobody_has_reported(bench):
    bench.start(accept=False, nri_socket=None)
    pid = bench.spawn(web := bench.pod("web", cache="25%"))
    through_proxy(bench, web)
    wait_until_equal(lambda: bench.group_of(pid), "cachelet-shared-1")
    bench.stop()
    bench.start(accept=False, nri_socket=None)
    bench.client.stop_sandbox(web)
    settle(bench)
    assert bench.group_of(pid) == "cachelet-shared-1"
    bench.kill(pid)
    wait_until_equal(bench.groups, [])


def test_a_container_that_starts_after_the_stop_of_an_old_sandbox_is_placed(bench):
    bench.start()
    web = bench.pod("web", cache="25%")
    bench.client.stop_sandbox(web)
    pid = bench.spawn(web)
    bench.client.start_container(web)
    wait_until_equal(lambda: bench.group_of(pid), "cachelet-shared-1")


@pytest.mark.parametrize("witness", ["kubelet", "the API server"])
def test_ways_stay_between_two_sandboxes_and_go_with_the_cgroup(bench, witness):
    bench.start(EXCLUSIVE)
    owner = exclusive_pod(bench, "owner", **(STAMP if witness == "kubelet" else {}))
    if witness == "the API server":
        bench.agent.dispatcher.pod_running(Source.API, owner)
    pid = bench.run(owner)
    bench.run(waiter := exclusive_pod(bench, "waiter"))
    bench.kill(pid)
    bench.nri.stop_sandbox(owner)
    settle(bench)
    pid = bench.run(owner)
    wait_until_equal(lambda: bench.group_of(pid), group_for(owner))
    assert group_for(waiter) not in bench.groups()

    bench.kill(pid)
    bench.nri.stop_sandbox(owner)
    shutil.rmtree(bench.cgroup_of(owner))
    wait_until_equal(bench.groups, [group_for(waiter)])


def test_a_pod_whose_first_sandbox_fails_keeps_the_ways_of_its_container_until_it_is_deleted(bench):
    bench.start(EXCLUSIVE)
    web = bench.pod("web", **{"cache.db": "3ways", "exclusive.db": "true"})
    bench.agent.dispatcher.pod_running(Source.API, web)
    bench.nri.run_sandbox(web)
    bench.nri.stop_sandbox(web)
    settle(bench)
    assert bench.groups() == [f"{group_for(web)}@db"]
    delete_object(bench, web)
    wait_until_equal(bench.groups, [])


def test_a_deleted_pod_does_not_wait_for_kubelet_to_remove_its_cgroup(bench):
    bench.start()
    web = replace(bench.pod("web"), annotations={"cachelet.io/cache": "25%", **STAMP})
    bench.agent.dispatcher.pod_running(Source.API, web)
    bench.kill(bench.run(web))
    bench.nri.stop_sandbox(web)
    delete_object(bench, web)
    wait_until_equal(bench.groups, [])


@pytest.mark.parametrize("restarted", ["CRI-O", "the agent"])
def test_a_pod_that_pulls_its_image_under_cri_o_keeps_its_ways_and_a_finished_one_gets_none(bench, restarted):
    finished, pulling, waiter = (exclusive_pod(bench, name, **STAMP) for name in ("finished", "pulling", "waiter"))
    bench.nri.is_cri_o = True
    bench.nri.run_sandbox(finished)
    bench.nri.stop_sandbox(finished)
    bench.start(EXCLUSIVE)
    bench.cgroup_of(pulling).mkdir(parents=True)
    bench.nri.run_sandbox(pulling)
    wait_until_equal(bench.groups, [group_for(pulling)])
    bench.run(waiter)

    if restarted == "CRI-O":
        bench.nri.drop()
        bench.nri.accept()
    else:
        bench.stop()
        bench.start()
    settle(bench)
    assert bench.groups() == [group_for(pulling)]
    wait_until_equal(lambda: set(bench.agent.status()["pods"]), {pulling.key, waiter.key})


def test_a_cgroup_that_cannot_be_read_is_not_taken_for_empty(bench, monkeypatch):
    def no_descriptor(*_):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    bench.start()
    pid = bench.run(web := bench.pod("web", cache="25%"))
    with monkeypatch.context() as patch:
        for name in ("open", "scandir"):
            patch.setattr(os, name, no_descriptor)
        bench.agent.dispatcher.pod_stopped(Source.NRI, web.uid)
    settle(bench)
    assert bench.group_of(pid) == "cachelet-shared-1"


def test_the_first_list_after_our_restart_releases_no_pod_that_has_threads(bench):
    bench.start()
    pid = bench.run(web := bench.pod("web", cache="25%"))
    bench.stop()
    bench.nri.remove_sandbox(web)
    bench.start()
    settle(bench)
    assert bench.group_of(pid) == "cachelet-shared-1"
    bench.kill(pid)
    wait_until_equal(bench.groups, [])


def test_a_pod_without_a_cgroup_parent_gets_the_class_for_its_qos(bench):
    bench.start("{classes: {small: {cache: 2ways}}, qos: {LS: small}}")
    pid = bench.spawn(web := bench.pod("web"))
    bench.client.start_container(replace(web, cgroup_parent=""))
    wait_until_equal(lambda: bench.group_of(pid), "cachelet-class-small")
