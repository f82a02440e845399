"""Containers with keys of their own, from the annotation to the simulated kernel."""

from dataclasses import replace

import pytest

from cachelet.pod import Container, ContainerKind
from tests.support.node import SimulatedNode, pod

CONFIG = """
classes: {batch: {cache: 2ways}, gold: {cache: 8ways}}
exclusive: {max: 6ways}
namespaces:
  - {match: [tenant], ceiling: {cache: 4ways, bandwidth: 50%}, classes: [batch], exclusive: true}
  - {match: ["*"], exclusive: true}
"""
BATCH = "cachelet-class-batch"
SIDECAR = {"cache": "3ways", "exclusive": "true", "class.envoy": "batch"}


class NodeWithContainers(SimulatedNode):
    """It has one pod, `web`, whose containers start one at a time."""

    def __init__(self, profile="skx", config=""):
        super().__init__(profile, CONFIG + config)

    def create(self, keys, names=("app", "envoy"), namespace="default", spec=True):
        """Without `spec`, only a runtime reports the pod."""
        listed = tuple(Container(name, kind=ContainerKind.APP) for name in names if spec)
        self.cgroups.members["web"] = set()
        self.spawn("sandbox", 1)
        self.run(replace(pod("web", namespace, **keys), containers=listed))
        for name in names:
            self.start_container(name)
        return self

    def spawn(self, runtime_id, count=2):
        tids = {self.threads.spawn() for _ in range(count)}
        self.cgroups.members.setdefault(f"web/{runtime_id}", set()).update(tids)
        self.cgroups.members["web"] |= tids

    def exit(self, name):
        for tid in self.cgroups.members.pop(f"web/{name}"):
            self.threads.exit(tid)
            self.cgroups.members["web"].remove(tid)

    def start_container(self, name):
        self.spawn(name)
        self.change(name, ids=(name,))

    def change(self, name, **fields):
        known = {each.name: each for each in self.pods["web"].containers}
        known[name] = replace(known.get(name, Container(name)), **fields)
        self.run(replace(self.pods["web"], containers=tuple(known.values()), started=True))

    def edit(self, keys):
        self.run(replace(self.pods["web"], annotations=pod("web", **keys).annotations))

    def groups_of(self, *names):
        return [self.group_of(f"web/{name}") for name in names]

    def own_groups(self):
        return [name for name in self.groups() if not name.startswith(("cachelet-class", "cachelet-ceiling"))]


@pytest.fixture
def node():
    return NodeWithContainers()


def test_a_sidecar_stays_out_of_its_pods_exclusive_ways_after_every_write(node):
    seen = set()
    node.tap.after = lambda *_: seen.update(node.where("web/envoy") if "web/envoy" in node.cgroups.members else ())
    node.create(SIDECAR)
    assert node.where("web/app") == node.where("web/sandbox") == {("cachelet-exclusive-web", "cachelet-web")}
    assert node.where("web/envoy") == {(BATCH, "cachelet-web@envoy")}
    assert {group for group, _ in seen} <= {"", BATCH}
    status = node.status.pod("web")
    assert (status.state, status.in_force, status.threads.total) == ("Applied", True, 5)
    assert {name: (each.group, each.state) for name, each in status.containers.items()} == {"envoy": (BATCH, "Applied")}


def test_a_key_overrides_one_thing_of_the_pods_and_a_class_starts_afresh(node):
    node.create({"cache": "5ways", "bandwidth": "30%", "bandwidth.app": "60%", "class.envoy": "batch"})
    assert [node.gets(f"web/{name}") for name in ("sandbox", "app", "envoy")] == [
        "L3=1f MB=30",
        "L3=1f MB=60",
        "L3=3 MB=100",
    ]
    origins = {each.origin for each in node.status.pod("web").containers["app"].asked}
    assert origins == {"cachelet.io/cache", "cachelet.io/bandwidth.app"}


def test_containers_that_ask_alike_share_exclusive_ways_and_keep_them_when_the_first_finishes(node):
    node.create({"cache.a": "2ways", "exclusive.a": "true", "cache.b": "2ways", "exclusive.b": "true"}, "ab")
    assert node.groups_of("a", "b", "sandbox") == ["cachelet-exclusive-web@a"] * 2 + [""]
    node.tap.operations.clear()
    node.exit("a")
    node.change("a", finished=True)
    node.restart()
    assert node.tap.operations == []


def test_a_container_that_asks_for_what_its_pod_has_stays_with_it(node):
    node.create({"cache": "3ways", "exclusive": "true", "cache.app": "3ways"})
    assert node.own_groups() == ["cachelet-exclusive-web"]


@pytest.mark.parametrize("spec", [True, False], ids=["with the API server", "with a runtime alone"])
def test_a_finished_init_container_gives_its_slot_back_for_good(node, spec):
    node.create({"cache.init": "5ways"}, ["init"], spec=spec)
    assert node.gets("web/init") == "L3=1f MB=100"
    node.exit("init")
    if spec:
        node.change("init", finished=True)
    node.start_container("app")
    assert node.own_groups() == []
    if not spec:
        node.pods["web"] = replace(node.pods["web"], containers=(Container("app", ("app",)),))
    node.tap.operations.clear()
    node.restart()
    assert node.tap.operations == []


def test_edits_move_a_container_and_never_through_the_default_group(node):
    node.create({}, namespace="tenant")
    seen = set()
    node.tap.after = lambda *_: seen.update(group for group, _ in node.where("web"))
    for keys, expected in [({"cache.envoy": "1ways"}, "1"), ({"cache.envoy": "3ways"}, "7"), ({}, "f")]:
        node.edit(keys)
        assert (node.gets("web/envoy"), node.gets("web/app")) == (f"L3={expected} MB=50", "L3=f MB=50")
    assert "" not in seen
    assert node.own_groups() == []
    assert node.where("web/envoy") == node.where("web/app")
    assert not any(node.counters["repairs"].values())


def test_a_typing_mistake_in_an_edit_leaves_every_container_where_it_is(node):
    node.create({"cache": "3ways", "exclusive": "true", "class.envoy": "batch", "cache.envoy": "1ways"})
    before = node.groups_of("app", "envoy")
    node.edit({"cache": "3ways", "exclusive": "true", "class.envoy": "batch", "cache.envoy": "x", "cache.app": "y"})
    assert node.groups_of("app", "envoy") == before
    assert node.outcome("web").startswith("Rejected")
    assert "container envoy: " in node.message("web")
    assert "container app: " in node.message("web")
    assert node.status.pod("web").in_force


def test_a_misspelt_name_is_degraded_with_the_nearest_and_takes_no_slot(node):
    node.create({"cache.envoi": "1ways"})
    assert node.outcome("web") == "Degraded UnknownContainer"
    assert "did you mean 'envoy'?" in node.report("web").objection
    assert node.own_groups() == []


def test_a_name_that_a_runtime_has_yet_to_report_is_no_mistake(node):
    node.create({"cache.envoy": "1ways"}, ["app"], spec=False)
    assert node.outcome("web") == "Applied"


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [({"class.envoy": "gold"}, "Rejected ClassNotAllowed"), ({"cache.envoy": "100%"}, "Degraded Ceiling")],
)
def test_the_namespaces_rules_bind_a_container(node, keys, outcome):
    node.create(keys, namespace="tenant")
    assert (node.gets("web/envoy"), node.outcome("web")) == ("L3=f MB=50", outcome)
    assert "container envoy: " in node.report("web").objection


def test_a_pods_exclusive_ways_do_not_add_up_to_more_than_its_ceiling(node):
    node.create({"cache": "3ways", "exclusive": "true", "cache.envoy": "2ways"}, namespace="tenant")
    assert (node.own_groups(), node.outcome("web")) == (["cachelet-exclusive-web"], "Degraded Ceiling")


def test_nor_do_its_bandwidth_limits_where_each_group_is_metered():
    node = NodeWithContainers("amd").create({"bandwidth.app": "40%", "bandwidth.envoy": "30%"}, namespace="tenant")
    assert (node.own_groups(), node.outcome("web")) == (["cachelet-pod-web@app"], "Degraded Ceiling")


def test_a_sweep_returns_strays_to_their_own_containers_group(node):
    node.create(SIDECAR)
    node.spawn("envoy")
    node.kernel.write("cachelet-exclusive-web/tasks", str(node.tids("web/envoy")[0]))
    node.sweep()
    assert node.groups_of("app", "envoy") == ["cachelet-exclusive-web", BATCH]


def test_a_container_whose_cgroup_is_not_found_is_not_called_applied(node):
    node.create(SIDECAR)
    node.change("envoy", ids=("elsewhere",))
    assert (node.outcome("web"), node.status.pod("web").in_force) == ("Degraded NoCgroup", False)


@pytest.mark.parametrize("monitoring", ["all", "managed", "none"])
@pytest.mark.parametrize(
    "keys", [SIDECAR, {"cache.envoy": "1ways"}, {"cache": "4ways", "cache.app": "2ways", "exclusive.app": "true"}]
)
def test_a_restart_writes_nothing_although_the_runtime_has_the_annotations_from_before_an_edit(monitoring, keys):
    node = NodeWithContainers(config=f"monitoring: {monitoring}\n").create(keys)
    node.tap.operations.clear()
    node.restart(complete=False, report=False)
    node.sweep()
    node.complete = True
    stale = pod("web", **{"cache.app": "6ways"}).annotations
    node.send({"web": replace(node.pods["web"], annotations=stale, provisional=True)})
    node.sweep()
    node.send(node.pods)
    node.sweep()
    assert (node.tap.operations, node.outcome("web")) == ([], "Applied")


def test_after_a_restart_a_container_that_no_hook_names_again_keeps_its_group(node):
    node.create(SIDECAR, spec=False)
    node.pods["web"] = replace(node.pods["web"], containers=(Container("app", ("app",)),))
    node.tap.operations.clear()
    node.restart(complete=False)
    assert node.tap.operations == []


def test_nothing_is_left_of_a_pod_with_parts(node):
    node.create({**SIDECAR, "cache.app": "1ways"})
    node.end("web")
    assert node.own_groups() == []
    assert not any(group.monitors for group in node.tree().values())


def exclusive_keys(**ways):
    sizes = {f"cache.{name}": f"{count}ways" for name, count in ways.items()}
    return sizes | {f"exclusive.{name}": "true" for name in ways}


def test_under_a_ceiling_the_parts_add_up_and_one_that_has_ways_keeps_them(node):
    node.create(exclusive_keys(envoy=3), namespace="tenant")
    node.edit(exclusive_keys(app=2, envoy=3))
    assert (node.own_groups(), node.outcome("web")) == (["cachelet-exclusive-web@envoy"], "Degraded Ceiling")


def test_ways_that_are_kept_after_a_rejected_edit_count_towards_the_ceiling(node):
    node.create(exclusive_keys(envoy=3), namespace="tenant")
    node.edit(exclusive_keys(app=2, envoy=3) | {"cache.envoy": "x"})
    assert node.own_groups() == ["cachelet-exclusive-web@envoy"]


def test_a_containers_class_replaces_koordinators_annotation_too(node):
    node.create({"koordinator": '{"llc": {"schemata": {"range": [0, 50]}}}', "class.envoy": "batch"})
    assert (node.gets("web/app"), node.group_of("web/envoy")) == ("L3=3f MB=100", BATCH)


def test_an_empty_class_counts_as_absent(node):
    node.create({"cache": "1ways", "class.envoy": " "})
    assert (node.gets("web/envoy"), node.outcome("web")) == ("L3=1 MB=100", "Applied")


@pytest.mark.parametrize("name", ["Envoy", "a/b", "a@b", "", "x" * 64])
def test_a_name_that_no_container_can_have_gets_no_group(node, name):
    node.create({f"cache.{name}": "1ways"}, ["app"], spec=False)
    assert (node.own_groups(), node.outcome("web")) == ([], "Degraded UnknownField")


def test_with_a_runtime_alone_a_container_has_not_finished_while_it_runs_or_once_it_runs_again(node):
    node.create({"cache.envoy": "1ways"}, ["envoy", "app"], spec=False)
    assert node.gets("web/envoy") == "L3=1 MB=100"
    node.exit("envoy")
    node.start_container("debug")
    assert node.own_groups() == []
    node.spawn("again")
    node.change("envoy", ids=("again",))
    assert node.gets("web/again") == "L3=1 MB=100"


def test_news_of_a_container_does_not_have_the_threads_of_a_pod_without_container_keys_listed(node):
    node.create({"cache": "1ways"}, ["app"], spec=False)
    listings = []
    node.cgroups.on_listing = lambda: listings.append("web")
    web = node.pods["web"]
    node.send({"web": replace(web, containers=(*web.containers, Container("envoy")))})
    assert (listings, node.status.pod("web").in_force) == ([], True)
