"""The kernel's side of test_differential.py: does $OUT/operations.json, and writes what happened beside it."""

import json
import os
from contextlib import closing
from pathlib import Path

from hack.vm.recorder.system import require_guest
from hack.vm.recorder.transcript import Transcript, fresh_mount

if __name__ == "__main__":
    require_guest()
    folder = Path(os.environ["OUT"])
    with (folder / "transcript.jsonl").open("w", buffering=1 << 20) as out:
        for run in json.loads((folder / "operations.json").read_text()):
            with fresh_mount(",".join(run["options"])), closing(Transcript(run["name"], out)) as transcript:
                for operation in run["operations"]:
                    transcript.do(*operation)
