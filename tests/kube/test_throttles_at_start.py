"""A start without the API server. Until the Node's labels are known, no group changes and so no throttle ends."""

from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from cachelet.control.cgroups import Cgroups
from cachelet.daemon import kubernetes
from cachelet.daemon.options import Options
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.reload.live_config import LiveConfig
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore
from tests.kube.stand_in import EMPTY_LIST, StandIn
from tests.support.throttles import THROTTLES, throttle_manifest

CONFIG = """
nodes:
  - {selector: {matchLabels: {pool: a}}, classes: {a: {cache: 50%}}}
  - {selector: {matchLabels: {pool: b}}, classes: {b: {cache: 50%}}}
"""


def listing(pool, throttled=True):
    throttle = throttle_manifest("incident", podName="web")
    throttle["metadata"] |= {"uid": "t", "creationTimestamp": "2027-01-01T12:00:00Z"}
    return {"/api/v1/nodes": [{"metadata": {"uid": "n", "labels": {"pool": pool}}}], THROTTLES: [throttle] * throttled}


@contextmanager
def started(folder, lists):
    """Yields the config of an agent whose API server answers only with these lists."""

    def answer(request):
        items = None if "watch=" in request.path else lists.get(urlsplit(request.path).path)
        return (503, {}, {"message": "away"}) if items is None else (200, {}, EMPTY_LIST | {"items": items})

    (folder / "config.yaml").write_text(CONFIG)
    status, loop = StatusStore([]), EventLoop()
    config = LiveConfig(folder / "config.yaml", None, status)
    with StandIn() as server, ExitStack() as running:
        server.answer = answer
        options = Options(socket=folder / "cachelet.sock", kubeconfig=server.kubeconfig(folder), node_name="n1")
        dispatcher = Dispatcher([], status, Cgroups(folder), 300, expect_api=True)
        kubernetes.Kubernetes(options, loop, config, dispatcher, status).start(running)
        loop.submit(loop.stop)
        loop.run()
        yield config


@pytest.mark.parametrize(
    ("throttled", "then", "classes"), [(True, {}, ["a"]), (True, listing("b"), ["b"]), (False, {}, None)]
)
def test_a_node_with_a_throttle_falls_back_on_the_labels_that_it_had(tmp_path, monkeypatch, throttled, then, classes):
    monkeypatch.setattr(kubernetes, "_LABELS_TIMEOUT", 30.0)
    monkeypatch.setattr(kubernetes, "_THROTTLES_TIMEOUT", 30.0)
    with started(tmp_path, listing("a", throttled)):
        assert (tmp_path / "cachelet.throttles.json").exists() == throttled
    monkeypatch.setattr(kubernetes, "_LABELS_TIMEOUT", 30.0 if then else 0.0)
    for _ in range(2):  # A start without the API server must not lose them for the next.
        with started(tmp_path, then) as config:
            assert (None if config.pending else list(config.config.classes)) == classes
