"""The link to the runtime's NRI socket.

One thread connects, serves and reconnects, so there are never two connections. It takes calls in turn, as the runtime
makes them one at a time.
"""

import contextlib
import logging
import socket
import threading
from functools import partial
from pathlib import Path

from cachelet.pod import RuntimeEvents, Source
from cachelet.runtime.nri.inherited import Inherited
from cachelet.runtime.nri.mux import ProtocolError
from cachelet.runtime.nri.session import Sandbox, Session
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 2.0
HANDSHAKE_SECONDS = 15.0


class NriPlugin:
    def __init__(self, socket_path: Path, events: RuntimeEvents) -> None:
        self._path = socket_path
        self._reporter = Reporter(Source.NRI, events)
        self._sandboxes = SandboxIds()
        self._thread = threading.Thread(target=self._run, name="nri", daemon=True)
        self._stopping = threading.Event()
        self._lock = threading.Lock()  # keeps stop() off a socket that is being closed
        self._link: socket.socket | None = None
        self._trouble: str | None = None  # why there is no link, as last reported
        self._delay = FIRST_RETRY_SECONDS
        self._inherited: Inherited | None = None  # None until this link's Synchronize

    def start(self) -> None:
        """Returns at once. The runtime need not be there yet."""
        self._thread.start()

    def stop(self) -> None:
        """No event is reported after this returns."""
        self._stopping.set()
        with self._lock, contextlib.suppress(OSError):
            if self._link:
                self._link.shutdown(socket.SHUT_RDWR)
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while True:
            level, trouble = self._try_link()
            if self._stopping.is_set():
                return
            if trouble != self._trouble:
                self._trouble = trouble
                log.log(level, "nri: %s", trouble)
                self._reporter.link_changed(False, trouble)
            if self._stopping.wait(self._delay):
                return
            self._delay = min(self._delay * 2, LAST_RETRY_SECONDS)

    def _try_link(self) -> tuple[int, str]:
        """Serve one connection to its end. Returns why it ended, and how loudly to say so."""
        try:
            self._serve()
        except FileNotFoundError:
            return logging.DEBUG, f"there is no socket at {self._path}; is NRI enabled in the runtime?"
        except ConnectionRefusedError:
            return logging.INFO, f"nothing listens on {self._path}; is the runtime running?"
        except TimeoutError:
            return logging.WARNING, f"the runtime at {self._path} was silent for {HANDSHAKE_SECONDS:g} s"
        except OSError as error:
            return logging.WARNING, f"{self._path}: {error.strerror or error}"
        except ProtocolError as error:
            return logging.WARNING, f"the runtime sent {error}"
        except Exception as error:
            log.exception("nri: dropping the link")
            return logging.DEBUG, f"an internal error: {error!r}"
        return logging.INFO, "the runtime closed the link"

    def _serve(self) -> None:
        link = socket.socket(socket.AF_UNIX)
        try:
            link.settimeout(HANDSHAKE_SECONDS)
            link.connect(str(self._path))
            with self._lock:
                if self._stopping.is_set():
                    return
                self._link = link
            self._converse(link)
        finally:
            self._inherited = None
            with self._lock:
                self._link = None
                link.close()

    def _converse(self, link: socket.socket) -> None:
        session = Session(self._reporter, self._sandboxes, partial(self._synchronized, link))
        link.sendall(session.greeting())
        while True:
            try:
                data = link.recv(65536)
            except TimeoutError:
                if self._inherited is None:
                    raise
            else:
                if not data:
                    return
                if replies := session.feed(data):
                    link.sendall(replies)
            if self._inherited and (ended := self._inherited.ended()):
                link.settimeout(self._inherited.patience())
                for sandbox in ended:
                    session.sandbox_ended(sandbox.uid, sandbox.id)

    def _synchronized(self, link: socket.socket, runtime: str, sandboxes: list[Sandbox]) -> None:
        self._inherited = Inherited(sandboxes)
        link.settimeout(self._inherited.patience())
        self._trouble, self._delay = None, FIRST_RETRY_SECONDS
        log.info("nri: connected to %s", runtime)
        self._reporter.link_changed(True, runtime)
