"""Writes tests/data/releases/COMMIT from what that release stores and prints. hack/record-release runs it."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.release import outputs
from tests.release.cluster_node import EXTENDER_ADDRESS, KubeletNode, install_crds, scheduler, started_cluster
from tests.release.daemons import metrics
from tests.release.versions import PROGRAMS, RECORDINGS, install
from tests.support.cluster import NODE
from tests.support.paths import ROOT

# The Python names that the manual, the examples or an `__all__` offer. Extend it before recording a release.
OFFERED = [
    "cachelet.hooks.interface:Hook.*",
    "cachelet.hooks.interface:Report.*",
    "cachelet.hooks.interface:Update.*",
    "cachelet.outcome:APPLIED",
    "cachelet.outcome:UNMANAGED",
    "cachelet.outcome:Note.*",
    "cachelet.outcome:Reason.*",
    "cachelet.outcome:State.*",
    "cachelet.control.pacing:Backoff.*",
    "cachelet.control.pacing:Budget.*",
    "cachelet.errors:InputError",
    "cachelet.scheduler:*",
    "cachelet.kube.api:Api.*",
    "cachelet.scheduler.plugins.capacity:CacheCapacity.*",
    "cachelet.scheduler.plugins.capacity:SpreadWays.*",
    "cachelet.scheduler.service:Options.*",
    "cachelet.scheduler.service:Scheduler",
    "cachelet.scheduler.service:Scheduler.run",
    "cachelet.resctrl.port:Resctrl.*",
    "cachelet.sim.kernel:SimulatedResctrl.*",
    "cachelet.sim.profiles:*",
    "cachelet.sim.threads:FakeThreads",
    *(f"cachelet.sim.threads:FakeThreads.{method}" for method in ("spawn", "run", "exit", "exec")),
]


def save(path, document):
    """Each key of the first two levels gets a line, which keeps the files short and their diffs readable."""

    def spell(value, depth):
        if depth == 2 or not value or not isinstance(value, dict | list):
            return json.dumps(value)
        indent = " " * (depth + 1)
        if isinstance(value, list):
            return "[\n" + ",\n".join(indent + spell(each, depth + 1) for each in value) + f"\n{indent[1:]}]"
        lines = [f"{indent}{json.dumps(key)}: {spell(each, depth + 1)}" for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent[1:]}}}"

    path.write_text(spell(document, 0) + "\n")


def record_files(release, recording):
    shutil.copytree(release.source / "examples", recording / "examples", ignore=shutil.ignore_patterns("scheduler*"))
    shutil.copytree(ROOT / "tests/data/imports", recording / "imports")
    shutil.copy(release.source / "deploy/chart/values.yaml", recording)
    (recording / "scenario.yaml").write_text(release.cachelet("debug", "scenarios", "edits"))
    signatures = json.loads(release.python(PROGRAMS / "print_signatures.py", *OFFERED))
    for pattern in OFFERED:
        assert any(name.startswith(pattern.rstrip(".*")) for name in signatures), f"the release lacks {pattern}"
    save(recording / "python.json", signatures)


def record_local_node(release, recording, folder):
    with outputs.simulated_node(release, folder) as node:
        release.cachelet("sim", "capture", "--resctrl-root", node.resctrl, recording / "profile.yaml")
        return outputs.node_outputs(node, release, release)


def record_cluster(release, recording, folder):
    with started_cluster() as cluster:
        install_crds(cluster, release)
        node = KubeletNode(cluster, release, folder)
        with node.simulator(), node.agent(release), scheduler(release, folder):
            node.start_pods()
            shutil.copyfile(node.default_group_file, recording / node.default_group_file.name)
            save(recording / "resctrlnode.json", cluster.get("resctrlnode", NODE))
            for name in ("waiting", "used"):
                save(recording / f"cachereservation-{name}.json", cluster.get("cachereservation", name))
            return {
                "metrics-agent-in-cluster": metrics(node.metrics_address),
                "metrics-scheduler": metrics(EXTENDER_ADDRESS),
            }


def record(commit):
    release, recording = install(commit), RECORDINGS / commit
    if recording.exists():
        sys.exit(f"{recording} exists. A recording is made once; to replace it, remove it first.")
    (recording / "output").mkdir(parents=True)
    record_files(release, recording)
    printed = {"commands": outputs.commands(release)}
    for record_node in (record_local_node, record_cluster):
        with tempfile.TemporaryDirectory(dir="/run") as folder:
            printed |= record_node(release, recording, Path(folder))
    printed |= {name: outputs.standalone_output(release, name, recording) for name in outputs.STANDALONE}
    for name, document in printed.items():
        save(recording / "output" / f"{name}.json", document)


if __name__ == "__main__":
    record(*sys.argv[1:])
