"""`plan` and `check` on custom kinds, on references, and on keys that reach no pod."""

import pytest
import yaml

from tests.cli.test_plan import plan as plan
from tests.cli.test_plan import pod, template, workload

ASKS = template(cache="25%")


def custom(kind, spec, name="x"):
    return {"apiVersion": "example.org/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def rollout(**reference):
    return custom("Rollout", {"replicas": 2, "workloadRef": {"kind": "Deployment", "name": "web", **reference}})


@pytest.fixture
def check(cachelet, tmp_path):
    """Returns each finding's reason, and the text of the line that it points at."""

    def run(*objects):
        (tmp_path / "m.yaml").write_text(text := yaml.safe_dump_all(objects, width=200))
        findings = cachelet("check", "--profile=skx", "-f", tmp_path / "m.yaml", "-o", "json").json["findings"]
        return [(each["reason"], text.splitlines()[each["line"] - 1].strip()) for each in findings]

    return run


@pytest.mark.parametrize(
    ("kind", "spec", "names"),
    [
        ("Job", {"tasks": [{"name": "ps", "replicas": 2, "template": ASKS}]}, "x x#2"),
        (
            "PyTorchJob",
            {"pytorchReplicaSpecs": {"Master": {"template": ASKS}, "Worker": {"replicas": 2, "template": ASKS}}},
            "x-master x-worker x-worker#2",
        ),
        (
            "RayCluster",
            {"headGroupSpec": {"template": ASKS}, "workerGroupSpecs": [{"groupName": "gpu", "template": ASKS}]},
            "x-headgroup x-gpu",
        ),
        (
            "JobSet",
            {"replicatedJobs": [{"replicas": 2, "template": {"spec": {"parallelism": 2, "template": ASKS}}}]},
            "x x#2 x#3 x#4",
        ),
        (
            "LeaderWorkerSet",
            {"replicas": 2, "leaderWorkerTemplate": {"size": 2, "leaderTemplate": ASKS, "workerTemplate": ASKS}},
            "x-leader x-leader#2 x-worker x-worker#2",
        ),
        ("Elasticsearch", {"nodeSets": [{"name": "hot", "count": 2, "podTemplate": ASKS}]}, "x x#2"),
        ("ManifestWork", {"manifests": [pod("a", cache="25%"), workload("CronJob", "b")]}, "x-a x-b-job"),
        ("Unheard", {"engine": ASKS, "replicas": "auto"}, "x"),
        ("ClusterPolicy", {"rules": [{"validate": {"pattern": {"spec": {"containers": [{"image": "*"}]}}}}]}, ""),
    ],
)
def test_templates_are_found_wherever_a_kind_keeps_them(plan, kind, spec, names):
    pods = plan(custom(kind, spec)).json["pods"]
    assert sorted(pods) == sorted(f"default/{name}" for name in names.split())
    assert all("L3=7" in each["granted"].split() for each in pods.values())


def test_check_judges_each_template_and_points_at_its_line(check):
    tasks = [{"name": "a", "template": ASKS}, {"name": "b", "replicas": 0, "template": template(cache="lots")}]
    assert check(custom("Job", {"tasks": tasks})) == [("InvalidAnnotation", "cachelet.io/cache: lots")]


def test_a_rollout_has_the_pods_of_the_deployment_that_it_refers_to(plan, check):
    objects = rollout(), workload("Deployment", replicas=0, asks={"cache": "lots"})
    result = plan(*objects)
    states = {key: each["state"] for key, each in result.json["pods"].items()}
    assert (result.code, states, result.err) == (1, {"default/x": "Rejected", "default/x#2": "Rejected"}, "")
    assert check(*objects) == [("InvalidAnnotation", "cachelet.io/cache: lots")]


@pytest.mark.parametrize(("scale_down", "count"), [("never", 5), ("onsuccess", 2)])
def test_the_deployment_keeps_its_own_pods_unless_the_rollout_scales_it_down(plan, scale_down, count):
    assert len(plan(workload("Deployment", replicas=3), rollout(scaleDown=scale_down)).json["pods"]) == count


def test_a_pod_template_counts_only_through_what_refers_to_it(plan):
    request = custom("ProvisioningRequest", {"podSets": [{"count": 2, "podTemplateRef": {"name": "t"}}]})
    shape = {"kind": "PodTemplate", "metadata": {"name": "t"}, "template": ASKS}
    assert list(plan(shape, request).json["pods"]) == ["default/x", "default/x#2"]


def test_a_reference_stays_in_its_namespace_and_a_missing_target_is_named(plan, check):
    elsewhere = workload("Deployment") | {"metadata": {"name": "web", "namespace": "other"}}
    assert "the Deployment 'web', which is not among the manifests" in plan(rollout(), elsewhere).err
    assert check(rollout(), elsewhere) == [("UnreadTemplate", "workloadRef:")]


def test_a_pod_that_owns_pods_still_runs(plan):
    executor = pod("executor", metadata={"ownerReferences": [{"kind": "Pod", "name": "driver"}]})
    assert list(plan(pod("driver"), executor).json["pods"]) == ["default/driver", "default/executor"]


@pytest.mark.parametrize(
    "manifest",
    [
        workload("Deployment", replicas=0),
        pod("done", cache="25%") | {"status": {"phase": "Failed"}},
        custom("CacheReservation", {"template": ASKS}),
    ],
)
def test_a_template_that_makes_no_pod_is_named(plan, manifest):
    result = plan(manifest)
    assert not result.json["pods"]
    assert "cachelet.io/cache of the" in result.err


@pytest.mark.parametrize(
    ("manifest", "place"),
    [
        (custom("Prometheus", {"podMetadata": ASKS["metadata"]}), "spec.podMetadata.annotations"),
        (custom("HelmRelease", {"values": {"podAnnotations": {"cachelet.io/class": "a"}}}), "values.podAnnotations"),
        (custom("Application", {"helm": "pod: {cachelet.io/cache: 25%}"}), "spec.helm"),
        (custom("Flux", {"patches": ["path: /metadata/annotations/cachelet.io~1cache"]}), "spec.patches[0]"),
        ({"kind": "Namespace", "metadata": {"name": "a", **ASKS["metadata"]}}, "metadata.annotations"),
        (workload("Job", template={"spec": ASKS["spec"], **ASKS["metadata"]}), "spec.template.annotations"),
    ],
)
def test_a_key_outside_every_pod_template_is_named_with_its_place(plan, check, manifest, place):
    assert f"{place} is in no pod's metadata" in plan(manifest).err
    ((reason, line),) = check(manifest)
    assert (reason, "cachelet.io" in line) == ("UnreadKey", True)


def test_selectors_prose_and_kubectls_own_copy_are_no_requests(plan):
    service = custom("Service", {"selector": {"koordinator.sh/qosClass": "BE"}, "note": "see cachelet.io/cache first"})
    applied = workload("Deployment")
    applied["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": '"cachelet.io/cache":"1"'}
    assert plan(service, applied).json["warnings"] == []


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("rdt.resources.beta.kubernetes.io/pod", "change it to cachelet.io/class,"),
        ("io.kubernetes.cri.rdt-class", "use cachelet.io/class\n"),
        ("rdtclass.resource-policy.nri.io/container.main", "use cachelet.io/class.main\n"),
        ("rdtclass.cri-resource-manager.intel.com/pod", "use cachelet.io/class\n"),
        ("kubernetes.io/egress-bandwidth", "use egressLimit in koordinator.sh/networkQOS"),
        ("koordinator.sh/qosClass", "make it a label"),
    ],
)
def test_a_peers_annotation_gets_a_warning_that_names_the_replacement(plan, check, key, advice):
    manifest = pod("web", metadata={"annotations": {key: "slow"}})
    assert advice in plan(manifest).err
    assert check(manifest) == [("UnreadKey", f"{key}: slow")]
