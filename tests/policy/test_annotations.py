"""Annotations as people type them: the values that the pod gets, or what it is told."""

import pytest

from tests.support.node import pod
from tests.support.planning import PlannedNode

CONFIG = "{classes: {gold: {cache: 30-100%}}, exclusive: {max: 50%}}"


def started(**asks):
    node = PlannedNode("skx", CONFIG)
    node.run(pod("a", **asks))
    return node


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((yes, "exclusive") for yes in ("true", "True", "yes", " TRUE\n")),
        *((no, "shared") for no in ("False", "no", "")),
    ],
)
def test_exclusive(text, kind):
    assert started(cache="8 MiB", exclusive=text).group_of("a").startswith(f"cachelet-{kind}-")


@pytest.mark.parametrize(
    ("text", "gets"),
    [
        (
            '{"llc": {"schemata": {"range": [20, 80]}, "schemataPerCache": [{"cacheID": 1, "range": [20, 50]}]},'
            ' "mb": {"schemata": {"percent": 20}, "schemataPerCache": [{"cacheID": 1, "percent": 40}]}}',
            "L3:0=1f8;1=38 MB:0=20;1=40",
        ),
        ('{"LLC": {"SchemataPerCache": [{"cacheid": 1, "Range": [0, 30]}]}}', "L3:0=7ff;1=f MB=100"),
        ('{"llc": {"schemataPerCache": [{"range": [0, 30]}]}}', "L3:0=f;1=7ff MB=100"),
        ('{"llc": {"schemata": {"range": [0, 30],},},}', "L3=f MB=100"),
        ('\ufeff{\r\n\t"mb": {"schemata": {"percent": 85}}\r\n}\r\n', "L3=7ff MB=90"),
        ("mb:\n  schemata: {percent: 30}", "L3=7ff MB=30"),
        ('{"llc": {"schemata": {"range": [0, 30]}}, "mb": {"schemata": {"percent": 0}}}', "L3=f MB=100"),
    ],
)
def test_koordinators_json(text, gets):
    node = started(koordinator=text)
    assert (node.gets("a"), node.outcome("a")) == (gets, "Applied")


@pytest.mark.parametrize(
    ("asks", "says"),
    [
        ({"cache": "30"}, "cachelet.io/cache: '30' is ambiguous without a unit"),
        ({"bandwidth": "30"}, "cachelet.io/bandwidth: '30' is ambiguous without a unit"),
        ({"class_": "Glod"}, "cachelet.io/class: there is no class 'Glod'; did you mean 'gold'?"),
        ({"class_": "a\x1b[2J"}, "cachelet.io/class: expected a class's name, found 'a\\x1b[2J'"),
        ({"cache": "1way", "exclusive": "ture"}, "cachelet.io/exclusive: expected true or false, found 'ture'"),
        ({"koordinator": '{"llc": '}, "not valid YAML or JSON"),
        ({"koordinator": "30%"}, "node.koordinator.sh/resctrl: expected a JSON object"),
        ({"koordinator": '{"mb": {}, "mb": {}}'}, "the key 'mb' is given twice"),
        ({"koordinator": '{"mb": {}, "MB": {}}'}, "resctrl.MB: is given twice"),
        ({"koordinator": '{"llc": {"schemata": {"range": [80, 20]}}}'}, "llc.schemata.range: the range 80-20% must"),
        ({"koordinator": '{"llc": {"schemata": {"range": [30]}}}'}, "llc.schemata.range: expected two percentages"),
        ({"koordinator": '{"mb": {"schemata": {"percent": 120}}}'}, "percent: expected a percentage from 0 to 100"),
        ({"koordinator": '{"mb": {"schemata": {"percent": 2.5}}}'}, "percent: expected a whole number, found '2.5'"),
    ],
)
def test_a_rejection_names_the_annotation_and_what_was_expected(asks, says):
    node = started(**asks)
    assert (node.outcome("a").split()[0], node.group_of("a")) == ("Rejected", "")
    assert says in node.message("a")
