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
    assert registry.remove(Source.NRI, "u") == {"u": None}


def test_a_stopped_pod_is_released_while_the_api_still_has_it_and_returns_with_a_new_sandbox(registry):
    registry.report(Source.API, EDITED)
    assert registry.remove(Source.NRI, "u") == {"u": None}
    assert registry.report(Source.API, replace(EDITED, started=True)) == {}
    assert registry.report(Source.NRI, CREATED)["u"].annotations == {"ours/a": "2"}


def test_a_stop_from_a_source_that_never_had_the_pod_does_not_overrule_one_that_has(registry):
    assert registry.remove(Source.GRPC, "u") == {}


def test_a_runtimes_list_drops_only_its_own_pods(registry):
    registry.report(Source.GRPC, replace(CREATED, uid="debug"))
    assert registry.replace_all(Source.NRI, []) == {"u": None}
    assert (registry.get("u"), registry.get("debug").uid) == (None, "debug")
