"""The marks on cachelet's links, qdiscs and filters. Every later release must recognise them, so they never change."""

import hashlib
import re

HANDLE = 0xCAC_0000  # Our token buckets have the handle `cac:`. The kernel's own handles start at `8001:`.
PRIORITY = 0xCAC  # This is our filter's priority.

PREFIX = "cachelet-"
CLAIM = re.compile(rf"{PREFIX}([0-9a-f]{{11}})-[0-9]+")
IFB = re.compile(r"clet([0-9a-f]{11})")


def tag_of(uid: str) -> str:
    """Returns a short hash that identifies a pod in a link's name, which has room for 15 characters."""
    return hashlib.sha256(uid.encode()).hexdigest()[:11]


def claim(tag: str, index: int) -> str:
    """Returns the alternative name that a veth gets before it is shaped, which records the pod that it belongs to."""
    return f"{claim_prefix(tag)}{index}"


def claim_prefix(tag: str) -> str:
    return f"{PREFIX}{tag}-"


def ifb(tag: str) -> str:
    return f"clet{tag}"
