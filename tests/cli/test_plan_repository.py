"""`plan` and `check` on a folder that holds more than manifests."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cli.test_plan import pod
from tests.support.helm import need_helm
from tests.support.needs import need
from tests.support.paths import KUBERNETES

WEB = yaml.safe_dump(pod("web", cache="25%"))
TEMPLATE = WEB.replace("name: web", "name: {{ .Release.Name }}")
CHART = {"my chart/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}", "my chart/templates/pod.yaml": TEMPLATE}
OVERLAY = {
    "base/kustomization.yaml": "resources: [pods/web.yaml]",
    "base/pods/web.yaml": WEB,
    "prod/kustomization.yaml": "{kind: Kustomization, namespace: shop, resources: [../base]}",
}


@pytest.fixture
def run(cachelet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *flags, command="plan", path="."):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        return cachelet(command, "--profile=skx", "-Rf", path, "-o", "json", *flags)

    return run


def test_what_plainly_is_no_manifest_is_passed_over(run):
    os.mkfifo("pipe.yaml")
    files = {
        "deploy/web.yaml": WEB,
        "package.json": '{"name": "shop", "scripts": {}}',
        "tsconfig.json": '{\n  // A comment.\n  "strict": true,\n}',
        "data.json": '[1, "a", {"kind": "a fruit"}]',
        "playbook.yml": "- hosts: all",
        "mkdocs.yml": "a: 1\na: 2",
        "empty.yaml": "",
        "node_modules/x/pod.yaml": WEB,
    }
    result = run(files)
    assert (result.code, list(result.json["pods"]), result.err) == (0, ["default/web"], "")
    assert run({}, "--strict", command="check").code == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WEB + "\tx: 1", "not valid YAML"),
        (WEB + "\tx: echo ${HOME} '{{a}}'", "not valid YAML"),
        (WEB.replace("kind: Pod", "kind: Pod."), "expected a kind"),
        (WEB.replace("kind: Pod\n", ""), "kind: is missing"),
        (WEB.replace("spec:", "spec:\n  priority: high"), "expected a whole number"),
    ],
)
def test_a_broken_manifest_fails_the_command_without_hiding_the_others(run, text, message):
    result = run({"bad.yaml": text, "good.yaml": WEB.replace("web", "db")})
    assert (result.code, list(result.json["pods"]), message in result.err) == (2, ["default/db"], True)


def test_check_has_an_error_for_each_broken_file(run):
    result = run({"a.yaml": WEB + "\tx: 1", "b.yaml": WEB + "kind: Pod", "c.yaml": WEB}, command="check")
    assert (result.code, [each["file"] for each in result.json["findings"]]) == (1, ["a.yaml", "b.yaml"])


def test_a_folder_without_objects_is_an_error(run):
    assert "has no Kubernetes objects" in run({"package.json": "{}"}).error_line()


@pytest.mark.parametrize(
    ("text", "message"),
    [("podAnnotations: {cachelet.io/cache: 25%}", "cachelet.io/cache is not judged"), (TEMPLATE, "is a template")],
)
def test_a_file_that_is_passed_over_with_our_key_in_it_is_named(run, text, message):
    result = run({"web.yaml": WEB, "other.yaml": text})
    assert (result.code, message in result.err, "other.yaml" in result.err) == (0, True, True)
    assert run({}, "--strict", command="check").code == 1


@pytest.mark.parametrize("command", ["plan", "check"])
@pytest.mark.parametrize(
    ("files", "path", "advice"),
    [
        (CHART, ".", "`helm template './my chart'`"),
        (CHART, "my chart/templates", "/my chart'`"),
        (CHART, "my chart/templates/pod.yaml", "`helm template "),
        (CHART, "my chart/Chart.yaml", "`helm template "),
        (OVERLAY, "prod", "`kubectl kustomize ./prod`"),
        (OVERLAY, "prod/kustomization.yaml", "`kubectl kustomize ./prod`"),
    ],
)
def test_with_nothing_else_to_read_the_command_that_renders_is_the_error(run, command, files, path, advice):
    assert advice in run(files, command=command, path=path).error_line()


def test_beside_manifests_each_chart_and_outermost_kustomization_gets_a_warning(run):
    result = run({**CHART, **OVERLAY, "db.yaml": yaml.safe_dump(pod("db"))})
    assert list(result.json["pods"]) == ["default/db"]
    assert [each.split(":")[0] for each in result.json["warnings"]] == ["my chart", "prod"]
    findings = run({}, command="check").json["findings"]
    assert [(each["file"], each["reason"]) for each in findings] == [
        ("my chart", "NotRendered"),
        ("prod", "NotRendered"),
    ]


@pytest.mark.lab
@pytest.mark.parametrize(("files", "key"), [(CHART, "default/release-name"), (OVERLAY, "shop/web")])
def test_the_real_tools_render_with_the_command_that_is_given(run, files, key):
    program, *arguments = shlex.split(run(files).error_line().split("`")[1])
    tool = need_helm() if program == "helm" else KUBERNETES / "bin" / program
    need(tool.exists(), f"needs {program}: run `make lab`")
    rendered = subprocess.run([tool, *arguments], capture_output=True, text=True, check=True).stdout
    assert list(run({"rendered": rendered}, path="rendered").json["pods"]) == [key]


def test_a_file_name_that_is_not_utf_8_reaches_the_json(run):
    assert "caf\udce9.yaml" in run({"web.yaml": WEB, "caf\udce9.yaml": TEMPLATE}).json["warnings"][0]


def test_versions_of_one_object_are_all_planned_and_copies_once(run):
    result = run({"a.yaml": WEB, "b.yaml": WEB, "c.yaml": WEB.replace("25%", "lots")})
    assert [each["state"] for each in result.json["pods"].values()] == ["Applied", "Rejected"]
    assert result.json["warnings"] == ["c.yaml: the Pod 'web' is also in a.yaml; both are planned"]


def test_the_config_may_lie_among_the_manifests(run):
    files = {"web.yaml": WEB, "config.yaml": "{apiVersion: cachelet.io/v1alpha1, kind: AgentConfig}"}
    assert "give it with --config" in run(files).json["warnings"][0]
    assert run({}, "--config=config.yaml").json["warnings"] == []
