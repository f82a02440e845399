"""The same random operations go to the simulator and to the real kernel. CACHELET_SEED picks other ones."""

import json
import os
import subprocess
import sys
from itertools import islice

import pytest

from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.linux import on_kernel
from cachelet.sim.machine import Linux
from cachelet.sim.profiles import builtin_profiles, load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim.random_operations import Operations
from tests.sim.recordings import MOUNTS, Clock, FakeProcesses, Replayer, profile_and_options
from tests.support.needs import need
from tests.support.paths import ROOT
from tests.support.places import KERNELS, Vm
from tests.support.soak import scaled

SEED = os.environ.get("CACHELET_SEED", "0")
RUNS, LENGTH = 12, 400  # on each profile; every run starts on a fresh mount
RECORDED = [name for name, profile in builtin_profiles().items() if profile.recorded]
# Each is a boot, so outside `make soak` another kernel gets only the machines on which it differs.
MACHINES = scaled(
    [*((name, "") for name in RECORDED), ("skx", "6.1"), ("skx", "7.2"), ("amd", "7.2")],
    [(name, kernel) for kernel in KERNELS for name in RECORDED],
)


def simulate(profile, kernel, options, name):
    """The rows of one run."""
    clock = Clock()
    machine = on_kernel(load_profile(profile), Linux(kernel)) if kernel else load_profile(profile)
    sim = SimulatedResctrl(machine, options, threads=FakeThreads(), clock=clock)
    player = Replayer(sim, FakeProcesses(sim, clock))
    operations = islice(Operations(sim, name), LENGTH)
    return [player.play({"case": name, "op": op, "path": path, "data": data}) for op, path, data in operations]


def comparable(row):
    """The kernel lists the threads of a process together; their order is not promised."""
    if row["op"] == "read" and row["path"].endswith("tasks") and row["result"]:
        return row | {"result": sorted(row["result"].split())}
    return row


@pytest.mark.lab
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("profile", "kernel"), MACHINES, ids=["-linux".join(filter(None, each)) for each in MACHINES])
def test_the_simulator_and_the_kernel_agree(profile, kernel, tmp_path):
    lacking = Vm(profile, "", kernel).missing_requirement()
    need(not lacking, lacking)
    mounts = [options for name, options in map(profile_and_options, MOUNTS) if name == profile]
    runs, simulated = [], []
    for index in range(RUNS):
        options = mounts[index % len(mounts)]
        name = f"{profile}:{','.join(options)} seed {SEED} run {index}"
        simulated += (rows := simulate(profile, kernel, options, name))
        runs.append({"name": name, "options": options, "operations": [[r["op"], r["path"], r["data"]] for r in rows]})
    (tmp_path / "operations.json").write_text(json.dumps(runs))

    command = [ROOT / "hack/vm/run", f"{profile}:nomount", "--", sys.executable, "-m", "tests.lab.differential_guest"]
    settings = {"RESCTRL_VM_OUT": str(tmp_path), "RESCTRL_VM_TIMEOUT": "540", "RESCTRL_VM_KERNEL": kernel}
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)

    real = [json.loads(line) for line in (tmp_path / "transcript.jsonl").read_text().splitlines()]
    for index, (ours, theirs) in enumerate(zip(simulated, real, strict=True)):
        assert comparable(ours) == comparable(theirs), f"line {index + 1} of {tmp_path}/transcript.jsonl: {theirs}"
    assert {None, "EINVAL", "ENOENT", "EPERM", "EEXIST", "ESRCH"} <= {row["errno"] for row in real}
