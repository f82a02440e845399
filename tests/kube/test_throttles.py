"""The agent's throttles over time: which are in force, their file, and the status that they are given."""

import time
from types import SimpleNamespace

import pytest

from cachelet.kube.api import format_time
from cachelet.kube.node_throttles import NodeThrottles
from cachelet.kube.throttle_status import wanted_status
from cachelet.kube.throttles import read_throttle
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore
from tests.support.throttles import throttle_manifest

NOON = 1_798_804_800  # 2027-01-01T12:00:00Z


def listed(name="incident", created=0, deleted=None, **spec):
    found = throttle_manifest(name, podName="web", **spec)
    found["metadata"] |= {"uid": name, "creationTimestamp": format_time(created), "deletionTimestamp": deleted}
    return read_throttle(found)


@pytest.mark.parametrize(
    ("left", "phase", "shown", "changes_in"),
    [
        (3 * 86400, "Active", "3d", 86400),
        (2 * 86400, "Active", "48h", 3600),
        (7201, "Active", "3h", 1),
        (1800, "Active", "30m", 60),
        (10, "Active", "1m", 10),
        (0, "Expired", "0m", 3600),
        (-3600, "Expired", "0m", 0),
    ],
)
def test_the_time_left_is_rounded_up(left, phase, shown, changes_in):
    status, wait = wanted_status(listed(expires="2027-01-01T12:00:00Z"), NOON - left)
    assert (status.phase, status.time_left, wait) == (phase, shown, changes_in)


@pytest.mark.parametrize(
    ("ceiling", "says"),
    [({"cache": "80-20%"}, "spec.ceiling.cache: the range"), ({"bandwidth": {"socket0": "20%"}}, "a domain's id")],
)
def test_what_the_api_server_lets_through_is_invalid_and_still_expires(ceiling, says):
    item = listed(ceiling=ceiling, expires="2027-01-01T12:00:00Z")
    assert [wanted_status(item, now)[0].phase for now in (NOON - 1, NOON)] == ["Invalid", "Expired"]
    assert says in wanted_status(item, NOON - 1)[0].message


class Node:
    """NodeThrottles without a watch, over a dispatcher that only records."""

    def __init__(self, folder):
        self.names, self.status = [], StatusStore([])
        dispatcher = SimpleNamespace(
            restore_bindings=lambda found: None,
            set_throttles=lambda throttles: setattr(self, "names", [each.name for each in throttles]),
            throttled_pods=lambda: ([], True),
        )
        self._loop = EventLoop()
        self.throttles = NodeThrottles(None, "n1", folder / "cachelet.sock", dispatcher, self.status, self._loop)
        self.throttles.restore()

    def take(self, *items):
        self.throttles.listed(list(items))
        self._loop.submit(self._loop.stop)
        self._loop.run()


def test_only_the_unexpired_ones_of_this_node_are_in_force_and_a_restart_knows_them(tmp_path):
    ended, later = format_time(time.time() - 1), format_time(time.time() + 3600)
    node = Node(tmp_path)
    node.take(
        listed("anywhere", 1, expires=later),
        listed("here", 2, nodeName="n1", ceiling={"cache": {"0": "25%"}}),
        listed("elsewhere", nodeName="n2"),
        listed("ended", expires=ended),
        listed("kept-by-a-finalizer", deleted=ended),
        listed("invalid", ceiling={"cache": "80-20%"}),
    )
    restarted = Node(tmp_path)
    assert node.names == restarted.names == ["here", "anywhere"]
    restarted.take()
    assert (restarted.names, list(tmp_path.iterdir())) == ([], [])


def test_a_flood_of_throttles_lifts_no_older_one_and_is_reported(tmp_path):
    node = Node(tmp_path)
    node.take(*(listed(f"t{n}", n) for n in range(300)))
    assert set(node.names) == {f"t{n}" for n in range(256)}
    assert "the newest 44 of 300 CacheThrottles are ignored" in node.status.node().problems[0]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "throttles": [{}], "pods": {}}'])
def test_a_damaged_file_does_not_stop_the_start(tmp_path, text, caplog):
    (tmp_path / "cachelet.throttles.json").write_text(text)
    assert Node(tmp_path).names == []
    assert "cannot use" in caplog.text
