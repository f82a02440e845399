"""The chart's objects for Prometheus and Grafana."""

import yaml

from tests.support.helm import CHART, render

PARTS = {"podMonitor": "PodMonitor", "rules": "PrometheusRule", "dashboard": "ConfigMap"}


def test_they_are_off_by_default_and_ship_the_files_as_they_are():
    settings = [f"--set=monitoring.{part}.{key}" for part in PARTS for key in ("enabled=true", "labels.release=ours")]
    plain, everything = render(), render(*settings)
    added = {kind: found for (kind, name), found in everything.items() if (kind, name) not in plain}
    assert {kind: found["metadata"]["labels"]["release"] for kind, found in added.items()} == dict.fromkeys(
        PARTS.values(), "ours"
    )
    assert added["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "monitoring/rules.yaml").read_text())
    assert (
        added["ConfigMap"]["data"]["cachelet.json"].strip() == (CHART / "monitoring/dashboard.json").read_text().strip()
    )
    assert added["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"

    monitor, agent = added["PodMonitor"]["spec"], everything["DaemonSet", "cachelet"]["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= agent["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == agent["spec"]["containers"][0]["ports"][0]["name"]
