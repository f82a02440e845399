"""What `cachelet cleanup -o json` prints."""

from typing import Literal

from cachelet.api.document import Document

Verb = Literal["remove", "restore", "stop"]
TargetKind = Literal["group", "file", "defaultGroup", "debugPod", "networkLimits", "threshold"]


class CleanupAction(Document, frozen=True):
    action: Verb
    kind: TargetKind
    name: str
    error: str = ""  # why it failed


class CleanupReport(Document, frozen=True):
    dry_run: bool
    actions: tuple[CleanupAction, ...]
