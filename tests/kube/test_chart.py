"""deploy/, as far as it can be judged without a cluster."""

import subprocess
import tomllib

import pytest
import typer
import yaml

from cachelet.cli.main import app
from cachelet.policy.config import parse_text
from tests.support.helm import CHART, HelmError, helm, need_helm, render
from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"
CONFIG = "classes:\n  zinc: {cache: 0x3c}  # {{ not a template }}\n  batch: {cache: 0-30%}\n"


def daemonset(*settings):
    return render(*(f"--set={each}" for each in settings))["DaemonSet", "cachelet"]["spec"]


def test_the_chart_passes_lint():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_the_plain_manifests_are_the_charts():
    need_helm()
    done = subprocess.run([ROOT / "hack/render-manifests", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_kustomize_installs_every_crd():
    listed = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]
    assert {DEPLOY / path for path in listed if path.startswith("crds/")} == set(DEPLOY.glob("crds/*"))


def test_the_chart_has_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize("cleanup", ["cleanup=false", "cleanup=true"])
def test_only_entering_pods_networks_takes_sys_admin(cleanup):
    def capabilities(*settings):
        pod = daemonset(cleanup, *settings)["template"]["spec"]
        (container,) = [each for each in pod["initContainers"] + pod["containers"] if "args" in each]
        return container["securityContext"]["capabilities"]["add"]

    assert "SYS_ADMIN" not in capabilities()
    assert capabilities("enterPodNetworks=true") == [*capabilities(), "SYS_ADMIN"]


def test_a_roll_out_never_has_two_agents_on_a_node_and_none_waits_for_itself():
    spec = daemonset()
    assert spec["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0
    assert spec["template"]["metadata"]["labels"]["runtimeproxy.koordinator.sh/skip-hookserver"] == "true"


@pytest.mark.parametrize("settings", [(), ("cleanup=true",)])
def test_the_commands_exist_and_their_volumes_too(settings):
    pod = daemonset("proxyFolder=/etc/hooks", "netnsFolder=", *settings)["template"]["spec"]
    (container,) = [each for each in pod["initContainers"] + pod["containers"] if "args" in each]
    name, *arguments = container["args"]
    typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert {mount["name"] for mount in container["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}


@pytest.mark.parametrize("saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_the_config_reaches_the_agent_as_it_was_written(saved, tmp_path):
    (file := tmp_path / "config.yaml").write_bytes(saved.encode())
    text = render(f"--set-file=config={file}")["ConfigMap", "cachelet"]["data"]["config.yaml"]
    assert (text, list(parse_text(text).classes)) == (saved, ["zinc", "batch"])


def test_a_config_that_a_configmap_would_garble_is_refused(tmp_path):
    (file := tmp_path / "config.yaml").write_text(CONFIG, "utf-16")
    with pytest.raises(HelmError, match="save the file as UTF-8"):
        render(f"--set-file=config={file}")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("config.classes.a.cache=25%", "give the file as text"),
        ("nrifolder=/run/nri", "nrifolder"),
        ("nriFolder=run/nri", "nriFolder"),
        ("maxUnavailable=0", "maxUnavailable"),
        ("logLevel=verbose", "logLevel"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(setting, words):
    with pytest.raises(HelmError, match=words):
        daemonset(setting)


def test_turning_the_check_of_the_config_off_removes_its_objects_and_nothing_else():
    others = {key: each for key, each in render().items() if key[1] != "cachelet-config-check"}
    assert render("--set=configCheck.enabled=false") == others != render()
