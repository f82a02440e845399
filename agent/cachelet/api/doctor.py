"""What `cachelet doctor -o json` prints."""

from enum import StrEnum

from cachelet.api.document import Document


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"  # The check could not be made.
    WARNING = "warning"  # cachelet works, but cannot do everything.
    PROBLEM = "problem"


class Finding(Document, frozen=True):
    check: str  # Scripts match on this name.
    level: Level
    message: str
    remedy: str = ""


class DoctorReport(Document, frozen=True):
    findings: tuple[Finding, ...]
