import pytest

from tests.scheduler.offline import OfflineScheduler


@pytest.fixture
def scheduler():
    return OfflineScheduler()
