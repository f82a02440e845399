"""The QoS class that `plan` works out, beside the one that the real API server gives."""

import itertools
from collections import Counter

import pytest

from cachelet.kube.api import Api, ApiError
from cachelet.policy.fields import Field
from cachelet.tools.plan.qos import qos_of
from tests.support.cluster import KUBECONFIG, Cluster, pod_manifest

pytestmark = pytest.mark.isolated

WHOLE, HALF = {"cpu": "1", "memory": "1Gi"}, {"cpu": "500m", "memory": "512Mi"}
ZERO = {"cpu": "0", "memory": "0"}
OF_POD = [
    {},
    {"limits": WHOLE},
    {"limits": {"cpu": "1"}},
    {"requests": WHOLE},
    {"requests": ZERO},
    {"requests": WHOLE, "limits": WHOLE},
    {"requests": {"cpu": "1"}, "limits": WHOLE},
    {"requests": {"cpu": "0.9999"}, "limits": WHOLE},
]
OF_CONTAINER = [{}, {"requests": HALF}, {"limits": HALF}, {"limits": WHOLE}, {"requests": ZERO}]
APP, INIT, SIDECAR = ("containers", {}), ("initContainers", {}), ("initContainers", {"restartPolicy": "Always"})
OTHERS = [
    [],
    [(APP, HALF)],
    [(INIT, WHOLE)],
    [(SIDECAR, HALF)],
    [(SIDECAR, HALF), (INIT, HALF)],
    [(INIT, HALF), (SIDECAR, HALF)],
]


def specs():
    for of_pod, of_container, others in itertools.product(OF_POD, OF_CONTAINER, OTHERS):
        spec = {"containers": [{"name": "main", "image": "a", "resources": of_container}], "initContainers": []}
        for number, ((place, more), limits) in enumerate(others):
            spec[place].append({"name": f"c{number}", "image": "a", "resources": {"limits": limits}, **more})
        yield spec | ({"resources": of_pod} if of_pod else {})


def test_the_qos_class_is_the_api_servers():
    seen, wrong = Counter(), []
    with Cluster() as cluster:
        cluster.kill("kube-scheduler")
        api = Api(KUBECONFIG)
        for number, spec in enumerate(specs()):
            try:
                made = api.create("/api/v1/namespaces/default/pods", pod_manifest(f"p{number}") | {"spec": spec})
            except ApiError as error:
                if error.status == 422:  # Its containers ask for more than the pod does.
                    continue
                raise
            if ("resources" in made["spec"]) != ("resources" in spec):  # Before 1.34 the field is dropped.
                continue
            seen[theirs := made["status"]["qosClass"]] += 1
            wrong += [(spec, theirs)] if qos_of(Field(spec)) != theirs else []
    assert wrong == []
    assert seen.keys() == {"Guaranteed", "Burstable", "BestEffort"}
