"""Choosing a reservation's node."""

import random
from collections.abc import Mapping

from cachelet.scheduler.engine import highest
from cachelet.scheduler.parameters import TakesNoParameters
from cachelet.scheduler.plugin import Cycle


class HighestScore(TakesNoParameters):
    def pick(self, cycle: Cycle, scores: Mapping[str, float]) -> str:
        return highest(scores)


class Random(TakesNoParameters):
    def pick(self, cycle: Cycle, scores: Mapping[str, float]) -> str:
        return random.choice(list(scores))
