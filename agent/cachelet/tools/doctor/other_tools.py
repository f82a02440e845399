"""Checks for other tools that use resctrl."""

from collections.abc import Sequence

from cachelet.api.doctor import Finding, Level
from cachelet.resctrl.hardware import Hardware
from cachelet.runtime import registration
from cachelet.tools.doctor.host import Host
from cachelet.tools.doctor.runtimes import PROXY_FOLDER

_MAX_NAMES = 8


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMES]) + (", ..." if len(names) > _MAX_NAMES else "")


def foreign_groups(foreign: Sequence[str], hardware: Hardware) -> Finding:
    if not foreign:
        return Finding("foreign-groups", Level.OK, f"none; all {hardware.slots} slots are cachelet's to use")
    pqos = " `pqos` leaves COS groups behind." if any(name.startswith("COS") for name in foreign) else ""
    return Finding(
        "foreign-groups",
        Level.PROBLEM if len(foreign) >= hardware.slots else Level.WARNING,
        f"other tools hold {len(foreign)} of {hardware.slots} slots: {_listed(foreign)}",
        f"Remove those that are not needed, with rmdir; cachelet never does.{pqos}",
    )


def koordlet(host: Host, foreign: Sequence[str]) -> Finding:
    groups = [name for name in foreign if name in ("LSR", "LS", "BE") or name.startswith("koordlet-")]
    servers = host.glob(f"{PROXY_FOLDER}/*json")
    others = [file for file in servers if not file.endswith(f"/{registration.FILE_NAME}")]
    running = host.command_of("koordlet") is not None
    migrate = "Turn off koordlet's resctrl features; `cachelet import koordinator` carries its classes over."
    if others and others != servers:
        message = f"{others[0]} shares the runtime proxy's hooks, and each call goes to only one of us"
        return Finding("koordlet", Level.PROBLEM, message, "Use NRI for cachelet, and drop --register-proxy.")
    if running and groups:
        message = f"koordlet runs and has the groups {_listed(groups)}; cachelet leaves the threads in them alone"
        return Finding("koordlet", Level.PROBLEM, message, f"{migrate} Then remove those groups.")
    if running:
        message = "koordlet runs, and may act on the same annotations, though it has no groups now"
        return Finding("koordlet", Level.WARNING, message, migrate)
    if groups:
        message = f"no koordlet is seen to run, but its groups exist: {_listed(groups)}"
        return Finding("koordlet", Level.WARNING, message, "If it is gone, remove them: they keep their threads.")
    return Finding("koordlet", Level.OK, "no sign of it")
