"""Waiting for the advisory lock on resctrl, which an agent or another tool may hold."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from cachelet.control.store import LOCKED
from cachelet.errors import OperationError
from cachelet.resctrl.port import Resctrl


@contextmanager
def resctrl_lock(fs: Resctrl, timeout: float) -> Iterator[None]:
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        while True:
            with suppress(BlockingIOError):
                stack.enter_context(fs.lock())
                break
            if time.monotonic() > deadline:
                raise OperationError(LOCKED)
            time.sleep(0.02)
        yield
