import pytest

from tests.storage.gateway import TOKEN, Gateway, make_certificate
from tests.storage.harness import StorageHarness


@pytest.fixture
def harness(caplog):
    caplog.set_level("WARNING", "cachelet")
    made = StorageHarness()
    yield made
    made.stop()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("gateway"))


@pytest.fixture
def gateway(certificate):
    with Gateway(certificate) as made:
        yield made


@pytest.fixture
def portworx(gateway, certificate, tmp_path):
    """The parameters that lead to the gateway."""
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    files = {"tokenFile": str(tmp_path / "token"), "caFile": str(certificate)}
    return {"url": gateway.url, "refreshSeconds": "0.02", "timeoutSeconds": "60", **files}
