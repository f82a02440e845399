import codecs
from pathlib import Path

import pytest

from cachelet.errors import InputError
from cachelet.policy.fields import Field
from cachelet.scheduler import Registry
from cachelet.scheduler.config import build_profiles
from cachelet.scheduler.plugin import Filter, Scorer
from cachelet.scheduler.storage.openstorage import read_token
from cachelet.scheduler.storage.plugin import Storage
from cachelet.scheduler.storage.settings import read_settings
from tests.storage.gateway import TOKEN
from tests.support.waiting import wait_for


def test_it_has_at_least_half_the_weight_of_the_default_profile(harness):
    profile = build_profiles(Field(None), Registry(), harness.context)["default"]
    (ours,) = (scorer for scorer in profile.at(Scorer) if isinstance(scorer.plugin, Storage))
    assert ours.plugin in profile.at(Filter)
    assert ours.weight * 2 >= sum(scorer.weight for scorer in profile.at(Scorer))


def test_instances_share_one_set_of_sources(harness):
    for parameters in (None, {"longhorn": {"namespace": "a"}}, {"longhorn": {"namespace": "a"}}, None):
        Storage(Field(parameters), harness.context)
    assert len(harness.context.services) == 1
    with pytest.raises(InputError, match="give parameters to only one"):
        Storage(Field({"longhorn": {"namespace": "b"}}), harness.context)
    harness.api.longhorn = ["volumes", "replicas", "nodes"]
    harness.start()
    wait_for("a watch in that namespace", lambda: harness.api.watching("longhorn.io/v1beta2/namespaces/a/volumes"))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"url": None}, "portworx.url: expected the address"),
        ({"url": "127.0.0.1:9021"}, "portworx.url: expected https://HOST:PORT"),
        ({"url": "https://127.0.0.1:port"}, "portworx.url: expected https://HOST:PORT"),
        ({"url": "https://me:secret@127.0.0.1"}, "portworx.url: expected https://HOST:PORT"),
        ({"url": "http://127.0.0.1", "caFile": None}, "would send the token unencrypted"),
        ({"url": "http://127.0.0.1"}, "portworx.caFile: has no use"),
        ({"token": "secret"}, "did you mean 'tokenFile'"),
        ({"tokenFile": "/nonexistent"}, "portworx.tokenFile: /nonexistent: No such file"),
        ({"tokenFile": __file__}, "expected one token on one line"),
        ({"caFile": __file__}, "expected certificates in PEM form"),
        ({"timeoutSeconds": "0"}, "portworx.timeoutSeconds: expected a number of seconds"),
        ({"refreshSeconds": "1m"}, "portworx.refreshSeconds: expected a number of seconds"),
    ],
)
def test_a_mistake_names_its_key_and_no_secret(portworx, change, problem):
    with pytest.raises(InputError, match=problem) as raised:
        read_settings(Field({"portworx": portworx | change}))
    assert "secret" not in str(raised.value)


def test_a_token_may_go_over_http_if_that_is_allowed(portworx):
    given = portworx | {"url": "HTTP://127.0.0.1:9021/", "caFile": None, "allowTokenOverHttp": "true"}
    endpoint = read_settings(Field({"portworx": given})).portworx
    assert (endpoint.url, endpoint.token_file) == ("http://127.0.0.1:9021", Path(portworx["tokenFile"]))


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + f"{TOKEN}\r\n".encode(), f"{TOKEN}\r\n".encode("utf-16"), f"\n Bearer {TOKEN} \n\n".encode()],
)
def test_a_token_file_as_people_save_it(tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    assert read_token(tmp_path / "token") == TOKEN
