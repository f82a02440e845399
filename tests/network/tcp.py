"""Real TCP between the test's own network namespace and a pod's. For tests marked `isolated`."""

import ctypes
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.places import inside

_CLONE_NEWNET = 0x40000000
_WARM_UP = 1.0  # for the burst and for slow start


def _socket_in(namespace: str) -> socket.socket:
    with open(namespace) as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return socket.socket()


def _send_until_closed(sender: socket.socket) -> None:
    with suppress(OSError):
        while True:
            sender.sendall(bytes(1 << 16))


def goodput(
    namespace: str, gateway: str, direction: str, seconds: float = 3.0, peer_namespace: str = "/proc/self/ns/net"
) -> float:
    """The Mbit/s of payload that one connection delivers. `direction` is ingress or egress, as the pod sees it."""
    assert inside(), "a pod's network needs a test marked `isolated`"
    with ThreadPoolExecutor(1) as thread:  # it ends in the pod's namespace, and the test's thread stays out
        pod = thread.submit(_socket_in, namespace).result()
        listener = thread.submit(_socket_in, peer_namespace).result()
    with pod, listener, ThreadPoolExecutor(1) as thread:
        listener.bind((gateway, 0))
        listener.listen()
        pod.settimeout(60)
        pod.connect(listener.getsockname())
        with listener.accept()[0] as host:
            host.settimeout(60)
            sender, receiver = (host, pod) if direction == "ingress" else (pod, host)
            thread.submit(_send_until_closed, sender)
            try:
                _receive(receiver, _WARM_UP)
                return _receive(receiver, seconds)
            finally:
                sender.shutdown(socket.SHUT_RDWR)


def _receive(receiver: socket.socket, seconds: float) -> float:
    buffer, total, began = bytearray(1 << 23), 0, time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        total += receiver.recv_into(buffer)
    return total * 8 / elapsed / 1e6
