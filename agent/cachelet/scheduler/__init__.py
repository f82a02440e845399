"""`cachelet scheduler`: an extender for kube-scheduler. The names here are the public interface for plugins."""

from cachelet.errors import InputError
from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.profile import Profile, Weighted
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.registry import Registry

__all__ = [
    "Context",
    "Cycle",
    "Failure",
    "FailureKind",
    "Field",
    "InputError",
    "Profile",
    "Refusal",
    "Registry",
    "Unschedulable",
    "Weighted",
]
