"""`cachelet doctor`, on hosts made of files."""

import shutil
import socket

import pytest

from cachelet.resctrl.tree import path_of
from cachelet.sim.spec import simulate
from cachelet.tools.debug.pods import PodSpec

SKYLAKE = "processor\t: 0\nflags\t\t: fpu cat_l3 mba cqm_occup_llc cqm_mbm_total\n"
CONTAINERD = "etc/containerd/config.toml"
RDT = '[plugins."io.containerd.service.v1.tasks-service"]\nrdt_config_file = "{}"\n'
IGNORE_RDT = '[plugins."{}".containerd]\nignore_rdt_not_enabled_errors = {}\n'
NRI_OFF = '[plugins."io.containerd.nri.v1.nri"]\ndisable = true\n'


def copy(kernel, folder, to):
    (to / folder).mkdir(parents=True, exist_ok=True)
    for name in kernel.listdir(folder):
        if name in kernel.folders(folder):
            copy(kernel, path_of(folder, file=name), to)
        else:
            (to / folder / name).write_text(kernel.read(path_of(folder, file=name)))


@pytest.fixture
def doctor(cachelet, tmp_path, monkeypatch):
    """Runs `doctor` on a healthy Skylake with the given changes, and returns the findings by check."""
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "host/sys/fs/resctrl"

    def run(files=(), profile="skx", groups=(), nri=True, options=(), schemata=""):
        shutil.rmtree("host", ignore_errors=True)
        for name, text in {"proc/cpuinfo": SKYLAKE, CONTAINERD: RDT.format(""), **dict(files)}.items():
            (tmp_path / "host" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "host" / name).write_text(text)
        if profile:
            copy(simulate(profile), "info", root)
            (root / "schemata").write_text(schemata or simulate(profile).read("schemata"))
        for group in groups:
            (root / group).mkdir()
        if nri:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind("host/nri.sock")
        places = "--host-root", "host", "--resctrl-root", root, "--nri-socket", "host/nri.sock", "--cgroup-root", "host"
        result = cachelet("doctor", *places, *options, "-o", "json")
        findings = result.json["findings"]
        assert result.code == any(finding["level"] == "problem" for finding in findings)
        assert all(finding["remedy"] for finding in findings if finding["level"] in ("warning", "problem"))
        return {finding["check"]: " ".join(finding.values()) for finding in findings}

    return run


def test_an_older_kernel_and_its_rounding_are_named(doctor):
    old = doctor({"proc/sys/kernel/osrelease": "6.1.90\n"}, "skx:mba_MBps")
    assert "rename" in old["kernel"]
    assert "multiple of 10 MiB/s" in old["rounding"]
    assert not {"kernel", "rounding"} & doctor({"proc/sys/kernel/osrelease": "6.12.9\n"}, "skx:mba_MBps").keys()


def test_a_host_that_an_overflow_has_throttled_is_a_problem(doctor):
    finding = doctor(profile="skx:mba_MBps", schemata="MB:0=4;1=4294967295\nL3:0=7ff;1=7ff\n")["rounding"]
    assert finding.startswith("rounding problem the group / has 4 MiB/s")
    assert "write 4294967290" in finding


def test_renamed_lines_are_named_with_their_mount_options(doctor, cachelet):
    assert "warning mount options have renamed the lines MBMAX" in doctor(schemata="L3:0=7ff\nMBMAX:0=100\n")["kernel"]
    messages = [doctor(schemata="L3PBM:0=7ff;1=7ff\nMBMAX:0=100;1=100\nMBMIN:0=0;1=0\n")["resctrl"]]
    for command in ["plan"], ["sim", "capture"]:
        messages.append(cachelet(*command, "--resctrl-root", "host/sys/fs/resctrl").error_line())
    for message in messages:
        assert "L3PBM, MBMAX" in message
        assert "caPbm and mbMax" in message
        assert "--resctrl-root" not in message


def test_a_healthy_node_has_no_problem(doctor):
    findings = doctor()
    for check in ("resctrl", "cpu-flags", "permissions", "foreign-groups", "nri", "runtime-rdt", "koordlet"):
        assert findings[check].startswith(f"{check} ok ")
    assert "daemon warning cannot reach the agent" in findings["daemon"]


@pytest.mark.parametrize(
    ("host", "check_and_level", "words"),
    [
        ({"profile": "skx-stock"}, "cpu-flags problem", "Add rdt=l3cat"),
        ({"profile": "skx-stock", "files": {"proc/cmdline": "ro rdt=mba,!l3cat"}}, "cpu-flags problem", "Take !l3cat"),
        ({"profile": "skx-stock", "files": {"proc/cpuinfo": ""}}, "cpu-flags warning", "boot with rdt=l3cat"),
        ({"profile": "hsw"}, "cpu-flags warning", "but the mount does not"),
        ({"profile": None}, "resctrl problem", "CONFIG_X86_CPU_RESCTRL"),
        ({"profile": None, "files": {"proc/filesystems": "nodev\tresctrl\n"}}, "resctrl problem", "`cachelet mount`"),
        ({"profile": None, "files": {"proc/mounts": "resctrl /mnt/r resctrl rw"}}, "resctrl problem", "at /mnt/r"),
        ({"profile": None, "files": {"proc/cpuinfo": "flags : hypervisor"}}, "resctrl problem", "virtual machine"),
        ({"nri": False}, "nri problem", "disable = false"),
        ({"files": {CONTAINERD: NRI_OFF}}, "nri problem", "config.toml turns NRI off"),
        ({"files": {"etc/crio/crio.conf.d/9": "[crio.nri]\nenable_nri = false"}}, "nri problem", "enable_nri = true"),
        ({"nri": False, "files": {"etc/runtime/hookserver.d/cachelet.json": "{}"}}, "nri skipped", "runtime proxy"),
        ({"files": {CONTAINERD: RDT.format("/r.yaml")}}, "runtime-rdt problem", "import goresctrl /r.yaml"),
        ({"files": {CONTAINERD: '# rdt_config_file = "/r.yaml"'}}, "runtime-rdt ok", "no RDT config"),
        (
            {"files": {CONTAINERD: 'imports = ["d/*", "config.toml"]', "etc/containerd/d/x": RDT.format("/r")}},
            "runtime-rdt problem",
            "/etc/containerd/d/x sets",
        ),
        (
            {"files": {"proc/7/cmdline": "/bin/containerd\0--config=/c\0", "c": RDT.format("/r")}},
            "runtime-rdt problem",
            "/c sets",
        ),
        (
            {"files": {"proc/7/cmdline": "crio\0", "etc/crio/crio.conf": '[crio.runtime]\nrdt_config_file = "/r"'}},
            "runtime-rdt problem",
            "CRI-O deletes",
        ),
        ({"files": {CONTAINERD: "[oops"}}, "runtime-rdt skipped", "cannot read /etc/containerd/config.toml"),
        ({"groups": ["COS1", "cachelet-shared-1"]}, "foreign-groups warning", "1 of 7 slots: COS1"),
        ({"groups": [f"COS{n}" for n in range(1, 8)]}, "foreign-groups problem", "7 of 7 slots"),
        ({"groups": ["BE"], "files": {"proc/9/cmdline": "/koordlet\0"}}, "koordlet problem", "import koordinator"),
        ({"files": {"proc/9/cmdline": "/koordlet\0"}}, "koordlet warning", "no groups now"),
        ({"groups": ["koordlet-1234"]}, "koordlet warning", "koordlet-1234"),
        (
            {"files": {f"etc/runtime/hookserver.d/{name}.json": "{}" for name in ("cachelet", "koordlet")}},
            "koordlet problem",
            "only one of us",
        ),
    ],
)
def test_each_problem_is_named_with_its_remedy(doctor, host, check_and_level, words):
    finding = doctor(**host)[check_and_level.split()[0]]
    assert finding.startswith(check_and_level)
    assert words in finding


def test_a_config_is_checked_against_the_hardware(doctor, tmp_path):
    (tmp_path / "config.yaml").write_text("classes: {small: {l2: 50%}}")
    assert "warning classes.small.l2: this node has no L2" in doctor(options=("--config", "config.yaml"))["config"]


def test_a_running_daemon_is_asked_for_its_degraded_and_rejected_pods(doctor, daemon):
    daemon.runtime.start(PodSpec("shop/web", {"cachelet.io/class": "none"}))
    assert "1 UnknownClass Start with `cachelet explain shop/web`" in doctor()["pods"]


@pytest.mark.parametrize(
    ("files", "level", "words"),
    [
        ({}, "problem", '[plugins."io.containerd.grpc.v1.cri".containerd]'),
        ({CONTAINERD: "version = 3"}, "problem", '[plugins."io.containerd.cri.v1.runtime".containerd]'),
        ({CONTAINERD: IGNORE_RDT.format("io.containerd.grpc.v1.cri", "true")}, "ok", "starts pods"),
        ({CONTAINERD: IGNORE_RDT.format("io.containerd.cri.v1.runtime", "true")}, "ok", "starts pods"),
        ({CONTAINERD: IGNORE_RDT.format("io.containerd.cri.v1.runtime", "false")}, "problem", "refuses pods"),
        ({CONTAINERD: "ignore_rdt_not_enabled_errors = true"}, "problem", "refuses pods"),
        ({CONTAINERD: "[oops"}, "skipped", "cannot read"),
        ({"proc/7/cmdline": "crio\0"}, "problem", "cachelet.io/class.NAME"),
    ],
)
def test_a_runtime_that_would_refuse_goresctrls_annotations(doctor, tmp_path, files, level, words):
    assert "runtime-goresctrl" not in doctor(files)
    (tmp_path / "config.yaml").write_text("goresctrlAnnotations: true")
    finding = doctor(files, options=("--config", "config.yaml"))["runtime-goresctrl"]
    assert finding.startswith(f"runtime-goresctrl {level}")
    assert words in finding


@pytest.mark.parametrize("daemon", [("skx", "goresctrlAnnotations: true")], indirect=True)
def test_a_running_daemons_config_turns_that_check_on(doctor, daemon):
    assert "refuses pods" in doctor()["runtime-goresctrl"]
