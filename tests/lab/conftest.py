from collections.abc import Iterator

import pytest

from tests.lab import simulated
from tests.support import kernel
from tests.support.containerd import Containerd


@pytest.fixture(scope="session")
def _containerd() -> Iterator[Containerd]:
    """It takes long to start under emulation, so there is one for the whole boot."""
    with Containerd() as containerd:
        yield containerd


@pytest.fixture
def containerd(_containerd: Containerd) -> Iterator[Containerd]:
    yield _containerd
    _containerd.remove_all_pods()


@pytest.fixture
def fresh_resctrl() -> None:
    kernel.reset()


@pytest.fixture
def simulated_skx() -> Iterator[None]:
    with simulated.mounted("skx"):
        yield
