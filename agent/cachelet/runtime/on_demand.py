"""A socket whose server runs only while somebody uses it.

An idle gRPC server wakes several times a second, which is most of what an idle agent would cost, and loading it takes
9 MiB. On a node with NRI only people call it. It cannot be handed a connection, so the bytes are relayed.
"""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from cachelet.runtime import socket_file

log = logging.getLogger(__name__)

LINGER = 60.0
_CHUNK = 1 << 16


class OnDemand:
    def __init__(self, path: Path, serve: Callable[[Path], AbstractContextManager[str]], always: bool = False) -> None:
        """`serve` is given a folder, runs the server, and yields its address. `always`: it runs from start to stop."""
        self._path, self._serve, self._always = path, serve, always
        self._lock = threading.Lock()
        self._listening, self._serving = ExitStack(), ExitStack()
        self._address = ""  # empty while the server is not running
        self._clients = 0
        self._timer: threading.Timer | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        """The socket answers once this returns. Raises InputError or OperationError if the path cannot be had."""
        with ExitStack() as stack:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))

            def bind(address: str) -> None:
                listener.bind(address)
                listener.listen(socket.SOMAXCONN)

            stack.enter_context(socket_file.published(self._path, bind))
            if self._always:
                self._admit()
            thread = threading.Thread(target=self._accept, args=(listener,), name="socket", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(listener.shutdown, socket.SHUT_RDWR)  # which wakes the thread
            self._listening = stack.pop_all()

    def stop(self) -> None:
        """Removes the socket, and stops the server as it stops itself."""
        self._stopped.set()
        self._listening.close()
        with self._lock:
            self._shut_down()

    def _accept(self, listener: socket.socket) -> None:
        while not self._stopped.is_set():
            try:
                threading.Thread(target=self._relay, args=(listener.accept()[0],), name="relay", daemon=True).start()
            except (OSError, RuntimeError) as error:  # out of descriptors or threads, or stopped
                if not self._stopped.wait(1):
                    log.warning("cannot take a connection on %s: %s", self._path, error)

    def _relay(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            if not client.recv(1, socket.MSG_PEEK):  # it only knocked
                return
            try:
                address = self._admit()
            except Exception:
                log.exception("cannot serve %s", self._path)
                return
            try:
                server.connect(address)
                replies = threading.Thread(target=_copy_replies, args=(server, client), name="relay", daemon=True)
                replies.start()
                _copy(client, server)
                with suppress(OSError):  # a server that has closed may have left replies, so their way stays open
                    server.shutdown(socket.SHUT_WR)
                replies.join()
            finally:
                self._dismiss()

    def _admit(self) -> str:
        with self._lock:
            if not self._address and not self._stopped.is_set():
                self._address = self._serving.enter_context(self._serve(self._path.parent))
            self._clients += 1
            return self._address

    def _dismiss(self) -> None:
        with self._lock:
            self._clients -= 1
            if self._timer:
                self._timer.cancel()
            if not self._clients and self._address:
                self._timer = threading.Timer(LINGER, self._rest)
                self._timer.daemon = True
                self._timer.start()

    def _rest(self) -> None:
        with self._lock:
            if not self._clients:
                self._shut_down()

    def _shut_down(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._address = ""
        self._serving.close()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_CHUNK):
            sink.sendall(data)


def _copy_replies(server: socket.socket, client: socket.socket) -> None:
    _copy(server, client)
    for end in (server, client):  # which ends the copy the other way
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
