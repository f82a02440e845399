"""Every other test here is worth only as much as the way its result gets out of its place."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.paths import ROOT
from tests.support.places import Isolated

pytestmark = pytest.mark.lab

SAMPLES = Path(__file__).with_name("place_samples.py")


@pytest.mark.parametrize(("strict", "lacking"), [("", "SKIPPED"), ("1", "FAILED")])
def test_each_result_is_reported_outside(strict, lacking):
    lacks = Isolated(SAMPLES).missing_requirement()
    need(not lacks, lacks)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", SAMPLES]
    environment = os.environ | {"CACHELET_STRICT": strict}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout)) == {
        "passes": "PASSED",
        "fails": "FAILED",
        "lacks_something": lacking,
        "crashes": "FAILED",
        "never_runs": "FAILED",
    }
    assert "last words" in done.stdout
    assert done.returncode == 1
