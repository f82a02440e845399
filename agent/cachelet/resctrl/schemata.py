"""The text of a `schemata` file. The kernel reorders, pads and rounds it, so compare values and never text."""

import re
from collections.abc import Mapping

Schemata = Mapping[str, Mapping[int, int]]
"""Maps a resource and a domain's id to a mask, or to a bandwidth in the kernel's unit. Ids differ by resource."""

BANDWIDTH = "MB"
CACHES = ("L3", "L3CODE", "L3DATA", "L2", "L2CODE", "L2DATA")
UNLIMITED_MIBPS = 2**32 - 1

_RENAMED = re.compile(r"^\s*(L[23](?:CODE|DATA)?PBM|MBMAX):", re.MULTILINE)
_ENTRY = re.compile(r"\s*([0-9]{1,10})\s*=\s*([0-9a-fA-F]{1,32})\s*")


def parse(text: str, cache_base: int = 16) -> dict[str, dict[int, int]]:
    """Skips unknown lines, such as SMBA, MBPRI and `L3:uninitialized`. A `size` file needs a `cache_base` of 10."""
    schemata: dict[str, dict[int, int]] = {}
    for line in text.splitlines():
        resource, _, entries = line.strip().partition(":")
        if resource != BANDWIDTH and resource not in CACHES:
            continue
        base = 10 if resource == BANDWIDTH else cache_base
        for entry in entries.split(";"):
            if (match := _ENTRY.fullmatch(entry)) and (base == 16 or match[2].isdigit()):
                value = int(match[2], base)
                value = normal_bandwidth(value) if resource == BANDWIDTH else value
                schemata.setdefault(resource, {})[int(match[1])] = value
    return schemata


def normal_bandwidth(value: int) -> int:
    """A kernel that rounds MiB/s cannot be given its own maximum, so all within the widest step of that is no limit."""
    return UNLIMITED_MIBPS if value >= UNLIMITED_MIBPS - 100 else value


def renamed_lines(text: str) -> list[str]:
    """The lines that older openEuler kernels name after their mount options, such as L3PBM and MBMAX."""
    return list(dict.fromkeys(_RENAMED.findall(text)))


def spell_value(resource: str, value: int) -> str:
    return format(value, "d" if resource == BANDWIDTH else "x")


def spell(schemata: Schemata) -> dict[str, dict[str, str]]:
    """Formats each value as the kernel does, but without padding. JSON output has this form."""
    return {
        resource: {str(domain): spell_value(resource, value) for domain, value in line.items()}
        for resource, line in schemata.items()
        if line
    }


def render(schemata: Schemata) -> str:
    return "".join(
        f"{resource}:{';'.join(f'{domain}={value}' for domain, value in line.items())}\n"
        for resource, line in spell(schemata).items()
    )


def summarize(schemata: Schemata) -> str:
    """Returns one line for a person, such as `L3=f MB=30`. Domains are named only where they differ."""
    parts = []
    for resource, line in sorted(spell(schemata).items()):
        values = set(line.values())
        parts.append(f"{resource}={values.pop()}" if len(values) == 1 else render({resource: schemata[resource]})[:-1])
    return " ".join(parts)


def difference(current: Schemata, wanted: Schemata) -> dict[str, dict[int, int]]:
    """Returns what to write to turn `current` into `wanted`. A domain that has gone offline is left out."""
    changes: dict[str, dict[int, int]] = {}
    for resource, line in wanted.items():
        have = current.get(resource, {})
        if changed := {domain: value for domain, value in line.items() if have.get(domain, value) != value}:
            changes[resource] = changed
    return changes
