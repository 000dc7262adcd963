"""Random search."""

from gcnsearch.search.strategy import Strategy
from gcnsearch.space.decisions import Point


class RandomSearch(Strategy):
    """Independent random points: the baseline for every other strategy."""

    def ask(self, number: int) -> Point:
        return self.space.sample(self.rng)
