"""Making the socket and its lock again after somebody has emptied their folder."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path

from cachelet.errors import InputError, OperationError
from cachelet.runtime.instance import claim
from cachelet.runtime.server import HookServer
from cachelet.status.store import StatusStore

log = logging.getLogger(__name__)

INTERVAL = 10.0


class SocketRepair:
    """Without the socket no command and no proxy reaches the agent. Without the lock a second agent could start."""

    def __init__(self, socket: Path, server: HookServer, status: StatusStore) -> None:
        self._socket, self._server, self._status = socket, server, status
        self._lock = ExitStack()
        self._problem = ""

    def check(self) -> None:
        problem = ""
        try:
            if not os.path.lexists(f"{self._socket}.lock"):
                self._lock.close()
                self._lock.enter_context(claim(self._socket))
            if not os.path.lexists(self._socket):
                self._server.stop()
                self._server.start()
                log.warning("repaired: %s had been removed, and is made again", self._socket)
        except (InputError, OperationError) as error:
            problem = f"the socket or its lock was removed: {error}"
            if problem != self._problem:
                log.error("%s", problem)
        self._problem = problem
        self._status.set_problems("socket", [problem])

    def close(self) -> None:
        self._lock.close()
