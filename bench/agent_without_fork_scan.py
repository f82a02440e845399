"""`cachelet run --simulate`, with a simulator that does not follow forks.

The kernel gives a new thread its creator's group at no cost. The simulator scans /proc for that, in the agent's own
process and while a container waits.
"""

from cachelet.cli.main import main
from cachelet.sim.procfs import RealThreads

if __name__ == "__main__":
    RealThreads.catch_up = lambda self: None
    main()
