"""Slow, obvious versions of the kernels."""

from itertools import combinations, product

import numpy as np


def neighbours(atoms, centre, cutoff):
    """(index, vector) of every image within the cutoff, by trying more cells than can matter."""
    cell = atoms.cell.array
    fractions = atoms.get_scaled_positions(wrap=True)
    reach = np.ceil(cutoff * np.linalg.norm(np.linalg.inv(cell), axis=0)).astype(int) + 1
    shifts = np.array(list(product(*(range(-r, r + 1) for r in reach))))
    vectors = (fractions[:, None] + shifts - fractions[centre]) @ cell
    lengths = np.linalg.norm(vectors, axis=2)
    return [(j, vectors[j, s]) for j, s in np.argwhere((lengths <= cutoff) & (lengths > 1e-9))]


def cosine_cutoff(r, cutoff):
    return 0.5 * np.cos(np.pi * r / cutoff) + 0.5


def symmetry_functions(atoms, centre, settings):
    """Equations 1 and 2, term by term."""
    elements = sorted(set(atoms.numbers))
    shifts = np.linspace(settings.first_shift, settings.radial_cutoff, settings.radial_shifts)
    radial = {element: np.zeros(len(shifts)) for element in elements}
    for j, vector in neighbours(atoms, centre, settings.radial_cutoff):
        r = np.linalg.norm(vector)
        radial[atoms.numbers[j]] += np.exp(-settings.radial_eta * (r - shifts) ** 2) * cosine_cutoff(
            r, settings.radial_cutoff
        )
    cutoff, zeta = settings.angular_cutoff, settings.zeta
    shifts, angles = (
        np.linspace(settings.first_shift, cutoff, settings.angular_shifts),
        np.linspace(0, np.pi, settings.angles),
    )
    angular = {(a, b): np.zeros((len(shifts), len(angles))) for a in elements for b in elements if a <= b}
    for (j, u), (k, v) in combinations(neighbours(atoms, centre, cutoff), 2):
        r, s = np.linalg.norm(u), np.linalg.norm(v)
        angle = np.arccos(np.clip(u @ v / r / s, -1, 1))
        by_shift = (
            np.exp(-settings.angular_eta * ((r + s) / 2 - shifts) ** 2)
            * cosine_cutoff(r, cutoff)
            * cosine_cutoff(s, cutoff)
        )
        angular[tuple(sorted(atoms.numbers[[j, k]]))] += np.outer(
            by_shift, 2.0 ** (1 - zeta) * (1 + np.cos(angle - angles)) ** zeta
        )
    return np.concatenate([part.ravel() for part in (*radial.values(), *angular.values())])


def gaussian_kernel(x, length, nugget):
    return np.exp(-0.5 * ((x[:, None] - x) ** 2).sum(axis=2) / length**2) + nugget * np.eye(len(x))


def published_level(correlation, rows, values, below_mean, below_variance):
    """Equations 4 to 7 with dense inverses and the published priors: mean, variance, the parameters' posterior."""
    f = np.column_stack([below_mean, np.ones(len(below_mean))])
    trend, prior_mean, inverse = f[rows], np.array([0.5, 0.0]), np.linalg.inv(correlation[np.ix_(rows, rows)])
    residuals = values - trend @ prior_mean
    q = 2 + residuals @ np.linalg.solve(correlation[np.ix_(rows, rows)] + trend @ trend.T, residuals)
    unscaled = np.linalg.inv(trend.T @ inverse @ trend + np.eye(2))
    beta, sigma2 = unscaled @ (trend.T @ inverse @ values + prior_mean), q / len(rows)
    k = correlation[:, rows]
    mean, h = f @ beta + k @ inverse @ (values - trend @ beta), f - k @ inverse @ trend
    variance = (beta[0] ** 2 + sigma2 * unscaled[0, 0]) * below_variance
    variance += sigma2 * (
        np.diag(correlation) - np.einsum("ij,jk,ik->i", k, inverse, k) + np.einsum("ij,jk,ik->i", h, unscaled, h)
    )
    return mean, variance, (beta, unscaled, q)


def published_draw(correlation, rows, values, below, posterior, rng):
    """One draw of a level, given one draw of the level below: the parameters, then the conditional normal."""
    beta, unscaled, q = posterior
    sigma2 = q / rng.chisquare(len(rows) + 2)
    slope, intercept = rng.multivariate_normal(beta, sigma2 * unscaled)
    gain = np.linalg.solve(correlation[np.ix_(rows, rows)], correlation[rows]).T
    trend = slope * below + intercept
    covariance = sigma2 * (correlation - gain @ correlation[rows])
    return rng.multivariate_normal(trend + gain @ (values - trend[rows]), covariance, check_valid="ignore")


def pareto_front(points):
    return np.array([not any((q <= p).all() and (q < p).any() for q in points) for p in points])
