"""The limits on what a tenant puts in a pod's annotations and labels. docs/security.md lists them.

`enforce` runs where a pod enters, before anything is parsed or kept. `load_annotation` bounds the parsing of one value.
"""

from collections.abc import Mapping
from dataclasses import replace

from cachelet.errors import InputError
from cachelet.pod import Pod
from cachelet.policy import document

BUILTIN_READS = (
    "cachelet.io/",
    "node.koordinator.sh/resctrl",
    "koordinator.sh/networkQOS",
    "koordinator.sh/qosClass",
    "rdt.resources.beta.kubernetes.io/",
)
"""The prefixes that the built-in hooks read. The scheduler and `plan` count these, to judge a pod as its agent will."""

MAX_VALUE_BYTES = 32 * 1024
MAX_TOTAL_BYTES = 48 * 1024
MAX_KEYS = 320  # This leaves room for five keys on each of 63 containers.
MAX_CONTAINERS = 512
MAX_LABELS, MAX_LABEL_BYTES = 256, 16 * 1024  # These count all of a pod's labels, which throttles select by.

# container_keys.py checks these, as each different set of a container's keys is parsed and planned like a pod.
MAX_CONTAINER_REQUESTS = 16  # A node has 3 to 15 slots.
MAX_INHERITED_BYTES = 8 * 1024

MAX_DOMAINS = 64  # The largest machines have 32 L3 domains.
MAX_LINES = 1024
MAX_VALUES = 1024  # MAX_DOMAINS entries for both cache and bandwidth are about 800.

# kube/fair_share.py holds each namespace to these. An edit uses up its part of both rates.
EDITS_PER_SECOND = 20
EDITED_BYTES_PER_SECOND = 8 * 1024
EDIT_BURST_SECONDS = 5.0

_VALUE_TOO_LARGE = f"the value is larger than the limit of {MAX_VALUE_BYTES // 1024} KiB"


def enforce(pod: Pod, reads: tuple[str, ...] = BUILTIN_READS) -> Pod:
    """Returns the pod itself if the annotations and labels with these prefixes are within the limits.

    Otherwise `over_limit` says why not, and of those only the ones that a prefix names in full stay, if they fit. So
    the pod keeps the label that gives it its class.
    """
    annotations, labels = _matching(pod.annotations, reads), _matching(pod.labels, reads)
    if not (problem := _problem(annotations, labels, len(pod.containers))):
        return pod
    return replace(
        pod,
        annotations=_cut(pod.annotations, reads),
        labels=_cut(pod.labels, reads),
        containers=pod.containers if len(pod.containers) <= MAX_CONTAINERS else (),
        over_limit=problem,
    )


def reduced(pod: Pod, keep: tuple[str, ...], uncounted: tuple[str, ...] = ()) -> Pod:
    """`enforce` and then `stripped`, for a source. The prefix "" keeps every key, and counts only the built-in ones."""
    return stripped(enforce(pod, (*BUILTIN_READS, *filter(None, keep))), (*keep, *uncounted))


def with_all_labels(pod: Pod) -> Pod:
    """Call this before `stripped`, which drops the labels that only a throttle's selector reads."""
    if pod.all_labels is None:
        return pod
    labels = {**pod.all_labels, **pod.labels} if pod.all_labels else pod.labels
    fits = len(labels) <= MAX_LABELS and total_size(labels) <= MAX_LABEL_BYTES
    return replace(pod, all_labels=labels if fits else None)


def stripped(pod: Pod, reads: tuple[str, ...]) -> Pod:
    """The pod with only the annotations and labels that have these prefixes."""
    return replace(pod, annotations=_matching(pod.annotations, reads), labels=_matching(pod.labels, reads))


def _matching(texts: Mapping[str, str], reads: tuple[str, ...]) -> dict[str, str]:
    return {key: value for key, value in texts.items() if key.startswith(reads)}


def _problem(annotations: Mapping[str, str], labels: Mapping[str, str], containers: int) -> str:
    """The text has no figure of the pod's, so that further edits past the same limit change nothing."""
    if len(annotations) + len(labels) > MAX_KEYS:
        return f"the pod has more than the limit of {MAX_KEYS} annotations and labels for cachelet"
    if key := min((key for key, value in annotations.items() if byte_size(value) > MAX_VALUE_BYTES), default=""):
        return f"{key if key.isprintable() and len(key) <= 100 else document.quote(key)}: {_VALUE_TOO_LARGE}"
    if total_size(annotations) + total_size(labels) > MAX_TOTAL_BYTES:
        return f"its annotations and labels for cachelet are larger than the limit of {MAX_TOTAL_BYTES // 1024} KiB"
    if containers > MAX_CONTAINERS:
        return f"the pod has more than the limit of {MAX_CONTAINERS} containers"
    return ""


def _cut(texts: Mapping[str, str], reads: tuple[str, ...]) -> dict[str, str]:
    kept, room = {key: value for key, value in texts.items() if not key.startswith(reads)}, MAX_TOTAL_BYTES // 2
    for size, key in sorted((byte_size(key + texts[key]), key) for key in set(reads) if key in texts):
        if (room := room - size) >= 0:
            kept[key] = texts[key]
    return kept


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def total_size(texts: Mapping[str, str]) -> int:
    return byte_size("".join(texts)) + byte_size("".join(texts.values()))


def load_annotation(text: str) -> document.Value:
    """Reads an annotation that holds JSON or YAML. Raises InputError."""
    if byte_size(text) > MAX_VALUE_BYTES:
        raise InputError(_VALUE_TOO_LARGE)
    if len(text.splitlines()) > MAX_LINES:
        raise InputError(f"the value has more than the limit of {MAX_LINES:,} lines")
    # The time goes with the number of values. Compact JSON has one in 4 bytes, and aliases or filler may not add many.
    return document.load_one(text, max_values=min(MAX_VALUES, 32 + len(text) // 3))
