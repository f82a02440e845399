"""docs/config.schema.json and the parser agree, so that an editor marks each mistake and nothing else."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft7Validator

from cachelet.errors import InputError
from cachelet.policy.config import parse_text
from cachelet.policy.koordinator import QOS_CLASSES
from cachelet.policy.request import Key
from tests.support.paths import ROOT

SCHEMA = json.loads((ROOT / "docs/config.schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)


def each(template, values):
    return [template.replace("VALUE", value) for value in values.split("|")]


GOOD = [
    "",
    "{apiVersion: cachelet.io/v1alpha1, kind: AgentConfig}",
    *each("VALUE:", "classes|qos|default|exclusive|bandwidthCapacity|namespaces|monitoring|onFailure|nodes"),
    *each("default: {cache: VALUE}", "25%|30 %|.5%|100%|8Mi|8MiB|8 MiB|1.5M|1way|3 Ways|0-30%|20% - 80%|0xff|'0X3C'|"),
    *each("default: {bandwidth: VALUE}", "30%|4GB/s|500 MiB/s|4gb/s|1000MBps|{all: 50%, 1: 2GB/s}"),
    *(f"classes: {{a: {{{key}: {{all: 50%, '122': 25%}}}}}}" for key in Key),
    "{classes: {gold: {}, Two words: , 1: {}}, qos: {LSR: gold, LS: 1, BE: }}",
    *each("exclusive: {max: VALUE}", "50%|4ways|8Mi"),
    "bandwidthCapacity: 20GB/s",
    *each("classes: {a: {network: {egress: VALUE}}}", "100M|1e9|20000|0|''|"),
    *each("hooks: {network: VALUE}", "false|'No'|1|"),
    *each("namespaces: [{match: VALUE}]", "ci|[ci-*, 'team-[a-c]?']|['*']"),
    *each("namespaces: [{match: a, exclusive: VALUE}]", "true|True|'yes'|off"),
    *each("{classes: {b: }, namespaces: [{match: a, classes: VALUE, ceiling: {cache: 30%}}]}", "b|[b]|[]"),
    *each("monitoring: VALUE", "all|managed|none|None"),
    *each("onFailure: VALUE", "Ignore|Fail|fail"),
    "nodes: [{selector: {}, exclusive: , monitoring: none}]",
    "nodes: [{selector: {matchLabels: {pool: amd, gen: 4, ssd: true}}, bandwidthCapacity: 30GB/s}]",
    *each("nodes: [{selector: {matchExpressions: [{key: a, operator: VALUE}]}}]", "Exists|NotIn, values: [b]"),
]

BAD = [
    "[]",
    "kind: ConfigMap",
    "apiVersion: v1",
    "clases: {}",
    *each("classes: VALUE", "[a]|{a: 50%}|{a/b: {}}|{'': {}}|{' a': {}}|{a: {l3: 50%}}|{" + "a" * 201 + ": {}}"),
    *each("default: {cache: VALUE}", "'30'|0%|101%|0-101%|20-80|0x0|'0x0'|0ways|0Mi|8m|ff|4GB/s|[25%]|true|{one: 25%}"),
    *each("default: {bandwidth: VALUE}", "30|0%|120%|4GB|4Gb/s|4Gbps|0GB/s|20-80%|0xff|{0: {1: 5%}}"),
    *each("qos: VALUE", "{Burstable: a}|{BE: [a]}"),
    *each("exclusive: VALUE", "true|{}|{max: 0-50%}|{max: 0xf}|{max: 50%, min: 1way}"),
    "bandwidthCapacity: 50%",
    *each("namespaces: VALUE", "{match: a}|[a]|[{}]|[{match: []}]|[{match: [CI]}]|[{match: 'a,b'}]"),
    *each("namespaces: [{match: a, VALUE}]", "exclusive: maybe|ceiling: 30%|cieling: {}|classes: {a: b}"),
    *each("classes: {a: {network: VALUE}}", "1M|{egress: 1Mbit}|{egress: 5}|{upload: 1M}"),
    "default: {network: {egress: 1M}}",
    *each("hooks: VALUE", "{network: maybe}|{resctrl: false}"),
    "monitoring: some",
    "onFailure: true",
    *each("nodes: [VALUE]", "{}|{selector: }|{selector: {pool: amd}}|{selector: {}, nodes: []}"),
    *each(
        "nodes: [{selector: {matchExpressions: [{key: a, operator: VALUE}]}}]",
        "In|In, values: []|Exists, values: [b]|Gt, values: [1]",
    ),
    "nodes: [" + "{selector: {}}, " * 257 + "]",
]

BEYOND_A_SCHEMA = [
    "qos: {BE: undefined}",
    "default: {cache: 80-20%}",
    "default: {cache: 30}",  # An editor cannot tell this from 0x1e.
]


def complaints(text):
    as_an_editor_reads_it = json.loads(json.dumps(yaml.safe_load(text)))
    return [error.message for error in VALIDATOR.iter_errors(as_an_editor_reads_it)]


def test_the_schema_is_valid():
    Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("text", GOOD)
def test_both_accept(text):
    parse_text(text)
    assert complaints(text) == []


@pytest.mark.parametrize("text", BAD, ids=lambda text: text[:80])
def test_both_refuse(text):
    with pytest.raises(InputError):
        parse_text(text)
    assert complaints(text)


@pytest.mark.parametrize("text", BEYOND_A_SCHEMA)
def test_only_the_parser_can_refuse(text):
    with pytest.raises(InputError):
        parse_text(text)
    assert complaints(text) == []


def test_both_know_the_same_top_level_keys():
    with pytest.raises(InputError, match="expected one of") as refusal:
        parse_text("zzz: 1")
    assert str(refusal.value).partition("expected one of ")[2].split(", ") == sorted(SCHEMA["properties"])


def test_each_declared_resource_and_qos_class_has_a_meaning():
    definitions = SCHEMA["definitions"]
    assert list(definitions["Resources"]["properties"]) == list(Key)
    assert tuple(definitions["QosClasses"]["properties"]) == QOS_CLASSES


def test_the_check_of_generated_files_passes_until_one_is_edited(tmp_path):
    shutil.copytree(ROOT / "deploy/crds", tmp_path / "deploy/crds")
    for name in ("hack/generate-schemas", "docs/config.schema.json"):
        (tmp_path / name).parent.mkdir()
        shutil.copy(ROOT / name, tmp_path / name)
    command = [sys.executable, tmp_path / "hack/generate-schemas", "--check"]
    subprocess.run(command, check=True)

    crd = tmp_path / "deploy/crds/cachereservations.yaml"
    crd.write_text(crd.read_text().replace("24h", "12h"))
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "out of date: deploy/crds/cachereservations.yaml;" in result.stderr
    assert "12h" in crd.read_text()
