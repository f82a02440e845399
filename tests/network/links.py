"""Changes and reads the host's links with `ip` and `tc`. For tests marked `isolated`."""

import json
import subprocess
from typing import Any

from cachelet.policy.network import ANNOTATION
from tests.support.places import inside


def limits(ingress: str = "", egress: str = "") -> dict[str, str]:
    given = {"ingressLimit": ingress, "egressLimit": egress}
    return {ANNOTATION: json.dumps({key: value for key, value in given.items() if value})}


def run(*commands: str) -> str:
    assert inside(), "links may be changed only in a test marked `isolated`"
    return "".join(subprocess.run(c.split(), check=True, stdout=subprocess.PIPE, text=True).stdout for c in commands)


def show(command: str) -> list[dict[str, Any]]:
    program, rest = command.split(" ", 1)
    return [entry for entry in json.loads(run(f"{program} -json {rest}") or "[]") if entry]


def host() -> dict[str, object]:
    """Returns all that shaping could leave behind."""
    return {
        "links": {link["ifname"]: sorted(link.get("altnames", [])) for link in show("ip link show")},
        "qdiscs": sorted((q["dev"], q["kind"], q["handle"], _settings(q)) for q in show("tc qdisc show")),
    }


def _settings(qdisc: dict[str, Any]) -> str:
    return str({key: value for key, value in qdisc.get("options", {}).items() if not key.endswith("_stat")})


def ifbs() -> list[str]:
    return [link["ifname"] for link in show("ip link show type ifb")]


def shaping(veth: str) -> tuple[float, float]:
    """Returns the Mbit/s towards a pod and from it. 0 is no limit, and -1 a redirect to a link that is down or gone."""
    qdiscs = show("tc qdisc show")
    rates = {q["dev"]: q["options"]["rate"] * 8 / 1e6 for q in qdiscs if q["kind"] == "tbf"}
    filters = show(f"tc filter show dev {veth} ingress")
    targets = [action["to_dev"] for entry in filters for action in entry.get("options", {}).get("actions", [])]
    if targets and targets[0] not in [link["ifname"] for link in show("ip link show up")]:
        return rates.get(veth, 0), -1
    return rates.get(veth, 0), rates.get(targets[0], 0) if targets else 0
