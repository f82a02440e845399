"""The agent beside exclusive and pseudo-locked groups of the real kernel, with Debian's pqos as the other tool."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cachelet.resctrl.real import RealResctrl
from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.threads import FakeThreads
from cachelet.tools.lock import resctrl_lock
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.needs import need
from tests.support.other_tool import lock_ways, take_ways
from tests.support.waiting import wait_until_equal

pytestmark = [pytest.mark.vm("bdx"), pytest.mark.usefixtures("fresh_resctrl")]


def masks_of(pod):
    ((group, _),) = kernel.memberships(pod.cgroup_parent)
    return kernel.schemata(group)["L3"]


def test_pods_avoid_the_ways_that_pqos_set_aside_until_its_group_goes(tmp_path):
    need(shutil.which("pqos"), "pqos, from the package intel-cmt-cat")
    Path("/run/lock").mkdir(exist_ok=True)
    subprocess.run(["pqos", "-I", "-e", "llc:0=0x7f8;llc:1=0x7"], check=True)
    # pqos makes a group for every CLOSID, and has no option for the mode.
    for group in kernel.control_groups() - {"COS1"}:
        (kernel.RESCTRL / group).rmdir()
    kernel.write("COS1/mode", "exclusive")
    with (
        Agent(tmp_path, config="exclusive: {max: 2ways}") as agent,
        agent.client() as proxy,
        CgroupPod("web", {"cachelet.io/cache": "25%"}) as web,
        CgroupPod("job", {"cachelet.io/bandwidth": "30%"}) as job,
        CgroupPod("db", {"cachelet.io/cache": "2ways", "cachelet.io/exclusive": "true"}) as db,
    ):
        web.start(proxy)
        job.start(proxy)
        wait_until_equal(lambda: [masks_of(web), masks_of(job)], [[0x38] * 2, [0x7F8] * 2])
        db.start(proxy)
        wait_until_equal(lambda: [masks_of(db), masks_of(web)], [[0x18] * 2, [0xE0] * 2])
        assert {pod["state"] for pod in agent.status()["pods"].values()} == {"Applied"}
        (kernel.RESCTRL / "COS1").rmdir()
        wait_until_equal(lambda: [masks_of(db), masks_of(web)], [[0x3] * 2, [0x1C] * 2])
        db.stop(proxy)
        wait_until_equal(lambda: [kernel.schemata(kernel.DEFAULT)["L3"], masks_of(job)], [[0x7F8] * 2] * 2)
        assert agent.status()["counters"]["errors"] == 0


def test_a_region_is_locked_under_a_running_agent(tmp_path):
    fs = RealResctrl(kernel.RESCTRL)
    with (
        Agent(tmp_path) as agent,
        agent.client() as proxy,
        CgroupPod("web", {"cachelet.io/cache": "25%"}) as web,
    ):
        web.start(proxy)
        with resctrl_lock(fs, 30):
            lock_ways(fs, domain=1, mask=0x1)
            fs.mkdir("next")
            fs.write("next/mode", "pseudo-locksetup\n")
        wait_until_equal(lambda: masks_of(web), [0x7, 0xE])
        wait_until_equal(lambda: agent.status()["slots"], {"total": 7, "used": 1, "foreign": 1, "free": 5})
        command = [sys.executable, "-m", "cachelet", "doctor", "--socket", agent.socket, "-o", "json"]
        report = json.dumps(json.loads(subprocess.run(command, capture_output=True, text=True).stdout))
        assert "the group locked is pseudo-locked, and holds L3" in report
        assert agent.status()["counters"]["errors"] == 0
        assert "Traceback" not in agent.log.read_text()


def test_a_captured_node_answers_as_the_kernel_does():
    real = RealResctrl(kernel.RESCTRL)
    take_ways(real, L3=0x180)
    lock_ways(real, domain=1, mask=0x1)
    real.mkdir("next")
    real.write("next/mode", "pseudo-locksetup\n")
    simulated = SimulatedResctrl(capture(real, "node")[0], threads=FakeThreads())
    operations = [
        *(("read", f"{name}/{file}") for name in ("rt", "locked", "next") for file in ("mode", "schemata")),
        *(("read", path) for path in ("schemata", "locked/tasks", "next/tasks", "info/L3/bit_usage")),
        *(("write", "schemata", f"L3:1={mask}\n") for mask in ("7f", "fe", "3e")),
        *(("write", "next/schemata", f"{line}\n") for line in ("MB:0=50", "L3:0=3", "L3:0=80", "L3:1=40")),
        ("write", "locked/schemata", "L3:1=2\n"),
        *(("write", "locked/mode", f"{mode}\n") for mode in ("shareable", "pseudo-locked")),
        ("write", "next/mode", "shareable\n"),
        *(("mkdir", f"g{number}") for number in range(6)),
        ("read", "g0/schemata"),
    ]

    def answer(fs, verb, *arguments):
        try:
            return getattr(fs, verb)(*arguments)
        except OSError as error:
            return error.errno, fs.read("info/last_cmd_status") if verb == "write" else ""

    assert {each: answer(simulated, *each) for each in operations} == {each: answer(real, *each) for each in operations}
