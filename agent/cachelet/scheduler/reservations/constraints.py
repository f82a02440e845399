"""Where a pod template may go: the part of kube-scheduler's filters that applies to a reservation."""

import re
from collections.abc import Mapping

from cachelet.api.reservation import NodeSelectorRequirement, NodeSelectorTerm, TemplateSpec, Toleration
from cachelet.policy.selector import Requirement
from cachelet.scheduler.records import NodeRecord, Taint
from cachelet.scheduler.refusal import Refusal

_OTHER_NAME = Refusal("not the template's nodeName")
_NOT_SELECTED = Refusal("does not match the template's node selector or affinity")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


def refusal(spec: TemplateSpec, node: NodeRecord) -> Refusal | None:
    if (spec.node_name or node.name) != node.name:
        return _OTHER_NAME
    if not spec.node_selector.items() <= node.labels.items():
        return _NOT_SELECTED
    required = spec.affinity.node_affinity.required
    if required is not None and not any(_selects(term, node) for term in required.node_selector_terms):
        return _NOT_SELECTED
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not any(_tolerates(t, taint) for t in spec.tolerations):
            return Refusal(f"has the taint {taint.key}, which the template does not tolerate")
    return None


def _selects(term: NodeSelectorTerm, node: NodeRecord) -> bool:
    """An empty term selects nothing."""
    met = [_met(expression, node.labels) for expression in term.match_expressions]
    met += [_met(expression, {"metadata.name": node.name}) for expression in term.match_fields]
    return bool(met) and all(met)


def _met(expression: NodeSelectorRequirement, labels: Mapping[str, str]) -> bool:
    key, operator, values = expression.key, expression.operator, expression.values
    if operator not in ("Gt", "Lt"):
        return Requirement(key, operator, frozenset(values)).met_by(labels)
    if len(values) != 1 or not all(_INTEGER.fullmatch(text) for text in (labels.get(key, ""), values[0])):
        return False
    return int(labels[key]) > int(values[0]) if operator == "Gt" else int(labels[key]) < int(values[0])


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    return toleration.operator == "Exists" or toleration.value == taint.value
