"""The chart's second scheduler as it is shipped: two replicas, under their own ServiceAccount and the real kubelet.

This cluster has only IPv6 addresses.
"""

import json
import runpy
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.lab.test_daemonset import SYSTEM, follow, installation, run
from tests.support.cluster import IPV6, NODE
from tests.support.containerd import VERSIONS
from tests.support.helm import CHART, helm, printed_commands
from tests.support.logs import show_on_failure
from tests.support.paths import KUBERNETES, LAB, ROOT
from tests.support.scheduler import OURS, asking
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

SELECTOR = "--selector=app.kubernetes.io/component=scheduler"


@pytest.fixture
def cluster():
    with installation(IPV6) as cluster:
        yield cluster


def import_kube_scheduler():
    """Gives it the name that upstream publishes this version under, so kubelet has it without a pull."""
    builder, program = runpy.run_path(ROOT / "hack/build-image.py"), KUBERNETES / "bin/kube-scheduler"
    layer, image = Path("/run/layer.tar"), Path("/run/image.tar")
    loader = builder["shared_libraries"]([Path("/bin/true")])  # it needs that, though ldd calls it static
    builder["write_layer"]({builder["PREFIX"] / "bin/kube-scheduler": program, **loader}, layer)
    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    builder["write_image"](f"registry.k8s.io/kube-scheduler:{version}", layer, image)
    subprocess.run([LAB / VERSIONS["2.1"] / "usr/bin/ctr", "-n", "k8s.io", "images", "import", image], check=True)


def activity(cluster):
    """Whether each replica reports itself as active."""
    found = {}
    for pod in json.loads(cluster.kubectl("get", "pods", SYSTEM, SELECTOR, "-o", "json"))["items"]:
        try:
            with urllib.request.urlopen(f"http://[{pod['status']['podIP']}]:9465/metrics", timeout=5) as reply:
                found[pod["metadata"]["name"]] = b"\ncachelet_scheduler_active 1" in reply.read()
        except (KeyError, OSError):  # it is starting, or going
            pass
    assert sum(found.values()) <= 1
    return found


def leader(cluster):
    return next((name for name, active in activity(cluster).items() if active), None)


def test_one_replica_schedules_and_the_other_takes_over(cluster):
    import_kube_scheduler()
    values = "--set=scheduler.enabled=true,scheduler.replicas=2,configCheck.enabled=false"
    notes = helm("install", "cachelet", CHART, SYSTEM, "--take-ownership", "--force-conflicts", values)
    wait_for_agents, _, _, (wait_for_scheduler,), (release, list_protected), _ = printed_commands(notes)
    try:
        follow(cluster, [*wait_for_agents, f"{wait_for_scheduler} --timeout=120s"])
    except AssertionError:
        print(cluster.kubectl("describe", "pods", SYSTEM, SELECTOR))
        raise
    finally:
        for log in Path("/var/log/pods").glob("cachelet-system_cachelet-scheduler*/*/*.log"):
            show_on_failure(log)
    first = wait_for("a leader", lambda: leader(cluster))
    assert len(activity(cluster)) == 2

    template = {"metadata": {"annotations": asking(cache="25%")}}
    spec = {"template": template, "owners": [{"object": {"name": "db"}}]}
    cluster.apply({"apiVersion": OURS, "kind": "CacheReservation", "metadata": {"name": "next"}, "spec": spec})
    reserved = Path("/sys/fs/resctrl", f"cachelet-reserved-{cluster.get('cres', 'next')['metadata']['uid']}")
    wait_for("its group", reserved.exists)
    cluster.apply_pod("huge", asking(cache="1Gi"), schedulerName="cachelet")
    wait_for(
        "the refusal", lambda: "lacks the hardware" in cluster.condition("huge", "PodScheduled").get("message", "")
    )

    cluster.kubectl("delete", "pod", first, SYSTEM)
    wait_for("another leader", lambda: leader(cluster) not in (None, first))
    assert run(cluster, "db", asking(cache="25%"), schedulerName="cachelet").gets() == (0x7, 100)
    wait_until_equal(lambda: cluster.get("cres", "next")["status"]["phase"], "Succeeded")
    assert (cluster.get("pod", "db")["spec"]["nodeName"], reserved.exists()) == (NODE, False)

    # The scheduler's own rights must be enough for replicas and for its annotations on the node.
    def protected():
        return "karpenter.sh/do-not-disrupt" in cluster.get("node", NODE)["metadata"]["annotations"]

    def reserved_groups():
        return len(list(reserved.parent.glob("cachelet-reserved-*")))

    wait_until_equal(protected, False)
    cluster.kubectl("patch", "cres", "next", "--type=merge", '--patch={"spec": {"replicas": 3}}')
    wait_until_equal(lambda: (reserved_groups(), protected()), (2, True))
    cluster.kubectl("patch", "cres", "next", "--type=merge", '--patch={"spec": {"unschedulable": true}}')
    wait_until_equal(lambda: cluster.kubectl("get", "cres", "-o=jsonpath={..unschedulable}").split(), ["true"] * 3)
    assert follow(cluster, [list_protected]) == NODE
    follow(cluster, [release])
    wait_until_equal(lambda: (reserved_groups(), protected(), follow(cluster, [list_protected])), (0, False, ""), 120)
    logs = "".join(log.read_text() for log in Path("/var/log/pods").glob("cachelet-system_*/extender/*.log"))
    assert "bound to" in logs
    assert "forbidden" not in logs
