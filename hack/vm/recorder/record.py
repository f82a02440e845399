"""Record snapshots and a transcript into $OUT, for each set of mount options given. hack/vm/record-all runs it."""

import os
import stat
import sys
from contextlib import closing

from hack.vm.recorder import file_cases, schemata_cases
from hack.vm.recorder.system import ROOT, attempt, dump, get, mount, require_guest, umount
from hack.vm.recorder.transcript import Transcript, fresh_mount, scrub


def snapshot():
    tree = {}
    for top, _, files in os.walk(ROOT):
        for path in [top, *(os.path.join(top, name) for name in files)]:
            mode, relative = os.stat(path).st_mode, os.path.relpath(path, ROOT)
            content = None if stat.S_ISDIR(mode) else "<all tasks>\n" if relative == "tasks" else get(relative)
            if relative.startswith("mon_data/") and content:
                content = "<counter>\n"  # the default group's may or may not be 0 yet
            tree[relative] = {"mode": f"{mode:o}", "content": scrub(relative, content)}
    return dict(sorted(tree.items()))


def record(options, folder):
    os.makedirs(folder, exist_ok=True)
    if error := attempt(mount, options)[1]:
        dump(f"{folder}/mount-error.json", {"errno": error})
        return
    umount()
    with fresh_mount(options):
        dump(f"{folder}/snapshot.json", snapshot())
        os.makedirs(f"{ROOT}/g/mon_groups/m")
        dump(f"{folder}/snapshot-group.json", {path: v for path, v in snapshot().items() if path.split("/")[0] == "g"})
    with open(f"{folder}/transcript.jsonl", "w") as out:
        for case, needs_l3 in [*schemata_cases.CASES, *file_cases.CASES]:
            with fresh_mount(options), closing(Transcript(case.__name__, out)) as transcript:
                if transcript.L3 or not needs_l3:
                    case(transcript)


if __name__ == "__main__":
    require_guest()
    for options in sys.argv[1:]:
        record(options, os.path.join(os.environ["OUT"], options.replace(",", "+")))
        print(options, "recorded", flush=True)
