"""Reads and writes links, qdiscs and filters, with pyroute2's messages except where they are read for every pod.

Its IPRoute is not used: that decodes every qdisc of the node to find one link's, and cannot write a rate above
34 Gbit/s.
"""

import errno
import socket
import struct
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pyroute2.netlink import nla, nlmsg
from pyroute2.netlink.rtnl.ifinfmsg import IFF_LOOPBACK, IFF_UP, ifinfmsg
from pyroute2.netlink.rtnl.nsidmsg import nsidmsg
from pyroute2.netlink.rtnl.tcmsg import cls_u32, sched_tbf, tcmsg

from cachelet.network import marks
from cachelet.network.objects import INGRESS, ROOT, Bucket, Filters, Link, Qdisc, Traffic
from cachelet.network.rtnetlink import CREATE, EXCLUSIVE, Channel, Message, Type, attribute, split_attributes

_INGRESS_HANDLE = 0xFFFF_0000
_INCOMING, _OUTGOING = 0xFFFF_FFF2, 0xFFFF_FFF3  # These are the two parents of a clsact qdisc's filters.
_LINK_ATTRIBUTES, _TC_ATTRIBUTES = 32, 36  # Their offsets in a message.
_TC_REQUEST = struct.Struct("=4xi4xI4x")  # link, parent
_LINK_REQUEST = struct.Struct("=4xi8x")  # link
_IFLA_IFNAME, _IFLA_MTU, _IFLA_LINK, _IFLA_LINKINFO, _IFLA_STATS64 = 3, 4, 5, 18, 23
_IFLA_LINK_NETNSID, _IFLA_TARGET_NETNSID, _IFLA_PROP_LIST = 37, 46, 52
_IFLA_INFO_KIND = _TCA_KIND = 1
_MIRRED = (2, 7, 1)  # TCA_OPTIONS, TCA_U32_ACT, the first action
_MIRRED_PARAMETERS = (2, 2)  # TCA_ACT_OPTIONS, TCA_MIRRED_PARMS
_MIRRED_BYTES = (4, 1)  # TCA_ACT_STATS, TCA_STATS_BASIC
_WITHOUT_STATISTICS = 1 << 3  # RTEXT_FILTER_SKIP_STATS
_NO_ID = _MAX_U32 = 0xFFFFFFFF
_ETHERNET = 1
_EGRESS_REDIRECT = 1
_NANOSECONDS_A_TICK = 64


class _BucketMessage(nlmsg):  # type: ignore[misc]
    """This is not derived from tcmsg, or pyroute2 would reuse that class's table of attributes, once it is compiled."""

    fields = tcmsg.fields
    nla_map = (("TCA_UNSPEC", "none"), ("TCA_KIND", "asciiz"), ("TCA_OPTIONS", "options"))

    class options(nla):  # type: ignore[misc]
        nla_map = (
            (1, "TCA_TBF_PARMS", "parms"),
            (4, "TCA_TBF_RATE64", "uint64"),
            (6, "TCA_TBF_BURST", "uint32"),
        )

        class parms(nla):  # type: ignore[misc]
            fields = sched_tbf.options.tbf_parms.fields


def _encode(message_class: Any, attributes: dict[str, object] | None = None, **fields: int) -> bytes:
    message = message_class()
    message.update(fields)
    message["attrs"] = _nested(attributes or {})["attrs"]
    message.encode()
    return bytes(message.data[16 : message.length])  # the channel writes the header


def _nested(attributes: dict[str, object]) -> dict[str, Any]:
    return {"attrs": [[name, value] for name, value in attributes.items()]}


def _packed(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _decode(message_class: Any, message: Message) -> Any:
    decoded = message_class(message.data)
    decoded.decode()
    return decoded


def read_link(message: Message) -> Link:
    [flags] = struct.unpack_from("=I", message.data, _LINK_ATTRIBUTES - 8)
    found = dict(split_attributes(message.data[_LINK_ATTRIBUTES:]))
    return Link(
        index=message.link,
        name=_text(found[_IFLA_IFNAME]),
        kind=_text(attribute(found.get(_IFLA_LINKINFO, b""), _IFLA_INFO_KIND)),
        mtu=_number(found[_IFLA_MTU]),
        up=bool(flags & IFF_UP),
        loopback=bool(flags & IFF_LOOPBACK),
        other_names=tuple(_text(name) for _, name in split_attributes(found.get(_IFLA_PROP_LIST, b""))),
        peer_namespace=_number(found[_IFLA_LINK_NETNSID]) if _IFLA_LINK_NETNSID in found else None,
        peer=_number(found.get(_IFLA_LINK, b"")),
    )


def _number(value: bytes) -> int:
    return int.from_bytes(value, sys.byteorder, signed=True)


def _text(value: bytes) -> str:
    """A link's name need not be UTF-8."""
    return value.rstrip(b"\0").decode(errors="replace")


def _read_qdisc(message: Message) -> tuple[int, Qdisc]:
    qdisc = _decode(_BucketMessage, message)
    kind, bucket = qdisc.get_attr("TCA_KIND"), None
    if (kind, qdisc["handle"]) == ("tbf", marks.HANDLE):
        options = qdisc.get_attr("TCA_OPTIONS")
        values = options.get_attr("TCA_TBF_PARMS")
        rate = options.get_attr("TCA_TBF_RATE64") or values["rate"]
        bucket = Bucket(rate, values["buffer"] * _NANOSECONDS_A_TICK * rate // 10**9, values["limit"])
    return qdisc["parent"], Qdisc(kind, qdisc["handle"], bucket)


def _our_filter(qdisc: str) -> int:
    return marks.PRIORITIES[qdisc] << 16 | socket.htons(3)  # for every protocol


def _read_filters(dump: list[Message], own_info: int) -> Filters:
    ours, targets, redirected, earlier, later = False, [], 0, set(), False
    for message in dump:
        [info], found = struct.unpack_from("=I", message.data, _TC_ATTRIBUTES - 4), message.data[_TC_ATTRIBUTES:]
        kind = _text(attribute(found, _TCA_KIND))
        if (info, kind) == (own_info, "u32"):
            ours, action = True, attribute(found, *_MIRRED)
            if attribute(action, _TCA_KIND) == b"mirred\0":
                direction, target = struct.unpack_from("=20xiI", attribute(action, *_MIRRED_PARAMETERS))
                targets += [target] if direction == _EGRESS_REDIRECT else []
                redirected += struct.unpack_from("=Q", attribute(action, *_MIRRED_BYTES))[0]
        elif info >> 16 < own_info >> 16:
            earlier.add(kind)
        else:
            later = True
    return Filters(ours, tuple(targets), redirected, frozenset(earlier), later)


class Netlink:
    """Every request is made in the channel's namespace. An error from the kernel is an OSError."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.writes = 0

    def link(self, index: int = 0, name: str = "") -> Link | None:
        request = _LINK_REQUEST.pack(index) + (_packed(_IFLA_IFNAME, name.encode() + b"\0") if name else b"")
        try:
            return read_link(self._channel.call(Type.GET_LINK, request)[0])
        except OSError as error:
            if error.errno == errno.ENODEV:
                return None
            raise

    def traffic(self, index: int, namespace: int | None = None) -> Traffic:
        target = b"" if namespace is None else _packed(_IFLA_TARGET_NETNSID, struct.pack("=i", namespace))
        [link] = self._channel.call(Type.GET_LINK, _LINK_REQUEST.pack(index) + target)
        return Traffic(*struct.unpack_from("=4Q", attribute(link.data[_LINK_ATTRIBUTES:], _IFLA_STATS64)))

    def known_namespace_id(self, fd: int) -> int | None:
        """Returns the nsid by which the host knows a network namespace. The kernel frees it with the namespace."""
        reply = self._channel.call(Type.GET_NAMESPACE_ID, _encode(nsidmsg, {"NETNSA_FD": fd}))[0]
        known: int = _decode(nsidmsg, reply).get_attr("NETNSA_NSID")
        return None if known == _NO_ID else known

    def namespace_id(self, fd: int) -> int:
        """Gives the namespace an id if it has none."""
        if (known := self.known_namespace_id(fd)) is not None:
            return known
        self._channel.call(Type.NEW_NAMESPACE_ID, _encode(nsidmsg, {"NETNSA_FD": fd, "NETNSA_NSID": _NO_ID}))
        return self.namespace_id(fd)

    def links_in(self, namespace: int) -> list[Message]:
        return self._channel.dump(Type.GET_LINK, _encode(ifinfmsg, {"IFLA_IF_NETNSID": namespace}))

    def indexes(self) -> list[int]:
        return [index for index, _ in socket.if_nameindex()]

    def links_of_kind(self, kind: str) -> list[Message]:
        """A kernel that does not know the kind returns all links."""
        wanted = {"IFLA_LINKINFO": _nested({"IFLA_INFO_KIND": kind}), "IFLA_EXT_MASK": _WITHOUT_STATISTICS}
        return self._channel.dump(Type.GET_LINK, _encode(ifinfmsg, wanted))

    def qdiscs(self, links: Collection[int] | None = None) -> dict[tuple[int, int], Qdisc]:
        """Returns the qdiscs by link and parent. The kernel's default qdisc has no handle, and is left out."""
        dump: list[Message] = []
        for index in [0] if links is None else links:
            part = self._channel.dump(Type.GET_QDISC, _TC_REQUEST.pack(index, 0))
            if any(message.link != index for message in part):  # Most kernels ignore the index, and list all links.
                dump = part
                break
            dump += part
        found = ((message.link, *_read_qdisc(message)) for message in dump if links is None or message.link in links)
        return {(link, parent): qdisc for link, parent, qdisc in found if qdisc.handle and parent in (ROOT, INGRESS)}

    def filters(self, link: int, qdisc: str) -> Filters:
        """`qdisc` is the kind of the link's qdisc for incoming packets."""
        return _read_filters(self._channel.dump(Type.GET_FILTER, _TC_REQUEST.pack(link, _INCOMING)), _our_filter(qdisc))

    def filters_on(self, qdiscs: Mapping[tuple[int, int], Qdisc]) -> dict[int, Filters]:
        """Returns the filters of each link that has one of these qdiscs for incoming packets."""
        return {link: self.filters(link, q.kind) for (link, _), q in qdiscs.items() if q.kind in marks.PRIORITIES}

    def has_outgoing_filters(self, link: int) -> bool:
        """The link must have a clsact qdisc."""
        return bool(self._channel.dump(Type.GET_FILTER, _TC_REQUEST.pack(link, _OUTGOING)))

    def add_name(self, link: int, name: str) -> None:
        self._write(Type.NEW_LINK_NAME, self._naming(link, name), CREATE | EXCLUSIVE)

    def delete_name(self, link: int, name: str) -> None:
        self._write(Type.DELETE_LINK_NAME, self._naming(link, name))

    @staticmethod
    def _naming(link: int, name: str) -> bytes:
        return _encode(ifinfmsg, {"IFLA_PROP_LIST": _nested({"IFLA_ALT_IFNAME": name})}, index=link)

    def add_ifb(self, name: str) -> None:
        attributes: dict[str, object] = {"IFLA_IFNAME": name, "IFLA_LINKINFO": _nested({"IFLA_INFO_KIND": "ifb"})}
        self._write(Type.NEW_LINK, _encode(ifinfmsg, attributes), CREATE | EXCLUSIVE)

    def set_up(self, link: int) -> None:
        self._write(Type.SET_LINK, _encode(ifinfmsg, index=link, flags=IFF_UP, change=IFF_UP))

    def delete_link(self, link: int) -> None:
        self._write(Type.DELETE_LINK, _encode(ifinfmsg, index=link))

    def set_bucket(self, link: int, bucket: Bucket) -> None:
        """Adds our qdisc, or changes it and keeps its packets. Without REPLACE, the kernel keeps another tool's."""
        values = {"rate": min(bucket.rate, _MAX_U32), "rate___reserved": _ETHERNET, "limit": bucket.queue}
        options: dict[str, object] = {"TCA_TBF_PARMS": values, "TCA_TBF_BURST": bucket.burst}
        if bucket.rate > _MAX_U32:
            options["TCA_TBF_RATE64"] = bucket.rate
        attributes: dict[str, object] = {"TCA_KIND": "tbf", "TCA_OPTIONS": _nested(options)}
        self._write(
            Type.NEW_QDISC, _encode(_BucketMessage, attributes, index=link, parent=ROOT, handle=marks.HANDLE), CREATE
        )

    def delete_bucket(self, link: int) -> None:
        self._write(
            Type.DELETE_QDISC, _encode(tcmsg, {"TCA_KIND": "tbf"}, index=link, parent=ROOT, handle=marks.HANDLE)
        )

    def delete_all_buckets(self) -> None:
        for (link, _), qdisc in self.qdiscs().items():
            if qdisc.bucket:
                with suppress(OSError):  # Its link may have gone, and the others must not wait for this one.
                    self.delete_bucket(link)

    def add_clsact(self, link: int) -> None:
        self._write(Type.NEW_QDISC, self._ingress(link, "clsact"), CREATE | EXCLUSIVE)

    def delete_ingress(self, link: int, qdisc: str) -> None:
        self._write(Type.DELETE_QDISC, self._ingress(link, qdisc))

    @staticmethod
    def _ingress(link: int, qdisc: str) -> bytes:
        return _encode(tcmsg, {"TCA_KIND": qdisc}, index=link, parent=INGRESS, handle=_INGRESS_HANDLE)

    def add_redirect(self, link: int, qdisc: str, target: int) -> None:
        action = {"kind": "mirred", "direction": "egress", "action": "redirect", "ifindex": target}
        options = cls_u32.get_parameters({"action": action, "target": 0, "keys": ["0x0/0x0+0"]})
        attributes = {"TCA_KIND": "u32", "TCA_OPTIONS": options}
        request = _encode(tcmsg, attributes, index=link, parent=_INCOMING, info=_our_filter(qdisc))
        self._write(Type.NEW_FILTER, request, CREATE | EXCLUSIVE)

    def delete_redirect(self, link: int, qdisc: str) -> None:
        request = _encode(tcmsg, {"TCA_KIND": "u32"}, index=link, parent=_INCOMING, info=_our_filter(qdisc))
        self._write(Type.DELETE_FILTER, request)

    def _write(self, kind: Type, body: bytes, flags: int = 0) -> None:
        self.writes += 1
        self._channel.call(kind, body, flags)
