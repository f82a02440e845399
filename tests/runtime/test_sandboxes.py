import sys

import pytest

from cachelet.runtime.sandboxes import SandboxIds

# Each step is an event and a sandbox. "!" marks one that is kept from the agent.
STEPS = {
    "a stop for a pod never seen": "stop:0",
    "a second stop": "run:0 stop:0 !stop:0",
    "a container after the stop": "run:0 stop:0 !use:0",
    "a new sandbox after the stop": "run:0 stop:0 run:1 !stop:0 use:1 stop:1",
    "a late stop of the old sandbox": "run:0 run:1 !stop:0 use:1 stop:1 !use:0 !use:1",
    "a new sandbox known only by its container": "run:0 use:1 !stop:0 stop:1",
    "an old sandbox that was never seen": "use:1 !stop:0 stop:1",
    "the newer of two live sandboxes stops": "run:0 run:1 !stop:1 stop:0",
}


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_which_events_reach_the_agent(steps):
    sandboxes = SandboxIds()
    for step in steps.split():
        event, sandbox = step.lstrip("!").split(":")
        if event == "run":
            sandboxes.run("uid", sandbox)
            continue
        passed = getattr(sandboxes, event)("uid", sandbox)
        assert passed != step.startswith("!"), step


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "never stopped"])
def test_memory_is_flat_over_20000_pod_lives(stopped):
    sandboxes = SandboxIds()

    def blocks_after(lives):
        for number in lives:
            sandboxes.run(f"uid-{number}", "id")
            if stopped:
                sandboxes.stop(f"uid-{number}", "id")
        return sys.getallocatedblocks()

    halfway = blocks_after(range(10_000))
    assert blocks_after(range(10_000, 20_000)) - halfway < 1000
