"""Local minimisation within a space group, and the test that the result is a minimum without it."""

import numpy as np
from scipy.linalg import null_space

from mfnb.core.jit import compiled
from scripts.forcefield.energy import Chart, chart_around, enthalpy, packing_at
from scripts.forcefield.packing import Packing, reduced, without_symmetry
from scripts.forcefield.potential import Potential

LONGEST_STEP = 0.4  # Å
LARGEST_STRAIN = 0.45  # beyond these two, the cell is reduced and a new chart begins
LONGEST_GIBBS_VECTOR = 0.7
INITIAL_STIFFNESS = 40.0  # kJ/mol/Å^2
CHARTS = 20
STEPS_PER_CHART = 200


def minimise(potential: Potential, packing: Packing, tolerance: float, pressure: float = 0.0) -> Packing | None:
    """The packing downhill whose gradients are all below the tolerance (kJ/mol/Å), or None if none is reached."""
    for _ in range(CHARTS):
        chart = chart_around(potential, packing)
        point, converged = _bfgs(potential, chart, tolerance, pressure)
        if not converged and not point.any():
            return None
        packing = reduced(packing_at(chart, point))
        if converged:
            return packing
    return None


def lowest_curvature(potential: Potential, packing: Packing, step: float = 1e-3) -> float:
    """The lowest eigenvalue of the Hessian (kJ/mol/Å^2) when all molecules of the cell and all six strains are free."""
    chart = chart_around(potential, without_symmetry(packing))
    gradient = enthalpy(potential, chart, np.zeros(chart.size), 0.0)[1]
    hessian = np.array([enthalpy(potential, chart, move, 0.0)[1] - gradient for move in step * np.eye(chart.size)])
    drifts = np.hstack([np.zeros((3, 6)), np.tile(np.eye(3, 6), len(chart.origin.centres))])
    internal = null_space(drifts)
    return float(np.linalg.eigvalsh(internal.T @ (hessian + hessian.T) @ internal / (2 * step))[0])


@compiled
def _bfgs(potential: Potential, chart: Chart, tolerance: float, pressure: float) -> tuple[np.ndarray, bool]:
    point = np.zeros(chart.size)
    value, gradient = enthalpy(potential, chart, point, pressure)
    compliance = np.eye(chart.size) / INITIAL_STIFFNESS
    for _ in range(STEPS_PER_CHART):
        if np.abs(gradient).max() < tolerance:
            return point, True
        if _leaves_chart(chart, point):
            break
        step = -(compliance @ gradient)
        step *= min(1.0, LONGEST_STEP / np.sqrt(step @ step))
        for _ in range(12):
            new_value, new_gradient = enthalpy(potential, chart, point + step, pressure)
            if new_value <= value + 1e-4 * (gradient @ step):
                break
            step *= 0.35
        else:
            break
        change = new_gradient - gradient
        curvature = change @ step
        if curvature > 0:
            response = compliance @ change
            scale = 1 + change @ response / curvature
            for i in range(chart.size):
                for j in range(chart.size):
                    update = scale * step[i] * step[j] - step[i] * response[j] - response[i] * step[j]
                    compliance[i, j] += update / curvature
        else:
            compliance *= 2  # the slope steepens, so stride out
        point, value, gradient = point + step, new_value, new_gradient
    return point, False


@compiled
def _leaves_chart(chart: Chart, point: np.ndarray) -> bool:
    strains = len(chart.strains)
    if np.sum(point[:strains] ** 2) * np.sum(chart.strains[0] ** 2) > LARGEST_STRAIN**2:
        return True
    for start in range(strains + 3, chart.size, 6):
        if np.sum(point[start : start + 3] ** 2) * chart.gibbs_scale**2 > LONGEST_GIBBS_VECTOR**2:
            return True
    return False
