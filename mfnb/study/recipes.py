"""The priors of the three models, and the descriptors that each learns from. docs/method.md gives the reasons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.autoregressive import Values, fit_level
from mfnb.core.designs import sample_rows
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import LogNormal, Term
from mfnb.crystals.landscape import Landscape
from mfnb.descriptors import choices
from mfnb.descriptors.cache import Arrays, cached
from mfnb.descriptors.chemistry import chemistry_features
from mfnb.descriptors.reduction import typical_size
from mfnb.descriptors.symmetry_functions import SymmetryFunctions
from mfnb.study.property import Property
from mfnb.units import stated_unit

# Prior shares of the variance that a level adds to the one below.
CHEMISTRY_SHARES = {
    "contacts": 0.3,
    "shells": 0.05,
    "pairs": 0.03,
    "directions": 0.12,
    "alignment": 0.012,
    "environments": 0.06,
    "packing": 0.1,
    "conformation": 0.03,
    "coulomb": 0.03,
    "multipoles": 0.06,
    "induction": 0.12,
}
PARTS_WEIGHT = LogNormal(0.5, 3.0)
CHEMISTRY_NOISE = LogNormal(0.4, 2.0)
TABLE_NOISE = LogNormal(0.15, 2.0)
SHARE_SPREAD = 1.4
_FEWEST_TO_SPLIT, _MOST_TO_SPLIT = 100, 1000  # values
_MOST_LENGTHS = 64  # with more features than this, one length scale serves all


@dataclass(frozen=True)
class Descriptor:
    """Kernel terms with prior shares of a unit variance. `geometry` (crystals, d) is where seeds are spread."""

    terms: tuple[Term, ...]
    noise: LogNormal
    geometry: Floats
    title: str
    notes: tuple[str, ...] = ()
    landscape: Landscape | None = None  # given where the terms are kinds of interaction

    def without_trend(self) -> Descriptor:
        """For a level above one that has learned the trend from the same features."""
        return replace(self, terms=tuple(term for term in self.terms if term.name != "trend"))

    def with_parts_of(self, given: Values) -> Descriptor:
        """Add a term that rescales each kind of interaction in a level that is given, as a fit to it splits them."""
        if self.landscape is None or len(self.terms) < 2 or len(given.rows) < _FEWEST_TO_SPLIT:
            return self
        low, high = np.quantile(given.values, [0.01, 0.99])  # a failed minimisation can be absurdly far off
        sound = np.flatnonzero((low <= given.values) & (given.values <= high))
        sample = given.subset(sound[np.argsort(given.rows[sound])][sample_rows(len(sound), _MOST_TO_SPLIT)])

        def split() -> Arrays:
            parts = fit_level(recipe(self, "default", None, len(sample.rows)), sample).parts()
            parts -= np.median(parts, axis=0)
            return {"parts": parts / (typical_size(parts) or 1.0)}

        key = sha256(b"".join(array.tobytes() for array in sample[1:])).hexdigest()
        parts = cached(self.landscape, f"parts 2 {key}", split)["parts"]
        return replace(self, terms=(*self.terms, Term("parts", parts, "linear", PARTS_WEIGHT)))

    @cached_property
    def digest(self) -> str:
        """A hash of the features and their priors."""
        digest = sha256(repr([self.noise, *((term.name, term.weight, term.length) for term in self.terms)]).encode())
        for term in self.terms:
            digest.update(np.ascontiguousarray(term.features).data)
        return digest.hexdigest()


def describe(landscape: Landscape, item: Property, stored: Floats | None) -> Descriptor:
    """What the property's model learns from. `stored` holds the values of a descriptor function."""
    choice = item.descriptor if item.descriptor is not None else _default_choice(landscape, item)
    if choice == "chemistry" and item.model == "default":
        return _chemistry(landscape)
    if choice == "chemistry" and item.model == "paper":
        return _published_symmetry_functions(landscape)
    if isinstance(choice, tuple):
        features = np.column_stack([landscape.column(name) for name in choice] or [np.zeros(len(landscape))])
    elif stored is not None:
        features = stored
    else:
        choice = "symmetry-functions" if choice == "chemistry" else choice
        features = choices.NAMED[str(choice)](landscape)
    gaps = np.isnan(features).any(axis=1).sum()
    notes = (f"{gaps:,} crystals lack a descriptor value and take the median in its place.",) if gaps else ()
    if choice in ("symmetry-functions", "jarvis"):  # principal components keep their relative sizes
        features = features / (np.sqrt(features.var(axis=0).mean()) if features.size else 1)
    else:
        features = choices.standardised(features)
        features = choices.by_range(features) if item.model == "default" and features.size else features
    if not features.size:
        return Descriptor((), LogNormal(1.0, 0.5), features, "")
    title = "descriptor columns" if isinstance(choice, tuple) or stored is not None else "structures"
    return Descriptor(_table_terms(features, item.model), TABLE_NOISE, features, title, notes)


def recipe(descriptor: Descriptor, model: str, added: float | None, count: int) -> Recipe:
    """The priors of a level with `count` values. It is expected to add a share `added` to the variance of the level
    below; None marks the lowest level."""
    is_lowest, variance = added is None, added or 1.0
    if model == "paper":
        noise = LogNormal(1e-5 if descriptor.terms else 1.0)
        starts = (0.25, 1.0, 4.0, 16.0)
        return Recipe(descriptor.terms, noise, 0.5, LogNormal(1.0), 1.0, 1.0, 1.0, False, length_starts=starts)
    if model == "mo-pdts":
        return Recipe(descriptor.terms, LogNormal(0.1, np.inf), 1.0, LogNormal(1.0), 0.0, 1.5, 1.5)

    def scaled(prior: LogNormal) -> LogNormal:
        return LogNormal(prior.median * variance, prior.spread)

    terms = tuple(replace(term, weight=scaled(term.weight)) for term in descriptor.terms)
    has_parts = any(term.name == "parts" for term in terms)  # they can stand in for a change of slope
    slope_variance = LogNormal((0.018 if has_parts else 0.06) * variance, 1.5)
    return Recipe(
        terms,
        scaled(descriptor.noise),
        1.0,
        slope_variance,
        0.0,
        1.5,
        1.5,
        shared_spread=float(np.clip(0.04 * count**2, 1.25, 4.0)),  # a few values would set the scale too boldly
        # With no level below, an extreme value is more likely the find that a search is after than a mistake.
        outlier_threshold=np.inf if is_lowest else 5.0,
        noise_growth=LogNormal(1.0, 0.2),
    )


def _default_choice(landscape: Landscape, item: Property) -> str | tuple[()]:
    """Pore geometry for a quantity to maximise over open structures; else chemistry, if there are structures."""
    if not landscape.crystals:
        return ()
    if item.goal == "min" or stated_unit(item.unit) or item.model == "paper":
        return "chemistry"
    sample = landscape.select(landscape.ids[sample_rows(len(landscape), 64)])
    return "pores" if choices.share_with_channels(sample) >= 0.1 else "chemistry"


def _chemistry(landscape: Landscape) -> Descriptor:
    blocks = chemistry_features(landscape)
    terms = tuple(
        Term(
            name,
            blocks[name],
            "gaussian" if name == "packing" else "linear",
            LogNormal(share, SHARE_SPREAD),
            LogNormal(2.0),
        )
        for name, share in CHEMISTRY_SHARES.items()
        if name in blocks
    )
    geometry = blocks.get("packing", np.empty((len(landscape), 0)))
    return Descriptor(terms, CHEMISTRY_NOISE, geometry, "structures", landscape=landscape)


def _published_symmetry_functions(landscape: Landscape) -> Descriptor:
    features, notes = SymmetryFunctions().per_molecule(landscape), tuple[str, ...]()
    if features is None:
        features = SymmetryFunctions().per_crystal(landscape)
        notes = ("The crystals do not all have Z' = 1 and one atom order, so equivalent atoms are averaged.",)
    return Descriptor(_table_terms(features, "paper"), TABLE_NOISE, features, "structures", notes)


def _table_terms(features: Floats, model: str) -> tuple[Term, ...]:
    radius = float(np.sqrt(features[sample_rows(len(features), 2000)].var(axis=0, dtype=float).sum())) or 1.0
    if model == "paper":
        return (Term("distance", features, "gaussian", LogNormal(1.0), LogNormal(radius, np.inf)),)
    if model == "mo-pdts":
        return (Term("distance", features, "matern", LogNormal(1.0, np.inf), LogNormal(radius, np.inf), True),)
    per_feature = features.shape[1] <= _MOST_LENGTHS
    return (
        Term("distance", features, "matern", LogNormal(1.0, 1.0), LogNormal(radius, 1.0), per_feature),
        Term("trend", features / radius, "linear", LogNormal(0.3, SHARE_SPREAD)),
    )
