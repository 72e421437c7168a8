"""Minimise an energy in few calls, by BFGS in the lengths and angles of a model of springs.

At each step the model's Hessian is made anew for the best geometry so far, and the recent calls correct it. The step
then follows the springs' own coordinates, so that a molecule turns without being stretched.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mfnb.core.arrays import Floats
from mfnb.core.motions import Motions
from mfnb.core.springs import Elements, Springs

_MEMORY = 25  # calls that correct the Hessian
_LEAST_CURVATURE = 0.2  # Powell's damping: one call can soften a direction to no less than this share
_CORRECTIONS = 4  # Gauss-Newton passes that bend a step into the springs' coordinates

# The reach is the most that any length (Å) or angle (radians) may change in a step.
_FIRST_REACH = 0.3
_MOST_REACH = 0.8
_SHRINK = 0.5
_GROW = 1.5
_GOOD_FORECAST = 0.6  # a step that gains this share of what was expected lets the reach grow

# On a shoulder of a flat valley, the stiff motions come to rest first and hide the slope that is left. So the forces
# must promise very little, or else many steps must have shown that there is little to gain.
_PROMISE = 1e-4  # of the tolerance
_FEW_STEPS = 2
_MANY_STEPS = 10  # as many setbacks leave a thousandth of the reach
_STUCK = 0.1  # of the tolerance; many steps that gain less, while the forces promise more than all of it


class Slope(NamedTuple):
    """The `energy` in eV at some coordinates, and its `gradient` along them."""

    energy: float
    gradient: Floats


@dataclass
class Unsettled(Exception):
    """The calls ran out or, if `is_stuck`, no step lowers the energy. The gains are in eV."""

    is_stuck: bool
    last_gain: float
    expected_gain: float


class _Visit(NamedTuple):
    coordinates: Floats
    energy: float
    gradient: Floats
    response: Floats  # the displacement at which the springs would have this gradient


class _Placed(NamedTuple):
    """A visit as seen from another geometry."""

    position: Floats
    gradient: Floats


class _Chart:
    """The springs of one geometry, and flat coordinates around it in which their lengths and angles are linear."""

    def __init__(self, motions: Motions, centre: Floats, elements: Elements) -> None:
        self._centre = centre
        self._springs = Springs(motions, centre, elements)
        self._measures = self._springs.measure(centre)
        self.hessian = self._springs.hessian(self._measures)
        self._factor = cho_factor(self.hessian)

    def response(self, gradient: Floats) -> Floats:
        """The displacement at which the springs have this gradient."""
        return np.asarray(cho_solve(self._factor, gradient))

    def place(self, visit: _Visit) -> _Placed:
        """The position that best gives a visit's lengths and angles, and its gradient as the springs carry it here."""
        springs = self._springs
        here = self._measures
        there = springs.measure(visit.coordinates)
        stretched = springs.stiffness * springs.difference(there.values, here.values)
        position = self.response(here.slopes.T @ stretched + springs.ties * (visit.coordinates - self._centre))
        tensions = springs.stiffness * (there.slopes @ visit.response)
        return _Placed(position, visit.gradient + here.slopes.T @ tensions - there.slopes.T @ tensions)

    def size(self, step: Floats) -> float:
        """The most that a step changes any length or angle or, where there are no springs, any coordinate."""
        changes = self._measures.slopes @ step
        return float(np.abs(changes if len(changes) else step).max())

    def follow(self, step: Floats) -> Floats:
        """The coordinates that best give the lengths and angles which a step promises."""
        springs = self._springs
        wanted = self._measures.values + self._measures.slopes @ step
        straight = self._centre + step
        coordinates = straight
        for _ in range(_CORRECTIONS):
            there = springs.measure(coordinates)
            pull = there.slopes.T @ (springs.stiffness * springs.difference(wanted, there.values))
            pull += springs.ties * (straight - coordinates)
            coordinates = coordinates + cho_solve(cho_factor(springs.hessian(there)), pull)
        return coordinates


def _corrected(hessian: Floats, path: Sequence[_Placed]) -> Floats:
    """A Hessian after a damped BFGS update for each step of a path. It stays positive definite."""
    hessian = hessian.copy()
    for start, end in pairwise(path):
        step = end.position - start.position
        expected = hessian @ step
        seen = end.gradient - start.gradient
        expected_curvature = step @ expected
        if expected_curvature <= 0:
            continue
        if step @ seen < _LEAST_CURVATURE * expected_curvature:
            share = (1 - _LEAST_CURVATURE) * expected_curvature / (expected_curvature - step @ seen)
            seen = share * seen + (1 - share) * expected
        hessian += np.outer(seen, seen / (step @ seen))
        hessian -= np.outer(expected, expected / expected_curvature)
    return hessian


class Ending(NamedTuple):
    """When to end. Energies are in eV."""

    tolerance: float  # the last steps must have gained less, and the forces must promise less
    noise: float  # energies that differ by less are told apart by their gradients
    most_calls: int


def _gain(chart: _Chart, best: _Visit, new: _Visit, floor: float, noise: float) -> float:
    """By how much a visit is lower than the best. `floor` is the lowest energy of all, so errors cannot add up."""
    fall = best.energy - new.energy
    if fall > noise or new.energy > floor + noise:
        return fall
    placed = chart.place(new)
    return -float((best.gradient + placed.gradient) @ placed.position) / 2


def _gain_of_last(gains: list[float], steps: int) -> float:
    return sum(gains[-steps:]) if len(gains) >= steps else np.inf


def _is_settled(gains: list[float], expected_gain: float, tolerance: float) -> bool:
    steps = _FEW_STEPS if expected_gain < _PROMISE * tolerance else _MANY_STEPS
    return expected_gain < tolerance and _gain_of_last(gains, steps) < tolerance


def minimise(slope_at: Callable[[Floats], Slope], motions: Motions, elements: Elements, ending: Ending) -> Floats:
    """The coordinates of the minimum below a structure, which are among those that were called, or `Unsettled`.

    Args:
        slope_at: The energy and its gradient at some coordinates.
        motions: The structure, and the ways in which it may move.
        elements: Of its atoms.
        ending: When to end.
    """

    def visit(coordinates: Floats) -> tuple[_Visit, _Chart]:
        energy, gradient = slope_at(coordinates)
        chart = _Chart(motions, coordinates, elements)
        return _Visit(coordinates, energy, gradient, chart.response(gradient)), chart

    best, chart = visit(np.zeros(motions.count))
    visits = [best]
    gains: list[float] = []  # of each step; a setback gains nothing
    reach = _FIRST_REACH
    while True:
        hessian = _corrected(chart.hessian, [chart.place(earlier) for earlier in visits[-_MEMORY:]])
        step = -np.linalg.solve(hessian, best.gradient)
        expected_gain = -float(step @ best.gradient) / 2
        if _is_settled(gains, expected_gain, ending.tolerance):
            return best.coordinates
        is_stuck = _gain_of_last(gains, _MANY_STEPS) < _STUCK * ending.tolerance
        if is_stuck or len(visits) >= ending.most_calls:
            raise Unsettled(is_stuck, sum(gains[-_FEW_STEPS:]), expected_gain)

        size = chart.size(step)
        share = reach / size if size > reach else 1.0
        new, new_chart = visit(chart.follow(share * step))
        gain = _gain(chart, best, new, min(earlier.energy for earlier in visits), ending.noise)
        visits.append(new)
        gains.append(max(gain, 0.0))
        if gain <= 0:
            reach = _SHRINK * share * size
            continue
        if share < 1 and gain > _GOOD_FORECAST * expected_gain * share * (2 - share):
            reach = min(_GROW * reach, _MOST_REACH)
        best = new
        chart = new_chart
