"""Whether a program that read a release's document can read today's."""

# These are sentences for people, and may be reworded.
WORDING = {"message", "rounding", "remedy", "problems", "warnings", "detail", "description", "unmonitored"}
# These differ between two runs, or between two versions by design. `hardware.counters` does not.
VARYING = {"version", "pid", "counters", "wakeups", "writes", "repairs", "heartbeatTime", "lastTransitionTime"}
VARYING |= {"seconds", "reading", "occupancyBytes", "bytesPerSecond", "localBytesPerSecond", "rmids.free"}
# These lists may gain entries.
GROWING = {"findings", "profiles"}

_TYPES = {dict: "object", list: "list", str: "string", bool: "boolean", int: "number", float: "number"}


def differences(released, current, varying=(), path=(), exact=True):
    """List the released keys that are missing, or that have another type or value. New keys are allowed.

    At and below a key of WORDING, VARYING or `varying`, values may differ and types may not.
    """
    where, key = ".".join(map(str, path)), path[-1] if path else None
    names = {key, ".".join(map(str, path[-2:]))}
    exact = exact and (not names & {*WORDING, *VARYING, *varying} or "hardware.counters" in names)

    def compare(old, new, step):
        return differences(old, new, varying, (*path, step), exact)

    if _TYPES.get(type(released)) != _TYPES.get(type(current)):
        return [f"{where}: {released!r} became {current!r}, of another type"]
    if isinstance(released, dict):
        missing = [f"{where}: the key {name!r} is gone" for name in released if name not in current]
        kept = [name for name in released if name in current]
        return missing + [line for name in kept for line in compare(released[name], current[name], name)]
    if isinstance(released, list) and key in GROWING:
        return [
            line
            for index, old in enumerate(released)
            for line in min((compare(old, new, index) for new in current), key=len, default=[f"{where}: it is empty"])
        ]
    if isinstance(released, list) and (len(released) == len(current) or not exact):
        pairs = enumerate(zip(released, current, strict=False))
        return [line for index, (old, new) in pairs for line in compare(old, new, index)]
    return [f"{where}: {released!r} became {current!r}"] if exact and released != current else []


def assert_compatible(released, current, varying=()):
    __tracebackhide__ = True
    found = differences(released, current, varying)
    assert not found, "\n".join(["this differs from the release:", *found])
