"""What mfnb has to know about one model, and what a model learns from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mfnb.cache import Key
from mfnb.core.arrays import Floats
from mfnb.core.designs import sample_rows
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import LogNormal, Term
from mfnb.crystals.crystal import Crystal
from mfnb.descriptors.descriptor import Geometries
from mfnb.descriptors.differences import Differences

_RADIUS_SAMPLE = 2000  # crystals; enough to fix a spread to 2 %


class FeatureTable(NamedTuple):
    """A descriptor as one table."""

    values: Floats  # (crystals, features)
    key: Key
    title: str  # what the user would call it, such as "structures"
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Features:
    """What a level learns from: kernel terms, with prior shares of a unit variance."""

    terms: tuple[Term, ...]
    noise: LogNormal
    space: Floats  # (crystals, d) where seeds are spread and distances are measured
    key: Key
    title: str  # "" if there is nothing to learn from
    notes: tuple[str, ...] = ()
    are_interactions: bool = False  # whether each term is one kind of interaction between molecules
    differentiate: Callable[[Sequence[Crystal]], list[Differences]] | None = None  # if the terms can learn from forces


class Situation(NamedTuple):
    """Where a level stands in its chain."""

    count: int  # type: ignore[assignment]  # its values
    added: float | None  # the variance that it should add, as a share of the level below's; None for the lowest
    relaxes: bool | None


@dataclass(frozen=True)
class Model:
    """A module of this package that has a `MODEL` of this type can be named by a property."""

    name: str
    version: int  # raise it whenever the priors change
    description: str  # for a methods paragraph
    table_terms: Callable[[Floats], tuple[Term, ...]]  # the kernel on a table of features
    recipe: Callable[[Features, Situation], Recipe]
    scales_columns: Callable[[Floats], Floats] = lambda standardised: standardised
    uses_blocks: bool = False  # whether a descriptor's blocks become terms of their own, with the priors that it gives
    replacements: Mapping[str, Callable[[Geometries], FeatureTable]] = field(default_factory=dict)  # by descriptor
    default_descriptor: str | None = None  # for any property of a landscape with structures
    has_tails: bool = False  # whether crystals may jump beyond the Student t of the Gaussian process
    design_method: str = "variance"  # when counts are given
    search_method: str = "chance"


def radius(features: Floats) -> float:
    """The typical distance of a row from the mean, which sets the scale of distances."""
    sample = features[sample_rows(len(features), _RADIUS_SAMPLE)]
    return float(np.sqrt(sample.var(axis=0, dtype=float).sum())) or 1.0
