"""An imported config gives pods the schemata that koordlet would."""

import json

import pytest
import yaml

from cachelet.errors import InputError
from cachelet.tools.imports.koordinator import convert
from tests.support.node import SimulatedNode, pod
from tests.support.paths import ROOT

CONFIG_MAP = (ROOT / "tests/data/imports/slo-controller-config.yaml").read_text()
SETTINGS = yaml.safe_load(CONFIG_MAP)["data"]["resource-qos-config"]
NODE_SLO = {"kind": "NodeSLO", "spec": {"resourceQOSStrategy": json.loads(SETTINGS)["clusterStrategy"]}}
FULL = "L3=7ff MB=100"


def gets(text, machine="skx", **labels):
    """What a Guaranteed, a Burstable and a BestEffort pod get."""
    node = SimulatedNode(machine, convert(text).text, start=False)
    node.config = node.config.for_node(labels)
    node.start()
    node.run(*(pod(qos, qos=qos) for qos in ("Guaranteed", "Burstable", "BestEffort")))
    assert {node.outcome(uid) for uid in node.pods} == {"Applied"}
    return [node.gets(uid) for uid in node.pods]


def best_effort(**fields):
    return {"beClass": {"resctrlQOS": fields}}


def strategies(cluster, *nodes):
    return json.dumps({"clusterStrategy": cluster, "nodeStrategies": nodes})


@pytest.mark.parametrize(
    "text",
    [
        CONFIG_MAP,
        SETTINGS,
        yaml.safe_dump(NODE_SLO),
        json.dumps({"kind": "List", "items": [NODE_SLO]}),
        f"kind: Namespace\n---\n{CONFIG_MAP}---\nkind: ConfigMap\ndata: {{a: b}}",
        "\ufeff" + CONFIG_MAP.replace("\n", "\r\n"),
        SETTINGS.replace("resctrlQOS", "resctrlQoS"),
    ],
    ids=["ConfigMap", "JSON", "NodeSLO", "List", "a chart's output", "BOM and CRLF", "letter case"],
)
def test_every_source_gives_the_same(text):
    assert gets(text) == [FULL, "L3=1f8 MB=100", "L3=f MB=90"]


def test_on_amd_a_percent_is_a_share_of_20_gb_a_second():
    assert gets(CONFIG_MAP, "amd", pool="busy") == ["L3=ffff MB=2048", "L3=1ff0 MB=2048", "L3=1f MB=48"]


@pytest.mark.parametrize(
    ("fields", "schemata"),
    [
        ({}, FULL),
        ({"catRangeEndPercent": 10}, FULL),
        ({"enable": False, "mbaPercent": 10}, FULL),
        ({"enable": True}, "L3=f MB=100"),
        ({"enable": True, "catRangeStartPercent": 10, "catRangeEndPercent": 50}, "L3=3c MB=100"),
        ({"enable": True, "catRangeEndPercent": 100, "mbaPercent": 0}, FULL),
    ],
)
def test_defaults(fields, schemata):
    assert gets(strategies(best_effort(**fields))) == [FULL, FULL, schemata]


@pytest.mark.parametrize(
    ("labels", "schemata"),
    [({"pool": "a", "off": "1"}, "L3=3f MB=20"), ({"off": "1"}, FULL), ({}, "L3=3 MB=50")],
)
def test_the_first_matching_node_strategy_is_merged_over_the_clusters(labels, schemata):
    text = strategies(
        best_effort(enable=True, catRangeEndPercent=50, mbaPercent=50),
        {"name": "matches no node", **best_effort(mbaPercent=10)},
        {"nodeSelector": {"matchLabels": {"pool": "a"}}, **best_effort(mbaPercent=20)},
        {"nodeSelector": {"matchExpressions": [{"key": "off", "operator": "Exists"}]}, **best_effort(enable=False)},
        {"nodeSelector": {}, **best_effort(catRangeEndPercent=10)},
    )
    assert gets(text, **labels)[2] == schemata
    assert convert(text).notes == ("nodeStrategies[0]: left out; without a nodeSelector it matches no node",)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "expected the ConfigMap slo-controller-config"),
        ("kind: Pod", "expected the ConfigMap slo-controller-config"),
        ('{"clusterStrategie": {}}', "did you mean 'clusterStrategy'?"),
        (f"{CONFIG_MAP}---\n{yaml.safe_dump(NODE_SLO)}", "2 objects hold class settings"),
        (CONFIG_MAP.replace("85}", "85"), "data.resource-qos-config: line "),
        (strategies(best_effort(enable=True, mbaPercent=120)), "mbaPercent: expected a percentage from 0 to 100"),
        (strategies(best_effort(enable=True, catRangeStartPercent=40)), "the range 40-30% must have its start below"),
        (strategies({}, {"nodeSelector": {"pool": "a"}}), "nodeStrategies[0].nodeSelector.pool: unknown key"),
    ],
    ids=lambda text: text[-30:],
)
def test_mistakes(text, says):
    with pytest.raises(InputError) as refusal:
        convert(text)
    assert says in str(refusal.value)


def network(**fields):
    return {"beClass": {"networkQOS": fields}}


@pytest.mark.parametrize(
    ("fields", "limits", "says"),
    [
        ({"ingressLimit": "80M", "egressLimit": "1G"}, {"ingress": "80M", "egress": "1G"}, "each pod now gets 80M"),
        ({"egressLimit": "50000000"}, {"egress": "50000000"}, "a node's BE pods shared it"),
        ({"ingressLimit": 40, "egressLimit": "1G"}, {"egress": "1G"}, "it is 40% of the node's bandwidth"),
        ({"ingressLimit": 100, "egressLimit": "0"}, None, "every class is unrestricted"),
        ({"egressLimit": "1G", "egressRequest": "1M"}, {"egress": "1G"}, "egressRequest: not carried over"),
        ({"egressLimit": "fast"}, None, "egressLimit: not carried over; expected bits a second"),
        ({"egressLimit": "1G", "enable": False}, None, "every class is unrestricted"),
    ],
)
def test_an_absolute_network_limit_becomes_the_classes(fields, limits, says):
    imported = convert(strategies(network(**{"enable": True} | fields)))
    assert yaml.safe_load(imported.text)["classes"]["BE"].get("network") == limits
    assert says in "\n".join(imported.notes)


def test_a_node_strategy_overrides_one_network_limit():
    cluster = network(enable=True, ingressLimit="80M", egressLimit="40M")
    settings = json.loads(
        strategies(cluster, {"nodeSelector": {"matchLabels": {"a": "b"}}, **network(egressLimit="8M")})
    )
    (node,) = yaml.safe_load(convert(yaml.safe_dump(settings)).text)["nodes"]
    assert node["classes"]["BE"] == {"network": {"ingress": "80M", "egress": "8M"}}
