"""A throttle's network limits, apart from the kernel."""

from cachelet.network import throttled
from cachelet.network.request import Grant
from cachelet.outcome import APPLIED, UNMANAGED, Note, Reason
from cachelet.policy.network import NO_LIMITS, Limits
from cachelet.status.report import Report
from tests.support.throttles import throttle

THROTTLES = (throttle(network={"ingress": "80M", "egress": "80M"}),)


def test_it_lowers_only_the_limits_that_are_higher():
    own = Grant(Limits(ingress=1_000_000, egress=50_000_000), APPLIED, applied=True)
    assert throttled.tighten(own, THROTTLES).limits == Limits(1_000_000, 10_000_000)


def test_a_pod_on_the_hosts_network_is_told_and_not_degraded():
    refused = Report(APPLIED.noting([Note(Reason.HOST_NETWORK, "it is on the host's network")]))
    outcome = throttled.noting(refused, Grant(NO_LIMITS, UNMANAGED, applied=True), THROTTLES).outcome
    assert (outcome.state, outcome.reason) == ("Unmanaged", "NotThrottled")
    assert outcome.message.endswith("it is on the host's network")


def test_a_limit_that_is_set_and_may_be_bypassed_is_not_called_unset():
    doubt = Note(Reason.BYPASSED, "web has a tc BPF filter, so its egress limit may not hold")
    report = Report(APPLIED.noting([doubt]), granted="egress=80Mbit/s")
    outcome = throttled.noting(report, Grant(NO_LIMITS, UNMANAGED, applied=True), THROTTLES).outcome
    assert outcome.message.endswith(f"is not in force: {doubt.message}")
