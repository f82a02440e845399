"""`cachelet.io/domains: pinned` on a simulated node. The cpusets are real files, which the tests rewrite."""

import io
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from cachelet.cli.explain_view import draw_explanation
from cachelet.control.cpusets import read_cpuset
from cachelet.planner.reservation import Reservation
from cachelet.pod import Container, ContainerKind
from cachelet.resctrl.tree import read_tasks
from cachelet.sim.profiles import load_profile
from cachelet.tools.explain import explain_pod
from tests.support.node import Cgroups, SimulatedNode, pod
from tests.support.oracles import l3_ways
from tests.support.soak import scaled

CONFIG = "exclusive: {max: 4ways}"
FULL = 0xFFFF


class CpusetFiles(Cgroups):
    """A container's cpuset is in the folder that is named after its id."""

    def __init__(self, root):
        super().__init__()
        self.root = str(root)

    def find_container(self, folder, container):
        paths = (Path(self.root, each) for each in container.ids)
        return next((str(path) for path in paths if path.exists()), None)


class PinningNode(SimulatedNode):
    """The profile `amd` has 4 domains of 16 ways, and CPU n is in domain n."""

    def __init__(self, root, config=CONFIG, profile="amd", folder=None):
        super().__init__(profile, config, folder, start=False)
        self.cgroups = CpusetFiles(root)
        self.start()

    def pin(self, uid, cpus, container="app", shares=2):
        folder = Path(self.cgroups.root, f"{uid}-{container}")
        folder.mkdir(exist_ok=True)
        (folder / "cpuset.cpus.effective").write_text(f"{cpus}\n")
        (folder / "cpu.shares").write_text(f"{shares}\n")

    def run_pinned(self, uid, ways, cpus, *others, domains="pinned", **more):
        self.pin(uid, cpus)
        containers = tuple(Container(name, (f"{uid}-{name}",), ContainerKind.APP) for name in ("app", *others))
        asked = pod(uid, cache=f"{ways}ways", exclusive="true", domains=domains, **more)
        self.run(replace(asked, containers=containers, started=True))

    def l3(self, uid):
        return list(self.tree()[self.group_of(uid)].schemata["L3"].values())

    def default_l3(self):
        return list(self.tree()[""].schemata["L3"].values())

    def alone_in(self, uid):
        """The (domain, way) pairs that only this pod's group can fill."""
        tree, own = self.tree(), self.group_of(uid)
        others = [group for name, group in tree.items() if name != own and (not name or read_tasks(self.kernel, name))]
        return l3_ways(tree[own]) - set().union(*map(l3_ways, others))

    def domains_of(self, uid):
        return {domain for domain, _ in self.alone_in(uid)}


@pytest.fixture
def node(tmp_path):
    return PinningNode(tmp_path)


def test_pods_on_different_domains_each_get_the_whole_maximum(node):
    node.run_pinned("a", 4, "1")
    node.run_pinned("b", 4, "2-3")
    assert (node.l3("a"), node.l3("b")) == ([FULL, 0xF, 0xFFF0, 0xFFF0], [FULL, 0xFFF0, 0xF, 0xF])
    assert [node.outcome(uid) for uid in "ab"] == ["Applied", "Applied"]
    assert [domain.used for domain in node.status.node().exclusive_ways.domains.values()] == [0, 4, 4, 4]


def test_a_cpuset_that_moves_without_an_event_gets_the_new_domain_before_it_loses_the_old(node):
    node.run_pinned("a", 2, "0")
    node.run_pinned("above", 2, "0")
    seen = []
    node.tap.after = lambda *_: seen.append((node.domains_of("a"), len(node.alone_in("above"))))
    node.pin("a", "1")
    node.wait(1.1)
    assert all(domains and above == 2 for domains, above in seen)
    assert (node.l3("a")[:2], node.l3("above")[:2]) == ([0xFFFC, 0x3], [0x3, 0xFFFC])


def test_a_full_domain_is_named_and_taken_once_it_is_free(node):
    node.run_pinned("a", 3, "0", priority=1)
    node.run_pinned("b", 3, "1")
    node.pin("a", "0-2")
    node.wait(1.1)
    assert (node.outcome("a"), node.domains_of("a"), node.domains_of("b")) == ("Degraded NoFreeWays", {0, 2}, {1})
    assert "1 of this node's 4 are free on L3 domain 1" in node.message("a")
    node.end("b")
    assert (node.outcome("a"), node.domains_of("a")) == ("Applied", {0, 1, 2})


def test_two_pods_swap_full_domains(node):
    node.run_pinned("a", 4, "0")
    node.run_pinned("b", 4, "1")
    node.pin("a", "1")
    node.pin("b", "0")
    node.wait(1.1)
    assert (node.domains_of("a"), node.domains_of("b")) == ({1}, {0})


@pytest.mark.parametrize("sidecar_cpus", ["0-3", "0,2-3", ""])
def test_a_sidecar_on_the_shared_cpus_does_not_widen_the_reservation(node, sidecar_cpus):
    node.pin("a", sidecar_cpus, "proxy", shares=102)
    node.run_pinned("a", 2, "1", "proxy")
    node.pin("a", "1", shares=1024)
    node.wait(1.1)
    assert node.domains_of("a") == {1}


def test_a_container_keeps_its_domain_while_it_restarts_even_if_the_agent_does_too(node, tmp_path):
    node.pin("a", "0-3", "proxy")
    node.run_pinned("a", 2, "1", "proxy")
    node.tap.operations.clear()
    shutil.rmtree(tmp_path / "a-app")
    node.wait(1.1)
    node.restart()
    assert (node.tap.operations, node.outcome("a")) == ([], "Applied")


def test_a_pod_takes_no_ways_until_a_container_starts(node):
    node.run_pinned("first", 4, "0")
    node.run(pod("a", cache="4ways", exclusive="true", domains="pinned"))
    assert (node.outcome("a"), node.domains_of("a")) == ("Applied NotPinned", set())
    node.run_pinned("a", 4, "3")
    assert (node.outcome("a"), node.domains_of("a")) == ("Applied", {3})


def test_an_unpinned_pod_reserves_everywhere_and_says_why(node):
    node.run_pinned("a", 2, "0-3")
    assert (node.outcome("a"), node.l3("a")) == ("Applied NotPinned", [0x3] * 4)


def test_an_unpinned_init_container_on_a_full_node_does_not_get_the_app_refused(node):
    node.run_pinned("first", 4, "0")
    node.run_pinned("a", 4, "0-3")
    assert (node.outcome("a"), node.report("a").objection) == ("Degraded NoFreeWays", "")
    node.run_pinned("a", 4, "0")
    assert "on L3 domain 0" in node.report("a").objection


def test_without_a_topology_it_reserves_everywhere_and_says_why(tmp_path):
    amd = load_profile("amd")
    node = PinningNode(tmp_path, profile=replace(amd, l3=replace(amd.l3, cpus=())))
    node.run_pinned("a", 2, "1")
    assert (node.outcome("a"), node.l3("a")) == ("Applied NoTopology", [0x3] * 4)


def test_nothing_is_polled_without_a_pinned_pod(node):
    node.run_pinned("a", 2, "1")
    node.run_pinned("b", 2, "1", domains="all")
    node.end("a")
    reads = []
    node.tap.before_read = lambda *operation: reads.append(operation)
    node.wait(10)
    assert ("topology",) not in reads


@pytest.mark.parametrize(
    ("cpus", "weight", "dedicated"),
    [("3", 39, True), ("3", 100, True), ("2-3", 79, True), ("2-3", 174, True), ("2-3", 100, False), ("3", 17, False)],
)
def test_both_conversions_of_shares_to_weight_are_known(tmp_path, cpus, weight, dedicated):
    (tmp_path / "cpuset.cpus.effective").write_text(f"{cpus}\n")
    (tmp_path / "cpu.weight").write_text(f"{weight}\n")
    assert read_cpuset(str(tmp_path.parent), str(tmp_path)).dedicated is dedicated


UIDS = st.sampled_from("abcd")
CPUS = st.sampled_from(["0", "1", "1", "2", "0-1", "1-2", "0-3"])
EVENTS = st.one_of(
    st.tuples(st.just("run"), UIDS, st.integers(1, 3), CPUS, st.sampled_from(["pinned", "pinned", "pinned", "all"])),
    st.tuples(st.just("move"), st.dictionaries(UIDS, CPUS, min_size=1)),
    st.tuples(st.just("end"), UIDS),
)


@settings(max_examples=scaled(25, 1500))
@given(
    st.sampled_from(["amd", "amd:cdp"]), st.sampled_from(["5ways", "0-30%"]), st.lists(EVENTS, min_size=8, max_size=16)
)
def test_after_any_write_nobody_is_in_anothers_ways_and_a_restart_writes_nothing(machine, ceiling, events):
    rule = {"match": ["a", "b"], "exclusive": True, "ceiling": {"cache": ceiling}}
    config = json.dumps({"exclusive": {"max": "6ways"}, "namespaces": [rule]})
    with tempfile.TemporaryDirectory() as root:
        node = PinningNode(root, config, machine)
        node.run(pod("size", cache="2ways"), pod("bounded", namespace="a"))
        cpus, owned = {}, {}

        def ways_by_domain(uid):
            domains = [domain for domain, _ in node.alone_in(uid)]
            return {domain: domains.count(domain) for domain in domains}

        def after_each_write(*_):
            for uid, had in owned.items():  # These pods neither move nor change.
                has = ways_by_domain(uid)
                assert all(has.get(domain, 0) >= ways for domain, ways in had.items()), node.tap.operations[-5:]

        node.tap.after = after_each_write
        for name, subject, *arguments in events:
            for uid in subject:
                owned.pop(uid, None)
            if name == "run":
                ways, listed, domains = arguments
                node.run_pinned(subject, ways, listed, domains=domains, namespace=subject)
                cpus[subject] = listed
            elif name == "move":
                for uid in subject.keys() & node.pods.keys():
                    node.pin(uid, subject[uid])
                    cpus[uid] = subject[uid]
                node.wait(1.1)
            elif subject in node.pods:
                node.end(subject)
            for uid in node.pods.keys() & cpus.keys():
                asked = node.pods[uid].annotations
                assert node.outcome(uid) in ("Applied", "Applied NotPinned", "Degraded NoFreeWays"), node.message(uid)
                if node.outcome(uid).startswith("Applied"):
                    listed = cpus[uid] if asked["cachelet.io/domains"] == "pinned" else "0-3"
                    wanted = range(int(listed[0]), int(listed[-1]) + 1)
                    owned[uid] = dict.fromkeys(wanted, int(asked["cachelet.io/cache"][0]))
                    assert ways_by_domain(uid) == owned[uid]
            node.tap.operations.clear()
            node.restart()
            assert node.tap.operations == []


def test_a_container_with_its_own_exclusive_ways_follows_its_own_cpuset(node):
    node.pin("a", "2")
    node.pin("a", "0", "proxy")
    keys = {"cachelet.io/cache.app": "2ways", "cachelet.io/exclusive.app": "true"}
    containers = tuple(Container(name, (f"a-{name}",), ContainerKind.APP) for name in ("app", "proxy"))
    node.run(replace(pod("a", annotations=keys, domains="pinned"), containers=containers, started=True))
    assert node.default_l3() == [FULL, FULL, 0xFFFC, FULL]


def start_containers(node, keys, *started):
    """The pod `a`, with the containers `proxy` and `app`."""
    containers = (Container(n, (f"a-{n}",) if n in started else (), ContainerKind.APP) for n in ("proxy", "app"))
    node.run(replace(pod("a", domains="pinned", **keys), containers=tuple(containers), started=True))


@pytest.mark.parametrize(
    "keys",
    [
        {"cache.app": "2ways", "exclusive.app": "true"},
        {"cache": "2ways", "exclusive": "true", "exclusive.proxy": "false"},
    ],
)
def test_a_sidecar_of_another_group_that_starts_first_makes_the_app_reserve_nothing_yet(node, keys):
    node.run_pinned("first", 4, "0")
    node.pin("a", "0-3", "proxy")
    start_containers(node, keys, "proxy")
    assert node.outcome("a") == "Applied NotPinned"
    node.end("first")
    assert node.default_l3() == [FULL] * 4
    node.pin("a", "2")
    start_containers(node, keys, "proxy", "app")
    assert node.default_l3() == [FULL, FULL, 0xFFFC, FULL]


def test_a_sandbox_that_is_alone_in_the_pods_group_reserves_nothing(node):
    node.pin("a", "0-3", "proxy")
    node.pin("a", "2")
    keys = {"cache": "1ways", "exclusive": "true", "cache.app": "2ways", "exclusive.proxy": "false"}
    start_containers(node, keys, "proxy", "app")
    assert node.default_l3() == [FULL, FULL, 0xFFFC, FULL]
    node.tap.operations.clear()
    node.restart()
    assert node.tap.operations == []


def test_a_running_pod_whose_cgroups_are_not_found_reserves_everywhere(node):
    start_containers(node, {"cache": "2ways", "exclusive": "true"}, "proxy", "app")
    assert (node.outcome("a"), node.l3("a")) == ("Applied NotPinned", [0x3] * 4)


@pytest.mark.parametrize("kind", [ContainerKind.INIT, None], ids=["with the API server", "with a runtime alone"])
def test_an_init_container_that_has_ended_leaves_its_domain(node, tmp_path, kind):
    asked = replace(pod("a", cache="2ways", exclusive="true", domains="pinned"), started=True)
    init = Container("init", ("a-init",), kind)
    node.pin("a", "0", "init")
    node.run(replace(asked, containers=(init,)))
    shutil.rmtree(tmp_path / "a-init")
    node.pin("a", "1")
    app = Container("app", ("a-app",), kind and ContainerKind.APP)
    node.run(replace(asked, containers=(replace(init, finished=bool(kind)), app)))
    assert node.domains_of("a") == {1}


def test_a_pinned_sidecar_of_another_group_does_not_widen_the_pods_ways(node):
    node.pin("a", "0", "proxy")
    node.pin("a", "2")
    start_containers(node, {"cache": "2ways", "exclusive": "true", "exclusive.proxy": "false"}, "proxy", "app")
    assert node.default_l3() == [FULL, FULL, 0xFFFC, FULL]


@pytest.mark.parametrize("sidecar_cpus", ["0-3", "0-1"])
def test_an_unpinned_sidecar_that_inherits_exclusive_ways_takes_them_only_on_the_pods_domains(node, sidecar_cpus):
    keys = {"cache": "2ways", "exclusive": "true", "cache.proxy": "1ways"}
    node.pin("a", "0-3", "proxy")
    start_containers(node, keys, "proxy")
    assert node.default_l3() == [FULL] * 4
    node.pin("a", sidecar_cpus, "proxy")
    node.pin("a", "2", shares=1024)
    start_containers(node, keys, "proxy", "app")
    assert node.default_l3() == [FULL, FULL, 0xFFF8, FULL]
    node.tap.operations.clear()
    node.restart()
    assert node.tap.operations == []


def test_a_topology_that_cannot_be_read_for_a_moment_changes_nothing(node, monkeypatch):
    node.run_pinned("a", 2, "1")
    node.tap.operations.clear()
    monkeypatch.setattr(node.kernel, "topology", dict)
    node.wait(1.1)
    assert node.tap.operations == []


def test_a_reservations_owner_keeps_the_ways_on_every_domain_until_its_pinned_container_starts(node):
    keys = {"cache.app": "4ways", "exclusive.app": "true"}
    node.reserve(Reservation("r", ways=4))
    node.reserve(Reservation("r", ways=4, owners=frozenset({"a"})))
    node.pin("a", "0-3", "proxy")
    start_containers(node, keys, "proxy")
    node.reserve(Reservation("r", ways=4, owners=frozenset({"a"}), spent=True))
    node.run_pinned("rival", 4, "2")
    node.pin("a", "2")
    start_containers(node, keys, "proxy", "app")
    assert (node.outcome("a"), node.outcome("rival")) == ("Applied", "Degraded NoFreeWays")
    assert node.default_l3() == [FULL, FULL, 0xFFF0, FULL]


def test_explain_calls_only_the_reserved_ways_exclusive(node):
    node.run_pinned("first", 4, "0")
    node.run_pinned("a", 2, "1")
    node.pin("a", "0-1")
    node.wait(1.1)
    console, status = Console(file=io.StringIO(), width=120), node.status.node()
    draw_explanation(console, explain_pod(status, "default/a"), status)
    rows = [line.split() for line in console.file.getvalue().splitlines() if line.startswith("L3")]
    assert {row[1]: row[-1] for row in rows} == {"@0": "fff0", "@1": "exclusive"}


@pytest.mark.parametrize("mode", ["Enforce", "Observe"])
def test_a_pod_whose_cpus_are_not_known_is_told_that_its_size_decided_its_ways(tmp_path, mode):
    node = PinningNode(tmp_path, f"{CONFIG}\nmode: {mode}")
    node.run(replace(pod("db", cache="2ways", exclusive="true", domains="pinned"), started=True))
    status = node.status.pod("db").would or node.status.pod("db")
    assert [(each.resource, each.domains, each.asked, each.granted) for each in status.values] == [
        ("L3", (0, 1, 2, 3), "2ways", "3")
    ]
