"""How what is ours is marked in the kernel. Every later release must recognise these, so they never change."""

import hashlib
import re

HANDLE = 0xCAC_0000  # `cac:`, of our token buckets; the handles that the kernel makes up start at 8001:
PRIORITY = 0xCAC  # of our filter

PREFIX = "cachelet-"
CLAIM = re.compile(rf"{PREFIX}([0-9a-f]{{11}})-[0-9]+")
IFB = re.compile(r"clet([0-9a-f]{11})")


def tag_of(uid: str) -> str:
    """Stands for a pod in a link's name, which has room for 15 characters."""
    return hashlib.sha256(uid.encode()).hexdigest()[:11]


def claim(tag: str, index: int) -> str:
    """The alternative name that we give a veth before we shape it. It tells whose the link is, and goes with it."""
    return f"{claim_prefix(tag)}{index}"


def claim_prefix(tag: str) -> str:
    return f"{PREFIX}{tag}-"


def ifb(tag: str) -> str:
    return f"clet{tag}"
