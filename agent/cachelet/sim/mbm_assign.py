"""Assignable counters, as Linux 7.2 has them while `mbm_assign_mode` is `mbm_event`."""

import errno
from collections.abc import Callable

from cachelet.sim.groups import Group
from cachelet.sim.machine import LOCAL_BYTES, TOTAL_BYTES, Monitoring
from cachelet.sim.nodes import File
from cachelet.sim.syntax import SyscallError, invalid


class AssignableCounters:
    def __init__(self, monitoring: Monitoring, counted_groups: int) -> None:
        self._monitoring = monitoring
        self._events = [event for event in (TOTAL_BYTES, LOCAL_BYTES) if event in monitoring.features]
        self._total = counted_groups * len(self._events)
        # For each event and domain, the groups that have a counter, and the bytes that each had moved before that.
        self.origins: dict[tuple[str, int], dict[Group, float]] = {
            (event, domain): {} for event in self._events for domain in monitoring.domains
        }

    def start(self, group: Group) -> str:
        """mkdir takes what is free, and succeeds anyway. Returns the text for `last_cmd_status`."""
        wanted = self.origins if self._monitoring.assign_on_mkdir else ()
        return "".join(self._assign(group, event, domain, 0) for event, domain in wanted)

    def release(self, group: Group) -> None:
        for groups in self.origins.values():
            groups.pop(group, None)

    def info_files(self) -> dict[str, File]:
        return {
            "mbm_assign_mode": File(lambda: "[mbm_event]\ndefault\n"),
            "mbm_assign_on_mkdir": File(lambda: f"{self._monitoring.assign_on_mkdir:d}\n"),
            "num_mbm_cntrs": File(lambda: self._line(lambda _: self._total)),
            "available_mbm_cntrs": File(lambda: self._line(self._available)),
        }

    def read(self, group: Group) -> str:
        def line(event: str) -> str:
            return f"{event}:" + self._line(lambda domain: "e" if group in self.origins[event, domain] else "_")

        return "".join(map(line, self._events))

    def write(self, moved: Callable[[Group, int], float], group: Group, text: str) -> None:
        """What comes before an error stays in effect. A new counter starts at zero."""
        for line in text.split("\n"):
            event, _, states = line.partition(":")
            if event not in self._events:
                raise SyscallError(errno.ENOENT, f"Invalid event {event}\n")
            for entry in filter(None, states.split(";")):
                name, _, state = entry.partition("=")
                domains = [domain for domain in self._monitoring.domains if name in ("*", str(domain))]
                failed = f"Assign operation '{event}:{entry}' failed"
                if not domains:
                    raise invalid(f"Invalid domain id {name}")
                if state == "_":
                    for domain in domains:
                        self.origins[event, domain].pop(group, None)
                elif state != "e":
                    raise invalid(failed)
                elif errors := "".join(self._assign(group, event, d, moved(group, d)) for d in domains):
                    raise SyscallError(errno.ENOSPC, f"{errors}{failed}\n")

    def _assign(self, group: Group, event: str, domain: int, origin: float) -> str:
        groups = self.origins[event, domain]
        if group not in groups and not self._available(domain):
            return f"Failed to allocate counter for {event} in domain {domain}\n"
        groups.setdefault(group, origin)
        return ""

    def _available(self, domain: int) -> int:
        return self._total - sum(len(self.origins[event, domain]) for event in self._events)

    def _line(self, value: Callable[[int], object]) -> str:
        return ";".join(f"{domain}={value(domain)}" for domain in self._monitoring.domains) + "\n"
