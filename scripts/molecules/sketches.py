"""Rough geometries with exact symmetry, from which the molecules are optimised."""

import numpy as np
from ase import Atoms
from scipy.spatial.transform import Rotation


def oxalic_acid() -> Atoms:
    """The planar C2h conformer of both known crystals: no internal hydrogen bond, the hydroxyl groups point out."""
    half = np.array([[0.77, 0.0, 0.0], [1.44, 1.0, 0.0], [1.2, -1.27, 0.0], [2.17, -1.25, 0.0]])
    return Atoms("COOH" * 2, np.vstack([half, -half]))


def t2() -> Atoms:
    """Triptycene trisbenzimidazolone, C23H14N6O3 (D3h), with its threefold axis along z."""
    # (element, distance from the axis, height), each mirrored in z = 0
    on_axis = [("C", 0.0, 1.3), ("H", 0.0, 2.39)]
    half_blade = [
        ("C", 1.41, 0.7),
        ("C", 2.6, 1.43),
        ("H", 2.6, 2.51),
        ("C", 3.79, 0.7),
        ("N", 5.11, 1.1),
        ("H", 5.46, 2.05),
    ]
    carbonyl = [("C", 5.95, 0.0), ("O", 7.16, 0.0)]

    def mirrored(sites: list[tuple[str, float, float]]) -> list[tuple[str, float, float]]:
        return [(element, x, sign * z) for element, x, z in sites for sign in (1, -1)]

    sites = [(element, [x, 0.0, z]) for element, x, z in mirrored(on_axis)]
    for angle in (0, 120, 240):
        turn = Rotation.from_euler("z", angle, degrees=True)
        sites += [(element, turn.apply([x, 0.0, z])) for element, x, z in mirrored(half_blade) + carbonyl]
    return Atoms([element for element, _ in sites], [position for _, position in sites])
