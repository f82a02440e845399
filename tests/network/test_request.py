"""Which limits a pod is to have."""

import pytest

from cachelet.network.request import grant, request_of
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from tests.network.links import limits

CONFIG = """
classes:
  batch: {network: {ingress: 40M, egress: 20M}}
  gold: {cache: 50%}
qos: {BE: batch}
namespaces:
  - {match: [ci], ceiling: {network: {egress: 10M}}}
  - {match: [shop], classes: [gold]}
"""
BATCH = {"cachelet.io/class": "batch"}
OF_BATCH = "ingress=40Mbit/s egress=20Mbit/s"


def granted(config, namespace, annotations, qos="Burstable"):
    result = grant(request_of(Pod("u", namespace, "web", {}, annotations, qos=qos), parse_text(config)))
    return str(result.limits), result.outcome.reason or result.outcome.state


@pytest.mark.parametrize(
    ("namespace", "annotations", "qos", "expected"),
    [
        ("default", {}, "Burstable", ("", "Unmanaged")),
        ("default", {}, "BestEffort", (OF_BATCH, "Applied")),
        ("default", BATCH, "Burstable", (OF_BATCH, "Applied")),
        ("default", {"cachelet.io/class": "gold"}, "BestEffort", ("", "Unmanaged")),
        ("default", BATCH | limits("1G"), "Burstable", ("ingress=1Gbit/s", "Applied")),
        ("default", BATCH | limits("fast"), "Burstable", (OF_BATCH, "InvalidAnnotation")),
        ("default", BATCH | {"cachelet.io/cache": "bad"}, "Burstable", ("", "Unmanaged")),
        ("default", {"cachelet.io/class": "gold", "cachelet.io/cache": "bad"}, "BestEffort", (OF_BATCH, "Applied")),
        ("default", BATCH | {"cachelet.io/exclusive": "true"}, "Burstable", ("", "Unmanaged")),
        ("shop", BATCH, "Burstable", ("", "Unmanaged")),
        ("ci", {}, "Burstable", ("egress=10Mbit/s", "Applied")),
        ("ci", limits("0", "0"), "Burstable", ("egress=10Mbit/s", "Applied")),
        ("ci", limits("1G", "5M"), "Burstable", ("ingress=1Gbit/s egress=5Mbit/s", "Applied")),
        ("ci", limits(egress="1G"), "Burstable", ("egress=10Mbit/s", "Ceiling")),
        ("ci", limits(egress="fast"), "Burstable", ("egress=10Mbit/s", "InvalidAnnotation")),
        ("ci", BATCH, "Burstable", ("ingress=40Mbit/s egress=10Mbit/s", "Ceiling")),
    ],
)
def test_the_annotation_replaces_the_class_and_the_ceiling_caps_both(namespace, annotations, qos, expected):
    assert granted(CONFIG, namespace, annotations, qos) == expected


@pytest.mark.parametrize("annotations", [BATCH, limits("1M"), limits("fast")])
def test_with_the_hook_off_nothing_is_asked_or_rejected(annotations):
    assert granted(CONFIG + "hooks: {network: false}", "ci", annotations) == ("", "Unmanaged")
