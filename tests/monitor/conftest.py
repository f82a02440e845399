import tempfile
from pathlib import Path

import pytest

from cachelet.monitor import sampler
from tests.daemon.conftest import Bench
from tests.monitor.scraping import free_address


@pytest.fixture
def daemon(monkeypatch):
    """A running agent that serves HTTP at `address`, and reads the counters anew for each question."""
    monkeypatch.setattr(sampler, "FRESH", 0)
    monkeypatch.setattr(sampler, "_REST", 0)
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for a socket
        bench = Bench(Path(folder))
        bench.address = free_address()
        bench.start("classes: {batch: {cache: 0-30%, bandwidth: 30%}}", metrics_address=bench.address, simulate="skx")
        yield bench
        bench.close()
