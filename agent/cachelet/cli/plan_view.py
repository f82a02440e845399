"""Drawing a plan."""

from itertools import groupby

from rich.console import Console

from cachelet.cli import grants, output, render
from cachelet.cli.render import Document
from cachelet.resctrl.names import PREFIX
from cachelet.text import printable
from cachelet.tools.plan.pods import REPLICA_MARK


def draw_plan(console: Console, document: Document) -> None:
    console.print(render.node_facts(document))
    console.print()
    render.draw_groups(console, document)
    pods = _without_repeats(document["pods"])
    table = output.table("POD", "ASKED", "GRANTED", "GROUP", "STATE")
    for name, pod in pods.items():
        asked, granted = _asked_and_granted(pod, document)
        group = render.short_name(pod["group"]).removeprefix(PREFIX)
        table.add_row(
            printable(name), "\n".join(asked) or "-", "\n".join(granted) or "-", group, render.state_text(pod["state"])
        )
    for column in table.columns[1:3]:
        column.no_wrap = True  # their lines must stay side by side
    console.print()
    console.print(output.no_wrap(table, "STATE") if pods else "No pods; give manifests with -f.")
    render.draw_messages(console, {**document, "pods": pods})


def _without_repeats(pods: Document) -> Document:
    """Replicas that fare alike are one row."""
    rows = {}
    for _, run in groupby(pods.items(), lambda item: (item[0].partition(REPLICA_MARK)[0], {**item[1], "uid": ""})):
        (name, pod), *others = run
        rows[f"{name} x{len(others) + 1}" if others else name] = pod
    return rows


def _asked_and_granted(pod: Document, document: Document) -> tuple[list[str], list[str]]:
    asked, granted = [], []
    found = list(grants.grants_of(pod, document))
    for grant in found:
        # As in a config, a value for all domains has its exceptions beside it.
        alone = sum((other.line, other.setting) == (grant.line, grant.setting) for other in found) == 1
        general = alone and (grant.setting is None or grant.setting["domain"] is None)
        asked.append(f"{grant.line if general else grant.subject} {grant.setting['value'] if grant.setting else '-'}")
        granted.append(grants.granted_text(grant, document["hardware"]))
    if pod["exclusiveWays"]:
        asked.append("exclusive")
        granted.append("yes" if document["groups"][pod["group"]]["kind"] == "exclusive" else "no")
    for limit in render.network_limits(pod):
        asked.append("network")
        granted.append(limit)
    return asked, granted
