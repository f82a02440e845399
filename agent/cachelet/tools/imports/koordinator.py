"""Converting Koordinator's class settings. It rounds just as cachelet does, so no hardware is needed."""

from fractions import Fraction

from cachelet.errors import InputError
from cachelet.policy import document, units
from cachelet.policy.document import Value
from cachelet.policy.fields import Field
from cachelet.policy.koordinator import QOS_CLASSES
from cachelet.policy.selector import parse_selector
from cachelet.tools.imports import koordinator_network
from cachelet.tools.imports.result import Imported, render_config
from cachelet.tools.imports.scalars import Unquoted

_CONFIG_MAP = "slo-controller-config"
_DATA_KEY = "resource-qos-config"
_STRATEGIES = ("clusterStrategy", "nodeStrategies")
_CLASS_KEYS = {f"{name.lower()}Class": name for name in QOS_CLASSES}
_ENABLE, _START, _END, _PERCENT = "enable", "catRangeStartPercent", "catRangeEndPercent", "mbaPercent"
_SOURCES = f"the ConfigMap {_CONFIG_MAP}, the JSON of its {_DATA_KEY}, or a NodeSLO"

_RESCTRL, _NETWORK = "resctrlQOS", "networkQOS"
_SECTIONS = {_RESCTRL: (_ENABLE, _START, _END, _PERCENT), _NETWORK: koordinator_network.KEYS}

_Strategy = dict[tuple[str, str], dict[str, Field]]  # by class and section, the fields that are given


def convert(text: str) -> Imported:
    notes: list[str] = []
    root = _find_settings(document.load_all(text, Unquoted), notes)
    entries: list[Field] = []
    if root["kind"].value == "NodeSLO":
        given = _read(root["spec"], notes, "resourceQOSStrategy")["resourceQOSStrategy"]
    else:
        parts = _read(_embedded(root["data"], notes) if root["kind"] else root, notes, *_STRATEGIES)
        given, entries = parts["clusterStrategy"], parts["nodeStrategies"].items()
    cluster = _strategy(_read(given, notes, *_CLASS_KEYS), notes)
    classes = _classes(cluster, notes)
    nodes = [node for entry in entries if (node := _node(entry, cluster, notes))]
    if not any(classes.values()) and not nodes:
        notes.append("no class has a resctrlQOS that is enabled and sets a limit, so every class is unrestricted")
    keys: dict[str, Value] = {"classes": classes, "qos": {name: name for name in QOS_CLASSES}, "nodes": [*nodes]}
    return render_config("Imported from Koordinator.", keys, notes)


def _find_settings(documents: list[Value], notes: list[str]) -> Field:
    """Finds the one object with the settings, which may be in a chart's output or in a list from `kubectl get`."""
    objects = [Field(value) for value in documents if isinstance(value, dict)]
    objects = [item for each in objects for item in (each["items"].items() if each["items"] else [each])]
    found = [each for each in objects if _has_settings(each)]
    if len(found) > 1:
        raise InputError(f"{len(found)} objects hold class settings; give just one, best the ConfigMap {_CONFIG_MAP}")
    if found:
        if len(objects) > 1:
            notes.append(f"only the object with the class settings is read, of the {len(objects)} in the file")
        return found[0]
    keys = objects[0].entries() if len(objects) == 1 and not objects[0]["kind"] else {}
    hint = "".join(
        f": {entry.path} is unknown; {document.nearest(key, _STRATEGIES)}" for key, entry in [*keys.items()][:1]
    )
    raise InputError(f"expected {_SOURCES}{hint}")


def _has_settings(root: Field) -> bool:
    kind = root["kind"].value
    if kind == "ConfigMap":
        return bool(root["data"][_DATA_KEY]) or root["metadata"]["name"].value == _CONFIG_MAP
    if kind is None:
        known, others = root.any_case(*_STRATEGIES)
        return any(known.values()) or not others
    return kind == "NodeSLO"


def _embedded(data: Field, notes: list[str]) -> Field:
    field = _read(data, notes, _DATA_KEY)[_DATA_KEY]
    if not isinstance(field.value, str):
        return field
    return Field(field.parsed(lambda text: document.load_one(text, Unquoted)), field.path)


def _read(field: Field, notes: list[str], *known: str) -> dict[str, Field]:
    """Koordinator ignores keys that it does not know, so a misspelt one is no error here either."""
    found, others = field.any_case(*known)
    notes += [f"{entry.path}: not carried over" for entry in others.values() if entry.value]
    return found


def _strategy(parts: dict[str, Field], notes: list[str]) -> _Strategy:
    strategy = {}
    for key, name in _CLASS_KEYS.items():
        for section, settings in _read(parts[key], notes, *_SECTIONS).items():
            strategy[name, section] = {k: v for k, v in _read(settings, notes, *_SECTIONS[section]).items() if v}
    return strategy


def _node(entry: Field, cluster: _Strategy, notes: list[str]) -> Value:
    parts = _read(entry, notes, "name", "nodeSelector", *_CLASS_KEYS)
    selector = parts["nodeSelector"]
    if not selector:
        notes.append(f"{entry.path}: left out; without a nodeSelector it matches no node")
        return None
    parse_selector(selector)  # A mistake is then reported at its path in this file.
    own = _strategy(parts, notes)
    return {"selector": selector.value, "classes": _classes({n: cluster[n] | own[n] for n in cluster}, notes)}


def _classes(strategy: _Strategy, notes: list[str]) -> dict[str, Value]:
    classes: dict[str, Value] = {}
    for name in QOS_CLASSES:
        allocation = _allocation(name, strategy[name, _RESCTRL], notes)
        if network := koordinator_network.class_network(name, strategy[name, _NETWORK], notes):
            allocation["network"] = network
        classes[name] = allocation
    return classes


def _allocation(name: str, fields: dict[str, Field], notes: list[str]) -> dict[str, Value]:
    """A value of 100% is left out, so that a node without that resource reports no problem."""
    numbers = {key: _percentage(field) for key, field in fields.items() if key != _ENABLE}
    if _ENABLE not in fields or not fields[_ENABLE].boolean():
        return {}
    start, end, percent = numbers.get(_START, 0), numbers.get(_END, 30 if name == "BE" else 100), numbers.get(_PERCENT)
    allocation: dict[str, Value] = {}
    if start >= end:
        raise (fields.get(_START) or fields[_END]).error(f"the range {start}-{end}% must have its start below its end")
    if (start, end) != (0, 100):
        allocation["cache"] = str(units.Range(Fraction(start), Fraction(end)))
    if percent == 0:
        notes.append(f"{fields[_PERCENT].path}: 0 sets no limit")
    elif percent not in (None, 100):
        allocation["bandwidth"] = f"{percent}%"
    return allocation


def _percentage(field: Field) -> int:
    if not 0 <= (value := field.integer()) <= 100:
        raise field.expected("a percentage from 0 to 100")
    return value
