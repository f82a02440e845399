"""The protocol's forms, and bad requests."""

import http.client
import json
from contextlib import closing

import pytest

from cachelet.service.http import MAX_REQUEST, Endpoint
from tests.scheduler.offline import OfflineScheduler, manifest

POD = manifest("web", cache="25%")
NAMELESS_CLAIM = {"name": "v", "persistentVolumeClaim": {"readOnly": True}}


@pytest.fixture(scope="module")
def post():
    scheduler = OfflineScheduler()
    scheduler.add_node("good", "skx")
    server = Endpoint(("127.0.0.1", 0), {}, scheduler.extender.verbs)
    server.start()

    def post(path, body, **headers):
        with closing(http.client.HTTPConnection(*server.server_address, timeout=60)) as link:
            link.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers)
            answer = link.getresponse()
            return answer.status, json.load(answer)

    yield post
    server.stop()


def test_the_reply_has_the_form_of_the_request(post):
    nodes = [{"metadata": {"name": name}, "status": {"kept": True}} for name in ("good", "bare")]
    _, by_name = post("/filter", {"Pod": POD, "Nodes": None, "NodeNames": ["good", "bare"]})
    _, whole = post("/filter", {"pod": POD, "nodes": {"items": nodes}, "nodenames": None})
    assert (by_name["NodeNames"], by_name["Nodes"]) == (["good"], None)
    assert (whole["NodeNames"], whole["Nodes"]) == (None, {"items": nodes[:1]})
    assert list(whole["FailedAndUnresolvableNodes"]) == ["bare"]
    assert post("/prioritize", {"Pod": POD, "Nodes": {"items": nodes[:1]}}) == (200, [{"Host": "good", "Score": 0}])


@pytest.mark.parametrize("names", [[], ["good"], ["good", 'a"b', "c,d\\", "\u00eb", "\ud800"]])
def test_every_name_comes_back_with_its_score(post, names):
    assert post("/prioritize", {"Pod": POD, "NodeNames": names}) == (200, [{"Host": n, "Score": 0} for n in names])


@pytest.mark.parametrize(
    ("path", "body", "status", "problem"),
    [
        ("/filter", b"", 400, "not JSON"),
        ("/filter", b"\xff{", 400, "not JSON"),
        ("/filter", b"[" * 100_000, 400, "not JSON"),
        ("/filter", b"[]", 400, "the request: expected an object"),
        ("/filter", {"NodeNames": []}, 400, "missing required field `Pod`"),
        ("/filter", {"Pod": POD}, 400, "neither NodeNames nor Nodes"),
        ("/filter", {"Pod": POD, "NodeNames": [{}]}, 400, "Expected `str`, got `object` - at `$.NodeNames[0]`"),
        ("/filter", {"Pod": manifest("web", cache=25), "NodeNames": []}, 400, "Pod.metadata.annotations"),
        ("/prioritize", {"Pod": POD | {"status": {"containerStatuses": 1}}, "NodeNames": []}, 400, "Pod: cannot be"),
        (
            "/filter",
            {"Pod": POD | {"spec": {"volumes": [1]}}, "NodeNames": ["good"]},
            400,
            "Expected `object`, got `int` - at `$.Pod.spec.volumes[0]`",
        ),
        ("/preempt", {"Pod": POD | {"spec": {"volumes": [NAMELESS_CLAIM]}}}, 400, "missing required field `claimName`"),
        ("/bind", {"PodName": "..", "PodNamespace": "a", "PodUID": "u", "Node": "n"}, 400, "PodName: expected a name"),
        ("/preempt", {"Pod": POD, "NodeNameToMetaVictims": {"n": {"Pods": [{}]}}}, 400, "missing required field `UID`"),
        ("/filter", b" " * (MAX_REQUEST + 1), 413, "limit of 16 MiB"),
        ("/score", b"{}", 404, "/filter, /prioritize"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_a_clear_error(post, path, body, status, problem):
    answered, reply = post(path, body)
    assert answered == status
    assert problem in reply["Error"]


def test_an_oversized_request_is_refused_without_waiting_for_it(post):
    assert post("/filter", b"{}", **{"Content-Length": str(1 << 40)})[0] == 413
