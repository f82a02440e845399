"""A pod's network limits through edits and restarts. The class is always the one that the resctrl hook uses."""

import pytest

from cachelet.network.history import PodHistory
from cachelet.network.request import request_of
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.policy.network import Limits

CONFIG = parse_text("""
classes:
  gold: {cache: 50%, network: {egress: 80M}}
  batch: {cache: 10%, network: {egress: 8M}}
qos: {BE: batch}
""")
GOLD, BATCH = "egress=80Mbit/s", "egress=8Mbit/s"


def advance(history, provisional=False, **ours):
    annotations = {f"cachelet.io/{key.rstrip('_')}": value for key, value in ours.items()}
    pod = Pod("u", "default", "web", {}, annotations, qos="BestEffort", provisional=provisional)
    granted = history.advance(pod, request_of(pod, CONFIG), CONFIG, config_pending=False)
    return history.phase, str(granted.limits)


@pytest.mark.parametrize("mistake", [{"cache": "oops"}, {"bandwidth": "3"}, {"exclusive": "true"}])
def test_a_new_pod_that_is_rejected_has_the_network_of_its_qos_class(mistake):
    assert advance(PodHistory(inherited=False), class_="gold", **mistake) == ("Rejected", BATCH)


@pytest.mark.parametrize("named", ["gold", "batch", "silver"])
def test_a_rejected_edit_keeps_the_network_of_the_class_from_before(named):
    history = PodHistory(inherited=False)
    assert advance(history, class_="gold") == ("Placed", GOLD)
    assert advance(history, class_=named, cache="oops") == ("EditRejected", GOLD)
    assert advance(history, class_="batch") == ("Placed", BATCH)


def test_limits_that_were_found_are_held_and_then_outlast_a_rejected_edit():
    history, stale = PodHistory(inherited=True), Pod("u", "default", "web", provisional=True)
    history.adopt(Limits(egress=10_000_000), stale, request_of(stale, CONFIG))
    assert advance(history, provisional=True) == ("Held", GOLD)
    assert advance(history, class_="gold", cache="oops") == ("EditRejected", GOLD)
