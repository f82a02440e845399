"""The manual's walk-through, and `doctor` and `cleanup` with real components."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.needs import need
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

_READ_ONLY_COMMANDS = ("cat ", "ls ", "grep ", "cachelet status", "cachelet explain")
_VARYING = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT\S+")  # uids and times


def cachelet(*words):
    return subprocess.run([sys.executable, "-m", "cachelet", *map(str, words)], capture_output=True, text=True)


def findings(*options):
    found = json.loads(cachelet("doctor", *options, "-o", "json").stdout)["findings"]
    return {finding["check"]: finding for finding in reversed(found)}


def walk_through():
    """Returns each command, with the output that the manual shows for it."""
    section = (ROOT / "docs/cli.md").read_text(encoding="utf-8").split("\n## A walk-through\n")[1].split("\n## ")[0]
    session = "".join(re.findall(r"```console\n(.*?)```", section, re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)


@pytest.mark.isolated
def test_the_manuals_walk_through_goes_as_printed(tmp_path):
    need(Path("/dev/fuse").exists(), "needs FUSE")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "80"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    steps = walk_through()
    assert sum(command.startswith("cachelet ") for command, _ in steps) >= 6
    with subprocess.Popen(["bash"], cwd=tmp_path, env=environment, encoding="utf-8", bufsize=1, **pipes) as shell:

        def run(command):
            print(f'{command}\necho "ended with $?"', file=shell.stdin)
            lines = [shell.stdout.readline()]
            while lines[-1] and not lines[-1].startswith("ended with"):
                lines.append(shell.stdout.readline())
            return _VARYING.sub("*", "".join(lines))

        try:
            for command, shown in steps:
                expected = _VARYING.sub("*", shown) + "ended with 0\n"
                if command.startswith(_READ_ONLY_COMMANDS):  # A reader types slowly, so these get time to settle.
                    wait_until_equal(lambda command=command: run(command), expected, seconds=30)
                else:
                    assert run(command) == expected, command
        finally:
            run("kill $(jobs -p)")


@pytest.mark.isolated
def test_doctor_and_cleanup_on_a_node_with_containerd(containerd, simulated_skx, tmp_path):
    def qdiscs():
        return subprocess.run(["tc", "qdisc"], capture_output=True, text=True, check=True).stdout

    def kinds(text):
        return {line.split()[1] for line in text.splitlines()}

    asks = {"cachelet.io/cache": "25%", "cachelet.io/exclusive": "true"}
    limits = {"koordinator.sh/networkQOS": '{"ingressLimit": "20M"}'}
    (kernel.RESCTRL / "COS1").mkdir()
    kernel.write("COS1/schemata", "L3:0=700;1=700")
    groups, default = kernel.groups(), kernel.schemata(kernel.DEFAULT)
    with Agent(tmp_path, config="exclusive: {max: 50%}", nri_socket=NRI_SOCKET) as agent:
        socket, proxy = ("--socket", agent.socket), ("--proxy-dir", tmp_path)
        containerd.run_container(containerd.run_pod("db", asks | limits, host_network=False))
        wait_for("both limits", lambda: agent.status()["pods"].get("default/db", {}).get("network", {}).get("ingress"))
        assert re.search(r"default/db +Applied .* 20Mbit/s in\n", cachelet("status", *socket).stdout)
        assert re.search(r"Network +20Mbit/s in \(on veth", cachelet("explain", "db", *socket).stdout)

        found = findings(*socket)
        assert "connected to containerd" in found["nri"]["message"]
        levels = {
            check: found[check]["level"] for check in ("runtime-rdt", "cgroups", "pid-namespace", "foreign-groups")
        }
        assert levels == {"runtime-rdt": "ok", "cgroups": "ok", "pid-namespace": "warning", "foreign-groups": "warning"}

        assert f"is running on {agent.socket}" in cachelet("cleanup", *socket, *proxy).stderr
        assert f"pid {agent.process.pid}" in cachelet("cleanup", "--socket", tmp_path / "other", *proxy).stderr
        agent.stop()

    shaped = qdiscs()
    assert kinds(shaped) != {"noqueue"}
    assert "would remove the network limits on veth" in cachelet("cleanup", *socket, *proxy, "--dry-run").stdout
    assert (qdiscs(), kernel.schemata(kernel.DEFAULT)["L3"]) == (shaped, [0x7F8, 0x7F8])
    assert cachelet("cleanup", *socket, *proxy).returncode == 0
    assert (kernel.groups(), kernel.schemata(kernel.DEFAULT)) == (groups, default)
    assert kinds(qdiscs()) == {"noqueue"}


@pytest.mark.isolated
def test_doctor_notices_a_read_only_mount(simulated_skx, tmp_path):
    subprocess.run(["mount", "--bind", "-o", "ro", kernel.RESCTRL, tmp_path], check=True)
    try:
        assert "is mounted read-only" in findings("--resctrl-root", tmp_path)["permissions"]["message"]
    finally:
        subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.vm("skx-stock")
def test_doctor_finds_that_l3_allocation_is_off_on_the_real_kernel(fresh_resctrl, tmp_path):
    found = findings("--socket", tmp_path / "none", "--nri-socket", tmp_path / "none")
    assert "rdt=l3cat" in found["cpu-flags"]["remedy"]
    assert found["cpu-flags"]["level"] == "problem"
    assert [found[check]["level"] for check in ("resctrl", "permissions", "pid-namespace")] == ["ok"] * 3
