"""Replays the bytes that real containerds sent."""

import json

import pytest
from google.protobuf.json_format import ParseDict

from cachelet.pod import Source
from cachelet.runtime.generated import nri_pb2 as nri
from cachelet.runtime.nri import mux, ttrpc
from cachelet.runtime.nri.session import Session
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds
from tests.runtime.recorder import UID
from tests.support.paths import ROOT


def recording(name):
    return [json.loads(line) for line in (ROOT / "tests/data/nri" / f"{name}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("version", ["1.7.24", "2.1.9"])
def test_a_recorded_conversation_gets_the_replies_that_containerd_accepted(version, recorder):
    lines = recording(f"containerd-{version}")
    calls = [bytes.fromhex(line["hex"]) for line in lines if line["dir"] == "runtime->plugin"]
    greeting, *accepted = [line["hex"] for line in lines if line["dir"] == "plugin->runtime"]
    runtimes = []
    session = Session(Reporter(Source.NRI, recorder), SandboxIds(), lambda runtime, _: runtimes.append(runtime))

    replies = [reply.hex() for call in calls if (reply := session.feed(call))]

    # The recorded plugin had another name, and took every event (0x7ff) where we take five (0x2f).
    assert b"Runtime\x12\x0eRegisterPlugin" in bytes.fromhex(greeting)
    assert session.registration().endswith(b"Runtime\x12\x0eRegisterPlugin\x1a\x0e\x0a\x08cachelet\x12\x0250")
    assert replies == ["0000000100000010000000060000000102000a001202102f", *accepted[1:]]
    assert [runtime.startswith(f"containerd {version}") for runtime in runtimes] == [True]
    events = recorder.take()
    assert [event[0] for event in events] == ["synchronize", "running", "creating", "starting", "stopped"]
    _, pod, pids = events[3]
    assert (pod.uid, pod.key, pod.labels["app"]) == (UID, "default/demo", "demo")
    assert pod.annotations["example.com/group"] == "gold"
    assert len(pids) == 1
    assert pids != events[1][2]


def test_a_pod_under_kubelet_ends_at_its_stop_and_stays_ended(recorder):
    session = Session(Reporter(Source.NRI, recorder), SandboxIds(), lambda *_: None)
    methods = nri.DESCRIPTOR.services_by_name["Plugin"].methods_by_name
    seen = {}
    for line in recording("kubelet-events"):
        message = getattr(nri, methods[line["rpc"]].input_type.name)()
        payload = ParseDict(line["req"], message, ignore_unknown_fields=True).SerializeToString()
        request = ttrpc.Request(1, "nri.pkg.api.v1alpha1.Plugin", line["rpc"], payload)
        session.feed(mux.encode(mux.Connection.PLUGIN, ttrpc.encode(request)))
        if events := recorder.take():
            [seen[line["event"]]] = events

    assert list(seen) == ["Synchronize", "RunPodSandbox", "CreateContainer", "StartContainer", "StopPodSandbox"]
    _, pod, pids = seen["StartContainer"]
    assert pids == [306]
    [container] = pod.containers
    assert container.name
    assert [len(each) for each in container.ids] == [64]
    assert pod.cgroup_parent == f"/kubepods/burstable/pod{pod.uid}"
    assert pod.network_namespace == "/var/run/netns/cni-574eaf61-56e6-3816-9962-419a6b72acdb"
