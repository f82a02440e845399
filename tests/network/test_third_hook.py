"""The example of docs/hooks.md, beside the two built-in hooks."""

import re
from dataclasses import replace

from cachelet.control.cgroups import Cgroups
from cachelet.pod import Pod, Source
from tests.support.hooks import RunningHooks
from tests.support.paths import ROOT
from tests.support.waiting import wait_until_equal


def test_the_documented_hook_applies_repairs_follows_edits_and_rejects(tmp_path):
    example = {}
    exec(re.search("```python\n(.*?)```", (ROOT / "docs/hooks.md").read_text(), re.DOTALL)[1], example)
    idle = tmp_path / "kubepods/podweb/cpu.idle"
    hook = example["IdleHook"](Cgroups(tmp_path))

    def annotate(value):
        pod = Pod("web", "default", "web", cgroup_parent="/kubepods/podweb")
        agent.dispatcher.pod_running(Source.NRI, replace(pod, annotations={"example.com/idle": value}))

    def state_and_grant():
        status = agent.status.pod("web")
        return status and (status.state, status.granted)

    with RunningHooks(tmp_path, [hook], sweep_interval=0.05) as agent:
        annotate("true")
        wait_until_equal(state_and_grant, ("Applied", "idle=1"))
        idle.write_text("0")
        wait_until_equal(idle.read_text, "1")
        annotate("false")
        wait_until_equal(idle.read_text, "0")
        annotate("maybe")
        wait_until_equal(state_and_grant, ("Rejected", ""))
        assert (hook.describe(), hook.describe_pod("web"), hook.objection("web")) == ({}, {}, None)
        agent.dispatcher.pod_stopped(Source.NRI, "web")
        wait_until_equal(lambda: hook.report("web"), None)
