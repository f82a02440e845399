"""The chart on managed clusters, on OpenShift and as a subchart, as far as it can be judged without a cluster."""

import shutil

import pytest

from cachelet.scheduler.records import PROTECTED_BY_US
from tests.support.helm import CHART, HelmError, helm, parent_chart, printed_commands, render
from tests.support.paths import ROOT

SCHEDULER = "--set=scheduler.enabled=true"
OPENSHIFT = "--api-versions=security.openshift.io/v1"


def pods(objects):
    """The pod of each workload, by the workload's name."""
    return {name: each["spec"]["template"]["spec"] for (_, name), each in objects.items() if "template" in spec(each)}


def spec(found):
    return found.get("spec", {})


def kube_scheduler_image(*arguments):
    containers = pods(render(SCHEDULER, *arguments))["cachelet-scheduler"]["containers"]
    return next(each["image"] for each in containers if each["name"] == "kube-scheduler")


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("v1.34.3", "v1.34.3"),
        ("v1.31.14-gke.1183000", "v1.31.14"),
        ("v1.32.3-eks-bc803b4", "v1.32.3"),
        ("v1.33.1+k3s1", "v1.33.1"),
        ("v1.33.5+rke2r1", "v1.33.5"),
        ("v1.35.0-rc.1", "v1.35.0-rc.1"),
        ("v1.35.0-rc.1+k3s1", "v1.35.0-rc.1"),
        ("1.32", "v1.32.0"),
    ],
)
def test_kube_scheduler_is_the_upstream_one_of_the_clusters_version(version, tag):
    assert kube_scheduler_image(f"--kube-version={version}") == f"registry.k8s.io/kube-scheduler:{tag}"


def test_a_global_registry_serves_the_default_kube_scheduler_and_changes_no_named_image():
    mirror = ("--kube-version=1.34.3", "--set=global.imageRegistry=mirror.example/k8s/")
    assert kube_scheduler_image(*mirror) == "mirror.example/k8s/kube-scheduler:v1.34.3"
    assert kube_scheduler_image(*mirror, "--set=scheduler.kubeSchedulerImage=mine:1") == "mine:1"
    assert render(*mirror) == render()


def test_every_pod_has_the_global_pull_secrets_in_either_form_after_its_own():
    own = "--set=image.pullSecrets[0].name=own"
    found = pods(render(SCHEDULER, own, '--set-json=global.imagePullSecrets=["plain", {"name": "map"}, "own"]'))
    expected = [{"name": "own"}, {"name": "plain"}, {"name": "map"}]
    assert [pod["imagePullSecrets"] for pod in found.values()] == [expected] * 3


@pytest.mark.parametrize(
    ("settings", "classes"),
    [
        ("scheduler.enabled=false", ["system-node-critical"]),
        ("cleanup=true", ["system-node-critical"]),
        ("scheduler.enabled=true", ["system-node-critical", "system-cluster-critical"]),
        ("scheduler.enabled=true,priorityClassName=system-cluster-critical", ["system-cluster-critical"]),
        ("scheduler.enabled=true,priorityClassName=ours", ["system-cluster-critical"]),
        ("priorityClassName=", None),
        ("resourceQuota.enabled=false", None),
    ],
)
def test_the_quota_admits_just_the_critical_classes_in_use(settings, classes):
    quota = render(f"--set={settings}").get(("ResourceQuota", "cachelet-critical-pods"))
    assert (quota and quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"]) == classes


@pytest.mark.parametrize("cleanup", ["--set=cleanup=false", "--set=cleanup=true"])
def test_on_openshift_only_the_agent_may_use_the_privileged_scc(cleanup):
    objects = render(OPENSHIFT, SCHEDULER, cleanup, "--namespace=ours")
    assert objects.keys() - render(SCHEDULER, cleanup).keys() == {
        ("Role", "cachelet-scc"),
        ("RoleBinding", "cachelet-scc"),
    }
    assert objects["Role", "cachelet-scc"]["rules"] == [
        {
            "apiGroups": ["security.openshift.io"],
            "resources": ["securitycontextconstraints"],
            "resourceNames": ["privileged"],
            "verbs": ["use"],
        }
    ]
    binding, account = objects["RoleBinding", "cachelet-scc"], pods(objects)["cachelet"]["serviceAccountName"]
    assert binding["roleRef"]["name"] == "cachelet-scc"
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "ours"}]


@pytest.mark.parametrize("name", ["cachelet-scheduler", "cachelet-config-check"])
def test_on_openshift_the_other_pods_meet_restricted_v2(name):
    """That SCC picks the user, the fsGroup and the SELinux context from the namespace's ranges."""

    def contexts(pod):
        return [pod.get("securityContext", {}) | each["securityContext"] for each in pod["containers"]]

    pod = pods(render(OPENSHIFT, SCHEDULER))[name]
    assert not pod.keys() & {"hostNetwork", "hostPID", "hostIPC", "initContainers"}
    assert all(volume.keys() <= {"name", "configMap", "secret"} for volume in pod["volumes"])
    for context in contexts(pod):
        assert context == {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
    # Elsewhere nothing picks a user, and kubelet would refuse the image's root.
    assert {context["runAsUser"] for context in contexts(pods(render(SCHEDULER))[name])} == {65534}


@pytest.mark.parametrize("key", ["cachelet", "llc"])
def test_a_subchart_has_the_same_objects_under_any_name_and_its_condition_removes_them(key, tmp_path):
    parent = parent_chart(tmp_path / "platform", alias=key, condition=f"{key}.enabled")
    # `helm create cachelet` defines this, and a parent's definitions replace those of its subcharts.
    (parent / "templates/_helpers.tpl").write_text('{{ define "cachelet.labels" }}owner: parent{{ end }}')
    parts = ("scheduler", "monitoring.podMonitor", "monitoring.rules", "monitoring.dashboard")
    alone = render("--include-crds", *(f"--set={part}.enabled=true" for part in parts))
    settings = [f"--set={key}.enabled=true,global.team=a", *(f"--set={key}.{part}.enabled=true" for part in parts)]
    assert render("--include-crds", *settings, chart=parent) == alone
    assert render("--include-crds", f"--set={key}.enabled=false", chart=parent) == {}


def test_enabled_false_without_a_condition_is_refused_and_not_ignored(tmp_path):
    with pytest.raises(HelmError, match=r"add `condition: llc\.enabled`"):
        render("--set=llc.enabled=false", chart=parent_chart(tmp_path / "platform", alias="llc"))
    with pytest.raises(HelmError, match="only for a subchart"):
        render("--set=enabled=false")


def notes(chart, *arguments):
    output = helm("install", "site", chart, "--dry-run=client", "--render-subchart-notes", "-n", "ours", *arguments)
    return [command for paragraph in printed_commands(output) for command in paragraph]


def test_the_notes_name_the_values_of_a_nested_subchart_by_their_whole_path(tmp_path):
    top = parent_chart(tmp_path / "top", parent_chart(tmp_path / "platform", alias="llc"), alias="nodes")
    assert "helm upgrade site CHART -n ours --reuse-values --set nodes.llc.cleanup=true" in notes(top)


def test_during_the_cleanup_the_notes_have_only_the_steps_that_remain():
    remaining = notes(CHART, "--set=cleanup=true")
    assert remaining[0] == "kubectl -n ours rollout status daemonset/cachelet"
    assert remaining == notes(CHART)[-3:]


def test_the_notes_have_the_scheduler_release_its_nodes_before_the_cleanup_removes_it():
    assert ("Deployment", "cachelet-scheduler") not in render(SCHEDULER, "--set=cleanup=true")
    delete, list_nodes, cleanup = notes(CHART, SCHEDULER)[-6:-3]
    assert delete == "kubectl delete cachereservations --all"
    assert PROTECTED_BY_US.replace(".", r"\.") in list_nodes
    assert cleanup.endswith("cleanup=true")
    assert delete not in notes(CHART)


@pytest.mark.parametrize("arguments", [(), (OPENSHIFT,)])
def test_reused_released_values_give_the_quota_and_the_default_image_too(arguments, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(ROOT / "tests/data/releases/21cb34e/values.yaml", chart)
    reused, current = (render(SCHEDULER, *arguments, chart=each) for each in (chart, CHART))
    assert reused.keys() == current.keys()
    assert pods(reused)["cachelet-scheduler"]["containers"][1] == pods(current)["cachelet-scheduler"]["containers"][1]
