"""Reads the API server's replies within a size and a time."""

import time
from collections.abc import Iterator

import urllib3

# etcd stores at most 1.5 MiB of an object, and JSON may spell a byte with six.
MAX_REPLY = 16 << 20

_CHUNK = 1 << 16


class ReplyTooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(f"the answer is larger than the limit of {MAX_REPLY >> 20} MiB")


def read_whole(response: urllib3.BaseHTTPResponse, deadline: float) -> bytearray:
    """Raises ReplyTooLarge, or TimeoutError once `time.monotonic()` has passed the deadline."""
    data = bytearray()
    try:
        while chunk := response.read1(_CHUNK, decode_content=False):
            data += chunk
            if len(data) > MAX_REPLY:
                raise ReplyTooLarge
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
    except Exception:
        response.close()
        raise
    finally:
        response.release_conn()
    return data


def read_lines(response: urllib3.BaseHTTPResponse) -> Iterator[bytearray]:
    """Yields each line that is not empty as soon as it is complete. Raises ReplyTooLarge for one that is too long."""
    line = bytearray()
    for chunk in response.stream(_CHUNK, decode_content=False):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line += end
            if line:
                yield line
            line = bytearray()
        line += rest
        if len(line) > MAX_REPLY:
            raise ReplyTooLarge
