"""Real processes and threads that fork, exec and exit when told to. Each has a name such as `<p>`."""

import os
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path


class Puppets:
    def __init__(self):
        self.pids = {"<self>": os.getpid()}
        self._links, self._leaders, self._children = {}, {}, set()
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind("")
        self._server.listen()

    def close(self):
        for link in self._links.values():  # a puppet exits at the end of its orders
            link.shutdown(socket.SHUT_RDWR)
            link.close()
        self._server.close()
        for pid in self._children:
            os.waitpid(pid, 0)

    def fork(self, parent, child):
        if parent == "<self>":
            self._children.add(_fork(self._server.getsockname()))
        else:
            self._links[parent].send(b"fork")
        self._meet(child)

    def thread(self, parent, child):
        self._links[parent].send(b"thread")
        self._leaders[child] = self._leaders.get(parent, parent)
        self._meet(child)

    def _meet(self, name):
        self._links[name] = self._server.accept()[0]
        self.pids[name] = int(self._links[name].recv(16))

    def exec(self, name, _=None):
        self._links[name].send(b"exec")
        _until(lambda: _proc(self.pids[self._leaders.get(name, name)], "comm") == "cat\n")

    def exit(self, name, _=None):
        self._links[name].send(b"exit")
        if name in self._leaders:
            _until(lambda: not _proc(self.pids[name], "status"))
        else:
            _until(lambda: "Z (zombie)" in _proc(self.pids[name], "status"))

    def reap(self, name, _=None):
        os.waitpid(self.pids[name], 0)
        self._children.remove(self.pids[name])


def _obey(address):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        link.send(b"%d" % threading.get_native_id())
        while (order := link.recv(16)) not in (b"", b"exit"):
            if order == b"thread":
                threading.Thread(target=_obey, args=[address]).start()
            elif order == b"fork":
                _fork(address)
            elif order == b"exec":
                os.dup2(link.fileno(), 0)
                os.execv("/bin/cat", ["cat"])


def _fork(address):
    if pid := os.fork():
        return pid
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # its own children leave no zombies
        _obey(address)
    finally:
        os._exit(0)


def _proc(pid, name):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def _until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a puppet did not obey")
        time.sleep(0.005)
