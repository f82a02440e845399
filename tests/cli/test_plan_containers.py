"""`cachelet plan` for pods whose containers ask for something else than they do."""

import json

import pytest


@pytest.fixture
def plan(cachelet, tmp_path):
    def run(annotations, *flags, config="", replicas=1):
        template = {
            "metadata": {"annotations": annotations},
            "spec": {"containers": [{"name": "app"}, {"name": "log"}]},
        }
        spec = {"replicas": replicas, "template": template}
        (tmp_path / "m.json").write_text(json.dumps({"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}))
        (tmp_path / "c.yaml").write_text("classes: {batch: {cache: 2ways}, gold: {cache: 8ways}}\n" + config)
        return cachelet("plan", "--profile", "skx", "--config", tmp_path / "c.yaml", "-f", tmp_path / "m.json", *flags)

    return run


def test_a_part_has_a_row_and_equal_replicas_still_share_theirs(plan):
    text = plan({"cachelet.io/class": "gold", "cachelet.io/class.log": "batch"}, replicas=3).unwrapped
    assert "cachelet-class-batch 3 " in text
    assert (
        "default/web x3 L3 8ways 8 ways (11.64Mi) class-gold Applied log L3 2ways 2 ways (2.91Mi) class-batch" in text
    )


def test_a_pod_has_the_outcome_of_its_worst_part(plan):
    asks = {"cachelet.io/cache.log": "8ways"}
    config = "namespaces: [{match: [default], ceiling: {cache: 4ways}}]"
    pod = plan(asks, "-o", "json", config=config).json["pods"]["default/web"]
    assert (pod["state"], pod["reason"], pod["containers"]["log"]["state"]) == ("Degraded", "Ceiling", "Degraded")
    assert pod["message"].startswith("container log: ")


THEIR_POD, THEIR_LOG = "rdt.resources.beta.kubernetes.io/pod", "rdt.resources.beta.kubernetes.io/container.log"
READ = "goresctrlAnnotations: true\n"


@pytest.mark.parametrize(
    ("annotations", "config", "own", "log"),
    [
        ({THEIR_POD: "gold"}, READ, "gold", "gold"),
        ({THEIR_POD: "gold", THEIR_LOG: "batch"}, READ, "gold", "batch"),
        ({THEIR_POD: "gold", THEIR_LOG: ""}, READ, "gold", "/"),
        ({THEIR_POD: "gold", THEIR_LOG: "system/default"}, READ, "gold", "/"),
        ({THEIR_POD: "system/default"}, READ + "qos: {BE: batch}", "batch", "batch"),
        ({THEIR_POD: "gold", THEIR_LOG: ""}, READ + "qos: {BE: batch}", "gold", "batch"),
        ({THEIR_POD: "none", "cachelet.io/class": "batch"}, READ, "batch", "batch"),
        ({THEIR_LOG: "none", "cachelet.io/class.log": "batch"}, READ, "/", "batch"),
        ({THEIR_LOG: "batch", "cachelet.io/class": "gold"}, READ, "gold", "batch"),
        ({THEIR_POD: "gold", THEIR_LOG: "batch"}, "", "/", "/"),
        ({THEIR_POD: "gold"}, READ + "nodes: [{selector: {}, goresctrlAnnotations: false}]", "/", "/"),
    ],
)
def test_goresctrls_keys_name_classes(plan, annotations, config, own, log):
    pod = plan(annotations, "-o", "json", config=config).json["pods"]["default/web"]
    groups = [each["group"].removeprefix("cachelet-class-") for each in (pod, pod["containers"].get("log", pod))]
    assert (groups, pod["reason"]) == ([own, log], "")


@pytest.mark.parametrize(
    ("key", "begins"),
    [(THEIR_POD, f"{THEIR_POD}: "), (THEIR_LOG, "container log: rdt.resources.beta.kubernetes.io/container: ")],
)
def test_goresctrls_keys_are_bound_by_the_namespaces_rules(plan, key, begins):
    config = READ + "namespaces: [{match: [default], classes: [batch]}]"
    pod = plan({key: "gold"}, "-o", "json", config=config).json["pods"]["default/web"]
    assert (pod["reason"], pod["group"], pod["containers"]) == ("ClassNotAllowed", "/", {})
    assert pod["message"].startswith(begins)


def test_a_key_that_is_not_read_gets_one_warning_with_its_replacement(plan):
    keys = {THEIR_POD: "gold", THEIR_LOG: "batch"}
    container, pod = plan(keys, "-o", "json", replicas=3).json["warnings"]
    assert container.startswith(f"default/web: {THEIR_LOG} is not read; change it to cachelet.io/class.log, or")
    assert pod.startswith(f"default/web: {THEIR_POD} is not read; change it to cachelet.io/class, or")
    assert plan(keys, "-o", "json", config=READ).json["warnings"] == []
