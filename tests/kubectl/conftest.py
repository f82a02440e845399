from typing import NamedTuple

import pytest

from cachelet.cli.kubectl.main import main
from tests.kubectl.fleet import Fleet


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def rows(self):
        return [line.split() for line in self.out.splitlines()]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    with Fleet() as fleet:
        monkeypatch.setenv("KUBECONFIG", str(fleet.kubeconfig(tmp_path)))
        yield fleet


@pytest.fixture
def plugin(fleet, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return Result(ended.value.code, *capsys.readouterr())

    return run
