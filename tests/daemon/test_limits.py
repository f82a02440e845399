"""The limits on tenants and runtimes, under the whole agent."""

import pytest

from cachelet.hooks import registry
from cachelet.runtime.client import Refused
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({"cache": "5" * 250_000}, "limit of 32 KiB"),
        ({f"cache.c{number}": "1way" for number in range(12_500)}, "limit of 320 annotations"),
        ({f"cache.c{number}": f"{number + 1}Ki" for number in range(300)}, "limit of 16 different"),
    ],
    ids=["a large value", "many keys", "many requests"],
)
def test_the_proxys_pod_that_is_past_a_limit_is_refused_and_keeps_its_ceiling(bench, keys, limit):
    bench.start("{onFailure: Fail, namespaces: [{match: [default], ceiling: {bandwidth: 50%}}]}")
    pod = bench.pod("web", **keys)
    with pytest.raises(Refused, match=f"InvalidAnnotation.*{limit}"):
        bench.client.create_container(pod)
    pid = bench.spawn(pod)
    bench.client.start_container(pod)
    wait_for("its ceiling", lambda: bench.group_of(pid).startswith("cachelet-ceiling-"))


def test_fail_refuses_an_annotated_pod_beyond_the_limit_on_a_runtimes_pods(bench, monkeypatch):
    monkeypatch.setattr(registry, "MAX_RUNTIME_PODS", 1)
    bench.start("onFailure: Fail")
    bench.run(bench.pod("first"))
    bench.client.create_container(bench.pod("plain"))
    with pytest.raises(Refused, match=r"default/web: .* limit of 1 pods"):
        bench.client.create_container(bench.pod("web", cache="25%"))
