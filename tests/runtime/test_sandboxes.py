import sys

import pytest

from cachelet.runtime.sandboxes import SandboxAttempts, SandboxIds

# Each step is an event and a sandbox. "!" marks one that is kept from the agent.
EITHER = {
    "a stop for a pod never seen": "stop:0",
    "a second stop": "run:0 stop:0 !stop:0",
    "a container after the stop": "run:0 stop:0 !use:0",
    "a new sandbox after the stop": "run:0 stop:0 run:1 !stop:0 use:1 stop:1",
    "a late stop of the old sandbox": "run:0 run:1 !stop:0 use:1 stop:1 !use:0 !use:1",
    "a new sandbox known only by its container": "run:0 use:1 !stop:0 stop:1",
    "an old sandbox that was never seen": "use:1 !stop:0 stop:1",
}
IDS = {"the newer of two live sandboxes stops": "run:0 run:1 !stop:1 stop:0"}
ATTEMPTS = {
    "a failed sandbox that is never stopped": "run:0 run:1 stop:1 !stop:0",
    "a static pod put back": "run:2 stop:2 run:0 use:0 stop:0",
    "a static pod put back, where sandboxes are not announced": "create:0 stop:0 !use:0 create:0 use:0 stop:0",
    "a container created in a stopped sandbox": "run:0 stop:0 !create:0",
}


@pytest.mark.parametrize(
    ("kind", "steps"),
    [
        pytest.param(kind, steps, id=f"{kind.__name__}: {name}")
        for kind, own in ((SandboxIds, IDS), (SandboxAttempts, ATTEMPTS))
        for name, steps in (EITHER | own).items()
    ],
)
def test_which_events_reach_the_agent(kind, steps):
    sandboxes = kind()
    for step in steps.split():
        event, number = step.lstrip("!").split(":")
        sandbox = number if kind is SandboxIds else int(number)
        if event == "run":
            sandboxes.run("uid", sandbox)
            continue
        passed = sandboxes.use("uid", sandbox, True) if event == "create" else getattr(sandboxes, event)("uid", sandbox)
        assert passed != step.startswith("!"), step


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "never stopped"])
@pytest.mark.parametrize(("kind", "sandbox"), [(SandboxIds, "id"), (SandboxAttempts, 0)])
def test_memory_is_flat_over_20000_pod_lives(kind, sandbox, stopped):
    sandboxes = kind()

    def blocks_after(lives):
        for number in lives:
            sandboxes.run(f"uid-{number}", sandbox)
            if stopped:
                sandboxes.stop(f"uid-{number}", sandbox)
        return sys.getallocatedblocks()

    halfway = blocks_after(range(10_000))
    assert blocks_after(range(10_000, 20_000)) - halfway < 1000
