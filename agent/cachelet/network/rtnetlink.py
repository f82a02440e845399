"""rtnetlink's framing. Messages stay undecoded here, so that those about other links are cheap to skip."""

import errno
import os
import re
import socket
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

REQUEST, ACK, EXCLUSIVE, DUMP, CREATE = 0x1, 0x4, 0x200, 0x300, 0x400

_HEADER = struct.Struct("=IHHII")  # length, type, flags, sequence number, port
_PEER_NAMESPACE = re.compile(re.escape(struct.pack("=HH", 8, 37)) + b"(?=(....))", re.DOTALL)  # IFLA_LINK_NETNSID
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_ATTRIBUTE_TYPE = 0x3FFF  # The other bits are flags.
_INTERRUPTED = 0x10
_LINK_AND_TC_GROUPS = 0x1 | 0x8
_LARGEST = 1 << 16
_MAX_BATCH = 256
_DUMP_TRIES = 8


class Type(IntEnum):
    ERROR = 2
    DONE = 3
    NEW_LINK = 16
    DELETE_LINK = 17
    GET_LINK = 18
    SET_LINK = 19
    NEW_QDISC = 36
    DELETE_QDISC = 37
    GET_QDISC = 38
    NEW_FILTER = 44
    DELETE_FILTER = 45
    GET_FILTER = 46
    NEW_NAMESPACE_ID = 88
    GET_NAMESPACE_ID = 90
    NEW_LINK_NAME = 108
    DELETE_LINK_NAME = 109


class Message(NamedTuple):
    type: int
    flags: int
    sequence: int
    port: int  # of the socket whose request caused it; most events about links have 0
    data: bytes  # with the header

    @property
    def link(self) -> int:
        """The messages about links, qdiscs and filters all have the link's index in the same place."""
        return int(struct.unpack_from("=i", self.data, _HEADER.size + 4)[0])


def peer_namespaces(link: Message) -> list[int]:
    """Searches an undecoded link for the nsid of its peer. Other bytes may look like one, so it may find too many."""
    return [struct.unpack("=i", value)[0] for value in _PEER_NAMESPACE.findall(link.data)]


def split_attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the type and the value of each attribute. pyroute2 takes far longer to decode a link."""
    offset = 0
    while offset < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        yield kind & _ATTRIBUTE_TYPE, data[offset + _ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3


def attribute(data: bytes, *path: int) -> bytes:
    """Returns a nested attribute's value, which is empty if it is absent."""
    for wanted in path:
        data = next((value for kind, value in split_attributes(data) if kind == wanted), b"")
    return data


def _split(datagram: bytes) -> Iterator[Message]:
    offset = 0
    while offset < len(datagram):
        length, kind, flags, sequence, port = _HEADER.unpack_from(datagram, offset)
        yield Message(kind, flags, sequence, port, datagram[offset : offset + length])
        offset += (length + 3) & ~3


def _open(groups: int = 0) -> socket.socket:
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    link.bind((0, groups))
    return link


class Channel:
    """Sends requests to the kernel. An error in reply is an OSError."""

    def __init__(self, max_replies: int | None = None) -> None:
        """A channel is of no more use once a request has had more than `max_replies`."""
        self._socket, self._max_replies = _open(), max_replies
        self._sequence = 0
        self.port: int = self._socket.getsockname()[0]

    def call(self, kind: Type, body: bytes, flags: int = 0) -> list[Message]:
        return self._exchange(kind, flags | ACK, body)

    def dump(self, kind: Type, body: bytes) -> list[Message]:
        """A dump during which links came or went may have skipped others, so it is made again."""
        for _ in range(_DUMP_TRIES):
            *entries, end = self._exchange(kind, DUMP, body, with_end=True)
            if not any(message.flags & _INTERRUPTED for message in (*entries, end)):
                return entries
        raise OSError(errno.EAGAIN, "the node's links keep changing")

    def _exchange(self, kind: Type, flags: int, body: bytes, with_end: bool = False) -> list[Message]:
        self._sequence = self._sequence % 0xFFFFFFFF + 1
        self._socket.send(_HEADER.pack(_HEADER.size + len(body), kind, flags | REQUEST, self._sequence, 0) + body)
        replies: list[Message] = []
        while True:
            if self._max_replies and len(replies) > self._max_replies:
                raise OSError(errno.E2BIG, "there are too many links, qdiscs or filters")
            for message in _split(self._socket.recv(_LARGEST)):
                if message.sequence != self._sequence:
                    continue
                if message.type not in (Type.ERROR, Type.DONE):
                    replies.append(message)
                elif code := -struct.unpack_from("=i", message.data, _HEADER.size)[0]:
                    raise OSError(code, os.strerror(code))
                else:
                    return [*replies, message] if with_end else replies

    def close(self) -> None:
        self._socket.close()


class Events:
    """Receives the changes to the links, qdiscs and filters of our network namespace."""

    def __init__(self) -> None:
        self._socket = _open(_LINK_AND_TC_GROUPS)
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def drain(self) -> tuple[list[Message], bool]:
        """Returns a batch of events, and whether others were lost."""
        events: list[Message] = []
        lost = False
        for _ in range(_MAX_BATCH):
            try:
                events += _split(self._socket.recv(_LARGEST))
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                lost = True
        return events, lost

    def close(self) -> None:
        self._socket.close()
