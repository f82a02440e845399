"""Choosing a reservation's node."""

import random
from collections.abc import Mapping

from cachelet.scheduler.engine import highest
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.plugins.parameters import TakesNoParameters


class HighestScore(TakesNoParameters):
    def pick(self, cycle: Cycle, scores: Mapping[str, float]) -> str:
        return highest(scores)


class Random(TakesNoParameters):
    def pick(self, cycle: Cycle, scores: Mapping[str, float]) -> str:
        return random.choice(list(scores))
