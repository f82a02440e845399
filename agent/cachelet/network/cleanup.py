"""Removes all of cachelet's traffic shaping from a node on which no agent runs."""

from collections.abc import Iterator
from contextlib import closing

from cachelet.errors import OperationError
from cachelet.network.discovery import marked_tags
from cachelet.network.rtnetlink import Channel


def remove_shaping(dry_run: bool = False) -> Iterator[str]:
    """Yields the name of each link that was shaped, in the caller's network namespace."""
    try:
        with closing(Channel()) as channel:
            for tag in sorted(marked_tags(channel)):
                from cachelet.network.netlink import Netlink
                from cachelet.network.shaper import Shaper

                shaper = Shaper(Netlink(channel))
                state = shaper.read(tag) if dry_run else shaper.remove(tag)
                yield from (link.name for link in (*state.links, state.ifb) if link)
    except OSError as error:
        raise OperationError(f"cannot remove the network limits: {error.strerror}; run this as root") from error
