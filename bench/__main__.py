"""python -m bench [--scale S] [NAME...]: print each figure beside its baseline, as a Markdown table."""

import argparse
import importlib
import os
import subprocess
import sys

from bench.report import HEADER

_ISOLATE = ("hack/lab/isolate",)
_WRAPPERS: dict[str, tuple[str, ...]] = {
    "pod_start": (),
    "round_trip": (),
    "pod_life": (),
    "resident": (),
    "move": ("hack/vm/run", "skx", "--"),
    "with_kubernetes": _ISOLATE,
    "churn": (),
    "annotations": (),
    "tenants": _ISOLATE,
    "kill_switch": _ISOLATE,
    "kubectl_nodes": _ISOLATE,
    "guard_control": (),
    "guard_cpu": (),
    "plan_manifests": (),
    "extender": (),
    "pending_reservations": (),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(_WRAPPERS)}")
    parser.add_argument("--scale", type=float, default=1, help="below 1, take fewer samples: for a rough look only")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - _WRAPPERS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if os.geteuid() != 0:
        parser.error("the benchmarks need root")
    if options.here:
        for row in importlib.import_module(f"bench.{options.names[0]}").measure(options.scale):
            print(row, flush=True)
        return
    print(HEADER, flush=True)
    failed = []
    for name in options.names or _WRAPPERS:
        command = [*_WRAPPERS[name], sys.executable, "-m", "bench", "--here", f"--scale={options.scale}", name]
        failed += [name] if subprocess.run(command, env=os.environ | {"LIMIT": "3600"}).returncode else []
    sys.exit(f"did not finish: {', '.join(failed)}" if failed else 0)


main()
