"""How long a watch waits before it asks a failing API server again."""

from functools import partial
from unittest.mock import Mock

import pytest

from cachelet.kube import watch as watch_module
from cachelet.kube.api import ApiError
from cachelet.service.backoff import Backoff


@pytest.mark.parametrize(
    ("status", "delays"),
    [(503, [0, 0.25, 0.5, 1, 2, 4, 5, 5, 5, 5]), (403, [0, 0.25, 0.5, 1, 2, 4, 8, 16, 30, 30])],
    ids=["unavailable", "forbidden"],
)
def test_the_delay_doubles_up_to_a_limit_and_varies_by_up_to_half(status, delays, monkeypatch):
    waits, problems = [], []
    monkeypatch.setattr(watch_module, "Backoff", partial(Backoff, clock=lambda: 100 * len(waits)))
    monkeypatch.setattr("random.uniform", max)
    api = Mock(**{"pages.side_effect": ApiError(status, "no")})
    watch = watch_module.Watch(api, "/api/v1/pods", dict, Mock(), on_problem=problems.append)
    monkeypatch.setattr(watch._stopping, "wait", lambda seconds: waits.append(seconds) or len(waits) == len(delays))
    watch._run()
    assert waits == [delay * 1.5 for delay in delays]
    assert problems == ["cannot watch pods: no"]
