"""Kubernetes label selectors."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachelet.api.config import LabelSelector, Operator
from cachelet.policy.fields import Field
from cachelet.policy.shape import check_keys, shape_of


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def met_by(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator.endswith("In") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


@dataclass(frozen=True)
class Selector:
    """An empty selector matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.met_by(labels) for requirement in self.requirements)


def parse_selector(field: Field) -> Selector:
    check_keys(field, shape_of(LabelSelector))
    labels = field["matchLabels"].entries()
    equal = (Requirement(key, "In", frozenset([value.text() if value else ""])) for key, value in labels.items())
    return Selector((*equal, *map(_expression, field["matchExpressions"].items())))


def _expression(field: Field) -> Requirement:
    operator = field["operator"].member_of(Operator).value
    values = frozenset(item.text() for item in field["values"].items())
    if bool(values) != operator.endswith("In"):
        raise field["values"].error(f"{operator} takes {'no values' if values else 'at least one value'}")
    return Requirement(field["key"].text("a label's name"), operator, values)
