"""One record of a pod, from several sources."""

from dataclasses import replace

import pytest

from cachelet.hooks.registry import Registry
from cachelet.pod import Pod, Source

CREATED = Pod("u", "ns", "web", annotations={"ours/a": "1", "bulky": "x"}, cgroup_parent="/kubepods/besteffort/podu")
EDITED = Pod("u", "ns", "web", annotations={"ours/a": "2"}, priority=7)


@pytest.fixture
def registry():
    registry = Registry(("ours/",), expect_api=True)
    registry.report(Source.NRI, CREATED)
    return registry


def test_the_apis_annotations_win_and_the_runtime_fills_in_the_rest(registry):
    assert (registry.get("u").annotations, registry.get("u").provisional) == ({"ours/a": "1"}, True)
    registry.report(Source.API, EDITED)
    assert registry.report(Source.NRI, CREATED) == {}
    pod = registry.get("u")
    assert (pod.annotations, pod.priority, pod.qos, pod.provisional) == ({"ours/a": "2"}, 7, "BestEffort", False)


def test_an_empty_api_list_neither_releases_a_running_pod_nor_undoes_its_edit(registry):
    registry.report(Source.API, EDITED)
    assert registry.replace_all(Source.API, []) == {}
    assert registry.report(Source.NRI, CREATED) == {}
    assert registry.ending() == []


def test_a_stopped_pod_keeps_its_record_until_the_kernel_agrees(registry):
    registry.remove(Source.NRI, "u")
    [ending] = registry.ending()
    assert registry.get("u").cgroup_parent == CREATED.cgroup_parent
    assert (registry.settle(ending, None), registry.get("u")) == ({"u": None}, None)


def test_the_kernels_answer_is_ignored_if_a_new_sandbox_came_in_the_meantime(registry):
    registry.remove(Source.NRI, "u")
    [ending] = registry.ending()
    registry.report(Source.NRI, CREATED)
    registry.remove(Source.NRI, "u")
    assert registry.settle(ending, None) == {}


def test_the_proxys_stop_does_not_overrule_nri(registry):
    registry.report(Source.GRPC, CREATED)
    registry.remove(Source.GRPC, "u")
    assert registry.ending() == []


def test_a_runtimes_list_says_nothing_of_anothers_pods(registry):
    registry.report(Source.GRPC, replace(CREATED, uid="debug"))
    registry.replace_all(Source.NRI, [])
    assert [pod.uid for pod in registry.ending()] == ["u"]


def test_a_runtime_can_make_it_keep_only_so_many_pods_that_the_api_server_does_not_have(registry, caplog):
    for number in range(4200):
        registry.report(Source.GRPC, replace(CREATED, uid=f"run-{number}"))
        registry.remove(Source.GRPC, "run-never-reported" if number < 4100 else f"stop-{number}")
    assert len(registry.reported_only_by(Source.GRPC)) + len(registry.ending()) == 4095  # The fixture has one too.
    assert caplog.text.count("limit of 4096 pods") == 1
    registry.report(Source.API, replace(EDITED, uid="real"))
    assert registry.report(Source.NRI, replace(CREATED, uid="real", started=True))["real"].started
    for ending in registry.ending():
        registry.settle(ending, None)
    assert registry.report(Source.GRPC, replace(CREATED, uid="later"))["later"]
