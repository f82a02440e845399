import json
import re
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from cachelet.cli.sim import app
from cachelet.errors import InputError, OperationError
from cachelet.resctrl.hardware import discover
from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.linux import on_kernel
from cachelet.sim.machine import Linux
from cachelet.sim.profile_file import parse_profile, render_profile
from cachelet.sim.profiles import builtin_profiles, load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim.recordings import MOUNTS, recorded, snapshot

SKX = render_profile(load_profile("skx"))


def simulate(profile):
    return SimulatedResctrl(profile, threads=FakeThreads())


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def copy_tree(mount, folder, without=()):
    for path, entry in recorded(mount, "snapshot.json").items():
        if set(path.split("/")) & set(without):
            continue
        if entry["content"] is None:
            (folder / path).mkdir(exist_ok=True)
        else:
            (folder / path).write_text(entry["content"])
    return folder


@pytest.mark.parametrize("profile", builtin_profiles().values(), ids=builtin_profiles())
def test_a_profile_survives_its_file_and_a_capture(profile):
    assert parse_profile(render_profile(profile), "") == profile
    sim = simulate(profile)
    twin = simulate(parse_profile(render_profile(capture(sim, "twin")[0]), ""))
    assert (discover(twin), twin.topology()) == (discover(sim), sim.topology())
    assert snapshot(twin, twin.mode).keys() == snapshot(sim, sim.mode).keys()


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_captured_tree_is_simulated_file_for_file(mount, tmp_path):
    result = run("capture", "--resctrl-root", copy_tree(mount, tmp_path / "."), tmp_path / "node.yaml")
    assert result.stderr == ""
    sim = simulate(load_profile(str(tmp_path / "node.yaml")))
    assert snapshot(sim, sim.mode) == recorded(mount, "snapshot.json")


@pytest.mark.parametrize("kernel", Linux)
@pytest.mark.parametrize("name", ["skx", "amd"])
def test_capture_keeps_the_kernel(name, kernel):
    sim = simulate(on_kernel(load_profile(name), kernel))
    twin = simulate(parse_profile(render_profile(capture(sim, "", ["cdp_l3"])[0]), ""))
    assert (twin.profile.kernel, twin.profile.rename) == (kernel, kernel != "6.1")
    assert snapshot(twin, twin.mode) == snapshot(sim, sim.mode)


@pytest.mark.parametrize(
    ("release", "value"),
    [("5.10.230", "4"), ("6.1.114", "4"), ("6.8.0-31-generic", "4"), ("6.1.115", "4294967295"), ("7.2", "4294967295")],
)
def test_capture_keeps_the_rounding_of_an_older_kernel(release, value):
    twin = simulate(capture(SimulatedResctrl(load_profile("skx"), ["mba_MBps"]), "", (), release)[0])
    twin.write("schemata", "MB:0=4294967295\n")
    assert re.search(r"MB:0= *(\d+)", twin.read("schemata"))[1] == value


def test_capture_keeps_the_width_of_an_mpam_bandwidth():
    mpam = load_profile("mpam")
    coarse = replace(mpam, mb=replace(mpam.mb, minimum=6, step=7, fraction_bits=4))
    assert parse_profile(render_profile(capture(simulate(coarse), "")[0]), "").mb == coarse.mb


def test_capture_says_what_it_guessed_of_a_partial_tree(tmp_path):
    copy_tree("skx/default", tmp_path, without=["size", "mon_data", "cpus_list", "tasks", "min_bandwidth"])
    result = run("capture", "--resctrl-root", tmp_path)
    profile = parse_profile(result.stdout, "")
    assert (profile.l3.ways, profile.mb.minimum, profile.monitoring.domains) == (11, 10, (0, 1))
    for word in "size", "mon_data", "cpus_list", "min_bandwidth":
        assert word in result.stderr


def test_capture_sees_past_a_lowered_default_group():
    sim = simulate(load_profile("amd-abmc"))
    sim.mkdir("a")
    sim.write("schemata", "MB:0=8;1=8;2=8;3=8\nL3:0=3\n")
    profile, _ = capture(sim, "")
    assert (profile.mb.maximum, profile.l3.ways, profile.l3.size_bytes) == (4096, 16, 16 << 20)


def test_capture_keeps_domains_of_different_sizes():
    amd = load_profile("amd")
    stacked = replace(amd, l3=replace(amd.l3, other_sizes=((1, 96 << 20),)))
    assert parse_profile(render_profile(capture(simulate(stacked), "")[0]), "").l3 == stacked.l3


def test_capture_of_a_folder_without_resctrl_says_so(tmp_path):
    with pytest.raises(InputError, match="not mounted there"):
        run("capture", "--resctrl-root", tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SKX, "", "not a profile"),
        (SKX, "[1, 2]", "not a profile"),
        ("HardwareProfile", "AgentConfig", "kind: 'AgentConfig' is unknown"),
        ("v1alpha1", "v2", "apiVersion: 'cachelet.io/v2' is unknown"),
        ("ways: 11", "wayz: 11", "l3.wayz: unknown key; did you mean 'ways'?"),
        ("  ways: 11\n", "", "l3.ways: this key is required"),
        ("ways: 11", "ways: 0", "l3.ways: expected a number from 1 to 64"),
        ("ways: 11", "ways: many", "l3.ways: expected a whole number"),
        ("'0x600'", "600", "l3.shareableBits: expected a hex mask that starts with 0x"),
        ("'0x600'", "0xfff", "l3.shareableBits: expected a mask within 0x7ff"),
        ("[0, 1]", "[0, 0]", "l3.domains: domain 0 is given twice"),
        ("[0, 1]", "[]", "l3.domains: expected 1 to 1024 domain ids"),
        ("1: 2-3", "1: 1-3", "l3.cpus.1: CPU 1 is in another domain too"),
        ("1: 2-3", "1: 3-2", "l3.cpus.1: expected a list of CPUs"),
        ("1: 2-3", "1: 2-9999999", "l3.cpus.1: expected a list of CPUs"),
        ("1: 2-3", "1: 2-4", "l3.cpus: there is no CPU 4 on a machine with `cpus: 4`"),
        ("1: 2-3", "5: 2-3", "l3.cpus: give the CPUs of each id in `domains` once"),
        ("minimum: 10", "minimum: 200", "mb.minimum: 200 is above the maximum"),
        ("cpus: 4", "options: [cdpl2]", "options: cdpl2 needs `cdp: true` under l2"),
        ("cpus: 4", "otherLines: [{domains: [0], closids: 4}]", "otherLines[0].name: MB is taken"),
        ("llc_occupancy", "../x", "monitoring.features[0]: '../x' is not a name"),
    ],
)
def test_a_bad_file_is_named_with_its_key(old, new, message, tmp_path):
    file = tmp_path / "node.yaml"
    file.write_text(SKX.replace(old, new, 1))
    with pytest.raises(InputError, match=re.escape(f"{file}: {message}")):
        load_profile(str(file))


@pytest.mark.parametrize(("name", "message"), [("skx_stok", "did you mean 'skx-stock'"), ("no/node.yaml", "No such")])
def test_an_unknown_profile_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_profile(name)


def test_profiles_are_listed_with_their_origin():
    assert re.search(r"^mpam +modelled +28 +31 ", run("profiles").stdout, re.MULTILINE)
    listed = json.loads(run("profiles", "-o", "json").stdout)["profiles"]
    assert [parse_profile(json.dumps(entry), "") for entry in listed] == list(builtin_profiles().values())
    assert run("profiles", "skx", "-o", "yaml").stdout == SKX


def test_mount_names_the_options_that_a_machine_takes(tmp_path):
    with pytest.raises(InputError, match="amd cannot be mounted with 'mba_MBps'; it takes cdp, debug"):
        run("mount", "--profile", "amd", "--options", "mba_MBps", tmp_path)


def test_mount_does_not_hide_files(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(InputError, match="not empty"):
        run("mount", "--profile", "skx", tmp_path)


def test_mount_without_libfuse_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "mfusepy", raising=False)
    monkeypatch.setenv("FUSE_LIBRARY_PATH", str(tmp_path / "libfuse3.so"))
    with pytest.raises(OperationError, match="apt-get install fuse3"):
        run("mount", "--profile", "skx", tmp_path)
