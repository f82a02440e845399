"""A profile as a file that people keep and edit. Its keys are the fields of `machine.Profile`, in camel case."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cachelet.api.profile import HardwareProfile
from cachelet.errors import InputError
from cachelet.policy.document import load_one, name_of, quote, read_file
from cachelet.policy.fields import Field
from cachelet.sim.machine import Bandwidth, Cache, Monitoring, Origin, Padding, Profile

API_VERSION, KIND = "cachelet.io/v1alpha1", "HardwareProfile"
OPTIONAL_FILES = ("size", "mode", "bit_usage", "sparse_masks", "shareable_bits", "thread_throttle_mode")
_MAX_DOMAINS = 1024

T = TypeVar("T")
_Reader = Callable[[Field], object]


def read_profile(path: Path) -> Profile:
    text = read_file(path)
    try:
        return parse_profile(text, path.stem)
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from None


def parse_profile(text: str, name: str) -> Profile:
    top = Field(load_one(text))
    if not isinstance(top.value, dict) or not top["kind"]:
        raise InputError(f"not a profile, which has `kind: {KIND}`; make one with `cachelet sim capture`")
    top["kind"].choice([KIND])
    top["apiVersion"].choice([API_VERSION])
    body = Field({key: value for key, value in top.value.items() if key not in ("apiVersion", "kind")})
    readers: dict[str, _Reader] = {
        "name": Field.text,
        "description": Field.text,
        "origin": lambda field: Origin(field.choice(list(Origin))),
        "cpus": _number(1, 8192),
        "l3": _cache,
        "l2": _cache,
        "mb": _bandwidth,
        "other_lines": _each(_bandwidth),
        "monitoring": _monitoring,
        "options": _each(lambda field: field.choice(["cdp", "cdpl2", "mba_MBps", "debug"])),
        "padding": lambda field: Padding(field.choice(list(Padding))),
        "comma_lists": Field.boolean,
        "rename": Field.boolean,
        "cpu_resctrl_groups": Field.boolean,
        "missing_files": _each(lambda field: field.choice(OPTIONAL_FILES)),
        "other_tasks": _each(Field.text),
    }
    profile = _build(Profile, body, readers, name=name, description="", origin=Origin.MODELLED)
    _check(profile, body)
    return profile


def _check(profile: Profile, top: Field) -> None:
    if not (profile.l3 or profile.l2 or profile.mb or profile.monitoring):
        raise InputError("the machine has nothing; give at least one of l3, l2, mb and monitoring")
    if profile.mb and profile.mb.name != "MB":
        raise top["mb"]["name"].error("this line is always MB; put others under otherLines")
    taken = {"MB", "L3_MON", *(level + half for level in ("L2", "L3") for half in ("", "CODE", "DATA"))}
    for line, field in zip(profile.other_lines, top["otherLines"].items(), strict=True):
        if line.name in taken:
            raise field["name"].error(f"{line.name} is taken; give the line a name of its own, such as SMBA")
        taken.add(line.name)
    for option, key, cache in ("cdp", "l3", profile.l3), ("cdpl2", "l2", profile.l2):
        if option in profile.options and not (cache and cache.cdp):
            raise top["options"].error(f"{option} needs `cdp: true` under {key}")
    if "mba_MBps" in profile.options and not profile.mb:
        raise top["options"].error("mba_MBps needs mb")


def _cache(field: Field) -> Cache:
    size = _number(1, 1 << 40)
    readers: dict[str, _Reader] = {
        "domains": _domains,
        "ways": _number(1, 64),
        "size_bytes": size,
        "closids": _number(1, 65536),
        "min_cbm_bits": _number(0, 64),
        "shareable_bits": _mask,
        "sparse_masks": Field.boolean,
        "cdp": Field.boolean,
        "other_sizes": lambda sizes: tuple(
            (_domain(Field(key, value.path)), size(value)) for key, value in sizes.entries().items()
        ),
    }
    cache = _build(Cache, field, readers)
    if cache.min_cbm_bits > cache.ways:
        raise field["minCbmBits"].expected(f"at most the {cache.ways} ways")
    if cache.shareable_bits > cache.full:
        raise field["shareableBits"].expected(f"a mask within {cache.full:#x}")
    if cache.size_bytes < cache.ways:
        raise field["sizeBytes"].expected("the bytes of one domain, such as 33554432")
    if cache.cdp and cache.closids < 2:
        raise field["closids"].expected("at least 2, as CDP halves them")
    if unknown := dict(cache.other_sizes).keys() - set(cache.domains):
        raise field["otherSizes"].error(f"{min(unknown)} is not one of the domains")
    return cache


def _bandwidth(field: Field) -> Bandwidth:
    value = _number(0, 2**32 - 1)
    readers: dict[str, _Reader] = {
        "domains": _domains,
        "closids": _number(1, 65536),
        "minimum": value,
        "step": _number(1, 2**32 - 1),
        "maximum": _number(1, 2**32 - 1),
        "linear": Field.boolean,
        "throttle_mode": lambda mode: mode.choice(["max", "per-thread", "undefined"]),
        "name": _word,
        "initial": value,
    }
    line = _build(Bandwidth, field, readers)
    for key, number in ("minimum", line.minimum), ("step", line.step), ("initial", line.initial or 0):
        if number > line.maximum:
            raise field[key].error(f"{number} is above the maximum, {line.maximum}")
    return line


def _monitoring(field: Field) -> Monitoring:
    readers: dict[str, _Reader] = {
        "domains": _domains,
        "rmids": _number(1, 1 << 24),
        "features": _each(_word),
        "unit_bytes": _number(1, 1 << 30),
        "threshold_limit": _number(1, 1 << 40),
        "nodes_per_domain": _number(1, 16),
        "idle_unavailable": Field.boolean,
        "counted_groups": _number(0, 1 << 24),
        "rate_domains": lambda ids: _domains(ids) if ids.value else (),
    }
    return _build(Monitoring, field, readers)


def _build(kind: type[T], field: Field, readers: Mapping[str, _Reader], **defaults: object) -> T:
    field.only(*map(_key, readers))
    values = defaults | {name: read(field[_key(name)]) for name, read in readers.items() if field[_key(name)]}
    for known in fields(kind):  # type: ignore[arg-type]
        if known.default is MISSING and known.name not in values:
            raise field[_key(known.name)].error("this key is required")
    return kind(**values)


def _key(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _each(read: _Reader) -> _Reader:
    return lambda field: tuple(read(item) for item in field.items())


def _number(low: int, high: int) -> Callable[[Field], int]:
    def read(field: Field) -> int:
        if not low <= field.integer() <= high:
            raise field.expected(f"a number from {low} to {high}")
        return field.integer()

    return read


def _domain(field: Field) -> int:
    return _number(0, 2**32 - 1)(field)


def _domains(field: Field) -> tuple[int, ...]:
    ids = [_domain(item) for item in field.items()]
    if not 1 <= len(ids) <= _MAX_DOMAINS:
        raise field.error(f"expected 1 to {_MAX_DOMAINS} domain ids, found {len(ids)}")
    if len(set(ids)) < len(ids):
        raise field.error(f"domain {max(ids, key=ids.count)} is given twice")
    return tuple(sorted(ids))


def _mask(field: Field) -> int:
    """Without `0x`, `600` could be the kernel's hex or a YAML tool's decimal."""
    if not re.fullmatch(r"0|0[xX][0-9a-fA-F]{1,16}", text := field.text("a mask such as 0x600")):
        raise field.expected("a hex mask that starts with 0x, such as 0x600")
    return int(text, 16)


def _word(field: Field) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", text := field.text()):
        raise field.error(f"{quote(text)} is not a name of letters, digits and underscores")
    return text


def document_of(profile: Profile) -> HardwareProfile:
    return msgspec.convert({"apiVersion": API_VERSION, "kind": KIND, **_plain(profile)}, HardwareProfile)


def render_profile(profile: Profile) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Keeps a list of ids on one line."""

    def sequence(dumper: Dumper, items: tuple[object, ...]) -> yaml.Node:
        flat = not any(isinstance(item, dict) for item in items)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)

    Dumper.add_representer(tuple, sequence)
    return yaml.dump(msgspec.to_builtins(document_of(profile)), Dumper=Dumper, sort_keys=False, width=120)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    if not is_dataclass(value):
        return value
    formats: dict[str, Callable[[Any], object]] = {"shareable_bits": hex, "other_sizes": dict}
    given = {known.name: getattr(value, known.name) for known in fields(value)}
    return {
        _key(name): formats[name](item) if name in formats else _plain(item)
        for name, item in given.items()
        if item is not None and (item != () or name == "features")
    }
