"""A pytest plugin that runs marked tests in private namespaces or in the VM.

    @pytest.mark.isolated            under hack/lab/isolate; each module gets namespaces of its own
    @pytest.mark.vm("skx", "amd")    under hack/vm/run, once on each machine; the `machine` fixture names it

Each such environment is called a place. The first test of a place starts an inner pytest there, for all the selected
tests of that place, and their reports are replayed here. Booting is slow, so the modules that name a machine share
it, and each test must leave it clean. `vm(..., init="systemd")` is a boot of its own, and so is
`vm(..., kernel="7.2")`. `kernel` may be several. Under `make soak`, a test that names none runs on all `KERNELS`.

The VM's places run one after another on a thread, beside the other tests, and are reported last.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.paths import LAB, ROOT
from tests.support.soak import scaled

KERNELS = ("", "6.1", "7.2")  # The empty name is the usual kernel, 6.12.

_LIMIT = "2700"  # seconds for all the tests of one place
_REPORTS = "CACHELET_REPORTS"
_ENVIRONMENT = dict(os.environ)  # A test may have changed the variables by the time that a VM starts beside it.
_IMPORT_THE_AGENT = """
import cachelet, contextlib, importlib, pkgutil
for module in pkgutil.walk_packages(cachelet.__path__, "cachelet."):
    if not module.name.endswith("__main__"):
        with contextlib.suppress(Exception):  # an adapter whose system library is missing
            importlib.import_module(module.name)
"""


def inside() -> bool:
    """Whether this process is under hack/lab/isolate or in the VM, where it cannot harm the machine."""
    return "CACHELET_PLACE" in os.environ


@dataclass(frozen=True)
class Isolated:
    module: Path

    def missing_requirement(self) -> str | None:
        if os.geteuid() != 0:
            return "needs root"
        if not shutil.which("ip"):
            return "needs iproute2"
        return _missing_runtimes()

    def run(self, arguments: list[str], out: Path) -> str:
        command = [str(ROOT / "hack/lab/isolate"), *_inner_pytest(arguments, out)]
        return _output(command, {"LIMIT": _LIMIT})


@dataclass(frozen=True)
class Vm:
    machine: str
    init: str
    kernel: str = ""  # empty for the usual one

    def missing_requirement(self) -> str | None:
        if os.geteuid() != 0:
            return "needs root"
        if not shutil.which("qemu-system-x86_64"):
            return "needs qemu-system-x86"
        if not (LAB / (f"bzImage-{self.kernel}" if self.kernel else "bzImage")).exists():
            return f"needs the test kernel: run `RESCTRL_VM_KERNEL={self.kernel} hack/vm/build`"
        if self.init == "systemd" and not Path("/lib/systemd/systemd").exists():
            return "needs systemd"
        return _missing_runtimes()

    def run(self, arguments: list[str], out: Path) -> str:
        # Compiling under emulation takes most of a minute, and the guest's writes are thrown away. So
        # what pip did not compile is compiled out here first.
        writing = {"PYTHONDONTWRITEBYTECODE": ""}
        _output([sys.executable, "-c", _IMPORT_THE_AGENT], writing)
        _output(_inner_pytest(["--collect-only", *arguments], out), writing)
        command = [str(ROOT / "hack/vm/run"), self.machine, "--", *_inner_pytest(arguments, Path("/run/out"))]
        settings = {"RESCTRL_VM_OUT": str(out), "RESCTRL_VM_TIMEOUT": _LIMIT, "RESCTRL_VM_INIT": self.init}
        return _output(command, settings | {"RESCTRL_VM_KERNEL": self.kernel})


@dataclass(frozen=True)
class InnerRun:
    """The reports and the output of the inner pytest in one place."""

    reports: dict[str, list[pytest.TestReport]]
    output: str


_PLACE = pytest.StashKey[Isolated | Vm]()
_INNER_RUNS = pytest.StashKey[dict[Isolated | Vm, InnerRun]]()
_VM_RUNS = pytest.StashKey[dict[Vm, Future[InnerRun]]]()


def _missing_runtimes() -> str | None:
    if platform.machine() != "x86_64":
        return "needs an x86-64 host"
    return None if (LAB / "busybox.tar").exists() else "needs containerd and runc: run `make lab`"


def _inner_pytest(arguments: list[str], out: Path) -> list[str]:
    handed_on = [f"{name}={os.environ.get(name, '')}" for name in ("CACHELET_STRICT", "CACHELET_SOAK")]
    return [
        *("env", f"{_REPORTS}={out}/reports", *handed_on, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"),
        *(sys.executable, "-m", "pytest", "-p", "pytest_timeout", "-p", "no:cacheprovider"),
        *("--timeout=400", "--tb=short", "--basetemp=/run/pytest", *arguments),
    ]


def _output(command: list[str], settings: dict[str, str]) -> str:
    environment = _ENVIRONMENT | settings | {"LAB": str(LAB)}
    return subprocess.run(
        command,
        cwd=ROOT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ).stdout


def _run_inner_pytest(place: Isolated | Vm, session: pytest.Session) -> InnerRun:
    config = session.config
    tests = [item.nodeid for item in session.items if item.stash.get(_PLACE, None) == place]
    reports = defaultdict(list)
    with tempfile.TemporaryDirectory() as out:
        output = place.run([f"--maxfail={config.getoption('maxfail') or 0}", *tests], Path(out))
        file = Path(out, "reports")
        for line in file.read_text().splitlines() if file.exists() else []:
            report = config.hook.pytest_report_from_serializable(config=config, data=json.loads(line))
            if isinstance(report.longrepr, list):  # a skip's (file, line, reason), which JSON made a list
                report.longrepr = tuple(report.longrepr)
            reports[report.nodeid].append(report)
    return InnerRun(reports, output)


class _Recorder:
    """A plugin of the inner pytest. It writes each report as it is made, so that a crash loses only the rest."""

    def __init__(self, config: pytest.Config, file: Path) -> None:
        self._config = config
        self._file = file

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with self._file.open("a") as file:
            file.write(json.dumps(data) + "\n")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "isolated: runs under hack/lab/isolate")
    config.addinivalue_line("markers", "vm(*machines, init='', kernel=''): runs under hack/vm/run, on each machine")
    config.addinivalue_line("markers", "vm_kernel(name): the one kernel of a case that `vm` has made")
    config.stash[_INNER_RUNS] = {}
    if file := os.environ.pop(_REPORTS, None):
        config.pluginmanager.register(_Recorder(config, Path(file)))


@pytest.fixture(autouse=True)
def machine(request: pytest.FixtureRequest) -> str | None:
    """The PROFILE[:OPTIONS] of the VM that the test runs in."""
    return getattr(request, "param", None)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("vm"):
        named = marker.kwargs.get("kernel", scaled("", KERNELS))
        kernels = (named,) if isinstance(named, str) else named
        cases = [
            pytest.param(
                machine,
                marks=pytest.mark.vm_kernel(kernel),
                id=f"{machine}-linux{kernel}" if kernel and len(kernels) > 1 else machine,
            )
            for kernel in kernels
            for machine in marker.args
        ]
        metafunc.parametrize("machine", cases, indirect=True)


def pytest_itemcollected(item: pytest.Item) -> None:
    place: Isolated | Vm
    if marker := item.get_closest_marker("vm"):
        (kernel,) = item.get_closest_marker("vm_kernel").args
        place = Vm(item.callspec.params["machine"], marker.kwargs.get("init", ""), kernel)
    elif item.get_closest_marker("isolated"):
        place = Isolated(item.path)
    else:
        return
    item.add_marker(pytest.mark.lab)
    if not inside():
        item.stash[_PLACE] = place
        item.add_marker(pytest.mark.timeout(0), append=False)  # the inner pytest times each test


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: isinstance(item.stash.get(_PLACE, None), Vm))


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session):
    places = dict.fromkeys(item.stash.get(_PLACE, None) for item in session.items)
    runnable = not session.config.option.collectonly and not session.testsfailed
    vms = [place for place in places if runnable and isinstance(place, Vm) and not place.missing_requirement()]
    pool = ThreadPoolExecutor(1)
    session.config.stash[_VM_RUNS] = {vm: pool.submit(_run_inner_pytest, vm, session) for vm in vms}
    try:
        return (yield)
    finally:
        pool.shutdown(cancel_futures=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """A test of a place gets as far as this only when the place is not available."""
    if place := item.stash.get(_PLACE, None):
        need(False, place.missing_requirement() or "its place is not available")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    place = item.stash.get(_PLACE, None)
    if place is None or place.missing_requirement():
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    runs = item.config.stash[_INNER_RUNS]
    if isinstance(place, Vm):
        runs[place] = item.config.stash[_VM_RUNS][place].result()
    elif place not in runs:
        runs[place] = _run_inner_pytest(place, item.session)
    reports = runs[place].reports[item.nodeid]
    if not any(report.when == "teardown" for report in reports):
        why = f"this test did not finish in {place}:\n{runs[place].output[-6000:]}"
        reports = [*reports, pytest.TestReport(item.nodeid, item.location, {}, "failed", why, "call")]
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    # The test before kept the fixtures that it shares with this one, and the next may not want them.
    item.session._setupstate.teardown_exact(nextitem)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
