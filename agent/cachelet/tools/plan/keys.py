"""Finding the annotations that ask for cache or bandwidth, ours and other tools', wherever an input has them."""

import re
from collections.abc import Collection, Iterator

from cachelet.policy import annotations, goresctrl, koordinator, network
from cachelet.policy.document import Value
from cachelet.policy.fields import Field

_CLASS_PREFIXES = ("rdtclass.cri-resource-manager.intel.com", "rdtclass.resource-policy.nri.io")
_REPLACEMENTS = {
    "io.kubernetes.cri.rdt-class": annotations.CLASS,
    "kubernetes.io/ingress-bandwidth": f"ingressLimit in {network.ANNOTATION}",
    "kubernetes.io/egress-bandwidth": f"egressLimit in {network.ANNOTATION}",
}
_PREFIXES = (
    annotations.CLASS,
    annotations.CACHE,
    annotations.BANDWIDTH,
    annotations.EXCLUSIVE,
    annotations.DOMAINS,
    koordinator.ANNOTATION,
    koordinator.QOS_LABEL,
    network.ANNOTATION,
    goresctrl.PREFIX,
    *_CLASS_PREFIXES,
    *_REPLACEMENTS,
)
# A JSON patch spells the slash as ~1. A key that prose merely names has no colon or equals sign after it.
_IN_TEXT = re.compile(
    rf"""({"|".join(re.escape(each).replace("/", "(?:/|~1)") for each in _PREFIXES)})[\w./-]{{0,80}}"""
    r"""(?=\\?["']?\s?[:=])|cachelet\.io~1[\w.-]{1,80}"""
)
_SHORTEST = min(map(len, _PREFIXES))
# What is below these keys selects or describes pods, and asks for nothing.
_NO_REQUESTS = frozenset(
    {"selector", "matchLabels", "nodeSelector", "status", "openAPIV3Schema"}
    | {"kubectl.kubernetes.io/last-applied-configuration"}
)


def is_request(key: str) -> bool:
    return key.startswith(_PREFIXES)


def replacement(key: str) -> str:
    """What to write in place of another tool's annotation that the agent never reads. Empty for any other key."""
    prefix, _, target = key.partition("/")
    if prefix in _CLASS_PREFIXES:
        return annotations.CLASS + (target.removeprefix("container") if target.startswith("container.") else "")
    return _REPLACEMENTS.get(key, "")


def first_in_text(text: str) -> str:
    match = _IN_TEXT.search(text)
    return match[0].replace("~1", "/") if match else ""


def stray_keys(root: Field, read: Collection[Value]) -> Iterator[tuple[str, str]]:
    """The first such key of each map or text, and its path. The maps in `read` are left out."""
    for key, steps in _search(root.value, read):
        field = root
        for step in steps:
            field = field.items()[step] if isinstance(step, int) else field[step]
        yield key, field.path


def _search(value: Value, read: Collection[Value]) -> list[tuple[str, tuple[str | int, ...]]]:
    """This visits every value of the input, so it makes a path only for what it finds."""
    found: list[tuple[str, tuple[str | int, ...]]] = []
    own_key = ""
    for step, below in value.items() if isinstance(value, dict) else enumerate(value or ()):
        if step in _NO_REQUESTS:
            continue
        if isinstance(step, str) and step.startswith(_PREFIXES):
            own_key = own_key or step
        elif isinstance(below, str):
            if len(below) > _SHORTEST and (key := first_in_text(below)):
                found.append((key, (step,)))
        elif below and (deeper := _search(below, read)):
            found += [(key, (step, *steps)) for key, steps in deeper]
    if own_key and not any(value is each for each in read):
        found.insert(0, (own_key, (own_key,)))
    return found
