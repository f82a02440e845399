"""What is protected from autoscalers. tests/lab/test_reservations.py has the writes to the API server."""

import pytest

from cachelet.errors import InputError
from cachelet.kube.pods import to_pod
from cachelet.scheduler import Cycle
from cachelet.scheduler.plugins.autoscalers import node_patch
from cachelet.scheduler.records import subject_of
from tests.scheduler.offline import manifest
from tests.storage.objects import mounts, stork

SCALE_DOWN, DISRUPT = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"
MARKER = "scheduler.cachelet.io/protection-v1"
CONFIG = "exclusive: {max: 4ways}\nclasses: {gold: {cache: 2ways}}"
PODS = [
    manifest("plain"),
    manifest("class", class_="gold"),
    manifest("shared", cache="3ways"),
    manifest("exclusive", cache="3ways", exclusive="true"),
    manifest("local", annotations=stork(preferLocalNodeOnly="true")) | {"spec": {"volumes": mounts("data")}},
    manifest("no-claim", annotations=stork(preferLocalNodeOnly="true")),
]


def configure(scheduler, **parameters):
    scheduler.configure({"plugins": [{"type": "autoscaler-protection", "parameters": parameters}]})


@pytest.mark.parametrize(
    ("parameters", "mode", "protected"),
    [
        ({}, "Enforce", ["shared", "exclusive", "local"]),
        ({}, "Observe", ["local"]),
        ({"pods": "Exclusive"}, "Enforce", ["exclusive"]),
        ({"pods": "None"}, "Enforce", []),
    ],
)
def test_which_pods_are_protected(scheduler, parameters, mode, protected):
    configure(scheduler, **parameters)
    scheduler.add_node("n", "skx", f"{CONFIG}\nmode: {mode}")
    cycles = [Cycle(to_pod(pod), pod, subject_of(pod), scheduler.cluster) for pod in PODS]
    for cycle in cycles:
        scheduler.engine.pre_bind(cycle, "n")
    assert [cycle.pod.name for cycle in cycles if cycle.binding_annotations] == protected


@pytest.mark.parametrize(
    ("parameters", "words"),
    [({"pods": "exclusiv"}, "did you mean 'Exclusive'"), ({"node": "true"}, "nodes"), ({"nodes": "false"}, "the same")],
)
def test_unusable_parameters(scheduler, parameters, words):
    with pytest.raises(InputError, match=words):
        configure(scheduler, **parameters)


@pytest.mark.parametrize(
    ("annotations", "protect", "patch"),
    [
        ({}, True, {SCALE_DOWN: "true", DISRUPT: "true", MARKER: f"{SCALE_DOWN},{DISRUPT}"}),
        ({SCALE_DOWN: "false"}, True, {DISRUPT: "true", MARKER: DISRUPT}),
        ({SCALE_DOWN: "true", DISRUPT: "true"}, True, {}),
        ({SCALE_DOWN: "true", DISRUPT: "true"}, False, {}),
        ({SCALE_DOWN: "true", DISRUPT: "true", MARKER: DISRUPT}, False, {DISRUPT: None, MARKER: None}),
        ({DISRUPT: "false", "other": "true", MARKER: f"{DISRUPT},other"}, False, {MARKER: None}),
    ],
)
def test_only_our_own_annotations_of_a_node_are_changed(annotations, protect, patch):
    assert node_patch(annotations, protect) == patch
