"""Scenario files: pods that start, change and stop, and what should become of them."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cachelet.errors import InputError
from cachelet.outcome import Reason, State
from cachelet.policy import document
from cachelet.policy.config import API_VERSION, parse_config
from cachelet.policy.fields import Field
from cachelet.tools.debug.pods import MAX_THREADS, QOS_FOLDERS, PodSpec, pod_key

KIND = "Scenario"
MAX_RUNNING = 250

_SHIPPED = Path(__file__).with_name("scenarios")
_KEYS = {
    "start": ("annotations", "labels", "qos", "threads", "expect"),
    "annotate": ("annotations", "expect"),
    "check": ("expect",),
    "stop": (),
}


@dataclass(frozen=True)
class Expectation:
    """What a step expects of the pod's status. The defaults accept anything."""

    state: str | None = None
    reason: str | None = None
    group: str | None = None
    granted: str = ""  # some of the words of the status's `granted`
    shares_with: str = ""


@dataclass(frozen=True)
class Step:
    verb: str
    spec: PodSpec  # In an `annotate` step, an empty value removes the annotation.
    expect: Expectation


@dataclass(frozen=True)
class Scenario:
    description: str
    profile: str
    config: str  # as JSON; empty if it has none
    steps: tuple[Step, ...]


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def load_scenario(name: str) -> Scenario:
    """Loads a shipped scenario or a file. The whole of it is checked before any step runs."""
    path = shipped().get(name, Path(name))
    if name != "-" and not os.path.lexists(path):
        raise InputError(f"{name} is no file and no shipped scenario; {document.nearest(name, shipped())}")
    text = document.read_file(path)
    try:
        return _scenario(Field(document.load_one(text)))
    except InputError as error:
        raise InputError(f"{document.name_of(path)}: {error}") from None


def _scenario(root: Field) -> Scenario:
    for key, wanted in (("kind", KIND), ("apiVersion", API_VERSION)):
        if root[key] and root[key].text() != wanted:
            raise root[key].expected(wanted)
    root.only("apiVersion", "kind", "description", "profile", "config", "steps")
    try:
        parse_config(root["config"].value)
    except InputError as error:
        raise root["config"].error(str(error)) from None
    running: set[str] = set()
    steps = tuple(_step(item, running) for item in root["steps"].items())
    if not steps:
        raise root["steps"].error("is required: a list such as [{start: web}, {stop: web}]")
    return Scenario(
        description=root["description"].text() if root["description"] else "",
        profile=root["profile"].text() if root["profile"] else "skx",
        config=json.dumps(root["config"].value) if root["config"] else "",
        steps=steps,
    )


def _step(item: Field, running: set[str]) -> Step:
    item.only(*_KEYS, *_KEYS["start"])
    verbs = [verb for verb in _KEYS if verb in item.entries()]
    if len(verbs) != 1:
        raise item.error(f"needs exactly one of {', '.join(_KEYS)}")
    verb = verbs[0]
    for name in item.entries().keys() - {verb, *_KEYS[verb]}:
        raise item[name].error(f"does not go with {verb}")
    key = item[verb].parsed(pod_key, "a pod's name")
    if (key in running) == (verb == "start"):
        raise item[verb].error(f"{key} is {'already' if key in running else 'not'} running at this step")
    if verb in ("start", "stop"):
        running ^= {key}
    if len(running) > MAX_RUNNING:
        raise item.error(f"more than {MAX_RUNNING} pods would run at once")
    threads = item["threads"].integer() if item["threads"] else 1
    if not 1 <= threads <= MAX_THREADS:
        raise item["threads"].expected(f"1 to {MAX_THREADS}")
    qos = item["qos"].choice(QOS_FOLDERS) if item["qos"] else PodSpec.qos
    spec = PodSpec(key, _texts(item["annotations"]), _texts(item["labels"]), qos, threads)
    return Step(verb, spec, _expectation(item["expect"], running))


def _texts(entries: Field) -> dict[str, str]:
    return {
        key: entry.text("text; put the value in quotes") if entry else "" for key, entry in entries.entries().items()
    }


def _expectation(entry: Field, running: set[str]) -> Expectation:
    entry.only("state", "reason", "group", "granted", "sharesWith")
    other = entry["sharesWith"].parsed(pod_key) if entry["sharesWith"] else ""
    if other and other not in running:
        raise entry["sharesWith"].error(f"{other} is not running at this step")
    return Expectation(
        state=_choice_or_empty(entry["state"], State),
        reason=_choice_or_empty(entry["reason"], Reason),
        group=entry["group"].text() if entry["group"] else None,
        granted=entry["granted"].text() if entry["granted"] else "",
        shares_with=other,
    )


def _choice_or_empty(entry: Field, choices: Iterable[str]) -> str | None:
    return (entry.text() and entry.choice([*map(str, choices)])) if entry else None
