import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import TARGETS
from tests.support.needs import need
from tests.support.soak import scaled


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("target", TARGETS)
def test_atheris_finds_no_crash_hang_or_runaway_memory(target, tmp_path):
    need(importlib.util.find_spec("atheris"), "needs atheris, which has no wheel for this platform")
    for number, seed in enumerate(SEEDS[target]):
        (tmp_path / str(number)).write_bytes(seed)
    limits = ["-rss_limit_mb=512", "-timeout=10", "-max_total_time=300", f"-runs={scaled(2000, 200_000)}"]
    command = [
        sys.executable,
        "-m",
        "tests.fuzz",
        target,
        tmp_path,
        "-seed=1",
        f"-artifact_prefix={tmp_path}/",
        *limits,
    ]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-1500:]
    assert "Done " in run.stderr
