"""The guard's status in words, for the commands, the log and the Node's events."""

from msgspec import UNSET

from cachelet.api.config import Mode
from cachelet.api.guard import AT_FLOORS, GuardStatus, SocketStatus
from cachelet.policy.units import format_rate
from cachelet.resctrl.hardware import Unit
from cachelet.status.grant import format_bandwidth


def describe_guard(guard: GuardStatus) -> list[str]:
    """One line for each socket."""
    lines = [f"socket {key}: {_describe_socket(guard, socket)}" for key, socket in guard.sockets.items()]
    return lines or ["holding still, as there is no reading"]


def _describe_socket(guard: GuardStatus, socket: SocketStatus) -> str:
    if socket.bytes_per_second is UNSET:
        parts = [f"holding still, as its reading is {socket.reading.lower()}"]
    else:
        parts = [f"{format_rate(socket.bytes_per_second)} of {format_rate(guard.capacity)}"]
    if socket.caps:
        verb = "would throttle" if guard.mode == Mode.OBSERVE else "throttling"
        caps = (f"{name} to {format_bandwidth(cap, Unit(guard.unit))}" for name, cap in socket.caps.items())
        parts.append(f"{verb} {', '.join(caps)}")
    if socket.phase == AT_FLOORS:
        parts.append(f"at its floors and still above {format_rate(guard.high)}")
    if (socket.caps or socket.phase == AT_FLOORS) and (users := socket.pods or socket.groups):
        named = (f"{'the default group' if name == '/' else name} {format_rate(rate)}" for name, rate in users.items())
        parts.append(f"used by {', '.join(named)}")
    return "; ".join(parts)
