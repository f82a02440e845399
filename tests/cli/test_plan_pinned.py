"""`cachelet plan` for pods that reserve ways only on the L3 domains of their CPUs."""

import json
import subprocess
import sys

import yaml

from tests.support.paths import ROOT

EXAMPLE = ROOT / "examples/pinned"
MIB = 1 << 20


def run_plan(text, *flags, profile="epyc"):
    command = [sys.executable, "-m", "cachelet", "plan", "--profile", profile, "--config", EXAMPLE / "config.yaml"]
    return subprocess.run([*command, "-f", "-", *flags], input=text, capture_output=True, text=True)


def example(replicas=8, cpu=8, domains="pinned"):
    deployment = yaml.safe_load((EXAMPLE / "pods.yaml").read_text())
    template = deployment["spec"]["template"]
    deployment["spec"]["replicas"] = replicas
    template["spec"]["containers"][0]["resources"]["limits"]["cpu"] = cpu
    template["metadata"]["annotations"]["cachelet.io/domains"] = domains
    return json.dumps(deployment)


def used(plan):
    return [domain["used"] for domain in plan["exclusiveWays"]["domains"].values()]


def test_the_figure_in_the_manual():
    page = (ROOT / "docs/domains.md").read_text()
    for domains in "all", "pinned":
        plan = json.loads(run_plan(example(domains=domains), "-o", "json").stdout)
        applied = sum(pod["state"] == "Applied" for pod in plan["pods"].values())
        way = plan["hardware"]["caches"]["L3"]["wayBytes"]["0"] // MIB
        shared = sum(int(mask, 16).bit_count() for mask in plan["groups"]["/"]["schemata"]["L3"].values()) * way
        row = f"| `{domains}` | {applied} of 8 | {applied * 4 * way} MiB | {sum(used(plan)) * way} MiB | {shared} MiB |"
        assert row in page


def test_it_says_what_it_assumed_and_draws_the_domains_that_differ():
    result = run_plan(example(replicas=2))
    assert "default/db on 0, default/db#2 on 1" in " ".join(result.stderr.split())
    assert "first L3 domain with room" in " ".join(result.stderr.split())
    assert "████············ @1" in result.stdout
    assert "····████████████ @0-1" in result.stdout


def test_small_pods_are_packed_into_one_domain_which_is_then_named_as_full():
    plan = json.loads(run_plan(example(replicas=3, cpu=2), "-o", "json").stdout)
    assert used(plan) == [8, 0, 0, 0, 0, 0, 0, 0]
    assert "free on L3 domain 0" in plan["pods"]["default/db#3"]["message"]


def test_a_container_with_more_cpus_than_a_domain_takes_two():
    assert used(json.loads(run_plan(example(replicas=1, cpu=12), "-o", "json").stdout)) == [4, 4, 0, 0, 0, 0, 0, 0]


def test_a_pod_that_kubelet_would_not_pin_reserves_everywhere():
    plan = json.loads(run_plan(example(replicas=1, cpu="1500m"), "-o", "json").stdout)
    assert (used(plan), plan["pods"]["default/db"]["reason"]) == ([4] * 8, "NotPinned")


def test_a_released_profile_has_no_topology():
    (profile,) = (ROOT / "tests/data/releases").glob("21cb34e*/profile.yaml")
    plan = json.loads(run_plan(example(replicas=1, cpu=1), "-o", "json", profile=profile).stdout)
    assert plan["pods"]["default/db"]["reason"] == "NoTopology"


def test_another_value_is_rejected():
    plan = json.loads(run_plan(example(replicas=1, domains="pined"), "-o", "json").stdout)
    assert "cachelet.io/domains: 'pined' is unknown; did you mean 'pinned'" in plan["pods"]["default/db"]["message"]


def with_keys(keys, init_cpu=None):
    """One pod of the example, with these keys in place of its size."""
    deployment = json.loads(example(replicas=1))
    template = deployment["spec"]["template"]
    template["metadata"]["annotations"] = {f"cachelet.io/{k}": v for k, v in {"domains": "pinned", **keys}.items()}
    if init_cpu:
        limits = {"cpu": init_cpu, "memory": "1Gi"}
        template["spec"]["initContainers"] = [{"name": "warm", "image": "postgres", "resources": {"limits": limits}}]
    return json.dumps(deployment)


def test_an_init_container_is_pinned_too_and_the_assumption_names_it():
    result = run_plan(with_keys({"cache.warm": "2ways", "exclusive.warm": "true"}, init_cpu=2), "-o", "json")
    assert used(json.loads(result.stdout)) == [2, 0, 0, 0, 0, 0, 0, 0]
    assert "default/db (warm) on 0" in " ".join(result.stderr.split())


def test_an_init_container_neither_widens_its_pods_domains_nor_keeps_its_cpus():
    result = run_plan(with_keys({"cache": "2ways", "exclusive": "true"}, init_cpu=12), "-o", "json")
    assert used(json.loads(result.stdout)) == [2, 0, 0, 0, 0, 0, 0, 0]


def test_a_sandbox_that_is_alone_in_the_pods_group_reserves_nothing():
    result = run_plan(with_keys({"cache": "1ways", "exclusive": "true", "cache.db": "2ways"}), "-o", "json")
    assert used(json.loads(result.stdout)) == [2, 0, 0, 0, 0, 0, 0, 0]


def test_a_pods_row_names_the_domain_of_its_exclusive_ways():
    assert "L3 @1 8Mi" in run_plan(example(replicas=2)).stdout
