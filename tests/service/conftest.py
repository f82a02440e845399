import pytest

from cachelet.service.loop import EventLoop


class ManualLoop(EventLoop):
    """An event loop whose clock moves only when the test says so."""

    def __init__(self):
        self.now = 0.0
        super().__init__(lambda: self.now)

    def advance(self, seconds=0.0):
        """Move the clock, and run all that is due."""
        self.now += seconds
        for _ in range(1000):
            if not self.step():
                return
        raise AssertionError("the loop never becomes idle")


@pytest.fixture
def loop():
    return ManualLoop()
