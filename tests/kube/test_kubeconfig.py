"""A person's kubeconfig is read as kubectl reads it."""

import json
import os
import subprocess

import pytest

from cachelet.errors import InputError
from cachelet.kube import kubeconfig
from cachelet.kube.api import Api
from tests.kube.stand_in import StandIn
from tests.support.needs import need
from tests.support.paths import KUBERNETES


def write(path, current="", **sections):
    path.parent.mkdir(exist_ok=True)
    named = {f"{kind}s": [{"name": n, kind: each} for n, each in found.items()] for kind, found in sections.items()}
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": current, **named}))
    return path


@pytest.mark.parametrize("name", ["", "dev", "prod"])
def test_several_files_give_the_server_user_and_namespace_that_kubectl_takes(tmp_path, monkeypatch, name):
    need((KUBERNETES / "bin/kubectl").exists(), "needs kubectl: run `make lab`")
    first = write(
        tmp_path / "a/config",
        context={"dev": {"cluster": "one", "user": "ann", "namespace": "shop"}},
        cluster={"one": {"server": "https://first.invalid"}},
    )
    second = write(
        tmp_path / "b/config",
        "dev",
        context={"dev": {"cluster": "two", "user": "bob"}, "prod": {"cluster": "two", "user": "bob"}},
        cluster={"one": {"server": "https://shadowed.invalid"}, "two": {"server": "https://second.invalid"}},
        user={"ann": {"token": "a"}, "bob": {"token": "b"}},
    )
    third = write(tmp_path / "c/config", "prod")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (first, tmp_path / "absent", "", second, third))))
    view = [KUBERNETES / "bin/kubectl", "config", "view", "--minify", "--raw", "-o", "json", f"--context={name}"]
    expected, found = json.loads(subprocess.check_output(view)), kubeconfig.load().context(name)
    assert (found.cluster, found.user) == (expected["clusters"][0]["cluster"], expected["users"][0]["user"])
    assert found.namespace == expected["contexts"][0]["context"].get("namespace", "default")


def test_a_relative_path_starts_at_the_file_that_has_it(tmp_path, monkeypatch):
    with StandIn() as server:
        clusters = {"c": {"server": server.url}}
        first = write(tmp_path / "a/config", "c", context={"c": {"cluster": "c", "user": "u"}}, cluster=clusters)
        second = write(tmp_path / "b/config", user={"u": {"tokenFile": "token"}})
        (tmp_path / "b/token").write_text("secret\n")
        monkeypatch.setenv("KUBECONFIG", f"{first}{os.pathsep}{second}")
        Api(kubeconfig.load().context()).get("/api")
    assert server.requests[0].authorization == "Bearer secret"


def test_the_user_that_a_kubeconfig_acts_as_is_kept_unless_a_flag_names_another(tmp_path):
    sections = {"context": {"c": {"cluster": "c", "user": "u"}}, "cluster": {"c": {"server": "https://c.invalid"}}}
    found = kubeconfig.load(write(tmp_path / "config", "c", **sections, user={"u": {"as": "ann", "as-groups": ["a"]}}))
    assert found.context().impersonation() == [("Impersonate-User", "ann"), ("Impersonate-Group", "a")]
    assert [value for _, value in found.context("", "bob", ["b", "c"]).impersonation()] == ["bob", "b", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no current context"),
        ("\ufeffcurrent-context: prd\r\ncontexts: [{name: prod}]\r\n", "did you mean 'prod'"),
        ("current-context: c\ncontexts: [{name: c, context: {cluster: gone}}]", "names no cluster"),
        ("[1]", "is not a kubeconfig"),
        ("users: [{user: {token: secret}}]", "is not a kubeconfig"),
        ("users: [{name: u, user: {token: secret}", "is not YAML"),
    ],
)
def test_an_unusable_file_gets_its_cause_and_shows_no_token(tmp_path, text, message):
    (tmp_path / "config").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message) as raised:
        kubeconfig.load(tmp_path / "config").context()
    assert "secret" not in str(raised.value)
