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
