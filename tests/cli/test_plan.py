"""`cachelet plan`: what it reads, and what it shows."""

import io
import json
import re

import pytest
import yaml

from cachelet.resctrl.tree import path_of
from cachelet.sim.spec import simulate
from tests.cli.conftest import CONFIG
from tests.support.paths import ROOT

SPEC = {"containers": [{"name": "main", "image": "busybox"}]}


def template(spec=SPEC, **asks):
    return {"metadata": {"annotations": {f"cachelet.io/{k.rstrip('_')}": v for k, v in asks.items()}}, "spec": spec}


def pod(name, spec=SPEC, metadata=None, **asks):
    body = template(spec, **asks)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        **body,
        "metadata": {"name": name, **body["metadata"], **(metadata or {})},
    }


def workload(kind, name="web", asks=None, **spec):
    spec = {"template": template(**asks or {"cache": "25%"}), **spec}
    return {
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
    }


@pytest.fixture
def plan(cachelet, tmp_path):
    def run(*objects, options=("-o", "json"), hardware=("--profile", "skx"), config=CONFIG):
        text = objects[0] if isinstance(objects[0], bytes) else yaml.safe_dump_all(objects).encode()
        (tmp_path / "pods.yaml").write_bytes(text)
        (tmp_path / "config.yaml").write_text(config)
        return cachelet("plan", *hardware, "--config", tmp_path / "config.yaml", "-f", tmp_path / "pods.yaml", *options)

    return run


def test_the_json_has_the_published_shape(plan):
    result = plan(pod("job", class_="batch"), config="classes: {batch: {cache: 0-30%, bandwidth: 30%}}")
    assert (result.code, result.json["classes"]) == (0, {"batch": "cachelet-class-batch"})
    lines = {"L3": {"0": "f", "1": "f"}, "MB": {"0": "30", "1": "30"}}
    assert result.json["groups"]["cachelet-class-batch"]["schemata"] == lines
    wanted = {"group": "cachelet-class-batch", "state": "Applied", "reason": "", "message": ""}
    assert wanted.items() <= result.json["pods"]["default/job"].items()


def test_the_table_shows_ways_asked_against_granted_and_the_slots_left(plan):
    result = plan(workload("Deployment", replicas=3, asks={"cache": "25%", "bandwidth": "25%"}), options=(), config="")
    assert "6 of 7 slots free" in result.out
    assert re.search(r"\ncachelet-shared-1 +3 +███········ +4.36Mi +30%\n", result.out)
    assert result.unwrapped.endswith("default/web x3 L3 25% 3 ways (4.36Mi) shared-1 Applied MB 25% 30%")


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["amd-gaps", "mpam", "spr:cdp,cdpl2", "skx-stock", "l2-only", "monitor-only"])
def test_the_table_fits_80_columns_and_keeps_its_bars_whole(plan, profile):
    each = [{"cacheID": n, "range": [0, 10 + n % 2 * 50]} for n in (*range(8), *range(16, 24))]
    uneven = {"annotations": {"node.koordinator.sh/resctrl": json.dumps({"llc": {"schemataPerCache": each}})}}
    pods = pod("a" * 60, cache="4Mi", exclusive="true"), pod("tuned", class_="tuned"), pod("k", metadata=uneven)
    text = plan(*pods, options=(), hardware=("--profile", profile)).out
    ways = {cache["ways"] for cache in plan(*pods, hardware=("--profile", profile)).json["hardware"]["caches"].values()}
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    assert set(map(len, re.findall("[█·]+", text))) <= ways
    assert "default/tuned" in text


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        ({"cachelet.io/cache": "64Mi"}, "TooLarge"),
        ({"cachelet.io/cache": "lots"}, "InvalidAnnotation"),
        ({"koordinator.sh/networkQOS": '{"egressLimit": "fast"}'}, "InvalidAnnotation"),
    ],
)
def test_a_degraded_or_rejected_pod_makes_the_exit_status_1(plan, annotations, reason):
    result = plan(pod("web", metadata={"annotations": annotations}))
    assert (result.code, result.json["pods"]["default/web"]["reason"]) == (1, reason)


def test_network_limits_are_planned_too(plan):
    limited = pod("web", metadata={"annotations": {"koordinator.sh/networkQOS": '{"ingressLimit": "100M"}'}})
    network = plan(limited).json["pods"]["default/web"]["network"]
    assert (network["ingress"], network["egress"]) == (100_000_000, 0)
    assert "network 100Mbit/s in / Applied" in plan(limited, options=()).unwrapped


@pytest.mark.parametrize(
    ("manifest", "count"),
    [
        (workload("Deployment"), 1),
        (workload("Deployment", replicas=0), 0),
        (workload("StatefulSet", replicas=3), 3),
        (workload("ReplicationController", replicas=2), 2),
        (workload("DaemonSet"), 1),
        (workload("Job", parallelism=4, completions=2), 2),
        (workload("Job", completions=9), 1),
        (workload("CronJob", parallelism=2), 2),
        (workload("Rollout", replicas=2), 2),
        ({"kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": []}}, 0),
        ({**pod("web", cache="25%"), "status": {"phase": "Succeeded"}}, 0),
    ],
)
def test_a_workload_counts_as_the_pods_that_it_runs_at_once(plan, manifest, count):
    pods = plan(manifest).json["pods"]
    assert list(pods) == ["default/web", "default/web#2", "default/web#3"][:count]
    assert all("L3=7" in each["granted"].split() for each in pods.values())


def test_max_replicas_bounds_a_large_workload(plan):
    huge = workload("Deployment", replicas=10**12)
    assert "--max-replicas" in plan(huge).error_line()
    assert len(plan(huge, options=("--max-replicas", 2, "-o", "json")).json["pods"]) == 2


def test_a_workload_listed_with_its_own_pods_is_not_counted_twice(plan):
    replicas = workload("ReplicaSet", "web-1")
    replicas["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web"}]
    running = pod("web-1-x", metadata={"ownerReferences": [{"kind": "ReplicaSet", "name": "web-1"}]})
    assert list(plan(workload("Deployment"), replicas, running).json["pods"]) == ["default/web-1-x"]


TWO = [pod("a", cache="25%"), pod("b", bandwidth="30%")]
AS_YAML = yaml.safe_dump_all(TWO)


@pytest.mark.parametrize(
    "data",
    [
        json.dumps({"kind": "LIST", "items": TWO}, indent="\t").encode(),
        json.dumps({"kind": "PodList", "items": [{**each, "kind": None} for each in TWO]}).encode(),
        json.dumps(TWO).encode(),
        "\n".join(map(json.dumps, TWO)).encode(),
        f"---\n# Source: chart\n---\n{AS_YAML}\n---\n".encode(),
        AS_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        AS_YAML.encode("utf-16"),
    ],
    ids=["List", "PodList", "array", "stream", "helm", "BOM and CRLF", "UTF-16"],
)
def test_every_form_of_the_same_pods_gives_the_same_plan(plan, data):
    assert plan(data) == plan(*TWO)


def test_folders_and_standard_input_are_read_as_kubectl_reads_them(cachelet, tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    for name in ("a.yml", "b.JSON", "deep/c.yaml", ".d.yaml", "e.txt"):
        (tmp_path / name).write_text(json.dumps(pod(re.findall(r"(\w)\.", name)[0])))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(pod("piped")).encode())))
    flat = cachelet("plan", "--profile", "skx", "-f", tmp_path, "-f", tmp_path / "a.yml", "-f", "-", "-o", "json")
    assert list(flat.json["pods"]) == ["default/a", "default/b", "default/piped"]
    assert "add --recursive" in flat.err
    deep = cachelet("plan", "--profile", "skx", "-Rf", tmp_path, "-n", "shop", "-o", "yaml")
    assert list(yaml.safe_load(deep.out)["pods"]) == ["shop/a", "shop/b", "shop/c"]


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (SPEC, "be"),
        ({"containers": [{"resources": {"requests": {"cpu": "0"}, "limits": {"gpu": 1}}}]}, "be"),
        ({"containers": [{"resources": {"requests": {"cpu": 1}}}]}, "ls"),
        ({"containers": [{"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}]}, "lsr"),
        (
            {"containers": [{"resources": {"requests": {"cpu": "500m"}, "limits": {"cpu": 0.5, "memory": "1e9"}}}]},
            "lsr",
        ),
        ({"containers": [{"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}], "initContainers": [{}]}, "ls"),
        ({**SPEC, "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}, "lsr"),
        (
            {
                "containers": [{"resources": {"requests": {"cpu": "100m"}}}],
                "resources": {"limits": {"cpu": 1, "memory": "1Gi"}},
            },
            "ls",
        ),
    ],
)
def test_the_qos_class_follows_from_the_resources(plan, spec, name):
    config = "classes: {be: {cache: 10%}, ls: {cache: 50%}, lsr: {cache: 90%}}\nqos: {BE: be, LS: ls, LSR: lsr}"
    assert plan(pod("web", spec), config=config).json["pods"]["default/web"]["class"] == name


def test_the_higher_priority_gets_the_last_ways(plan):
    asks = {"cache": "4ways", "exclusive": "true"}
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}
    pods = plan(pod("old", **asks), pod("new", {**SPEC, "priorityClassName": "urgent"}, **asks), urgent).json["pods"]
    assert (pods["default/old"]["reason"], pods["default/new"]["state"]) == ("NoFreeWays", "Applied")


def test_running_pods_keep_their_ages_whatever_the_order_of_the_list(plan):
    asks = {"cache": "4ways", "exclusive": "true"}
    made = {name: {"creationTimestamp": f"2025-01-0{day}T12:00:00Z"} for name, day in (("a", 2), ("b", 1))}
    pods = plan(pod("new", **asks), *(pod(name, metadata=made[name], **asks) for name in made)).json["pods"]
    assert [key for key, each in pods.items() if each["state"] == "Applied"] == ["default/b"]


def test_a_request_in_the_wrong_place_is_pointed_out(plan):
    misplaced = workload("Deployment")
    misplaced["metadata"]["annotations"] = {"cachelet.io/class": "batch"}
    result = plan(misplaced, pod("db", metadata={"labels": {"cachelet.io/class": "batch"}}))
    assert "move it to spec.template.metadata.annotations" in result.err
    assert "is a label of 'db'" in result.err


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([b"kind: Pod\n\tmetadata: {}"], "pods.yaml: line 2"),
        ([b"# nothing was rendered\n"], "pods.yaml: empty"),
        ([{"kind": "List.", "items": TWO}], "kind: expected a kind"),
        ([{**workload("CronJob"), "apiVersion": "batch/v1", "kind": "CornJob"}], "did you mean 'CronJob'?"),
        ([b"just words"], "expected a Kubernetes object"),
        ([pod("a"), {"metadata": {"name": "b"}}], "document 2: kind: is missing"),
        ([{**pod("a"), "kind": "Pdo"}], "did you mean 'Pod'?"),
        ([{"kind": "Pod"}], "metadata.name: is required"),
        ([{"kind": "Deployment", "metadata": {"name": "a"}}], "spec.template: is required"),
        ([workload("Deployment", replicas="many")], "spec.replicas: expected a whole number"),
        ([pod("a"), pod("a")], "is also in"),
        ([pod("a", cache={"all": "5%"})], "put the value in quotes"),
        ([pod("a", {"containers": [{"resources": {"limits": {"cpu": "two"}}}]})], "limits.cpu: expected a quantity"),
        ([{"kind": "AgentConfig"}], "give it with --config"),
    ],
)
def test_an_unusable_manifest_gets_one_message(plan, objects, message):
    assert message in plan(*objects).error_line()


def test_a_name_stays_text_on_the_screen(plan):
    text = plan(pod("[red]\x1b[2J", cache="\x1b[2J"), options=()).out
    assert "\x1b" not in text
    assert r"default/[red]\x1b[2J" in text


def copy_of(kernel, folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(kernel.read(file))
    return "--resctrl-root", folder


def test_a_bare_copy_of_a_tree_is_enough_and_is_only_read(plan, tmp_path):
    kernel = simulate("skx")
    for group in ("COS1", "cachelet-exclusive-old"):
        kernel.mkdir(group)
    kernel.write("cachelet-exclusive-old/schemata", "L3:0=7;1=7\n")
    kernel.write("schemata", "L3:0=7f8;1=7f8\n")
    files = [path_of(group, file="schemata") for group in ("", "COS1", "cachelet-exclusive-old")]
    hardware = copy_of(kernel, tmp_path / "tree", *files, "info/L3/cbm_mask", "info/MB/num_closids")
    before = {path: path.stat().st_mtime_ns for path in hardware[1].rglob("*")}
    result = plan(pod("web", cache="25%"), hardware=hardware, config="")
    assert (result.code, result.json["slots"]) == (0, {"total": 7, "used": 1, "foreign": 1, "free": 5})
    assert result.json["groups"]["/"]["schemata"]["L3"] == {"0": "7ff", "1": "7ff"}
    assert "as if the node had no other pods" in result.err
    assert "L3 25% 3 ways shared-1" in plan(pod("web", cache="25%"), hardware=hardware, config="", options=()).unwrapped
    assert {path: path.stat().st_mtime_ns for path in hardware[1].rglob("*")} == before


def test_the_manuals_example_is_what_plan_prints(plan):
    web = workload("Deployment", replicas=3, asks={"cache": "8Mi", "bandwidth": "25%"})
    web["metadata"]["namespace"] = "shop"
    printed = plan(web, options=(), config="").out
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    assert f"$ cachelet plan --profile skx -f web.yaml\n{printed}```" in manual
