"""The crystals as models and plans see them: rows, of which one stands for each packing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mfnb.core.arrays import Bools, Ints
from mfnb.crystals.landscape import Landscape


@dataclass(frozen=True, eq=False)
class Pool:
    """A study's crystals at one moment."""

    landscape: Landscape
    known_forms: Mapping[str, str]  # labels by id
    standing: Ints  # (crystals,) the row that stands for each crystal's packing

    def __len__(self) -> int:
        return len(self.landscape)

    @property
    def ids(self) -> pd.Index:
        """The crystals' ids."""
        return self.landscape.ids

    @cached_property
    def stands(self) -> Bools:
        """(crystals,) whether each one stands for its packing. Plans and probabilities count only these."""
        return np.asarray(self.standing == np.arange(len(self)))

    def rows(self, ids: Iterable[object]) -> Ints:
        """The row of each id or label of a known form."""
        return self.landscape.rows(ids, self.known_forms)

    def packing_rows(self, ids: Iterable[object]) -> Ints:
        """The distinct rows that stand for these crystals' packings."""
        return np.asarray(pd.unique(self.standing[self.rows(ids)]))

    def mask(self, ids: Iterable[object] | None) -> Bools:
        """(crystals,) whether each one is among `ids`; None stands for all."""
        mask = np.full(len(self), ids is None)
        if ids is not None:
            mask[self.rows(ids)] = True
        return mask

    def one_of_each_packing(self, allowed: Bools) -> Bools:
        """(crystals,) of each packing's allowed members, the one that stands for it, else the first."""
        order = np.argsort(~self.stands, kind="stable")
        order = order[allowed[order]]
        _, first = np.unique(self.standing[order], return_index=True)
        chosen = np.zeros(len(self), bool)
        chosen[order[first]] = True
        return chosen

    def in_packing_with(self, members: Bools) -> Bools:
        """(crystals,) whether a crystal's packing has one of these members."""
        return np.asarray(np.bincount(self.standing, members, len(self))[self.standing] > 0)
