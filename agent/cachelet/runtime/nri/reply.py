"""A reply that another thread may send early."""

import threading
from collections.abc import Callable
from contextlib import suppress


class Reply:
    """Waking the link's thread costs a container a tenth of a millisecond or two, so the hook's thread answers."""

    def __init__(self, data: bytes, send: Callable[[bytes], int]) -> None:
        self._unsent, self._send = data, send
        self._lock = threading.Lock()

    def send_now(self) -> None:
        """Does nothing once the rest has been taken, so it never uses a link that has moved on."""
        with self._lock, suppress(OSError):  # the link's own thread meets the error too
            if self._unsent:
                self._unsent = self._unsent[self._send(self._unsent) :]

    def take_rest(self) -> bytes:
        with self._lock:
            rest, self._unsent = self._unsent, b""
        return rest
