"""What `cachelet check -o json` prints."""

from enum import StrEnum

from cachelet.api.document import Document


class Severity(StrEnum):
    ERROR = "error"  # An agent would refuse the config, or reject or degrade the workload.
    WARNING = "warning"


class CheckFinding(Document, frozen=True, kw_only=True):
    severity: Severity
    file: str = ""
    line: int = 0  # 0 if it is about no one line
    subject: str = ""  # `config`, or a workload, as in `Deployment shop/web`
    machines: tuple[str, ...] = ()  # empty if it does not depend on the machine
    reason: str  # Scripts match on this name.
    message: str
    remedy: str


class CheckedMachine(Document, frozen=True):
    name: str
    nodes: tuple[str, ...] = ()  # the ResctrlNodes that it stands for


class CheckReport(Document, frozen=True, kw_only=True):
    machines: tuple[CheckedMachine, ...] = ()
    skipped: dict[str, str] = {}  # why each of these nodes was left out
    workloads: int = 0
    findings: tuple[CheckFinding, ...] = ()
