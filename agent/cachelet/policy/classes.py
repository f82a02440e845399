"""Which class a pod has, and whether the config accepts its annotations. Neither depends on the hardware."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cachelet.errors import InputError
from cachelet.outcome import Note, Reason, State
from cachelet.pod import Pod
from cachelet.policy import annotations, koordinator, units
from cachelet.policy.annotations import ParsedAnnotations
from cachelet.policy.config import Config, NamespaceRule
from cachelet.policy.document import nearest, quote
from cachelet.policy.request import Key, Request, override


@dataclass(frozen=True)
class ClassChoice:
    name: str  # Empty for a pod without a class.
    rejection: Note | None = None  # If it is set, `name` is the class that the pod would have without annotations.
    named: bool = False  # An annotation names it.


@dataclass(frozen=True)
class CheckedRequest:
    """What a pod asks for, before any rounding. If `rejection` is set, the rest is as without annotations."""

    parsed: ParsedAnnotations
    class_name: str
    base: Request  # The settings that `parsed.overrides` are laid over.
    inherited: Request = ()  # Those of `base` that come from the default group or the ceiling, which nobody asked for.
    from_class: bool = False  # `base` is the class's settings.
    rejection: Note | None = None

    @property
    def settings(self) -> Request:
        return override(self.base, self.parsed.overrides)


def choose_class(pod: Pod, config: Config) -> ClassChoice:
    """The one class that every hook uses for the pod."""
    rule, qos = config.rule_for(pod.namespace), koordinator.qos_class(pod)
    checked = check_request(config, rule, qos, pod.annotations, pod.over_limit)
    return ClassChoice(checked.class_name, checked.rejection, bool(checked.parsed.class_name))


def has_group(config: Config, class_name: str) -> bool:
    """A class with nothing but network limits needs no control group."""
    return class_name in config.classes and bool(config.classes[class_name] or class_name not in config.networks)


def check_request(
    config: Config, rule: NamespaceRule, qos: str, given: Mapping[str, str], over_limit: str = ""
) -> CheckedRequest:
    rejection: Note | None
    try:
        if over_limit:
            raise InputError(over_limit)
        checked = _combine(config, rule, qos, annotations.parse(given, config.goresctrl_annotations))
    except InputError as error:
        rejection = Note(Reason.INVALID_ANNOTATION, str(error), State.REJECTED)
    else:
        rejection = _class_rejection(config, rule, checked) or _exclusive_rejection(config, rule, checked)
        if not rejection:
            return checked
    return replace(_combine(config, rule, qos, ParsedAnnotations()), rejection=rejection)


def _combine(config: Config, rule: NamespaceRule, qos: str, parsed: ParsedAnnotations) -> CheckedRequest:
    """A pod has the class that it names, or else that of its QoS class, if its namespace may use that."""
    candidates = (parsed.class_name, config.qos.get(qos, ""))
    name = next((name for name in candidates if name in config.classes and rule.allows(name)), "")
    if parsed.koordinator:
        return CheckedRequest(parsed, name, parsed.koordinator)
    if parsed.koordinator is None and has_group(config, name):
        return CheckedRequest(parsed, name, config.classes[name], from_class=True)
    inherited = override(config.default, rule.ceiling)
    return CheckedRequest(parsed, name, inherited, inherited)


def _class_rejection(config: Config, rule: NamespaceRule, checked: CheckedRequest) -> Note | None:
    named, key = checked.parsed.class_name, checked.parsed.class_key
    if named and named not in config.classes:
        hint = nearest(named, [name for name in config.classes if rule.allows(name)])
        return _rejection(Reason.UNKNOWN_CLASS, key, f"there is no class {quote(named)}; {hint}")
    if named and not rule.allows(named):
        allowed = ", ".join(sorted(rule.classes or ())) or "none"
        problem = f"{quote(named)} is not allowed in this namespace, which may use: {allowed}"
        return _rejection(Reason.CLASS_NOT_ALLOWED, key, problem)
    return None


def _exclusive_rejection(config: Config, rule: NamespaceRule, checked: CheckedRequest) -> Note | None:
    if not checked.parsed.exclusive:
        return None
    l3 = [setting for setting in checked.settings if setting.key.resource == "L3" and setting not in checked.inherited]
    if [(s.key, s.domain, isinstance(s.amount, units.Size)) for s in l3] != [(Key.CACHE, None, True)]:
        problem = f"needs a size in {annotations.CACHE}, such as 25%, 8Mi or 3ways"
        return _rejection(Reason.INVALID_ANNOTATION, annotations.EXCLUSIVE, problem)
    if config.exclusive_max is None:
        problem = "exclusive ways are off on this node; set exclusive.max in the config"
        return _rejection(Reason.EXCLUSIVE_NOT_ALLOWED, annotations.EXCLUSIVE, problem)
    if not rule.exclusive:
        problem = "this namespace may not have exclusive ways; set exclusive: true in its entry of the config"
        return _rejection(Reason.EXCLUSIVE_NOT_ALLOWED, annotations.EXCLUSIVE, problem)
    return None


def _rejection(reason: Reason, annotation: str, problem: str) -> Note:
    return Note(reason, f"{annotation}: {problem}", State.REJECTED)
