"""What `cachelet explain -o json` prints."""

from cachelet.api.document import Document
from cachelet.api.node import SpelledSchemata
from cachelet.api.pod import GrantedValue


class ExplainedNote(Document, frozen=True):
    reason: str
    message: str
    remedy: str


class Explanation(Document, frozen=True):
    """The keys that `explain` always prints. The rest of the pod's entry in the status is printed beside them."""

    pod: str  # its key in the status
    notes: tuple[ExplainedNote, ...]
    schemata: SpelledSchemata  # of its group
    values: tuple[GrantedValue, ...]
    shares_with: tuple[str, ...]  # the other pods in its group
    problems: tuple[str, ...]
    would_notes: tuple[ExplainedNote, ...] = ()  # those that an Observed pod would have under Enforce
    # The other pods that may fill some of its L3 ways, with a mask of those for each domain. A held pod has its uid.
    shares_ways_with: dict[str, dict[int, str]] = {}
