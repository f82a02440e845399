"""The process of a debug pod: `pod_main.py CGROUP THREADS LOAD OWNER`. It runs as a script, without the package.

It ends by itself once its cgroup folder is gone, or the process OWNER unless that is 0, so that none is left behind.
"""

import os
import sys
import threading
import time

_PERIOD = 0.2


def main(cgroup: str, threads: int, load: float, owner: int) -> None:
    os.setsid()  # out of reach of the terminal's Ctrl-C and hang-up
    os.chdir("/")  # or it would keep a mount busy
    for _ in range(threads - 1):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.write(1, b"ready")
    os.close(1)
    while os.path.isdir(cgroup) and owner in (0, os.getppid()):
        # By CPU time, so that the load is the same on a busy machine.
        period_end, used = time.monotonic() + _PERIOD, time.process_time() + _PERIOD * load
        while time.process_time() < used:
            pass
        time.sleep(max(0, period_end - time.monotonic()))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
