"""`explain` for a throttled pod. Throttles come only from the API server, so this draws a hook's status directly."""

import io

from rich.console import Console

from cachelet.cli.explain_view import draw_explanation
from cachelet.tools.explain import explain_pod
from tests.support.node import SimulatedNode, pod
from tests.support.throttles import throttle


def test_it_names_the_throttle_who_set_it_and_the_way_out():
    node, console = SimulatedNode(), Console(file=io.StringIO(), width=200)
    node.run(pod("a", bandwidth="50%"))
    node.throttle("a", throttle(spec={"podName": "a", "setBy": "alice\x1b[2J", "expires": "2099-01-01T00:00:00Z"}))
    status = node.status.node()
    draw_explanation(console, explain_pod(status, "default/a"), status)
    text = " ".join(console.file.getvalue().split())
    assert "Throttle bandwidth: 20% (incident, until 2099-01-01T00:00:00Z, set by alice" in text
    assert "MB 20% asked 50%" in text
    assert "kubectl cachelet unthrottle" in text
    assert "\x1b" not in text
