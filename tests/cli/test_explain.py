"""`cachelet explain` and `cachelet status`, against a running agent."""

import pytest

from cachelet.outcome import Reason
from cachelet.runtime.client import AgentClient
from cachelet.tools.debug.pods import PodSpec
from cachelet.tools.remedies import REMEDIES


def start(daemon, key, threads=1, **asks):
    return daemon.runtime.start(
        PodSpec(key, {f"cachelet.io/{k.rstrip('_')}": v for k, v in asks.items()}, threads=threads)
    )


def test_explain_tells_the_origin_the_rounding_the_other_pods_and_the_threads(cachelet, daemon):
    start(daemon, "shop/web", threads=3, class_="batch", bandwidth="15%")
    start(daemon, "shop/api", cache="0-30%", bandwidth="20%")
    text = cachelet("explain", "web").unwrapped
    for words in (
        "Shared with shop/api",
        "Threads 3 of 3 placed",
        "L3 4 ways (5.82Mi): ways 0-3, mask f asked 0-30%, from classes.batch.cache",
        "runs from 0 to 3.3; each end rounds up",
        "MB 20% asked 15%, from cachelet.io/bandwidth rounding rounded up to this node's steps of 10%",
    ):
        assert words in text
    explanation = cachelet("explain", "web", "-o", "json").json
    assert (explanation["pod"], explanation["sharesWith"]) == ("shop/web", ["shop/api"])
    assert [(value["asked"], value["granted"]) for value in explanation["values"]] == [("0-30%", "f"), ("15%", "20")]


def test_explain_names_the_pods_of_other_groups_that_overlap_its_ways(cachelet, daemon):
    start(daemon, "shop/web", cache="0x1f")
    start(daemon, "jobs/above", cache="0x7f8")
    start(daemon, "jobs/apart", cache="0x700")
    start(daemon, "jobs/edge", cache="0x30")
    assert "Shared with jobs/above (L3 ways 3-4) jobs/edge (L3 way 4) Threads" in cachelet("explain", "web").unwrapped
    shared = cachelet("explain", "web", "-o", "json").json["sharesWaysWith"]
    assert shared == {"jobs/above": {"0": "18", "1": "18"}, "jobs/edge": {"0": "10", "1": "10"}}


def test_only_a_pod_with_ways_of_its_own_shares_with_no_other(cachelet, daemon):
    start(daemon, "shop/web")
    start(daemon, "shop/db", cache="2ways", exclusive="true")
    assert "Shared with no other pod" in cachelet("explain", "db").unwrapped


def test_explain_says_what_to_do(cachelet, daemon):
    start(daemon, "ci-1/build", cache="8Mi")
    start(daemon, "shop/web", class_="bacth")
    cut, rejected = cachelet("explain", "build").unwrapped, cachelet("explain", "web").unwrapped
    assert "8Mi in ways of 1.45Mi is 5.5, rounded up to 6" in cut
    assert f"cut to the namespace's ceiling What to do {REMEDIES['Ceiling']}" in cut
    assert f"did you mean 'batch'? What to do {REMEDIES['UnknownClass']}" in rejected


def test_every_reason_has_its_remedy():
    assert REMEDIES.keys() == set(Reason)


def test_a_pod_is_found_by_any_of_its_names(cachelet, daemon):
    uid = start(daemon, "shop/web").uid
    start(daemon, "blog/web")
    for words in (["shop/web"], ["-n", "shop", "web"], ["pod/web", "-n", "shop"], [uid]):
        assert cachelet("explain", *words, "-o", "json").json["uid"] == uid
    assert "could be blog/web or shop/web" in cachelet("explain", "web").error_line()
    assert "did you mean 'shop/web'?" in cachelet("explain", "shop/wbe").error_line()


@pytest.mark.parametrize("daemon", [("amd-gaps", 'classes: {c: {cache: {all: 50%, "1": "0xf"}}}')], indirect=True)
def test_sixteen_domains_are_told_by_their_exceptions(cachelet, daemon):
    start(daemon, "production/checkout-frontend-7d9c8b7f6d-x2x9z", class_="c", bandwidth="4GB/s")
    status, explained = cachelet("status"), cachelet("explain", "checkout-frontend-7d9c8b7f6d-x2x9z")
    assert "████████········ 16Mi 4GB/s ████············ @1 8Mi" in status.unwrapped
    assert "L3 @0,2-7,16-23 8 ways (16Mi)" in explained.unwrapped
    assert max(map(len, (status.out + explained.out).splitlines())) <= 80


def test_a_limit_that_does_not_hold_is_shown(cachelet, daemon, monkeypatch):
    """The simulator's limits always hold, so the monitor's verdict is put into the agent's real status."""
    start(daemon, "jobs/hog", bandwidth="10%")
    status = daemon.runtime.client.status()
    status["problems"] = ["jobs/hog: the limit is not holding"]
    status["pods"]["jobs/hog"] |= {"limitHolding": False, "problems": status["problems"]}
    with monkeypatch.context() as patch:
        patch.setattr(AgentClient, "status", lambda _: status)
        pods, _, problems = cachelet("status").out.partition("\nnode\n")
        assert "limit not holding" in pods
        assert "jobs/hog: the limit is not holding" in problems
        assert "Warning jobs/hog: the limit is not holding" in cachelet("explain", "hog").unwrapped
