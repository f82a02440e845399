"""The runs whose output hack/record-release saves from a release, and the tests repeat on the checkout."""

import json
import re
from contextlib import contextmanager

import yaml

from tests.release.daemons import metrics, mounted_simulator
from tests.release.local_node import PROFILE, LocalNode
from tests.release.versions import PROGRAMS

_RANDOM_UID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_PLAN = ("plan", "--config", "examples/config.yaml", "-f", "examples/pods.yaml", "-o", "json", "--profile")

# These need no agent. They run in a release's recording, which has their input files.
STANDALONE = {
    "plan-skx": (*_PLAN, "skx"),
    "plan-spr-cdp": (*_PLAN, "spr:cdp"),
    "plan-captured": (*_PLAN, "profile.yaml"),
    "sim-profiles": ("sim", "profiles", "-o", "json"),
    "sim-profiles-captured": ("sim", "profiles", "profile.yaml", "-o", "json"),
    "import-koordinator": ("import", "koordinator", "imports/slo-controller-config.yaml"),
    "import-goresctrl": ("import", "goresctrl", "imports/rdt.yaml", "--profile", "skx"),
    "debug-replay": ("debug", "replay", "scenario.yaml", "--simulate", "--timeout", "60", "-o", "json"),
}


def parse(text, folder):
    """Read JSON, after replacing the test's folder and the random uids of debug pods with constants."""
    return json.loads(_RANDOM_UID.sub("UID", text.replace(str(folder), "/node")))


def standalone_output(version, name, recording):
    text = version.cachelet(*STANDALONE[name], cwd=recording)
    return yaml.safe_load(text) if name.startswith("import") else parse(text, recording)


def commands(version):
    return json.loads(version.python(PROGRAMS / "print_commands.py"))


@contextmanager
def simulated_node(release, folder):
    """The simulator is always the release's, so that only the agent differs between two runs."""
    resctrl = folder / "resctrl"
    with mounted_simulator(release, PROFILE, resctrl, folder / "sim.log"), LocalNode(release, folder, resctrl) as node:
        yield node


def node_outputs(node, daemon, cli):
    """What one version's commands print about a node that the same or another version's agent runs."""

    def run(*arguments, status=0):
        return parse(cli.cachelet(*arguments, "--socket", node.socket, "-o", "json", status=status), node.folder)

    (host := node.folder / "host").mkdir()
    doctor = ("doctor", "--host-root", host, "--nri-socket", host / "nri.sock", "--config", node.config)
    with node.agent(daemon):
        node.start_pods()
        found = {
            "status": run("status"),
            "explain-applied": run("explain", "shared-a"),
            "explain-degraded": run("explain", "ci/greedy"),
            "top": run("top", "--interval", "0.3"),
            "doctor": run(*doctor),
            "metrics-agent": metrics(node.metrics_address),
            "debug-start": run("debug", "start", "web", "-a", "cachelet.io/cache=25%", "--threads", "2"),
            "debug-annotate": run("debug", "annotate", "web", "cachelet.io/cache=3ways"),
            "debug-list": run("debug", "list"),
        }
    for finding in found["doctor"]["findings"]:
        if finding["check"] == "pid-namespace":
            del finding["level"]  # It depends on whether the tests run in a container.
    return found | {"cleanup": parse(node.cleanup(cli, "-o", "json"), node.folder)}
