"""Filling in what an agent of release 0.1.0 does not send, so that `explain -o json` keeps its `values` with it."""

from collections.abc import Iterator

from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import SpelledSchemata
from cachelet.api.pod import AskedSetting, GrantedValue, PodStatus
from cachelet.resctrl.schemata import BANDWIDTH


def granted_values(pod: PodStatus, schemata: SpelledSchemata, hardware: HardwareInfo) -> Iterator[GrantedValue]:
    """Pairs each value of the pod's group with the setting that decides it. The rounding is not known."""
    for line in sorted(schemata, key=lambda line: (line == BANDWIDTH, line.startswith("L2"), line)):
        decided_by = {domain: index for index, each in enumerate(pod.asked) for domain in each.decides.get(line, ())}
        alike: dict[tuple[int | None, str], list[int]] = {}
        for domain, value in schemata[line].items():
            if domain in decided_by or value != _unrestricted(line, hardware):
                alike.setdefault((decided_by.get(domain), value), []).append(domain)
        for (index, value), domains in alike.items():
            setting = AskedSetting("", None, "", "") if index is None else pod.asked[index]
            yield GrantedValue(line, tuple(domains), setting.value, setting.origin, granted=value)
    for each in pod.asked:
        if not each.decides:
            yield GrantedValue(each.key, () if each.domain is None else (each.domain,), each.value, each.origin)


def _unrestricted(line: str, hardware: HardwareInfo) -> str:
    if line in hardware.caches:
        return f"{(1 << hardware.caches[line].ways) - 1:x}"
    return str(hardware.bandwidth.maximum) if hardware.bandwidth else ""
