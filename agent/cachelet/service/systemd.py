"""The two messages of sd_notify(3) that a Type=notify unit with a watchdog needs."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(message: str) -> None:
    """Does nothing outside systemd."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as link:
            link.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)
    except OSError as error:
        log.warning("cannot notify systemd at %s: %s", address, error.strerror)


def watchdog_interval() -> float | None:
    """How often to say WATCHDOG=1, if systemd wants it."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 / 3 if microseconds.isdigit() and int(microseconds) else None
