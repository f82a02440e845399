"""The marks on cachelet's links, qdiscs and filters. Every later release must recognise them, so they never change."""

import hashlib
import re

HANDLE = 0xCAC_0000  # Our token buckets have the handle `cac:`. The kernel's own handles start at `8001:`.

# Our filter's priority, by the kind of its qdisc: `ingress` in layout 1, and `clsact` in layout 2. A packet that comes
# back from an ifb device skips all filters, so on a shared qdisc ours must follow the CNI's, which may enforce policy.
PRIORITIES = {"ingress": 0xCAC, "clsact": 0xFCAC}

PREFIX = "cachelet-"
INSIDE = f"{PREFIX}inside-"
CLAIM = re.compile(rf"{PREFIX}([0-9a-f]{{11}})-[0-9]+")
IFB = re.compile(r"cle[tx]([0-9a-f]{11})")


def tag_of(uid: str) -> str:
    """Returns a short hash that identifies a pod in a link's name, which has room for 15 characters."""
    return hashlib.sha256(uid.encode()).hexdigest()[:11]


def claim(tag: str, index: int) -> str:
    """Returns the alternative name that a veth gets before it is shaped, which records the pod that it belongs to."""
    return f"{claim_prefix(tag)}{index}"


def claim_prefix(tag: str) -> str:
    return f"{PREFIX}{tag}-"


def ifb(tag: str, qdisc: str) -> str:
    """Returns the name of the ifb device that a filter on this kind of qdisc redirects to.

    Release 21cb34e deletes a `clet` device behind a `clsact` qdisc and leaves the filter, which then drops all that the
    pod sends. So layout 2 has a name which that release does not know.
    """
    return f"clet{tag}" if qdisc == "ingress" else f"clex{tag}"


def own_clsact(index: int) -> str:
    """Returns the alternative name that a veth gets before we add its `clsact` qdisc, which cannot be marked itself."""
    return f"{PREFIX}clsact-{index}"


def inside(index: int) -> str:
    """Returns the alternative name that a veth gets before its other end is shaped, in the pod's namespace."""
    return f"{INSIDE}{index}"
