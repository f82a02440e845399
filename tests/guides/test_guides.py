"""The guides go as they are printed, and their main claims hold by values that were worked out without the code."""

import json
import re
from itertools import pairwise

import pytest
import typer.main
import yaml

from cachelet.cli.kubectl import main as plugin
from cachelet.cli.kubectl.session import split_arguments
from cachelet.tools.kubectl.throttles import parse_ceiling
from tests.guides.reader import GUIDES, cluster_commands, reading, steps_of
from tests.kubectl.fleet import Fleet
from tests.support.helm import helm, render
from tests.support.node import pod
from tests.support.paths import ROOT
from tests.support.planning import PlannedNode
from tests.support.throttles import throttle
from tests.support.waiting import wait_for

NAMES = sorted(page.stem for page in GUIDES.glob("*.md"))
MIB = 1 << 20


def next_as_json(reader):
    """What the reader's next command prints with `-o json`."""
    return json.loads(reader.type(f"{reader.remaining[0].command} -o json")[0])


def schemata(node, key):
    return node["groups"][node["pods"][key]["group"]]["schemata"]


def status(reader):
    return json.loads(reader.type("cachelet status -o json")[0])


def both(value):
    return {"0": value, "1": value}


@pytest.mark.slow
def test_on_the_first_day_only_a_node_with_the_label_sets_limits():
    with reading("first-day") as reader:
        reader.follow(until="cachelet debug stop")
        observing = status(reader)
        reader.follow(until="cachelet plan")
        labelled = next_as_json(reader)
        reader.follow()
    assert list(observing["groups"]) == ["/"]
    assert schemata(observing, "jobs/report") == {"L3": both("7ff"), "MB": both("100")}
    assert schemata(labelled, "jobs/report") == {"L3": both("f"), "MB": both("30")}  # 30% of 11 ways is 3.3.
    assert schemata(labelled, "shop/web") == {"L3": both("7ff"), "MB": both("100")}
    assert ["kubectl", "label", "node", "n7", "cachelet=enforce"] in cluster_commands("first-day")


def test_the_incidents_neighbours_are_what_the_plugin_prints(tmp_path, monkeypatch, capsys):
    def usage(name, megabytes, mebibytes):
        figures = {"bytesPerSecond": megabytes * 10**6, "occupancyBytes": mebibytes * MIB}
        known = {"uid": f"uid-{name}", "group": "/", "class": "", "state": "Unmanaged", "unmonitored": ""}
        return known | figures | {"domains": {"0": figures}}

    pods = {"shop/web": (900, 2), "shop/cart": (300, 1), "jobs/reindex-6d5f7c9b4-x2k8q": (38_000, 13)}
    measured = {
        "groups": {"/": {"kind": "default", "schemata": {"L3": both("7ff"), "MB": both("100")}}},
        "pods": {key: usage(key.partition("/")[2], *figures) for key, figures in pods.items()},
    }
    readings = iter(range(1, 100))
    step = steps_of("incident")[0]
    with Fleet() as fleet:
        monkeypatch.setenv("KUBECONFIG", str(fleet.kubeconfig(tmp_path)))
        monkeypatch.setenv("COLUMNS", "120")
        fleet.add_node("n7", pages=lambda _: (200, measured | {"reading": next(readings)}))
        fleet.add(
            "/api/v1/namespaces/shop/pods",
            "web",
            {"namespace": "shop", "uid": "uid-web"},
            spec={"nodeName": "n7"},
            status={},
        )
        with pytest.raises(SystemExit) as ended:
            plugin.main(step.words[2:])
    assert (ended.value.code, *capsys.readouterr()) == (0, step.shown, "")


def test_the_incidents_throttle_and_ceiling_limit_only_the_neighbour():
    (amount,) = {words[6] for words in cluster_commands("incident") if words[2] == "throttle"}
    node = PlannedNode("skx").run(pod("web"), pod("reindex"))
    node.replan(throttles={"reindex": (throttle(bandwidth=amount),)})
    assert (node.gets("reindex"), node.gets("web")) == ("L3=7ff MB=20", "L3=7ff MB=100")
    with reading("incident") as reader:
        afterwards = next_as_json(reader)
        reader.follow()
    assert schemata(afterwards, "jobs/reindex") == {"L3": both("f"), "MB": both("40")}
    assert schemata(afterwards, "shop/web") == {"L3": both("7ff"), "MB": both("100")}


def plan_edited(reader, guide, old, new):
    """Runs the reader's next `plan` on the guide's manifests, after one edit to them."""
    path = f"examples/{guide}/pods.yaml"
    command = reader.remaining[0].command.replace(path, "-")
    return json.loads(reader.type(f"sed 's/{old}/{new}/' {path} | {command} -o json")[0])


def test_sidecars_stay_out_of_the_applications_ways_and_a_second_replica_does_not_fit():
    with reading("sidecars") as reader:
        node = plan_edited(reader, "sidecars", "^spec:", "spec:\\n  replicas: 2")
        reader.follow()
    first, second = node["pods"]["shop/checkout"], node["pods"]["shop/checkout#2"]
    masks = {name: group["schemata"]["L3"] for name, group in node["groups"].items()}
    # 4 MiB is 3.75 of 15 ways. Half of the cache is 7.5 ways, which start above those four.
    assert masks == {first["group"]: both("f"), "cachelet-class-sidecar": both("ff0"), "/": both("7ff0")}
    assert {first["containers"][name]["group"] for name in ("envoy", "logs")} == {"cachelet-class-sidecar"}
    assert (first["state"], second["state"], second["reason"]) == ("Applied", "Degraded", "NoFreeWays")


def test_pinned_pods_take_16_mib_where_others_take_128():
    def ways(node):
        return [domain["used"] for domain in node["exclusiveWays"]["domains"].values()]

    with reading("packet-processing") as reader:
        pinned = next_as_json(reader)
        everywhere = plan_edited(reader, "packet-processing", "domains: pinned", "domains: all")
        reader.follow()
    assert (ways(pinned), ways(everywhere)) == ([4, 4, 0, 0, 0, 0, 0, 0], [8] * 8)  # A way has 2 MiB.


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_guard_caps_only_batch_work_and_only_while_it_runs():
    def bandwidths(node):
        return [int(node["groups"][f"cachelet-class-{name}"]["schemata"]["MB"]["0"]) for name in ("batch", "service")]

    with reading("batch-beside-services") as reader:
        reader.follow(until="cachelet debug start jobs/encode")
        before = bandwidths(status(reader))
        reader.follow(until="cachelet debug stop jobs/encode")
        batch, service = wait_for("a cap", lambda: (now := bandwidths(status(reader))) != [100, 100] and now)
        reader.follow()
    assert before == [100, 100]
    assert 10 <= batch < service == 100


def test_one_config_gives_each_kind_of_machine_its_own_values():
    with reading("mixed-fleet") as reader:
        intel = next_as_json(reader)
        reader.follow(until="cachelet plan --profile epyc")
        amd = next_as_json(reader)
        reader.follow()

    def values(node):
        web, encode = schemata(node, "shop/web"), schemata(node, "jobs/encode")
        return web["L3"]["0"], encode["L3"]["0"], encode["MB"]["0"]

    # 30% is 4.5 of 15 ways, and 4.8 of 16. AMD counts 30% of 30 GB/s in eighths of a GB/s.
    assert (values(intel), values(amd)) == (("7fe0", "1f", "30"), ("ffe0", "1f", "72"))


@pytest.mark.slow
def test_a_trial_pod_gets_each_size_to_itself_without_a_restart():
    files = "examples/choosing-a-size"
    with reading("choosing-a-size") as reader:
        reader.follow(until="cachelet debug annotate")
        small = status(reader)
        reader.follow(until="cachelet debug stop")
        reader.type("cachelet debug annotate trial cachelet.io/cache=12ways")
        large = status(reader)
        manifest, _ = reader.type(
            f"cachelet plan --profile spr --config {files}/config.yaml -f {files}/pod.yaml -o json"
        )
        reader.follow()
    for node, own, others in (small, "3", "7ffc"), (json.loads(manifest), "3", "7ffc"), (large, "fff", "7000"):
        assert schemata(node, "default/trial")["L3"] == both(own)
        assert node["groups"]["/"]["schemata"]["L3"] == both(others)
    assert small["pods"]["default/trial"]["uid"] == large["pods"]["default/trial"]["uid"]


@pytest.mark.parametrize("guide", NAMES)
def test_a_guide_is_followed_here_and_names_each_of_its_files(guide):
    page = (GUIDES / f"{guide}.md").read_text(encoding="utf-8")
    assert f'reading("{guide}")' in (ROOT / "tests/guides/test_guides.py").read_text()
    assert not [words for words in cluster_commands(guide) if words[0] == "cachelet"], "these would not be run"
    files = {str(path.relative_to(ROOT)) for path in (ROOT / "examples" / guide).iterdir()}
    assert set(re.findall(r"examples/[\w./-]+\.yaml", page)) == files
    for quoted in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        deployment = yaml.safe_load((ROOT / "examples" / guide / "pods.yaml").read_text())
        assert yaml.safe_load(quoted) == deployment["spec"]["template"]["metadata"]["annotations"]


def commands_of(*program):
    found = [(guide, words) for guide in NAMES for words in cluster_commands(guide)]
    return [
        pytest.param(guide, words[len(program) :], id=f"{guide}-{words[len(program)]}")
        for guide, words in found
        if tuple(words[: len(program)]) == program
    ]


@pytest.mark.parametrize(("guide", "words"), commands_of("kubectl", "cachelet"))
def test_the_plugins_commands_parse(guide, words):
    name, *rest = split_arguments(words)[1]
    given = typer.main.get_command(plugin.app).commands[name].make_context(name, rest).params
    if name == "throttle":
        parse_ceiling(given["amount"], given["cache"])


@pytest.mark.parametrize(("guide", "words"), commands_of("helm"))
def test_helm_takes_the_flags_and_hands_the_config_to_the_agents(guide, words):
    helm(*words, "--help")  # Helm refuses an unknown flag before it prints the help.
    example = ROOT / "examples" / guide / "config.yaml"
    values = [f"{flag}={value}" for flag, value in pairwise(words) if flag.startswith("--set")]
    objects = render(*(value.replace("=config.yaml", f"={example}") for value in values), chart=ROOT / words[2])
    assert yaml.safe_load(objects["ConfigMap", "cachelet"]["data"]["config.yaml"]) == yaml.safe_load(
        example.read_text()
    )
