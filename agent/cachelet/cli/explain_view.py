"""One pod's part of the status, with its reasons, for programs and for people."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from cachelet.cli import grants, output, render
from cachelet.cli.render import Document
from cachelet.text import printable
from cachelet.tools.remedies import REMEDIES

_MOST_NAMED = 8


def explanation(key: str, status: Document) -> dict[str, Any]:
    """The pod's entry in the status, and more. Its keys are public."""
    pod, hardware = status["pods"][key], status["hardware"]
    group = pod.get("group", "")
    return {
        "pod": key,
        **pod,
        "notes": [{**note, "remedy": REMEDIES.get(note["reason"], "")} for note in pod["notes"]],
        "schemata": status["groups"].get(group, {}).get("schemata", {}),
        "values": [
            {
                "resource": grant.line,
                "domains": grant.domains,
                "asked": grant.setting["value"] if grant.setting else "",
                "from": grant.setting["from"] if grant.setting else "",
                "rounding": grants.rounding_text(grant, hardware),
                "granted": grant.value or "",
            }
            for grant in grants.grants_of(pod, status)
        ],
        "sharesWith": [name for name, other in status["pods"].items() if name != key and other.get("group") == group],
        "problems": _problems(key, status),
    }


def _problems(key: str, status: Document) -> list[str]:
    pod = status["pods"][key]
    if pod.get("limitHolding") is not False:
        return []
    return [line for line in status["problems"] if line.startswith((f"{key}: ", f"the group {pod['group']}: "))]


def draw_explanation(console: Console, pod: Document, status: Document) -> None:
    facts = output.description_list()
    facts.add_row("Pod", printable(pod["pod"]))
    facts.add_row("Uid", printable(pod["uid"]))
    facts.add_row("State", render.state_text(pod["state"]) + (f" ({pod['reason']})" if pod["reason"] else ""))
    if status["simulated"]:
        facts.add_row("Node", printable(f"simulated {status['simulated']}"))
    for rows in (_placement(pod, status), _values(pod, status), _advice(pod)):
        for label, text in rows:
            facts.add_row(label, text if isinstance(text, Text) else printable(text))
    console.print(facts)


def _placement(pod: Document, status: Document) -> Iterator[tuple[str, str]]:
    if pod.get("class"):
        yield "Class", pod["class"]
    if pod.get("ceiling"):
        yield "Ceiling", f"{', '.join(pod['ceiling'])} (of its namespace)"
    if pod.get("group") in status["groups"]:
        others = pod["sharesWith"]
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        yield "Group", "/ (the default group)" if pod["group"] == "/" else pod["group"]
        yield "Shared with", ", ".join(others[:_MOST_NAMED]) + more or "no other pod"
        yield "Threads", "{placed} of {total} placed".format_map(pod["threads"])
        yield "Monitored", "yes" if pod["monitoring"]["group"] else f"no: {pod['monitoring']['message'] or 'off'}"
    if network := pod.get("network"):
        links = ", ".join(filter(None, [*network["links"], network["ifb"]]))
        yield "Network", (", ".join(render.network_limits(pod)) or "no limit") + (f" (on {links})" if links else "")


def _values(pod: Document, status: Document) -> Iterator[tuple[str, str | Text]]:
    hardware = status["hardware"]
    for grant in grants.grants_of(pod, status):
        granted = filter(None, (grants.granted_text(grant, hardware), grants.position_text(grant)))
        own = grant.line.startswith("L3") and status["groups"][pod["group"]]["kind"] == "exclusive"
        yield "", ""
        yield grant.subject, Text(": ".join(granted) + (", exclusive" if own else ""), "bold")
        if grant.setting:
            yield "  asked", f"{grant.setting['value']}, from {grant.setting['from']}"
        else:
            yield "  asked", "nothing; this is its group's value"
        if rounding := grants.rounding_text(grant, hardware):
            yield "  rounding", rounding


def _advice(pod: Document) -> Iterator[tuple[str, str | Text]]:
    for note in pod["notes"]:
        yield "", ""
        yield "Why", f"{note['reason']}: {note['message']}"
        if note["remedy"]:
            yield "What to do", note["remedy"]
    for problem in pod["problems"]:
        yield "", ""
        yield "Warning", Text(printable(problem), "red")
    if pod["state"] == "Unmanaged":
        yield "", ""
        yield "Why", "It has no annotation of ours, and the config gives it no class or ceiling."
