"""Koordinator's pod annotation, and its QoS classes."""

from fractions import Fraction

from cachelet.errors import InputError
from cachelet.outcome import Note, Reason
from cachelet.pod import Pod
from cachelet.policy import document, limits, units
from cachelet.policy.fields import Field
from cachelet.policy.request import Key, Request, Setting

ANNOTATION = "node.koordinator.sh/resctrl"
QOS_LABEL = "koordinator.sh/qosClass"
QOS_CLASSES = ("LSR", "LS", "BE")

_BY_LABEL = {"LSE": "LSR", "LSR": "LSR", "LS": "LS", "BE": "BE", "SYSTEM": ""}
_BY_KUBERNETES_CLASS = {"Guaranteed": "LSR", "Burstable": "LS", "BestEffort": "BE"}
_MAX_NOTES = 5


def qos_class(pod: Pod) -> str:
    """Empty for a pod that gets no class."""
    return _BY_LABEL.get(pod.labels.get(QOS_LABEL, ""), _BY_KUBERNETES_CLASS.get(pod.qos, ""))


def parse_annotation(text: str) -> tuple[Request, tuple[Note, ...]]:
    """The request, and a note for each key that was ignored."""
    try:
        value = limits.load_annotation(text)
    except InputError as error:
        raise InputError(f"{ANNOTATION}: {error}") from None
    root = Field(value, ANNOTATION)
    if not isinstance(value, dict):
        raise root.expected('a JSON object such as {"llc": {"schemata": {"range": [0, 30]}}}')
    notes: list[Note] = []
    top = _keys(root, ("llc", "mb"), notes)
    request = (*_resource(top["llc"], Key.CACHE, notes), *_resource(top["mb"], Key.BANDWIDTH, notes))
    return request, tuple(notes)


def _resource(field: Field, key: Key, notes: list[Note]) -> Request:
    amount_key = "range" if key is Key.CACHE else "percent"
    parts = _keys(field, ("schemata", "schemataPerCache"), notes)
    entries: list[tuple[int | None, Field]] = [(None, _keys(parts["schemata"], (amount_key,), notes)[amount_key])]
    per_cache = parts["schemataPerCache"]
    if isinstance(per_cache.value, list) and len(per_cache.value) > limits.MAX_DOMAINS:
        raise per_cache.error(f"more than the limit of {limits.MAX_DOMAINS} entries")
    for item in per_cache.items():
        if item.value in (None, {}):  # It sets nothing, yet two bytes would cost as much as a whole entry.
            continue
        entry = _keys(item, ("cacheID", amount_key), notes)
        entries.append((entry["cacheID"].integer() if entry["cacheID"] else 0, entry[amount_key]))
    parse = _range if key is Key.CACHE else _percent
    settings = {
        domain: Setting(key, amount, given.path, domain) for domain, given in entries if (amount := parse(given))
    }
    return tuple(settings.values())


def _keys(field: Field, known: tuple[str, ...], notes: list[Note]) -> dict[str, Field]:
    found, others = field.any_case(*known)
    for key, entry in list(others.items())[: _MAX_NOTES - len(notes)]:
        notes.append(Note(Reason.UNKNOWN_FIELD, f"{entry.path}: unknown key, ignored; {document.nearest(key, known)}"))
    return found


def _range(field: Field) -> units.Range | None:
    if field.value in (None, []):
        return None
    if not isinstance(field.value, list) or len(field.value) != 2:
        raise field.error("expected two percentages, such as [20, 80]")
    low, high = (Fraction(item.integer()) for item in field.items())
    try:
        return units.Range(low, high)
    except InputError as error:
        raise field.error(str(error)) from None


def _percent(field: Field) -> units.Percent | None:
    value = field.integer() if field else 0
    if not 0 <= value <= 100:
        raise field.expected("a percentage from 0 to 100")
    return units.Percent(Fraction(value)) if value else None
