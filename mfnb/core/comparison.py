"""Compare two crystals by the worst overlay of any molecule's cluster, from either into the other."""

from typing import NamedTuple

import numpy as np

from mfnb.core.clusters import Cluster, cluster_around, spacing, split_molecules
from mfnb.core.jit import compiled
from mfnb.core.overlays import Fit, Flag, Tolerance, first_guesses, grow, is_better, no_fit, rough_guesses
from mfnb.core.partners import Directory, directory_of
from mfnb.core.skeletons import Skeleton
from mfnb.core.superposition import reverse

CLUSTER_MOLECULES = 30  # 15 cannot tell the stacking of aspirin's form I from that of form II
CLUSTER_ATOMS = 200  # in a framework
_MANY = 64  # molecules in a cell; among more, a search from scratch for each would take too long
_ROUNDING = 1e-4  # Å; no search is made for a gain in rmsd this small


class Worst(NamedTuple):
    """The cluster that fits worst, and its best fit."""

    cluster: Cluster
    fit: Fit
    from_second: Flag  # whether the cluster is cut from the second crystal


@compiled
def _best_fit(
    cluster: Cluster,
    source: Skeleton,
    target: Skeleton,
    directory: Directory,
    tolerance: Tolerance,
    best: Fit,
    enough: Fit,
    give_up: Flag,
) -> Fit:
    """The best of `best` and the fits from every first guess, or the first that is better than `enough`."""
    guesses = first_guesses(cluster, target, directory, 2 * tolerance.atom if give_up else np.inf)
    for hasty in (True, False):
        # A fit within the tolerance is sought first, since that search drops a bad guess early.
        if (hasty and not enough.same) or (not hasty and (best.same or give_up)):
            continue
        for guess in guesses if hasty or len(guesses) else rough_guesses(cluster, target, directory):
            fit = grow(cluster, source, target, directory, guess, tolerance, hasty)
            if is_better(fit, best) and (fit.same or not hasty):
                best = fit
                if is_better(best, enough):
                    return best
    return best


@compiled
def _lead(skeleton: Skeleton) -> tuple[int, float]:
    """Which crystal's clusters go first: that with more independent atoms, which leaves fewer guesses in the other.

    Size breaks a tie, so that the order of the arguments changes nothing.
    """
    independent = 0
    for copies in skeleton.copies:
        independent += copies > 0
    return independent, spacing(skeleton.basis, len(skeleton.copies))


@compiled
def worst_overlay(first: Skeleton, second: Skeleton, depth: int, tolerance: Tolerance, give_up: Flag) -> Worst:
    """Fit the cluster of each independent molecule of each crystal into the other, and keep the worst.

    Atoms are paired within their colours at `depth`. With `give_up`, the search ends at the first cluster that is
    beyond the tolerance, whose fit then means nothing more.
    """
    size = CLUSTER_ATOMS if first.is_framework or second.is_framework else CLUSTER_MOLECULES
    nothing = no_fit()
    perfect = Fit(True, -1.0, -1.0, 0, nothing.rigid, nothing.strained, nothing.partners, nothing.places)
    worst = Worst(Cluster(nothing.places, nothing.partners, nothing.partners, np.empty(0)), perfect, np.bool_(False))
    second_leads = _lead(second) > _lead(first)
    for from_second in (second_leads, not second_leads):
        source = second if from_second else first
        target = first if from_second else second
        directory = directory_of(source, target, depth)
        molecules = split_molecules(source.positions, source.starts)
        for centre in range(len(source.starts) - 1):
            if source.copies[source.starts[centre]] == 0:
                continue
            cluster = cluster_around(source.basis, molecules, centre, size)
            fit = nothing
            if worst.fit.rmsd >= 0 and (worst.fit.same or len(source.starts) > _MANY):
                # A map that suits one cluster mostly suits the next, and shows at once that it is not the worst.
                guess = worst.fit.strained if worst.from_second == from_second else reverse(worst.fit.strained)
                tried = grow(cluster, source, target, directory, guess, tolerance, worst.fit.same)
                if tried.same == worst.fit.same:
                    if tried.mismatch <= worst.fit.mismatch + _ROUNDING:
                        continue
                    fit = tried
            fit = _best_fit(cluster, source, target, directory, tolerance, fit, worst.fit, give_up)
            if is_better(worst.fit, fit):
                worst = Worst(cluster, fit, from_second)
            if give_up and not fit.same:
                return worst
    return worst


@compiled
def rmsd_within(first: Skeleton, second: Skeleton, depth: int, tolerance: Tolerance) -> float:
    """The rmsd of the `worst_overlay` if that is within the tolerance, else infinity."""
    fit = worst_overlay(first, second, depth, tolerance, np.bool_(True)).fit
    return fit.rmsd if fit.same else np.inf
