"""Where each fuzzer starts, and the small inputs that one has found to break something."""

import json
from pathlib import Path

_ROOT = Path(__file__).parents[2]


def _bytes_from_runtime(path):
    rows = map(json.loads, path.read_text().splitlines())
    return b"".join(bytes.fromhex(row["hex"]) for row in rows if row["dir"] == "runtime->plugin")


_POD = {
    "metadata": {
        "name": "db",
        "namespace": "default",
        "uid": "u",
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "labels": {"app": "db"},
        "annotations": {"cachelet.io/cache": "2ways", "cachelet.io/exclusive": "true"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "db"}],
    },
    "spec": {"priority": 1, "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]},
    "status": {"qosClass": "Burstable"},
}
_REQUESTS = [
    {"Pod": _POD | {"spec": {}}, "Nodes": None, "NodeNames": ["n", "m"]},
    {"Pod": _POD, "Nodes": {"items": [{"metadata": {"name": "n"}}]}},
    {"Pod": _POD, "NodeNameToMetaVictims": {"n": {"Pods": [{"UID": "v"}], "NumPDBViolations": 0}}},
    {"PodName": "db", "PodNamespace": "default", "PodUID": "u", "Node": "n"},
]

SEEDS = {
    "extender": [json.dumps(request).encode() for request in _REQUESTS],
    "nri": [_bytes_from_runtime(path) for path in sorted(_ROOT.glob("tests/data/nri/containerd-*.jsonl"))],
    "schemata_text": [b"    MB:0= 50;1=0000100\n  SMBA:0=2048\nL3CODE:1=00f;122=fffffff\nL2:uninitialized\n"],
    "pod_annotations": [
        b'{"llc": {"schemata": {"range": [20, 80]}, "schemataPerCache": [{"cacheID": 1, "range": [20, 50]},]}}',
        b"mb: {schemata: &a {percent: 20}, schemataPerCache: [*a]}|8 MiB|4GB/s|yes|gold",
        b"|20-80%|30 %",
        b"|0x3c",
    ],
    "config": [
        b"classes:\n  a: &a {cache: {all: 50%, 1: 0xff}, code: 3ways, bandwidth: 30%}\n  b: {<<: *a, l2: 8Mi}\n"
        b"qos: {BE: a}\ndefault: {cache: 0-80%}\nexclusive: {max: 2ways}\nbandwidthCapacity: 20GB/s\n",
        b"namespaces: [{match: [ci-*], classes: [], ceiling: {cache: 30%, bandwidth: 1GB/s}, exclusive: no}]\n"
        b"nodes: [{selector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}, monitoring: none}]\n",
    ],
}
