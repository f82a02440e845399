"""goresctrl's config is found wherever people keep it, and pods get the classes that they had."""

import json

import pytest
import yaml

from cachelet.errors import InputError
from cachelet.sim.spec import simulate
from cachelet.tools.imports.goresctrl import convert, read_hardware
from tests.support.node import SimulatedNode, pod

FULL = "L3=7ff MB=100"
BY_QOS = [FULL, "L3=3f MB=100", "L3=f MB=100"]  # 100%, 50% and 30% of 11 ways


def partitions(**shares):
    shares = shares or {"Guaranteed": "100%", "Burstable": "50%", "BestEffort": "30%"}
    classes = {name: {"l3Allocation": {"all": {"unified": share}}} for name, share in shares.items()}
    return {"partitions": {"p": {"l3Allocation": {"all": {"unified": "100%"}}, "classes": classes}}}


def control(**rdt):
    return {"control": {"rdt": {"enable": True, "usePodQoSAsDefaultClass": True} | partitions() | rdt}}


def policy(spec, name="default", kind="BalloonsPolicy"):
    return {"apiVersion": "config.nri/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def config_map(name="cri-resmgr-config.default", **files):
    data = {key: yaml.safe_dump(value) for key, value in files.items()}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def as_applied(manifest):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest) + "\n"}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def imported(*documents, **options):
    return convert(yaml.safe_dump_all(documents), read_hardware(simulate("skx")), **options)


def gets(*documents, labels=None):
    """What a Guaranteed, a Burstable and a BestEffort pod get."""
    node = SimulatedNode("skx", imported(*documents).text, start=False)
    node.config = node.config.for_node(labels or {})
    node.start()
    node.run(*(pod(qos, qos=qos) for qos in ("Guaranteed", "Burstable", "BestEffort")))
    return [node.gets(uid) for uid in node.pods]


OTHERS = [{"kind": "Namespace", "spec": "odd"}, config_map("kafka", topics={"partitions": 3}), "a text"]
PLACES = {
    "a policy object": [policy(control())],
    "another kind of policy": [policy(control(), kind="TopologyAwarePolicy")],
    "a List": [{"kind": "List", "items": [as_applied(policy(control()))]}],
    "a stream": [*OTHERS, policy(control())],
    "chart values": [{"image": {"tag": "1"}, "config": control()}],
    "helm get values": [{"COMPUTED VALUES": None, "config": control()}],
    "a subchart's values": [{"balloons": {"config": control()}}],
    "a HelmRelease": [{"kind": "HelmRelease", "spec": {"values": {"config": control()}}}],
    "values in a ConfigMap": [as_applied(config_map("values", values={"config": control()}))],
    "cri-resource-manager's ConfigMap": [config_map(rdt=partitions(), policy={"Active": "none"})],
    "control.rdt alone": [control()["control"]["rdt"]],
    "data.rdt alone": [partitions() | {"options": {"mode": "Full"}}],
    "cri-resource-manager's file": [{"policy": {"Active": "none"}, "rdt": partitions()}],
}


@pytest.mark.parametrize("documents", PLACES.values(), ids=PLACES)
def test_pods_get_the_class_of_their_qos(documents):
    assert gets(*documents) == BY_QOS


@pytest.mark.parametrize(
    "documents",
    [
        [partitions()],
        [*OTHERS, config_map("crio", **{"rdt.yaml": partitions()})],
        [policy(control(usePodQoSAsDefaultClass=False))],
    ],
)
def test_where_qos_gave_no_class_it_gives_none(documents):
    assert gets(*documents) == [FULL] * 3
    assert yaml.safe_load(imported(*documents).text)["classes"]["BestEffort"] == {"cache": "0xf"}


def test_a_qos_class_without_a_class_of_its_name_stays_in_the_default_group():
    assert gets(config_map(rdt=partitions(BestEffort="30%"))) == [FULL, FULL, "L3=f MB=100"]


@pytest.mark.parametrize(
    "document",
    [
        policy(control(enable=False)),
        policy(control(enable=None)),
        *(config_map(rdt=partitions() | {"options": {"mode": mode}}) for mode in ("Disabled", "Discovery")),
    ],
)
def test_classes_that_were_not_in_force_are_only_observed(document):
    config = yaml.safe_load(imported(document).text)
    assert (config["mode"], config["qos"]["BE"]) == ("Observe", "BestEffort")


def test_monitoring_stays_off():
    document = config_map(rdt=partitions() | {"options": {"monitoringDisabled": True}})
    assert yaml.safe_load(imported(document).text)["monitoring"] == "none"


def test_a_null_in_chart_values_removes_a_partition():
    assert gets({"config": control(partitions=partitions()["partitions"] | {"fullCache": None})}) == BY_QOS


@pytest.mark.parametrize(
    ("labels", "schemata"),
    [
        ({}, BY_QOS),
        ({"config.nri/group": "small"}, [FULL, FULL, "L3=1 MB=100"]),
        ({"config.nri/group": "small", "kubernetes.io/hostname": "n1.example"}, [FULL, "L3=7 MB=100", FULL]),
        ({"config.nri/group": "plain"}, [FULL] * 3),
    ],
)
def test_the_object_of_a_node_or_else_of_its_group_replaces_the_default_one(labels, schemata):
    objects = [
        policy(control(**partitions(BestEffort="5%")), "group.small"),
        policy({}, "group.plain"),
        policy(control(**partitions(Burstable="20%")), "node.n1.example"),
        policy(control()),
    ]
    assert gets({"kind": "List", "items": objects}, labels=labels) == schemata


def test_cri_resource_manager_has_its_own_label_for_groups():
    document = config_map("cri-resmgr-config.group.a", rdt=partitions())
    assert gets(document, labels={"cri-resource-manager.intel.com/group": "a"}) == BY_QOS
    assert gets(document) == [FULL] * 3


@pytest.mark.parametrize(
    ("document", "says"),
    [
        (policy(control()), "nothing is carried over but spec.control.rdt"),
        (policy(control()), "rdtclass.resource-policy.nri.io annotations are not read"),
        (policy(control(force=True)), "spec.control.rdt.force: not carried over"),
        (policy(control(enable=False)), "spec.control.rdt.enable: nri-plugins does not set up these classes"),
        (policy(control(partition=1)), "rdt.partition: not carried over, as nri-plugins ignores it; did you mean"),
        (config_map(rdt=partitions(Besteffort="5%")), "no class is named BestEffort"),
        ({"config": control()}, "import the output of `helm get values --all`"),
        (config_map(rdt=partitions() | {"l3": {}}), "data.rdt.l3: not carried over"),
    ],
)
def test_what_is_left_out_is_listed(document, says):
    assert says in "\n".join(imported(document).notes)


def test_an_unknown_key_in_a_runtimes_file_needs_a_flag():
    document = {"partitions": {"p": {"l3Allocation": "50%", "classes": {"a": {"l3schema": "10%"}}}}}
    with pytest.raises(InputError, match="add --ignore-unknown-keys"):
        imported(document)
    result = imported(document, ignore_unknown_keys=True)
    assert yaml.safe_load(result.text)["classes"] == {"a": {"cache": "0x1f"}}
    assert result.notes[0].startswith("partitions.p.classes.a.l3schema: not carried over")


@pytest.mark.parametrize(
    ("documents", "says"),
    [
        (OTHERS, "expected goresctrl's `partitions`"),
        ([{"kind": "List", "items": []}], "expected goresctrl's `partitions`"),
        ([policy({})], "expected goresctrl's `partitions`"),
        ([{"config": {"reservedResources": {}}}], "expected goresctrl's `partitions`"),
        (
            [policy(control()), config_map("a", rdt=partitions())],
            "give just one of: BalloonsPolicy/default.spec.control.rdt, ConfigMap/a.data.rdt",
        ),
        ([config_map(rdt=partitions(a="lots"))], "data.rdt.partitions.p.classes.a.l3Allocation.all.unified: expected"),
        ([config_map() | {"data": {"rdt": "a: [\n"}}], "data.rdt: line 2"),
        ([config_map(rdt={"options": {"mode": "Ful"}})], "did you mean 'Full'?"),
    ],
)
def test_mistakes(documents, says):
    with pytest.raises(InputError) as refusal:
        imported(*documents)
    assert says in str(refusal.value)
