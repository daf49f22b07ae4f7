"""Replays whose decisions cost money, and so are not made again for each reading of the prices."""

from abc import ABC, abstractmethod

from rainier_ab.candidates.protocol import Replay
from rainier_ab.market.corpus import Corpus


class CostlyReplay(ABC):
    @abstractmethod
    def at_prices_of(self, corpus: Corpus) -> Replay:
        """The same decisions, traded on another reading of the same symbols and sessions."""
