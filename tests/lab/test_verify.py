"""`cachelet verify` with its real workers. Verdicts are tested on the real kernel, and the rest on the simulator."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import kernel
from tests.support.agent import Agent
from tests.support.waiting import wait_for, wait_until_equal

CACHELET = [sys.executable, "-m", "cachelet"]
SCRATCH = "cachelet.verify"
THROTTLE = Path("/sys/module/fake_rdt/parameters/throttle")


@pytest.fixture(autouse=True)
def _socket(monkeypatch, tmp_path):
    monkeypatch.setenv("CACHELET_SOCKET", str(tmp_path / "cachelet.sock"))


def cachelet(*words):
    return subprocess.run([*CACHELET, *words], capture_output=True, text=True)


def decided_report():
    """A busy host makes the emulated work so uneven that a short run rightly cannot tell."""
    for seconds in ("10", "40", "120"):
        done = cachelet("verify", "--force", "--seconds", seconds, "-o", "json")
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        if report["bandwidth"]["effective"] is not None:
            break
    assert (done.returncode, kernel.groups()) == (1, set())
    return report


@contextlib.contextmanager
def running():
    """Yields the command and its workers, once they are all in the scratch group."""
    with subprocess.Popen([*CACHELET, "verify", "--seconds=100"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "measuring" in process.stderr.readline()
            workers = psutil.Process(process.pid).children()
            wait_until_equal(lambda: kernel.tasks(SCRATCH), {worker.pid for worker in workers})
            yield process, workers
        finally:
            process.kill()


def have_ended(workers):
    def has_ended(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, workers))


@pytest.mark.vm("skx")
def test_no_limit_has_an_effect_on_the_emulated_machine(fresh_resctrl):
    report = decided_report()
    assert (report["bandwidth"]["effective"], report["cache"]["effective"]) == (False, False)
    assert [each["socket"] for each in report["capacity"]["sockets"]] == [0, 1]


@pytest.mark.vm("skx", kernel="7.2")
def test_counters_that_fall_while_the_work_does_not_are_no_effect(fresh_resctrl):
    THROTTLE.write_text("1")
    try:
        report = decided_report()
    finally:
        THROTTLE.write_text("0")
    counted = {point["limit"]: point["countedBytesPerSecond"] for point in report["bandwidth"]["curve"]}
    assert counted["10%"] < counted["none"] / 4
    assert (report["bandwidth"]["effective"], report["counters"]["agree"]) == (False, False)


@pytest.mark.isolated
@pytest.mark.usefixtures("simulated_skx")
class TestOnTheSimulator:
    def test_an_agent_counts_the_slot_and_ctrl_c_gives_it_back(self, tmp_path):
        with Agent(tmp_path, config="classes: {batch: {cache: 30%}}") as agent:
            wait_until_equal(kernel.groups, {"cachelet-class-batch"})
            with running() as (process, workers):
                wait_until_equal(lambda: agent.status()["slots"]["free"], 5)
                assert sorted(worker.cpu_affinity() for worker in workers) == [
                    [cpu] for cpu in psutil.Process().cpu_affinity()
                ]
                for command in ("verify", "cleanup"):
                    done = cachelet(command)
                    assert (done.returncode, "is running on this node" in done.stdout + done.stderr) == (1, True)
                assert kernel.tasks(SCRATCH)
                process.send_signal(signal.SIGINT)
                assert (process.wait(), have_ended(workers)) == (130, True)
            assert kernel.groups() == {"cachelet-class-batch"}
            wait_until_equal(lambda: agent.status()["slots"]["free"], 6)

    def test_no_worker_outlives_a_kill_and_cleanup_removes_the_group(self):
        with running() as (_, workers):
            pass
        wait_for("the workers to end", lambda: have_ended(workers))
        assert kernel.control_groups() == {SCRATCH}
        done = cachelet("cleanup", "--keep-network")
        assert (done.returncode, done.stdout, kernel.groups()) == (0, f"removed {SCRATCH}\n", set())

    def test_a_worker_that_dies_ends_the_run_with_the_cause(self):
        with running() as (process, workers):
            workers[-1].kill()
            assert "was killed by signal 9" in process.stderr.read()
            assert (process.wait(), have_ended(workers), kernel.groups()) == (1, True, set())

    def test_it_says_so_when_no_slot_is_free(self):
        for number in range(7):
            (kernel.RESCTRL / f"COS{number}").mkdir()
        done = cachelet("verify")
        assert (done.returncode, "no slot is free" in done.stderr, len(kernel.groups())) == (1, True, 7)

    def test_workloads_need_force_and_a_leftover_is_replaced(self, tmp_path):
        (tmp_path / "cgroup").mkdir()
        with Agent(tmp_path, "--cgroup-root", tmp_path / "cgroup"):
            for pod in ("shop/web", "kube-system/proxy"):
                assert cachelet("debug", "start", pod).returncode == 0
            refused = cachelet("verify")
            assert (refused.returncode, "runs workloads (shop/web)," in refused.stderr) == (1, True)
            (kernel.RESCTRL / SCRATCH).mkdir()
            forced = cachelet("verify", "--force", "--seconds=1")
            cachelet("debug", "stop", "--all")
        assert all(word in forced.stdout for word in ("█", "10%", "Bandwidth", "Cache", "Simulated")), forced
        assert kernel.control_groups() == set()
