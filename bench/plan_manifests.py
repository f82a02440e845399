"""The CPU that `cachelet plan` takes for many small Deployments, beside a process that only parses them."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.report import Row, ms

_PARSE = "import sys, yaml; list(yaml.load_all(open(sys.argv[1]).read(), yaml.CSafeLoader))"
_DEPLOYMENT = """\
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{number}
  namespace: team-{team}
spec:
  replicas: 1
  selector:
    matchLabels:
      app: app-{number}
  template:
    metadata:
      labels:
        app: app-{number}
      annotations:
        cachelet.io/cache: {percent}%
    spec:
      containers:
        - name: app
          image: registry.example/app:{number}
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
"""


def _cpu(arguments: list[str], bytecode: str) -> float:
    """Bytecode is cached, as it is in an installation."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for count in (1250, 5000):
            texts = (_DEPLOYMENT.format(number=n, team=n % 50, percent=25 * (1 + n % 3)) for n in range(count))
            Path(folder, str(count)).write_text("".join(texts))
        plan = ["-m", "cachelet", "plan", "--profile=skx"]
        commands = [
            ["-c", _PARSE, f"{folder}/5000"],
            [*plan, "-f", f"{folder}/5000"],
            [*plan, "-f", f"{folder}/5000", "-o", "json"],
            [*plan, "-f", f"{folder}/1250"],
            plan,
        ]
        turns = [[_cpu(command, folder) for command in commands] for _ in range(1 + max(3, int(9 * scale)))]
    parse, table, as_json, quarter, start = map(statistics.median, zip(*turns[1:], strict=True))
    for figure, ours in (("`plan` of 5,000 Deployments", table), ("The same with `-o json`", as_json)):
        yield Row(figure, f"{ms(ours)}: {ours / parse:.2f}x", f"libyaml: {ms(parse)}", "2x", ours <= 2 * parse)
    yield Row("Four times the input", f"{table / quarter:.2f}x", f"1,250: {ms(quarter)}", "4x", table <= 4 * quarter)
    yield Row("The same, less the start", f"{(table - start) / (quarter - start):.2f}x", f"no input: {ms(start)}")
