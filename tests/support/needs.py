"""A test that cannot run here is skipped with the reason. In CI, which installs everything, it fails."""

import os

import pytest


def need(condition: object, why: str) -> None:
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("CACHELET_STRICT") == "1":
        pytest.fail(f"{why} (with CACHELET_STRICT=1 that is a failure)", pytrace=False)
    pytest.skip(why)
