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
            if not (tags := marked_tags(channel)):
                return
            from cachelet.network.inside import InsideShaper, remove_limits
            from cachelet.network.netlink import Netlink
            from cachelet.network.shaper import Shaper

            netlink = Netlink(channel)
            shaper, inside, failure = Shaper(netlink), InsideShaper(netlink), None
            for state in map(shaper.read, sorted(tags)):
                try:
                    if not dry_run:
                        remove_limits(shaper, inside, state)
                except OSError as error:  # The other pods' limits are removed all the same.
                    failure = error
                else:
                    yield from (link.name for link in (*state.links, *state.ifbs))
            if failure:
                raise failure
    except OSError as error:
        raise OperationError(f"cannot remove the network limits: {error.strerror}; run this as root") from error
