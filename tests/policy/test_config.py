"""Config files as people save them, and the error for each mistake."""

import codecs
import json
import os
from dataclasses import replace

import pytest
import yaml

from cachelet.errors import InputError
from cachelet.policy.config import Config, load_config, parse_text
from cachelet.policy.units import Mask
from cachelet.reload.live_config import LiveConfig
from cachelet.status.store import StatusStore
from tests.support.paths import ROOT

EXAMPLE = (ROOT / "examples/config.yaml").read_text()
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
MERGE_BOMB = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(50))

SAVED = {
    "BOM": codecs.BOM_UTF8 + EXAMPLE.encode(),
    "BOM and CRLF": codecs.BOM_UTF8 + EXAMPLE.replace("\n", "\r\n").encode(),
    "UTF-16": EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "document markers": f"---\n{EXAMPLE}---\n".encode(),
    "JSON with tabs": json.dumps(yaml.safe_load(EXAMPLE), indent="\t").encode(),
    "spaced units": EXAMPLE.replace("%", " %").replace("GB/s", " GB/s").encode(),
    "True": EXAMPLE.replace("exclusive: true", "exclusive: True").encode(),
    "yes": EXAMPLE.replace("exclusive: true", "exclusive: yes").encode(),
    "at the limit": EXAMPLE.encode().ljust(2**20, b"#"),
}


def meaning(config):
    """The config without the record of how its values were spelled."""
    return replace(config, document={}, nodes=tuple((selector, meaning(each)) for selector, each in config.nodes))


@pytest.mark.parametrize("form", SAVED)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "config.yaml").write_bytes(SAVED[form])
    assert meaning(load_config(tmp_path / "config.yaml")) == meaning(parse_text(EXAMPLE))


def test_what_yaml_would_make_a_number_or_a_boolean_keeps_its_spelling():
    config = parse_text("classes: {no: {cache: 0xff}, 010: {cache: {1: 0x10}}}\nqos: {BE: no, LS: 010}")
    assert config.qos == {"BE": "no", "LS": "010"}
    assert [(s.domain, s.amount) for (s,) in config.classes.values()] == [(None, Mask(255)), (1, Mask(16))]


def test_anchors_and_merges_work():
    merged = parse_text("classes: {a: &a {cache: 25%, bandwidth: 30%}, b: {<<: *a, cache: 50%}}")
    assert merged == parse_text("classes: {a: {cache: 25%, bandwidth: 30%}, b: {cache: 50%, bandwidth: 30%}}")


MISTAKES = [
    ("clases: {}", "clases: unknown key; did you mean 'classes'?"),
    ("on_failure: Fail", "on_failure: unknown key; did you mean 'onFailure'?"),
    ("onFailure: Fial", "onFailure: 'Fial' is unknown; did you mean 'Fail'?"),
    ("monitoring: true", "monitoring: 'true' is unknown; expected one of all, managed, none"),
    ("kind: ConfigMap", "kind: expected AgentConfig, found 'ConfigMap'"),
    ("apiVersion: cachelet.io/v2", "apiVersion: expected cachelet.io/v1alpha1, found 'cachelet.io/v2'"),
    ("classes: [a]", "classes: expected a map, found a list"),
    ("classes: {a: 50%}", "classes.a: expected a map with the keys cache, code, data,"),
    ("classes: {a: {cahce: 5%}}", "classes.a.cahce: unknown key; did you mean 'cache'?"),
    ("classes: {a: {cache: 30}}", "classes.a.cache: '30' is ambiguous without a unit"),
    ("classes: {a: {cache: [0, 30]}}", "classes.a.cache: expected a size (25%, 8Mi, 3ways) or a position"),
    ("classes: {a: {cache: {first: 5%}}}", "classes.a.cache.first: expected `all` or a domain's id"),
    ("classes: {a: {cache: {1: 5%, 01: 9%}}}", "classes.a.cache.01: domain 1 is given twice"),
    ("classes: {../a: {}}", "classes.../a: a class's name becomes a folder's"),
    ('classes: {"a\\e[2J": {}}', "classes.'a\\x1b[2J': a class's name becomes a folder's"),
    ("classes: {batch: {}}\nqos: {BE: bacth}", "qos.BE: there is no class 'bacth'; did you mean 'batch'?"),
    ("classes: {a: {network: {egres: 1M}}}", "classes.a.network.egres: unknown key; did you mean 'egress'?"),
    ("default: {network: {egress: 1M}}", "default.network: unknown key"),
    ("hooks: {netwrk: no}", "hooks.netwrk: unknown key; did you mean 'network'?"),
    ("nodes: [{selector: {matchLabel: {}}}]", "nodes[0].selector.matchLabel: unknown key; did you mean 'matchLabels'?"),
    ("qos: {Guaranteed: a}", "qos.Guaranteed: unknown key; expected one of BE, LS, LSR"),
    ("exclusive: true", "exclusive: expected a map with the key max, found 'true'"),
    ("exclusive: {max: 0-50%}", "exclusive.max: expected a size (25%, 8Mi, 3ways), found the position '0-50%'"),
    ("bandwidthCapacity: 50%", "bandwidthCapacity: expected a rate (20GB/s), found '50%'"),
    ("namespaces: [{ceiling: {}}]", "namespaces[0].match: is required"),
    ("namespaces: [{match: 'a, b'}]", "namespaces[0].match: 'a, b' can match no namespace"),
    ("namespaces: [{match: a, exclusive: maybe}]", "namespaces[0].exclusive: expected true or false, found 'maybe'"),
    (
        "classes: {gold: {}}\nnamespaces: [{match: a, classes: [Gold]}]",
        "namespaces[0].classes[0]: there is no class 'Gold'; did you mean 'gold'?",
    ),
    ("nodes: [{monitoring: none}]", "nodes[0].selector: is required; write {} to match every node"),
    ("nodes: [{selector: {}, default: {l2: 5}}]", "nodes[0].default.l2: '5' is ambiguous"),
    (
        "classes: {a: {}}\nqos: {BE: a}\nnodes: [{selector: {}, classes: {}}]",
        "with nodes[0]: qos.BE: there is no class 'a'",
    ),
    ("classes:\n  a: {}\n  a: {}", "line 3: the key 'a' is given twice"),
    ('{"qos": {}, "qos": {}}', "the key 'qos' is given twice"),
    ("qos: {}\n---\nclasses: {}", "expected one document, found 2"),
    ("classes:\n\ta: {}", "; indent with spaces, not tabs"),
    ("namespaces:\n- match: [*]", "; quote a value that starts with *"),
    ("namespaces:\n- match: [*-ci]", "; quote a value that starts with *"),
    ("kind:\u00a0AgentConfig\nqos: {}", "; line 1 has a no-break space"),
    ("```yaml\nqos: {}\n```", "; line 1 has a Markdown fence"),
    ('// ours\n{\n"qos": {}}', "; line 1 has a // comment"),
    ("a: &a [*a]", "line 1: the alias '*a' names no anchor before it"),
    (BOMB, "aliases expand to more than 100,000 values"),
    (MERGE_BOMB, "aliases expand to more than 100,000 values"),
    ("[" * 100 + "]" * 100, "nested more than 64 levels deep"),
    ("a: " + "[" * 100, "line 1: nested more than 64 levels deep"),
    ("#" * (2**20 + 1), "the file is larger than the limit of 1 MiB"),
    ("classes:\n" + "".join(f"  c{n}:\n" for n in range(1025)), "classes: has 1025 entries; the limit is 1024"),
    (
        "nodes: [{selector: {}, namespaces: [" + "{match: a}, " * 1025 + "]}]",
        "nodes[0].namespaces: has 1025 entries; the limit is 1024",
    ),
    ("qos: {}\n# caf\udce9", "line 2 is not UTF-8 text; save the file as UTF-8"),
]


@pytest.mark.parametrize(("text", "says"), MISTAKES, ids=[says[:50] for _, says in MISTAKES])
def test_an_error_names_the_file_the_key_and_what_was_expected(tmp_path, text, says):
    path = tmp_path / "config.yaml"
    path.write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(InputError) as refusal:
        load_config(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert says in str(refusal.value)
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("{}", True),
        ("{matchLabels: {pool: amd, gen: 4}}", True),
        ("{matchLabels: {pool: amd, gen: 5}}", False),
        ("{matchExpressions: [{key: pool, operator: In, values: [arm, amd]}]}", True),
        ("{matchExpressions: [{key: pool, operator: NotIn, values: [amd]}]}", False),
        ("{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}", True),
        ("{matchExpressions: [{key: zone, operator: Exists}]}", False),
        ("{matchExpressions: [{key: zone, operator: DoesNotExist}]}", True),
    ],
)
def test_a_matching_nodes_entry_replaces_whole_keys(selector, matches):
    config = parse_text(f"classes: {{a: }}\nonFailure: Fail\nnodes: [{{selector: {selector}, classes: {{b: }}}}]")
    here = config.for_node({"pool": "amd", "gen": "4"})
    assert (list(here.classes), here.fail) == (["b" if matches else "a"], True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("classes: {a: {cache: 25%}, b: {cache: 50%}}", "classes: {b: {cache: 50%}, a: {cache: 25%}}"),
        ("nodes: [{selector: {}, classes: {a: , b: }}]", "nodes: [{selector: {}, classes: {b: , a: }}]"),
        ("namespaces: [{match: a}, {match: '*'}]", "namespaces: [{match: '*'}, {match: a}]"),
        ("default: {cache: 8Mi}", "default: {cache: 8192Ki}"),
        ("default: {cache: 25%, l2: 50%}", "default: {l2: 50%, cache: 25%}"),
        ("{}", "hooks: {network: true}"),
    ],
)
def test_a_reload_gives_what_a_restart_would(tmp_path, before, after):
    path = tmp_path / "config.yaml"
    path.write_text(before)
    live = LiveConfig(path, {}, StatusStore([]))
    path.write_text(after)
    live.reload()
    restarted = LiveConfig(path, {}, StatusStore([])).config
    assert list(live.config.classes) == list(restarted.classes)
    assert json.dumps(live.config.document) == json.dumps(restarted.document)
    assert live.generation == 2


def test_comments_and_layout_do_not_make_another_config():
    assert parse_text("{qos: {BE: a}, classes: {a: {}}}") == parse_text("# ours\nclasses:\n  a: {}\nqos:\n  BE: 'a'")


def test_the_order_of_classes_counts_in_a_config_made_by_a_program():
    assert Config(classes={"a": (), "b": ()}) != Config(classes={"b": (), "a": ()})


def test_a_file_left_empty_is_taken_only_on_a_signal(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("classes: {a: {}}")
    live = LiveConfig(path, {}, StatusStore([]))
    path.write_text("")
    live.poll()
    live.poll()
    assert (list(live.config.classes), "the file is empty" in live.error) == (["a"], True)
    live.reload()
    assert (list(live.config.classes), live.error) == ([], "")


def test_a_config_from_a_pipe_is_not_emptied_by_a_reload(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b"classes: {a: {}}")
    os.close(writer)
    (tmp_path / "config.yaml").symlink_to(f"/dev/fd/{reader}")
    live = LiveConfig(tmp_path / "config.yaml", {}, StatusStore([]))
    live.reload()
    os.close(reader)
    assert list(live.config.classes) == ["a"]
