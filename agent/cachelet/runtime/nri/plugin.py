"""Keeps the connection to the runtime's NRI socket.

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
from cachelet.runtime.nri.mux import ProtocolError
from cachelet.runtime.nri.pause_processes import PauseProcesses
from cachelet.runtime.nri.session import Sandbox, Session
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds
from cachelet.service.backoff import Backoff

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 2.0
HANDSHAKE_SECONDS = 15.0
SEND_SECONDS = 5.0


class NriPlugin:
    def __init__(self, socket_path: Path, events: RuntimeEvents, reads: tuple[str, ...] = ("",)) -> None:
        """`reads` are the prefixes of the annotations and labels that `events` needs."""
        self._path, self._reads = socket_path, reads
        self._reporter = Reporter(Source.NRI, events)
        self._sandboxes = SandboxIds()
        self._thread = threading.Thread(target=self._run, name="nri", daemon=True)
        self._stopping = threading.Event()
        self._lock = threading.Lock()  # It keeps stop() from using a socket that is being closed.
        self._connection: socket.socket | None = None
        self._reported_error: str | None = None
        self._backoff: Backoff[Path] = Backoff(first=FIRST_RETRY_SECONDS, longest=LAST_RETRY_SECONDS)
        self._pause_processes: PauseProcesses | None = None  # It is None until this connection's Synchronize.

    def start(self) -> None:
        """Returns at once. The runtime need not be there yet."""
        self._thread.start()

    def stop(self) -> None:
        """No event is reported after this returns."""
        self._stopping.set()
        with self._lock, contextlib.suppress(OSError):
            if self._connection:
                self._connection.shutdown(socket.SHUT_RDWR)
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while True:
            level, error = self._try_connection()
            if self._stopping.is_set():
                return
            if error != self._reported_error:
                self._reported_error = error
                log.log(level, "nri: %s", error)
                self._reporter.link_changed(False, error)
            if self._stopping.wait(self._backoff.failed(self._path)):
                return

    def _try_connection(self) -> tuple[int, str]:
        """Serves one connection until it ends. Returns a log level, and why it ended."""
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
            log.exception("nri: dropping the connection")
            return logging.DEBUG, f"an internal error: {error!r}"
        return logging.INFO, "the runtime closed the connection"

    def _serve(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(HANDSHAKE_SECONDS)
            connection.connect(str(self._path))
            with self._lock:
                if self._stopping.is_set():
                    return
                self._connection = connection
            self._answer_calls(connection)
        finally:
            self._pause_processes = None
            with self._lock:
                self._connection = None
                connection.close()

    def _answer_calls(self, connection: socket.socket) -> None:
        session = Session(self._reporter, self._sandboxes, partial(self._synchronized, connection), self._reads)
        connection.sendall(session.registration())
        while True:
            try:
                data = connection.recv(65536)
            except TimeoutError:
                if self._pause_processes is None:
                    raise
            else:
                if not data:
                    return
                if replies := session.feed(data):
                    _send(connection, replies)
            if self._pause_processes and (ended := self._pause_processes.ended()):
                connection.settimeout(self._pause_processes.timeout())
                for sandbox in ended:
                    session.sandbox_ended(sandbox.uid, sandbox.id)

    def _synchronized(self, connection: socket.socket, runtime: str, sandboxes: list[Sandbox]) -> None:
        self._pause_processes = PauseProcesses(sandboxes)
        connection.settimeout(self._pause_processes.timeout())
        self._reported_error = None
        self._backoff.forget(self._path)
        log.info("nri: connected to %s", runtime)
        self._reporter.link_changed(True, runtime)


def _send(connection: socket.socket, replies: bytes) -> None:
    """The wait for a call may be endless, but the wait for the runtime to read must not be."""
    timeout = connection.gettimeout()
    connection.settimeout(SEND_SECONDS)
    try:
        connection.sendall(replies)
    except TimeoutError:
        raise ConnectionError(f"the runtime did not read our replies for {SEND_SECONDS:g} s") from None
    connection.settimeout(timeout)
