"""`make soak` runs the seeded tests for much longer."""

import os

SOAK = os.environ.get("CACHELET_SOAK") == "1"


def scaled(short, long):
    return long if SOAK else short
