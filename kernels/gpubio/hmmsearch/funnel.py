"""What a search has gathered so far."""

import numpy as np
import pandas as pd

from gpubio.hmmsearch.batches import Batch
from gpubio.hmmsearch.candidates import STAGES
from gpubio.hmmsearch.records import HitRecord


class Totals:
    def __init__(self, profiles: int) -> None:
        self.records: list[HitRecord] = []
        self.passed = np.zeros((profiles, len(STAGES)), np.int64)
        self.pairs = self.targets = self.residues = 0
        self.core_seconds = 0.0
        """Spent on domains."""

    def add_batch(self, batch: Batch) -> None:
        self.targets = self.targets + len(batch.lengths)
        self.residues = self.residues + len(batch.codes)

    def funnel(self, uncounted_survivors: int = 0) -> pd.Series:
        return pd.Series([self.pairs, *self.passed.sum(0) + uncounted_survivors], ["pairs", *STAGES])
