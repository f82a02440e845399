"""The guard's controller: a pure function from readings and its own state to caps, called once a period.

Each socket is controlled alone. Above `high`, the classes are cut in order by as much as should bring the socket back
between the marks. Below `low`, the last capped class gets as much back as should keep it there. What the counters show
after a change corrects the next one.
"""

from collections.abc import Mapping
from dataclasses import replace

from cachelet.guard.response import Response, settling_periods
from cachelet.guard.values import (
    Caps,
    Change,
    Phase,
    Quality,
    Settings,
    SocketReading,
    SocketReport,
    SocketState,
    State,
    ThrottledClass,
)

_AIM = 0.75  # where a change aims, from 0 at `low` to 1 at `high`
_SLIGHTLY_OVER = 1.3  # on the same scale
_RETRY_BELOW = 0.5  # A failed release is tried again once the load has fallen by this share of the marks' distance.
_SATURATED = 0.95  # Above this share of the capacity, the counters show less than the pods would move.
_NO_TRAFFIC = 0.01  # A class below this share of the capacity has nothing to give.
_NO_EFFECT = 0.25  # A change did nothing if it had less than this share of a proportional effect.
_SMALLEST_CHANGE = 0.05  # as a share of the cap, where the hardware's step is finer
_QUIET_PERIODS = 2  # below `low`, before a release
_RECURRING_PERIODS = 60  # Contention that returns within this time is expected to return again.
_PROBE_PERIODS = 180  # between releases that are expected to fail, each of which costs two changes


def resume(caps: Caps) -> State:
    """The state of a controller that finds these caps in the schemata. `resume({})` is that of a first start."""
    return {socket: SocketState(dict(found)) for socket, found in caps.items()}


def step(
    settings: Settings, state: State, readings: Mapping[int, SocketReading]
) -> tuple[State, Caps, Mapping[int, SocketReport]]:
    """A socket that is in the state and has no reading counts as missing. Caps name only what is capped."""
    states, reports = {}, {}
    for socket in sorted(state.keys() | readings.keys()):
        reading = readings.get(socket, SocketReading(quality=Quality.MISSING))
        before = _fit_to_settings(settings, state.get(socket, SocketState()))
        states[socket] = after = _step_socket(settings, before, reading)
        changes = after.changes if after.caps != before.caps else ()
        reports[socket] = SocketReport(_phase(settings, after, reading, bool(changes)), reading.quality, changes)
    return states, {socket: after.caps for socket, after in states.items() if after.caps}, reports


def _fit_to_settings(settings: Settings, state: SocketState) -> SocketState:
    """The config may have changed since the caps were set."""
    floored = ((c, max(c.floor, state.caps[c.name])) for c in settings.classes if c.name in state.caps)
    return replace(state, caps={listed.name: cap for listed, cap in floored if cap < listed.limit})


def _step_socket(settings: Settings, state: SocketState, reading: SocketReading) -> SocketState:
    if reading.quality is not Quality.COMPLETE:
        # The load may change meanwhile, so the next reading cannot be compared with the last.
        return replace(state, changes=(), quiet=0)
    if not reading.protected:
        lifted = [(_response(settings, state, reading, c), c.limit) for c in settings.classes if c.name in state.caps]
        return _change(SocketState(), reading, lifted)
    load = reading.total / settings.capacity
    state = replace(state, age=state.age + 1, quiet=state.quiet + 1 if load < settings.low else 0)
    if settings.observe:
        # The traffic is that of a socket without caps, so each decision is a first one.
        if load > settings.high:
            return _throttle(settings, SocketState(age=_PROBE_PERIODS), reading)
        return SocketState() if state.quiet >= _QUIET_PERIODS else state
    if settings.bandwidth.per_core and state.age == 1:
        state = _learn(settings, state, reading)
    if load > settings.high:
        return _throttle(settings, _note_relapse(settings, state, reading), reading)
    if not state.caps and state.age > _PROBE_PERIODS:
        return SocketState(age=state.age)  # What was learned may not hold for the pods that come next.
    return _release(settings, state, reading) if state.quiet >= _QUIET_PERIODS else state


def _learn(settings: Settings, state: SocketState, reading: SocketReading) -> SocketState:
    """Notes the percentages that did nothing, so that later changes skip them."""
    no_effect = dict(state.no_effect)
    for change in state.changes:
        name, lower = change.class_name, min(change.before, change.after)
        if change.traffic < _NO_TRAFFIC * settings.capacity:
            continue
        effect = (sum(reading.classes.get(name, ())) / change.traffic - 1) / (change.after / change.before - 1)
        if abs(effect) < _NO_EFFECT:
            no_effect[name] = lower
        elif no_effect.get(name, lower + 1) <= lower:
            del no_effect[name]
    return replace(state, no_effect=no_effect)


def _note_relapse(settings: Settings, state: SocketState, reading: SocketReading) -> SocketState:
    releases = [change for change in state.changes if change.after > change.before]
    if not releases:
        return state
    at_once = state.age <= settling_periods(settings.bandwidth) + 1
    # Noise can take a while to show that a release was slightly too much. A large excess is new load instead.
    slightly = state.age <= _PROBE_PERIODS and reading.total < _between_marks(settings, _SLIGHTLY_OVER)
    failed = at_once or slightly
    recurring = state.age <= _RECURRING_PERIODS
    return replace(state, failed_release=releases[0].total if failed else None, recurring=recurring)


def _throttle(settings: Settings, state: SocketState, reading: SocketReading) -> SocketState:
    saturated = reading.total > _SATURATED * settings.capacity
    excess = reading.total - (settings.low * settings.capacity if saturated else _between_marks(settings, _AIM))
    tolerated = settings.high * settings.capacity - (reading.total - excess)
    cuts = []
    for listed in settings.classes:
        response = _response(settings, state, reading, listed)
        level = response.highest_within(response.traffic - excess)
        # While a cut is still taking effect, noise alone would add a small one in each period.
        worthwhile = response.settled or level == listed.floor or level < response.level * (1 - _SMALLEST_CHANGE)
        if _can_give(response) and level < response.level and worthwhile:
            cuts.append((response, level))
        else:
            level = response.level
        excess -= response.traffic - response.predict(level)
        if excess <= tolerated or (_can_give(response) and level > listed.floor):
            break
    return _change(state, reading, cuts)


def _release(settings: Settings, state: SocketState, reading: SocketReading) -> SocketState:
    capped = [_response(settings, state, reading, c) for c in settings.classes if c.name in state.caps]
    if not capped or not capped[-1].settled:
        return state
    if state.recurring and state.quiet < _RECURRING_PERIODS and not any(map(_has_traffic, capped)):
        return state  # A cap costs an idle class nothing, and is in place when its next burst comes.
    last = capped[-1]
    next_level = min(last.listed.limit, last.level + max(settings.bandwidth.step, int(last.level * _SMALLEST_CHANGE)))
    others = reading.total - last.traffic
    level = max(next_level, last.highest_within(_between_marks(settings, _AIM) - others))
    fits = others + last.predict(level) <= _between_marks(settings, _AIM)
    margin = _RETRY_BELOW * (settings.high - settings.low) * settings.capacity
    failed_before = state.failed_release is not None and reading.total > state.failed_release - margin
    if (fits and not failed_before) or state.age >= _PROBE_PERIODS:
        return _change(replace(state, failed_release=None), reading, [(last, level)])
    return state


def _change(state: SocketState, reading: SocketReading, levels: list[tuple[Response, int]]) -> SocketState:
    if not levels:
        return state
    caps = dict(state.caps)
    for response, level in levels:
        caps[response.listed.name] = level
        if level >= response.listed.limit:
            del caps[response.listed.name]
    changes = tuple(Change(r.listed.name, r.level, level, r.traffic, reading.total) for r, level in levels)
    return replace(state, caps=caps, changes=changes, age=0)


def _phase(settings: Settings, state: SocketState, reading: SocketReading, changed: bool) -> Phase:
    if reading.quality is not Quality.COMPLETE:
        return Phase.HOLDING
    over = reading.protected and reading.total > settings.high * settings.capacity
    if over and not changed and not any(_can_give(_response(settings, state, reading, c)) for c in settings.classes):
        return Phase.AT_FLOORS
    return Phase.THROTTLING if state.caps else Phase.IDLE


def _response(settings: Settings, state: SocketState, reading: SocketReading, listed: ThrottledClass) -> Response:
    name = listed.name
    settled = name not in state.caps or state.age >= settling_periods(settings.bandwidth)
    level = state.caps.get(name, listed.limit)
    return Response(settings, listed, level, reading.classes.get(name, ()), state.no_effect.get(name), settled)


def _between_marks(settings: Settings, share: float) -> float:
    return (settings.low + share * (settings.high - settings.low)) * settings.capacity


def _has_traffic(response: Response) -> bool:
    return response.traffic >= _NO_TRAFFIC * response.settings.capacity


def _can_give(response: Response) -> bool:
    return response.level > response.listed.floor and _has_traffic(response)
