"""The example of docs/hooks.md, beside the two real hooks."""

import re
from dataclasses import replace

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod, Source
from cachelet.policy.config import Config
from cachelet.sim.spec import simulate
from tests.support.paths import ROOT
from tests.support.waiting import wait_until_equal


def test_the_documented_hook_applies_repairs_follows_edits_and_rejects(tmp_path):
    example = {}
    exec(re.search("```python\n(.*?)```", (ROOT / "docs/hooks.md").read_text(), re.DOTALL)[1], example)
    (idle := tmp_path / "kubepods/podweb/cpu.idle").parent.mkdir(parents=True)
    cgroups = Cgroups(tmp_path)
    hook = example["IdleHook"](cgroups)
    hooks = [ResctrlHook(simulate("skx"), cgroups, DefaultGroupBackup(None)), NetworkHook(cgroups), hook]
    dispatcher = Dispatcher(hooks, Config(), sweep_interval=0.05)

    def annotate(value):
        pod = Pod("web", "default", "web", cgroup_parent="/kubepods/podweb")
        dispatcher.pod_running(Source.NRI, replace(pod, annotations={"example.com/idle": value}))

    def verdict():
        report = dispatcher.report("web")
        return report and (report.outcome.state, report.granted)

    dispatcher.start()
    try:
        annotate("true")
        wait_until_equal(verdict, ("Applied", "idle=1"))
        idle.write_text("0")
        wait_until_equal(idle.read_text, "1")
        annotate("false")
        wait_until_equal(idle.read_text, "0")
        annotate("maybe")
        wait_until_equal(verdict, ("Rejected", ""))
        assert (hook.describe(), hook.describe_pod("web"), hook.objection("web")) == ({}, {}, None)
        dispatcher.pod_stopped(Source.NRI, "web")
        wait_until_equal(lambda: hook.report("web"), None)
    finally:
        dispatcher.stop()
