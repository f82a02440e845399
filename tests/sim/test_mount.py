"""The simulator through FUSE, by real system calls and with real processes."""

import errno
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from cachelet.resctrl.port import Change, Event
from cachelet.resctrl.real import RealResctrl
from hack.vm.recorder.puppets import Puppets
from tests.sim import recordings
from tests.sim.recordings import MOUNTS, Replayer, attempt, recorded
from tests.support.needs import need
from tests.support.waiting import wait_for

pytestmark = pytest.mark.isolated
SIM = ["-m", "cachelet", "sim"]


@pytest.fixture(autouse=True)
def _fuse():
    need(shutil.which("fusermount3"), "needs the package fuse3")
    need(os.access("/dev/fuse", os.R_OK | os.W_OK), "needs /dev/fuse, and permission to open it")


@contextmanager
def serving(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *arguments], **pipes, text=True, bufsize=1) as server:
        try:
            assert server.stdout.readline(), "it did not mount"
            yield server
        finally:
            server.terminate()


@pytest.fixture
def root(tmp_path):
    with serving(*SIM, "mount", "--profile", "skx", tmp_path / "resctrl"):
        yield tmp_path / "resctrl"


def send_command(server, command):
    print(command, file=server.stdin)
    assert server.stdout.readline() == "done\n"


class RealProcesses(Puppets):
    def __init__(self, fs, server):
        super().__init__()
        self.fs, self.server = fs, server

    def sleep(self, _, seconds):
        send_command(self.server, seconds)

    def hw(self, fault, value):
        os.setxattr(self.fs.root, f"user.{fault}", b"%d" % value)

    def membership(self, tid):
        """/proc does not describe the simulator, so this asks the `tasks` files."""

        def holds(group):
            return str(tid) in self.fs.read(f"{group}/tasks").split()

        for control in ["", *set(self.fs.folders("")) - {"info", "mon_data", "mon_groups"}]:
            if holds(control):
                monitors = self.fs.folders(f"{control}/mon_groups")
                return control, next((name for name in monitors if holds(f"{control}/mon_groups/{name}")), "")
        raise ProcessLookupError


def observable_rows(rows):
    """The rows of a case, less what docs/simulator.md lists as beyond a FUSE mount."""
    for row in rows:
        if row["op"] == "write" and row["data"] == "" and row["errno"]:
            row = row | {"errno": None}  # Linux answers an empty write itself
        if row["op"] == "thread" and row["path"] != "<p>":
            continue  # /proc does not name the thread that made a thread
        if "<t3>" in (row["path"] or ""):
            continue
        yield row
        if row["op"] == "exec" and row["path"] == "<t>":
            return  # nor the one that called exec


@pytest.fixture
def _on_the_first_cpu():
    cpus = os.sched_getaffinity(0)
    need(0 in cpus, "needs to run on CPU 0, as the recorder did")
    os.sched_setaffinity(0, {0})
    yield
    os.sched_setaffinity(0, cpus)


@pytest.mark.usefixtures("_on_the_first_cpu")
@pytest.mark.parametrize("mount", MOUNTS)
def test_the_recordings_replay(mount, tmp_path):
    fs = RealResctrl(tmp_path)

    def mode(path):
        return (tmp_path / path).stat().st_mode

    with serving("-m", "tests.sim.mount_server", mount, tmp_path) as server:
        assert recordings.snapshot(fs, mode) == recorded(mount, "snapshot.json")
        (tmp_path / "g/mon_groups/m").mkdir(parents=True)
        assert recordings.snapshot(fs, mode, "g") == recorded(mount, "snapshot-group.json")
        for rows in recordings.cases(mount).values():
            send_command(server, "fresh")
            with closing(RealProcesses(fs, server)) as processes:
                player = Replayer(fs, processes)
                for row in observable_rows(rows):
                    assert player.play(row) == row


def test_descriptors_behave_as_recorded(root):
    kernel = recorded("behaviour.json")["descriptors"]
    (root / "a").mkdir()
    with (root / "a/tasks").open("wb", 0) as tasks, (root / "a/schemata").open("rb", 0) as schemata:
        seen = {"two writes on one fd": [list(attempt(tasks.write, b"0\n")) for _ in range(2)]}
        (root / "a").rmdir()
        (root / "a").mkdir()
        seen["write after rmdir and mkdir"] = list(attempt(tasks.write, b"0\n"))
        seen["read after rmdir and mkdir"] = list(attempt(schemata.read, 99))
    seen["open a missing file with O_CREAT"] = list(attempt(open, root / "a/nope", "w"))
    seen["unlink"] = list(attempt(os.unlink, root / "a/tasks"))
    seen["shutil.rmtree"] = list(attempt(shutil.rmtree, root / "a"))
    seen["st_size of schemata"] = (root / "schemata").stat().st_size
    assert seen == {label: kernel[label] for label in seen}


def test_a_shell_meets_the_kernels_rules(root):
    script = """
        mkdir a; echo MB:0=51 >a/schemata; echo L3:1=f >>a/schemata; cat a/schemata
        echo L3:0=5 >a/schemata || cat info/last_cmd_status
        echo $$ >a/tasks; mkdir a/mon_groups/m; mv a/mon_groups/m mon_groups/n; ls mon_groups
        sleep 60 & grep -cx $! a/tasks; kill $!
    """
    output = subprocess.run(["bash", "-c", script], cwd=root, capture_output=True, text=True).stdout
    assert output == "    MB:0= 60;1=100\n    L3:0=7ff;1=00f\nThe mask 5 has non-consecutive 1-bits\nn\n1\n"


def test_inotify_and_flock_work(root):
    fs = RealResctrl(root)
    fs.mkdir("a")
    with closing(fs.watch()) as watch:
        watch.add("")
        watch.add("a")
        subprocess.run("echo MB:0=50 >a/schemata; mkdir b; rmdir a", shell=True, cwd=root, check=True)
        assert select.select([watch], [], [], 0)[0]
        changes = {Change(Event.WRITTEN, "a/schemata"), Change(Event.CREATED, "b"), Change(Event.REMOVED, "a")}
        assert set(watch.drain()) == changes
    with fs.lock():
        assert subprocess.run(["flock", "-n", root, "true"]).returncode == 1
    assert subprocess.run(["flock", "-n", root, "true"]).returncode == 0


def test_a_busy_process_moves_the_counters(root):
    (root / "a").mkdir()
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
        try:
            (root / "a/tasks").write_text(f"{busy.pid}\n")
            files = list(root.glob("a/mon_data/*/mbm_total_bytes"))
            wait_for("a gigabyte of traffic", lambda: sum(int(file.read_text()) for file in files) > 1e9)
        finally:
            busy.kill()


def test_an_unknown_fault_attribute_is_refused(root):
    assert attempt(os.setxattr, root, "user.ctr_flags", b"9")[1] == "EINVAL"
    assert attempt(os.setxattr, root, "user.profile", b"1")[1] == errno.errorcode[errno.EOPNOTSUPP]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unmounts_even_with_a_file_open(number, tmp_path):
    with serving(*SIM, "mount", "--profile", "spr", "--options", "cdp,cdpl2", tmp_path) as server:
        held = os.open(tmp_path / "info/L2CODE/cbm_mask", os.O_RDONLY)
        server.send_signal(number)
        assert server.wait() == 0
        attempt(os.close, held)
    assert os.listdir(tmp_path) == []


def test_a_mount_that_was_killed_is_named_with_its_remedy(tmp_path):
    command = [*SIM, "mount", "--profile", "skx", tmp_path]
    with serving(*command) as server:
        server.kill()
    again = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    subprocess.run(["fusermount3", "-u", tmp_path], check=True)
    assert again.returncode == 2
    assert "fusermount3 -u" in again.stderr
