"""From the forces and stress of a level's results to derivatives that its Gaussian process can learn from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.designs import sample_rows
from mfnb.core.gradients import Gradients
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import Changes
from mfnb.core.lower_levels import BELOW, change_name
from mfnb.core.posterior import Posterior
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.motions import Kind, asymmetric_atoms, energy_slopes
from mfnb.descriptors.differences import Differences
from mfnb.models.default import PARTS

if TYPE_CHECKING:
    from mfnb.beliefs.chain import Chain, Path

_MOST_CRYSTALS = 400  # whose forces a fit uses; by then the values alone teach nearly as much
_MOST_DERIVATIVES = 6000  # which bounds the time and memory of a fit
_SLOWEST = 0.1  # of a crystal's mean rate of change; a slower motion is no less noisy
_ALIKE = 1e-3  # of the largest singular value; two cells of one crystal give the same features far better than this


class Pulls(NamedTuple):
    """What one result has of forces and stress."""

    crystal: Crystal
    forces: Floats | None  # (atoms, 3) in eV/Å
    stress: Floats | None  # (6,) in eV/Å³


class Forces(Protocol):
    """The forces and stress of one level's results."""

    @property
    def key(self) -> str:
        """Equal for equal forces at this level and below."""

    @property
    def rows(self) -> Ints:
        """The crystals that have some, on the geometry that the level's features describe."""

    def units(self, rows: Ints) -> Floats:
        """What turns each row's energy per atom in eV into its value per unit of size; NaN if nothing does."""

    def geometry(self, row: int) -> Crystal:
        """The structure that a calculation of this level starts from."""

    def pulls(self, row: int) -> dict[str, Pulls]:
        """By level, those of this level and of lower ones on the same geometry."""


def gradients_of(chain: Chain, path: Path, recipe: Recipe, rows: Ints) -> Gradients | None:
    """The derivatives of the last level of a path at those of `rows` that have forces, if there are any."""
    level = path[-1]
    forces = chain.forces(level)
    differentiate = chain.features(level).differentiate
    rows = np.intersect1d(rows, _usable_rows(chain, path))
    if differentiate is None or not len(rows) or not any(term.derivative for term in recipe.terms):
        return None
    rows = rows[sample_rows(len(rows), _MOST_CRYSTALS)]
    pulls = [forces.pulls(row) for row in rows.tolist()]
    differences = iter(differentiate([one.crystal for by_level in pulls for one in by_level.values()]))
    crystals = []
    for row, unit, by_level in zip(rows.tolist(), forces.units(rows), pulls, strict=True):
        described = {name: next(differences) for name in by_level}
        crystals.append(_of_crystal(chain, path, row, unit, by_level, described))
    total = sum(len(one.rows) for one in crystals)
    if not total:
        return None
    kept = sample_rows(len(crystals), len(crystals) * _MOST_DERIVATIVES // total)
    return _with_guesses(_joined([crystals[place] for place in kept]), recipe)


def force_notes(chain: Chain, level: str, posterior: Posterior) -> list[str]:
    """A sentence on what became of a level's forces, if it has any."""
    if posterior.taught:
        count = len(np.unique(posterior.taught.lesson.rows))
        return [f"The model also learned from the forces of {count:,} crystal{'s' if count > 1 else ''}."]
    if not len(chain.forces(level).rows) or not chain.features(level).differentiate:
        return []
    path = chain.path(level)
    if len(_usable_rows(chain, path)):
        return ["The forces are not used, since they do not explain the values."]
    if len(path) > 1 and _lacks_minimum(chain, path[-2]):
        return [f"The forces are not used, since level {path[-2]} has none for the same crystals."]
    return []


def _usable_rows(chain: Chain, path: Path) -> Ints:
    forces = chain.forces(path[-1])
    rows = forces.rows[np.isfinite(forces.units(forces.rows))]
    if len(path) > 1 and _lacks_minimum(chain, path[-2]):
        return np.intersect1d(rows, chain.forces(path[-2]).rows)
    return np.asarray(rows)


def _lacks_minimum(chain: Chain, level: str) -> bool:
    """Whether a level is known to be a single point, whose derivatives only its own forces can tell.

    For one that is given and has no forces, a fit to its values tells them roughly.
    """
    is_single_point = chain.property.levels[level].relaxes is False and bool(chain.property.below(level))
    return len(chain.forces(level).rows) > 0 or (is_single_point and level not in chain.given)


def evening_factors(crystal: Crystal, differences: Differences) -> Floats:
    """(motions,) what derivatives per atom are multiplied by, so that those of one kind have like noise.

    What the features miss grows with the asymmetric unit, and with how fast they change.
    """
    speeds = np.linalg.norm(np.hstack(list(differences.blocks.values())), axis=1)
    return np.asarray(np.sqrt(asymmetric_atoms(crystal) / np.hypot(speeds, _SLOWEST * speeds.mean())))


def scaled_changes(crystal: Crystal, differences: Differences) -> dict[str, Floats]:
    """The derivatives of a crystal's features, times its `evening_factors`."""
    factors = evening_factors(crystal, differences).astype(np.float32)
    return {name: factors[:, None] * block for name, block in differences.blocks.items()}


def _of_crystal(
    chain: Chain, path: Path, row: int, unit: float, pulls: dict[str, Pulls], described: dict[str, Differences]
) -> Gradients:
    level = path[-1]
    crystal = pulls[level].crystal
    along = described[level].motions
    factor = unit * evening_factors(crystal, described[level])
    slopes = {}
    for name, one in pulls.items():
        own = energy_slopes(one.crystal, described[name].motions, one.forces, one.stress)
        slopes[name] = factor * (
            own if one.crystal.same_as(crystal) else _carried(own, described[name], described[level])
        )
    no_change = np.zeros(len(along.kinds))
    below = slopes.get(path[-2], no_change) if len(path) > 1 else no_change
    changes = scaled_changes(crystal, described[level]) | {BELOW: below}
    for name in chain.property.below(level):
        changes[change_name(name)] = np.nan_to_num(slopes.get(name, no_change))
    swelling = np.trace(along.strains, axis1=1, axis2=2) * volume(crystal.cell) / len(crystal) * factor
    gradients = Gradients(
        rows=np.full(len(along.kinds), row),
        kinds=along.kinds,
        values=slopes[level],
        changes=changes,
        swelling=np.where(np.abs(swelling) > _ALIKE * np.abs(swelling).max(), swelling, 0),
        guesses=np.empty((len(along.kinds), 0)),
    )
    return gradients.subset(np.isfinite(slopes[level] - below))


def _carried(slopes: Floats, source: Differences, target: Differences) -> Floats:
    """Derivatives along the motions of one cell of a crystal, as those along the motions of another.

    Features do not depend on the cell, so they tell which motions are the same, without any matching of atoms.
    """
    carried = np.full(len(target.motions.kinds), np.nan)
    from_changes = np.hstack(list(source.blocks.values()))
    to_changes = np.hstack(list(target.blocks.values()))
    for kind in np.intersect1d(source.motions.kinds, target.motions.kinds):
        given = source.motions.kinds == kind
        wanted = target.motions.kinds == kind
        carried[wanted] = to_changes[wanted] @ np.linalg.pinv(from_changes[given], rcond=_ALIKE) @ slopes[given]
    return carried


def _joined(crystals: Sequence[Gradients]) -> Gradients:
    return Gradients(
        rows=np.concatenate([one.rows for one in crystals]),
        kinds=np.concatenate([one.kinds for one in crystals]),
        values=np.concatenate([one.values for one in crystals]),
        changes={name: np.concatenate([one.changes[name] for one in crystals]) for name in crystals[0].changes},
        swelling=np.concatenate([one.swelling for one in crystals]),
        guesses=np.concatenate([one.guesses for one in crystals]),
    )


def _with_guesses(gradients: Gradients, recipe: Recipe) -> Gradients:
    """Where a given level was not at its minimum, its own derivatives are in the forces. A fit to it guesses them.

    A search with rigid molecules minimises along all motions but the twists, so those get a guess of their own.
    """
    changes: Changes = gradients.changes
    is_twist = gradients.kinds == Kind.TWIST
    guesses = [gradients.guesses]
    for term in recipe.terms:
        if term.name == PARTS and term.derivative:
            guess = term.derivative(changes).sum(axis=1)
            guesses.append(np.column_stack([guess * is_twist, guess * ~is_twist]))
    return gradients._replace(guesses=np.hstack(guesses))
