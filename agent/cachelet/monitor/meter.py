"""From one group's successive counter values to figures that are safe to publish. No I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from cachelet.monitor.counters import CUMULATIVE, Channel, Values, is_traffic


@dataclass(frozen=True, slots=True)
class Use:
    """What is not known is left out, and never 0."""

    values: Mapping[Channel, int] = field(default_factory=dict)  # levels as they are, traffic as a running total
    rises: Mapping[Channel, int] = field(default_factory=dict)  # of the traffic, since the reading before
    missing: frozenset[Channel] = frozenset()  # These are left out although the group may be busy there.

    def without(self, missing: Set[Channel]) -> "Use":
        if not missing:
            return self
        values, rises = ({c: v for c, v in each.items() if c not in missing} for each in (self.values, self.rises))
        return Use(values, rises, self.missing.union(missing))


def add_up(parts: Iterable[Mapping[Channel, int]]) -> Values:
    total: Values = {}
    for part in parts:
        for channel, value in part.items():
            total[channel] = total.get(channel, 0) + value
    return total


class Meter:
    """One monitoring group. Its totals are the kernel's own, so that a series carries on across a restart of ours.

    Prometheus takes whatever a counter shows after a fall for new traffic, and a reused RMID need not start at
    zero. So once a series has had other values, the totals count from zero.
    """

    def __init__(self, from_zero: bool = False) -> None:
        self._from_zero = from_zero
        self._last: Values = {}
        self._origin: Values = {}
        self._at = 0.0
        self._gaps: dict[Channel, float] = {}  # when each counter that is missing was last read

    def would_lose(self, raw: Values) -> bool:
        """Whether a counter that could be read last time is missing from these."""
        return not self._last.keys() - raw.keys() <= self._gaps.keys()

    def step(self, raw: Values, now: float) -> Use:
        values, rises = dict(raw), {}
        for channel, value in raw.items():
            if channel.quantity not in CUMULATIVE:
                continue
            last, self._last[channel] = self._last.get(channel), value
            if last is None:
                if self._from_zero:
                    self._origin[channel] = value
            elif not is_traffic(value - last, now - self._gaps.get(channel, self._at)):
                self._origin[channel] = value
            elif channel not in self._gaps:
                rises[channel] = value - last
            if origin := self._origin.get(channel):
                values[channel] = value - origin
        self._gaps = {channel: self._gaps.get(channel, self._at) for channel in self._last.keys() - raw.keys()}
        self._at = now
        return Use(values, rises, frozenset(self._gaps))


class PodMeter:
    """A pod in several monitoring groups. Its totals are their sums, with all that was counted in those now gone."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, Channel], int] = {}
        self._ended: Counter[Channel] = Counter()

    def step(self, workloads: Mapping[str, Use]) -> Use:
        """A figure that one workload lacks is not known of the pod."""
        for (key, channel), last in list(self._last.items()):
            if key not in workloads or workloads[key].values.get(channel, last) < last:
                self._ended[channel] += self._last.pop((key, channel))
        for key, use in workloads.items():
            self._last |= {(key, c): value for c, value in use.values.items() if c.quantity in CUMULATIVE}
        values = _add_complete([use.values for use in workloads.values()])
        rises = _add_complete([use.rises for use in workloads.values()])
        missing = frozenset(c for use in workloads.values() for c in (*use.values, *use.missing) if c not in values)
        return Use({channel: value + self._ended[channel] for channel, value in values.items()}, rises, missing)


def _add_complete(parts: list[Mapping[Channel, int]]) -> Values:
    return {channel: total for channel, total in add_up(parts).items() if all(channel in part for part in parts)}


class ControlGroupMeter:
    """One control group. Its counters include its monitoring groups, so they jump when one comes, moves or goes.

    The rest, which its own threads caused, does not jump. Its traffic is the rise of that and of each member.
    """

    def __init__(self) -> None:
        self._own: Values = {}
        self._at = 0.0

    def step(self, raw: Values, members: Iterable[Values] | None, rises: Values, now: float) -> Use:
        """`members` are its monitoring groups' values, or None if they changed meanwhile. `rises` is their sum."""
        before, self._own, rises = self._own, {}, dict(rises)
        inside = add_up(members or ())
        for channel, value in raw.items() if members is not None else ():
            if channel.quantity not in CUMULATIVE:
                continue
            self._own[channel] = own = value - inside.get(channel, 0)
            if channel in before:
                if is_traffic(rise := own - before[channel] + rises.get(channel, 0), now - self._at):
                    rises[channel] = rise
                else:  # a reset, or the kernel left a member out of its sum and will put it back
                    del self._own[channel]
        self._at = now
        return Use(raw, rises)


class SumMeter:
    """The sum of groups that come and go. Its totals start at zero, and never fall."""

    def __init__(self) -> None:
        self._totals: Values = {}

    def step(self, parts: list[Use]) -> Use:
        """A figure that one part is missing is missing from the sum."""
        values, rises = add_up(part.values for part in parts), add_up(part.rises for part in parts)
        self._totals = add_up((self._totals, rises))
        use = Use({c: self._totals.get(c, 0) if c.quantity in CUMULATIVE else v for c, v in values.items()}, rises)
        return use.without({channel for part in parts for channel in part.missing})
