"""Finds the pods whose links cachelet has marked. Most nodes have none, so this does not load pyroute2."""

import re

from cachelet.network import marks
from cachelet.network.rtnetlink import Channel, Type

_ALL_LINKS = bytes(16)
CLAIM = re.compile(marks.CLAIM.pattern.encode() + b"\0")
_IFB = re.compile(marks.IFB.pattern.encode() + b"\0")


def marked_tags(channel: Channel) -> set[str]:
    """Searches the undecoded links, so it may find too much. The shaper decodes a link before it changes it."""
    links = channel.dump(Type.GET_LINK, _ALL_LINKS)
    return {tag.decode() for link in links for pattern in (CLAIM, _IFB) for tag in pattern.findall(link.data)}
