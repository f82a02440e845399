"""Which pods a throttle binds."""

import pytest

from cachelet.hooks.registry import Registry
from cachelet.pod import Pod, Source
from tests.support.throttles import throttle

REINDEX = throttle(spec={"selector": {"matchLabels": {"app": "reindex"}}})


def labelled(namespace="default", **labels):
    return Pod("u", namespace, "web", labels, created=1.0)


@pytest.fixture
def registry():
    return Registry(("ours/",), expect_api=True)


def is_bound(registry):
    return "u" in registry.bindings.by_pod


@pytest.mark.parametrize(
    ("pod", "bound"),
    [
        (labelled(app="reindex"), True),
        (labelled(app="shop"), False),
        (labelled("other", app="reindex"), False),
        (labelled(**{f"filler{n}": "" for n in range(257)}), True),
        (labelled("other", **{f"filler{n}": "" for n in range(257)}), False),
    ],
)
def test_a_selector_reads_labels_that_no_hook_does(registry, pod, bound):
    registry.report(Source.API, pod)
    assert bool(registry.set_throttles([REINDEX])) == is_bound(registry) == bound


def test_a_label_binds_when_it_is_added_and_its_removal_frees_nothing(registry):
    registry.set_throttles([REINDEX])
    registry.report(Source.API, labelled())
    assert registry.report(Source.API, labelled(unrelated="x")) == {}
    assert "u" in registry.report(Source.API, labelled(app="reindex"))
    assert (registry.report(Source.API, labelled()), is_bound(registry)) == ({}, True)
    registry.set_throttles([throttle(spec={"selector": {"matchLabels": {"app": "reindex"}}}, bandwidth="10%")])
    assert is_bound(registry)
    registry.set_throttles([throttle(spec={"selector": {"matchLabels": {"app": "other"}}})])
    assert not is_bound(registry)


def test_the_labels_that_a_pod_started_with_count_too(registry):
    registry.report(Source.NRI, labelled(app="reindex"))
    registry.report(Source.API, labelled())
    assert "u" in registry.set_throttles([REINDEX])


def test_a_pod_that_has_gone_is_forgotten(registry):
    registry.set_throttles([REINDEX])
    registry.report(Source.NRI, labelled(app="reindex"))
    registry.remove(Source.NRI, "u")
    registry.settle(registry.ending()[0], None)
    assert not is_bound(registry)


@pytest.mark.parametrize(
    ("target", "name", "created", "bound"),
    [
        ("db-0", "db-0", 200, True),
        ("db-0", "db-1", 200, False),
        ("web-7d4b9-x2kqz", "web-7d4b9-x2kqz", 50, True),
        ("web-7d4b9-x2kqz", "web-7d4b9-m5wtp", 200, True),
        ("web-7d4b9-x2kqz", "web-7d4b9-m5wtp", 50, False),
        ("web-7d4b9-x2kqz", "api-7d4b9-m5wtp", 200, False),
        ("web-alpha", "web-bravo", 200, False),
    ],
)
def test_a_name_binds_the_pod_and_its_replacements_but_not_its_siblings(registry, target, name, created, bound):
    registry.set_throttles([throttle(spec={"podName": target}, created=100)])
    registry.report(Source.API, Pod("u", "default", name, created=created))
    assert is_bound(registry) == bound
