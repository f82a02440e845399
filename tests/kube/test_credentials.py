"""Credentials that cannot be used or fail for a while, and kubeconfigs as people save them."""

import ssl
import subprocess

import pytest

from cachelet.errors import InputError
from cachelet.kube.api import Api, ApiError
from tests.kube.stand_in import EMPTY_LIST, StandIn, credential_plugin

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


@pytest.mark.parametrize("failing_runs", [[1], [1, 2], [3, 4, 5]], ids=["once", "twice", "later"])
def test_no_request_is_anonymous_while_a_credential_plugin_fails(failing_runs, tmp_path):
    with StandIn() as server:
        api = Api(server.kubeconfig(tmp_path, credential_plugin(tmp_path, "hush", failing_runs)))
        errors = set()
        for _ in range(5):
            try:
                api.get("/api")
            except ApiError as error:
                errors.add(str(error))
    assert errors <= {"the credential plugin /bin/sh gave no credentials"}
    assert len(server.requests) >= 4
    assert {request.authorization for request in server.requests} == {"Bearer hush"}


def test_a_token_file_that_is_still_empty_is_read_again(tmp_path):
    (token := tmp_path / "token").touch()
    with StandIn() as server:
        api = Api(server.kubeconfig(tmp_path, {"tokenFile": "token"}))
        with pytest.raises(ApiError, match="the tokenFile token gave no credentials"):
            api.get("/api")
        token.write_text("hush")
        api.get("/api")
    assert [request.authorization for request in server.requests] == ["Bearer hush"]


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
def test_a_server_in_no_proxy_is_reached_directly(variable, tmp_path, monkeypatch):
    with StandIn() as server, StandIn() as proxy:
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.setenv(name.upper(), proxy.url)
        monkeypatch.delenv("NO_PROXY")
        monkeypatch.setenv(variable, ".svc,127.0.0.0/8")
        Api(server.kubeconfig(tmp_path)).get("/api")
    assert [request.authorization for request in server.requests] == ["Bearer t"]
    assert proxy.requests == []


@pytest.fixture(scope="module")
def old_authority(tmp_path_factory):
    """A server's certificate from a CA without key identifiers, as older clusters have, and another CA."""
    folder = tmp_path_factory.mktemp("tls")
    plain = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    sections = f"[ca]\n{plain}basicConstraints=CA:true\n[server]\n{plain}subjectAltName=IP:127.0.0.1\n"
    (folder / "openssl.cnf").write_text(sections)
    new = "openssl req -config openssl.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name, options in (("ca", "ca"), ("other", "ca"), ("server", "server -CA ca.crt -CAkey ca.key")):
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt -extensions {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def tls_server(old_authority):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(old_authority / "server.crt", old_authority / "server.key")
    with StandIn(tls) as server:
        yield server


def test_a_ca_without_key_identifiers_is_trusted_as_kubectl_trusts_it(tls_server, old_authority, tmp_path):
    """Python 3.13 and later refuse it by default."""
    file = tls_server.kubeconfig(tmp_path, **{"certificate-authority": f"{old_authority}/ca.crt"})
    assert Api(file).get("/api") == EMPTY_LIST


@pytest.mark.parametrize(("authority", "name"), [("other", "127.0.0.1"), ("ca", "elsewhere"), (None, "127.0.0.1")])
def test_a_server_that_is_not_the_trusted_one_gets_no_token(tls_server, old_authority, tmp_path, authority, name):
    trust = {"certificate-authority": f"{old_authority}/{authority}.crt"} if authority else {}
    with pytest.raises(ApiError, match="certificate verify failed"):
        Api(tls_server.kubeconfig(tmp_path, **trust, **{"tls-server-name": name})).get("/api")
    assert tls_server.requests == []


def test_without_a_ca_the_systems_are_trusted(tls_server, old_authority, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", f"{old_authority}/ca.crt")
    assert Api(tls_server.kubeconfig(tmp_path)).get("/api") == EMPTY_LIST


def test_connections_share_no_tls_context(tls_server, old_authority, tmp_path, monkeypatch):
    """urllib3 changes the context as it connects, which OpenSSL does not allow while another thread uses it."""
    used, wrap = [], ssl.SSLContext.wrap_socket

    def record(context, sock, **options):
        if not options.get("server_side"):
            used.append(context)
        return wrap(context, sock, **options)

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", record)
    api = Api(tls_server.kubeconfig(tmp_path, **{"certificate-authority": f"{old_authority}/ca.crt"}))
    for _ in range(2):  # The server closes each connection.
        api.get("/api")
    assert len(set(used)) == 2


def test_verification_can_be_turned_off(tls_server, tmp_path):
    with pytest.warns(match="Unverified HTTPS"):
        assert Api(tls_server.kubeconfig(tmp_path, **{"insecure-skip-tls-verify": True})).get("/api") == EMPTY_LIST
