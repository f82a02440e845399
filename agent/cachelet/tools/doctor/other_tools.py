"""Checks for other tools that use resctrl."""

from collections.abc import Iterator, Sequence

from cachelet.api.doctor import Finding, Level
from cachelet.planner.default_limits import default_limits
from cachelet.policy.foreign_ways import why_no_new_group
from cachelet.policy.node import Policy
from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.tree import DEFAULT, Tree, label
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


def foreign_ways(hardware: Hardware, tree: Tree) -> Iterator[Finding]:
    for name, mode in hardware.modes.items():
        lines = (
            {line: masks for line, masks in tree[name].schemata.items() if line in schemata.CACHES}
            if name in tree
            else {}
        )
        holds = f"holds {' '.join(schemata.render(lines).split())}" if lines else "holds no ways yet"
        remedy = "cachelet plans around its ways. If it is not needed, remove it, and widen the default group."
        yield Finding("foreign-ways", Level.WARNING, f"the group {label(name)} is {mode}, and {holds}", remedy)
    if problem := why_no_new_group(hardware):
        yield Finding("foreign-ways", Level.PROBLEM, problem, "Have that tool take other ways, such as the lowest.")


def narrowed_default(policy: Policy, tree: Tree) -> Iterator[Finding]:
    if limits := default_limits(policy, tree, {}):
        lines = schemata.summarize({name: tree[DEFAULT].schemata[name] for name in limits})
        yield Finding(
            "default-group",
            Level.WARNING,
            f"it is narrowed to {lines}, which no known config asks for; pods without a class inherit that",
            "If that is not meant, write its schemata again. `pqos` often leaves it narrowed.",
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
