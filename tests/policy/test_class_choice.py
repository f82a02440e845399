"""The one class that every hook gives a pod."""

import pytest

from cachelet.policy.classes import choose_class
from cachelet.policy.config import parse_text
from tests.support.node import pod

CONFIG = """
classes: {gold: {cache: 50%}, batch: {cache: 0-30%}, slow: {network: {egress: 10M}}}
qos: {BE: batch}
exclusive: {max: 50%}
namespaces: [{match: [ci], classes: [gold]}]
"""


@pytest.mark.parametrize(
    ("asks", "name", "reason"),
    [
        ({}, "batch", None),
        ({"class_": "gold"}, "gold", None),
        ({"class_": "slow"}, "slow", None),
        ({"class_": "gold", "exclusive": "true"}, "gold", None),
        ({"class_": "gold", "cahce": "25%"}, "gold", None),
        ({"class_": "glod"}, "batch", "UnknownClass"),
        ({"class_": "gold", "cache": "oops"}, "batch", "InvalidAnnotation"),
        ({"class_": "gold", "koordinator": "{"}, "batch", "InvalidAnnotation"),
        ({"class_": "slow", "exclusive": "true"}, "batch", "InvalidAnnotation"),
        ({"namespace": "ci"}, "", None),
        ({"namespace": "ci", "class_": "slow"}, "", "ClassNotAllowed"),
        ({"namespace": "ci", "class_": "gold", "exclusive": "true"}, "", "ExclusiveNotAllowed"),
    ],
)
def test_a_pod_has_the_class_that_it_names_unless_any_of_its_annotations_is_rejected(asks, name, reason):
    choice = choose_class(pod("a", qos="BestEffort", **asks), parse_text(CONFIG))
    assert (choice.name, choice.rejection and choice.rejection.reason) == (name, reason)
