"""NRI's multiplexer, which carries two byte streams over one socket. This module does no I/O."""

import struct
from enum import IntEnum

_HEADER = struct.Struct(">II")  # connection, length

MAX_FRAME = 16 << 20
# The runtime reads the start of a message into a buffer of this size, and hangs up on a frame that overflows it.
FIRST_FRAME = 4096


class ProtocolError(Exception):
    """The peer sent something after which the connection cannot be trusted."""


class Connection(IntEnum):
    PLUGIN = 1  # the runtime's calls to us
    RUNTIME = 2  # our calls to the runtime


def encode(connection: Connection, message: bytes) -> bytes:
    """Returns the frames that carry one whole ttrpc message."""
    first = message[:FIRST_FRAME]
    frames = _HEADER.pack(connection, len(first)) + first
    for start in range(FIRST_FRAME, len(message), MAX_FRAME):
        rest = message[start : start + MAX_FRAME]
        frames += _HEADER.pack(connection, len(rest)) + rest
    return frames


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[Connection, bytes]]:
        """Returns the frames that `data` completes. A bad header is refused before its payload is waited for."""
        buffer = self._buffer
        buffer += data
        frames = []
        while len(buffer) >= _HEADER.size:
            number, length = _HEADER.unpack_from(buffer)
            if number not in tuple(Connection):
                raise ProtocolError(f"a frame for the unknown connection {number}")
            if length > MAX_FRAME:
                raise ProtocolError(f"a frame of {length} bytes, over the limit of {MAX_FRAME}")
            end = _HEADER.size + length
            if len(buffer) < end:
                break
            frames.append((Connection(number), bytes(buffer[_HEADER.size : end])))
            del buffer[:end]
        return frames
