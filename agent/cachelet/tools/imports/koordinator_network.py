"""Converting the `networkQOS` of one of Koordinator's classes."""

from cachelet.errors import InputError
from cachelet.policy.document import Value
from cachelet.policy.fields import Field
from cachelet.policy.network import RATE_FORMS, parse_rate
from cachelet.tools.imports.scalars import is_number_or_boolean

_DIRECTIONS = {"ingressLimit": "ingress", "egressLimit": "egress"}
KEYS = ("enable", *_DIRECTIONS)


def class_network(name: str, fields: dict[str, Field], notes: list[str]) -> dict[str, Value]:
    """A text is a rate, and a number is a percentage of the node's bandwidth, which no config of ours can name."""
    if "enable" not in fields or not fields["enable"].boolean():
        return {}
    network: dict[str, Value] = {}
    for key, direction in _DIRECTIONS.items():
        if not (field := fields.get(key)):
            continue
        if is_number_or_boolean(field):
            if field.integer() not in (0, 100):
                notes.append(
                    f"{field.path}: not carried over; it is {field.integer()}% of the node's bandwidth, "
                    f"so write that rate in the class's network.{direction}"
                )
            continue
        rate = field.text(RATE_FORMS)
        try:
            if parse_rate(rate):
                network[direction] = rate
                notes.append(f"{field.path}: each pod now gets {rate} for itself; {_before(name)}")
        except InputError as error:
            notes.append(f"{field.path}: not carried over; {error}")
    return network


def _before(name: str) -> str:
    return "koordlet did not apply it to LSR" if name == "LSR" else f"under koordlet, a node's {name} pods shared it"
