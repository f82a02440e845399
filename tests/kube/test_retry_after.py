"""An API server that asks for a pause gets it."""

from unittest.mock import Mock

import pytest

from cachelet.kube.api import Api, ApiError
from cachelet.kube.watch import Watch
from tests.kube.stand_in import EMPTY_LIST, StandIn

OVERLOADED = b"Too many requests, please try again later."
INITIALIZING = {"kind": "Status", "code": 429, "message": "storage is (re)initializing: the webhook is down"}


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture
def api(server, tmp_path):
    return Api(server.kubeconfig(tmp_path))


def test_no_path_is_asked_for_during_a_long_pause(server, api):
    server.answer = lambda request: (429, {"Retry-After": 30}, OVERLOADED)
    for path in ("/api/v1/pods", "/api/v1/nodes", "/api/v1/pods"):
        with pytest.raises(ApiError, match=r"(?i)too many requests") as refusal:
            api.get(path)
        assert (refusal.value.status, refusal.value.transient) == (429, True)
    assert len(server.requests) == 1


def test_a_short_pause_is_waited_out(server, api):
    answers = iter([(429, {"Retry-After": 1}, OVERLOADED), (200, {}, EMPTY_LIST)])
    server.answer = lambda request: next(answers)
    assert api.get("/api/v1/pods") == EMPTY_LIST
    first, second = server.requests
    assert second.time - first.time >= 1


def test_one_resource_that_is_not_ready_does_not_hold_up_the_others(server, api):
    refusal = (429, {"Retry-After": 30}, INITIALIZING)
    server.answer = lambda request: refusal if "volumes" in request.path else (200, {}, EMPTY_LIST)
    with pytest.raises(ApiError, match="initializing"):
        api.get("/apis/longhorn.io/v1beta2/volumes")
    assert api.get("/api/v1/pods") == EMPTY_LIST


@pytest.mark.parametrize(
    ("status", "body", "header", "least", "most"),
    [
        (429, OVERLOADED, "30", 29, 45),
        (429, INITIALIZING, "30", 29, 45),
        (503, b"", "30", 29, 45),
        (429, OVERLOADED, "9" * 400, 299, 450),
        (429, OVERLOADED, "soon", 0, 1),
        (429, OVERLOADED, "0", 0, 1),
    ],
    ids=["overloaded", "initializing", "unavailable", "for ever", "no number", "zero"],
)
def test_a_watch_waits_as_long_as_it_is_told(server, api, monkeypatch, status, body, header, least, most):
    server.answer = lambda request: (status, {"Retry-After": header}, body)
    watch, waits = Watch(api, "/api/v1/pods", dict, Mock()), []
    monkeypatch.setattr(watch._stopping, "wait", lambda seconds: waits.append(seconds) or len(waits) == 2)
    watch._run()
    assert least <= waits[1] <= most
    assert len(server.requests) == 1
