"""The main job, which is checked on each kernel and runtime: a pod is confined before its first command runs."""

from tests.lab.placement import group_of, koordinator, monitor
from tests.support import kernel
from tests.support.waiting import wait_for, wait_until_equal

# The shell opens the file itself, before it starts any other program.
SAY_WHERE = ("sh", "-c", '{ read a; read b; } </proc/self/cpu_resctrl_groups; echo "$a $b"; exec sleep 3600')


def first_words(containerd, status, pod, name):
    """Where a new container says that it began.

    A hook that is out of time lets the container go, by design, and a busy emulator can cause that. Only such a
    start is tried again.
    """
    for attempt in range(5):
        missed = status()["counters"]["missedDeadlines"]
        container = containerd.run_container(pod, SAY_WHERE, f"{name}-{attempt}")
        if status()["counters"]["missedDeadlines"] == missed:
            break
    return kernel.parse_membership(wait_for("the container's first line", lambda: containerd.output(container))[0])


def assert_confined_for_life(containerd, status, expected, handler=""):
    """`expected` is what 0-30% of the cache and 30% of the bandwidth come to. `status` asks the agent for that."""
    default = kernel.schemata(kernel.DEFAULT)

    pod = containerd.run_pod("web", koordinator((0, 30), 30), handler=handler)
    for name in ("init", "main"):
        group, monitoring = first_words(containerd, status, pod, name)
        assert monitoring == monitor(pod)
        assert group.startswith("cachelet-")
        assert kernel.schemata(group) == expected
    assert group_of(pod) == group
    assert kernel.schemata(kernel.DEFAULT) == default

    containerd.stop_pod(pod)
    wait_until_equal(kernel.groups, set())
