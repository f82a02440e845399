"""Credentials that cannot be used, and kubeconfigs as people save them. Nothing here connects."""

import pytest

from cachelet.errors import InputError
from cachelet.kube.api import Api

SERVER = "https://127.0.0.1:1"
KUBECONFIG = f"""apiVersion: v1
kind: Config
current-context: zürich
clusters: [{{name: c, cluster: {{server: "{SERVER}/"}}}}]
users: [{{name: u, user: {{token: hush}}}}]
contexts: [{{name: zürich, context: {{cluster: c, user: u}}}}]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_is_read_however_it_was_saved(encoding, tmp_path):
    (file := tmp_path / "kubeconfig").write_text(KUBECONFIG, encoding, newline="\r\n")
    assert Api(file).host == SERVER


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "empty"),
        ("- a list", "not a kubeconfig"),
        (KUBECONFIG.replace("current-context", "context"), "current-context"),
        (KUBECONFIG.replace("hush}", "hush"), "line 5"),
        (KUBECONFIG.replace("cluster: c,", "cluster: other,"), "other"),
    ],
    ids=["absent", "empty", "list", "no context", "broken", "unknown cluster"],
)
def test_an_unusable_kubeconfig_is_one_line_with_the_cause_and_no_secret(text, cause, tmp_path):
    file = tmp_path / "kubeconfig"
    if text is not None:
        file.write_text(text)
    with pytest.raises(InputError) as refusal:
        Api(file)
    message = str(refusal.value)
    assert message.startswith(f"{file}: ")
    assert cause in message.removeprefix(str(file))
    assert "\n" not in message
    assert "hush" not in message
