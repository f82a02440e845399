"""The worked cases, through the Portworx source: only it has every status. They are model-derived."""

import json

import pytest

from tests.storage import objects
from tests.support.paths import ROOT

CASES = json.loads((ROOT / "tests/data/storage-cases.json").read_text())["cases"]
STATUSES = {
    "online": "STATUS_OK",
    "storage_down": "STATUS_STORAGE_DOWN",
    "degraded": "STATUS_STORAGE_DEGRADED",
    "offline": "STATUS_OFFLINE",
}
ERRORS = {
    "no_online_replica": "no replica of claim c0 is on a node whose storage is online",
    "pvc_pending": "claim c0 is not bound",
    "remote_only": "stork.libopenstorage.org/preferRemoteNodeOnly: the node holds a replica of claim c0 or serves it",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, harness, gateway, portworx):
    for name, node in case["nodes"].items():
        harness.add_nodes(name, rack=node["rack"], zone=node["zone"], region=node["region"])
        if node["status"] != "absent":
            gateway.set_node(name, STATUSES[node["status"]])
    volumes = {f"c{index}": volume for index, volume in enumerate(case["volumes"])}
    for name, volume in volumes.items():
        mode = "WaitForFirstConsumer" if volume["state"] == "pending_wffc" else "Immediate"
        bound = volume["state"] == "bound"
        harness.api.put(objects.storage_class(name, mode, **volume["flags"]), objects.claim(name, name, bound))
        if bound:
            harness.api.put(objects.volume(name, objects.PORTWORX, name))
            gateway.set_volume(name, volume["replicas"], volume["shared_service"])
    if case["backend_error"]:
        gateway.faults["inspect"] = lambda handler: handler.reply(500, {})
    harness.start(portworx=portworx)
    harness.await_lookup(*volumes)

    expected, flags = case["expect"], case["pod_flags"]
    assert harness.kept(*volumes, **flags) == expected.get("kept", [])
    if "error" in expected:
        assert harness.reasons(*volumes, **flags) == {ERRORS[expected["error"]]}
        return
    scored = [v for v in volumes.values() if v["state"] == "bound" and "skipSchedulerScoring" not in v["flags"]]
    most = 100 * (sum(not v["shared_service"] for v in scored) + any(v["shared_service"] for v in scored))
    assert harness.points(*volumes, most=most, **flags) == expected["scores"]
