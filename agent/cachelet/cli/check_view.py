"""Printing the findings of `cachelet check`. They begin with FILE:LINE, which editors and CI systems make a link."""

from rich.text import Text

from cachelet.api.check import CheckReport, Severity
from cachelet.cli import output
from cachelet.text import printable

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "yellow"}


def draw_report(report: CheckReport) -> None:
    console = output.console()
    for finding in report.findings:
        place = finding.file + (f":{finding.line}" if finding.line else "")
        subject = finding.subject + (f" on {', '.join(finding.machines)}" if finding.machines else "")
        rest = printable(": ".join(filter(None, (subject, finding.message))))
        severity = (finding.severity.value, _STYLES[finding.severity])
        line = Text.assemble(place and f"{printable(place)}: ", severity, f": {rest} [{finding.reason}]")
        console.print(line, soft_wrap=True)
        output.indented(console, finding.remedy)
    for cause in dict.fromkeys(report.skipped.values()):
        first, *others = (name for name, each in report.skipped.items() if each == cause)
        console.print(printable(f"Skipped {first}{f' and {len(others)} more' if others else ''}: {cause}."))
    errors = sum(finding.severity is Severity.ERROR for finding in report.findings)
    counts = f"{_count(errors, 'error')}, {_count(len(report.findings) - errors, 'warning')}"
    console.print(
        f"{counts}; checked {_count(report.workloads, 'workload')} on {_count(len(report.machines), 'machine')}."
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
