"""What an agent would say of a config file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachelet.api.check import CheckFinding, Severity
from cachelet.errors import InputError
from cachelet.policy import document
from cachelet.policy.config import Config, parse_config
from cachelet.policy.fields import Field, FieldError
from cachelet.policy.slot_check import check_slots
from cachelet.tools.check.lines import line_of
from cachelet.tools.check.targets import Target

_REFUSED = "Correct it. An agent refuses the whole file, and keeps the last one that it accepted."
_FEWER = "Remove or merge classes and ceilings, or give this machine fewer in an entry of `nodes`."
_UNUSABLE = "Ask for what this machine has, or give it its own settings in an entry of `nodes`."


class ConfigSource(NamedTuple):
    file: str
    text: str


def read_config(source: ConfigSource) -> Config | CheckFinding:
    try:
        value = document.load_one(source.text)
    except InputError as error:
        stated = re.match(r"line (\d+)", str(error))
        return _finding(source, int(stated[1]) if stated else 0, "InvalidConfig", str(error), _REFUSED)
    try:
        return parse_config(value)
    except InputError as error:
        cause = error if isinstance(error, FieldError) else error.__context__  # An entry of `nodes` wraps its error.
        line = line_of(source.text, cause.path if isinstance(cause, FieldError) else "")
        return _finding(source, line, "InvalidConfig", str(error), _REFUSED)


def check_config(source: ConfigSource, target: Target) -> Iterator[CheckFinding]:
    def line(key: str) -> int:
        """That of the entry's own key, if the entry replaces the file's."""
        entry = f"nodes[{target.entry}]"
        own = target.entry is not None and key.partition(".")[0] in _entry_keys(source, target.entry)
        return line_of(source.text, f"{entry}.{key}" if own else key)

    needed, slots = len(target.policy.static_groups), target.policy.hardware.slots
    slots_line = line("classes" if target.config.classes else "namespaces") if needed else 0
    try:
        check_slots(target.config, target.machine.current)
    except InputError as error:
        yield _finding(source, slots_line, "TooManyGroups", str(error), _FEWER)
    else:
        if needed > slots > 0:
            message = f"{needed - slots} of its classes and ceilings get no control group, though an agent accepts it"
            yield _finding(source, slots_line, "TooManyGroups", message, _FEWER, Severity.WARNING)
    for problem in target.policy.problems:  # Each begins with the path of its setting.
        yield _finding(
            source, line(problem.partition(": ")[0]), "UnusableSetting", problem, _UNUSABLE, Severity.WARNING
        )


def _entry_keys(source: ConfigSource, entry: int) -> list[str]:
    return list(Field(document.load_one(source.text))["nodes"].items()[entry].entries())


def _finding(
    source: ConfigSource, line: int, reason: str, message: str, remedy: str, severity: Severity = Severity.ERROR
) -> CheckFinding:
    return CheckFinding(
        severity=severity, file=source.file, line=line, subject="config", reason=reason, message=message, remedy=remedy
    )
