import pytest

from tests.scheduler.stage import Stage


@pytest.fixture
def stage():
    return Stage()
