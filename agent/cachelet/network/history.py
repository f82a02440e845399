"""One pod's network limits over its life, by the table in `lifecycle`. Nothing in here does I/O."""

from dataclasses import dataclass

from cachelet.lifecycle import ENFORCED, Enforced, Event, Phase, next_phase
from cachelet.network.request import HOOK, Grant, NetworkRequest, grant, grant_as_found, grant_last_valid, request_of
from cachelet.outcome import APPLIED
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.network import NO_LIMITS, Limits


@dataclass(slots=True)
class PodHistory:
    inherited: bool  # The pod ran before this agent knew of it.
    phase: Phase = Phase.NEW
    last_valid_pod: Pod | None = None  # the pod with its last annotations that were valid
    found: Limits | None = None  # what an earlier agent left on its links

    def adopt(self, found: Limits, pod: Pod, request: NetworkRequest) -> None:
        """Take over an earlier agent's limits."""
        self.phase = Phase.HELD
        # With just the limits of a pod without annotations, it may have been invalid from the start.
        if pod.provisional or not (request.invalid and found == request.limits):
            self.found = found

    def advance(self, pod: Pod, request: NetworkRequest, config: Config, config_pending: bool) -> Grant:
        """Move to the phase that the pod is in now, and return the limits that go with it."""
        enabled = HOOK not in config.disabled_hooks
        if self.inherited and (config_pending or (pod.provisional and enabled)):
            event = Event.UNCONFIRMED
        elif not request.invalid:
            event = Event.GRANTED if enabled else Event.GONE
            self.last_valid_pod, self.found = pod if enabled else None, None
        else:
            event = Event.INVALID if self.last_valid_pod or self.found is not None else Event.INVALID_AND_UNCHANGED
        self.phase = next_phase(self.phase, event)
        match ENFORCED[self.phase]:
            case Enforced.AS_FOUND:
                return grant_as_found(request, self._last_valid(config).limits, pod.provisional, config_pending)
            case Enforced.LAST_VALID:
                return grant_last_valid(request, self._last_valid(config))
            case _:
                return grant(request)

    def _last_valid(self, config: Config) -> Grant:
        if self.last_valid_pod:  # Its class may have been changed or deleted since.
            return grant(request_of(self.last_valid_pod, config))
        return Grant(self.found or NO_LIMITS, APPLIED, applied=True)
