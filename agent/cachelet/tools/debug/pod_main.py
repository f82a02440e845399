"""The process of a debug pod: `pod_main.py CGROUP THREADS LOAD OWNER`. It runs as a script, without the package.

So that it is never left behind, it exits when its cgroup folder is gone, or when the process OWNER has ended.
An OWNER of 0 means that it has none.
"""

import os
import sys
import threading
import time

_PERIOD = 0.2


def main(cgroup: str, threads: int, load: float, owner: int) -> None:
    os.setsid()  # The terminal's Ctrl-C and hang-up must not reach it.
    os.chdir("/")  # It would otherwise keep a mount busy.
    for _ in range(threads - 1):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.write(1, b"ready")
    os.close(1)
    while os.path.isdir(cgroup) and owner in (0, os.getppid()):
        # The work is measured in CPU time, so that the load is the same on a busy machine.
        period_end, used = time.monotonic() + _PERIOD, time.process_time() + _PERIOD * load
        while time.process_time() < used:
            pass
        time.sleep(max(0, period_end - time.monotonic()))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
