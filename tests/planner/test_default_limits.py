"""What a pod does not take over from a default group that another tool has narrowed."""

from tests.support.node import pod
from tests.support.planning import PlannedNode


def narrowed(config="", profile="skx", **values):
    node = PlannedNode(profile, config)
    lines = {name: dict.fromkeys(node.unrestricted[name], value) for name, value in values.items()}
    node.replan(default_backup=node.unrestricted | lines)
    return node


def test_the_configs_default_comes_before_what_the_default_group_had():
    node = narrowed("default: {cache: 6ways}", L3=0x3).run(pod("a", bandwidth="30%"))
    assert node.gets("a") == "L3=3f MB=30"


def test_koordinators_annotation_takes_nothing_from_the_default_group():
    node = narrowed(L3=0x3).run(pod("a", koordinator='{"mb": {"schemata": {"percent": 30}}}'))
    assert node.gets("a") == "L3=7ff MB=30"


def test_an_empty_mask_is_not_taken_over():
    node = narrowed(profile="amd", L3=0).run(pod("a", bandwidth="30%"))
    assert node.tree[node.group_of("a")].schemata["L3"] == node.unrestricted["L3"]
