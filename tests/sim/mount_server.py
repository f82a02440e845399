"""Mounts the simulator with a clock that the test moves: `mount_server PROFILE/OPTIONS DIR`.

Each line of standard input is `fresh` or a number of seconds, and is answered once done.
"""

import signal
import sys
import threading
from pathlib import Path

from cachelet.sim.fuse import serve
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from tests.sim.recordings import Clock, profile_and_options


def follow_commands(sim, options, clock):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # it must interrupt the thread that serves
    for line in sys.stdin:
        if line == "fresh\n":
            sim.unmount()
            sim.mount(options)
            sim.write("tasks", "\n")  # as in the recorder, to clear the status
        else:
            clock.now += float(line)
        print("done", flush=True)


if __name__ == "__main__":
    profile, options = profile_and_options(sys.argv[1])
    clock = Clock()
    sim = SimulatedResctrl(load_profile(profile), options, clock=clock)
    threading.Thread(target=follow_commands, args=(sim, options, clock), daemon=True).start()
    serve(sim, Path(sys.argv[2]), lambda: print("mounted", flush=True))
