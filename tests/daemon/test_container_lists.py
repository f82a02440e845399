"""A pod's containers, as the API server and a runtime report them."""

import pytest

from cachelet.control.cgroups import Cgroups
from cachelet.hooks.registry import Registry
from cachelet.kube.pods import to_pod
from cachelet.pod import Container, Pod, Source


def api_pod(key="initContainers", policy="Always", exit_code=0, **container):
    state = {"name": "c", "containerID": "containerd://first", "state": {"terminated": {"exitCode": exit_code}}}
    return to_pod(
        {
            "metadata": {"uid": "u", "namespace": "ns", "name": "web"},
            "spec": {"restartPolicy": policy, key: [{"name": "c", **container}]},
            "status": {key.removesuffix("s") + "Statuses": [state]},
        }
    )


def from_runtime(name, *ids):
    return Pod("u", "ns", "web", containers=(Container(name, ids),))


@pytest.mark.parametrize(
    ("pod", "kind", "finished"),
    [
        (api_pod(), "init", True),
        (api_pod(exit_code=1), "init", False),
        (api_pod(restartPolicy="Always"), "sidecar", False),
        (api_pod("containers"), "app", False),
        (api_pod("containers", "OnFailure"), "app", True),
        (api_pod("containers", "OnFailure", 1), "app", False),
        (api_pod("containers", "Never", 1), "app", True),
        (api_pod("ephemeralContainers", exit_code=1), "ephemeral", True),
    ],
)
def test_a_container_has_finished_only_if_kubelet_will_not_restart_it(pod, kind, finished):
    assert pod.containers == (Container("c", ("first",), kind, finished),)


def test_a_runtimes_reports_add_up_and_a_restart_replaces_the_id():
    registry = Registry((), expect_api=False)
    for pod in (from_runtime("a", "1"), from_runtime("b", "2"), from_runtime("a", "3"), from_runtime("b")):
        registry.report(Source.NRI, pod)
    assert registry.get("u").containers == (Container("a", ("3",)), Container("b", ("2",)))
    assert not registry.get("u").lists_all_containers


def test_an_init_container_that_runs_again_has_not_finished_although_the_api_lags():
    registry = Registry((), expect_api=True)
    registry.report(Source.API, api_pod())
    registry.report(Source.NRI, from_runtime("c", "first"))
    assert registry.get("u").containers[0].finished
    registry.report(Source.NRI, from_runtime("c", "second"))
    assert registry.get("u").containers == (Container("c", ("second", "first"), "init"),)


@pytest.mark.parametrize("folder", ["abc", "cri-containerd-abc.scope", "crio-abc", "crio-abc.scope"])
def test_a_containers_folder_is_found_for_both_runtimes_and_drivers(tmp_path, folder):
    for name in (folder, "crio-conmon-abc.scope", "abcd"):
        (tmp_path / name).mkdir()
    assert Cgroups(tmp_path).find_container(str(tmp_path), Container("c", ("abc",))) == str(tmp_path / folder)
    assert Cgroups(tmp_path).find_container(str(tmp_path), Container("c", ("..",))) is None
