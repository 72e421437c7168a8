import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist

from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import KNOWN_FORM, TWIN, compare_packings
from tests.samples import disguised, packed

MIXTURES = [("CH3COOH",), ("C6H6",), ("CO2", "CO2"), ("H2O", "H2O"), ("CH3CONH2", "H2O", "CH3CONH2"), ("HCOOH", "Cl")]


def compare(first, second, tolerance=TWIN):
    return compare_packings(Crystal.from_atoms(first), Crystal.from_atoms(second), tolerance)


def strained(atoms, factors):
    other = atoms.copy()
    other.set_cell(atoms.cell.array * factors, scale_atoms=True)
    return other


def slow_rmsds(first, second):
    """For two crystals with one atom order: the rmsd of each molecule's cluster, with each atom on its namesake."""
    heavy = [atoms[first.numbers[atoms] > 1] for atoms in first.molecules()]
    images = [(atoms, np.array(shift) - 4) for atoms in heavy for shift in np.ndindex(9, 9, 9)]
    own = [first.positions[atoms] + shift @ first.cell for atoms, shift in images]
    other = [second.positions[atoms] + shift @ second.cell for atoms, shift in images]
    for centre in heavy:
        contacts = np.array([cdist(first.positions[centre], points).min() for points in own])
        near = np.flatnonzero(contacts < np.sort(contacts)[29] + 2e-3)
        source = np.vstack([own[image] for image in near])
        target = np.vstack([other[image] for image in near])
        source -= source.mean(axis=0)
        target -= target.mean(axis=0)
        rotation = orthogonal_procrustes(source, target)[0]
        yield np.sqrt(((source @ rotation - target) ** 2).sum(axis=1).mean())


@pytest.mark.parametrize("names", MIXTURES)
def test_the_rmsd_is_that_of_a_slow_overlay_of_every_molecule_both_ways(names):
    atoms = packed(*names, length=6.5)
    moved = strained(atoms, [1.012, 0.995, 1.004])
    moved.rattle(0.02)
    first = Crystal.from_atoms(atoms)
    second = Crystal.from_atoms(moved)
    overlay = compare(disguised(atoms), disguised(moved, seed=1))
    assert overlay.same
    assert overlay.matched == overlay.size >= 30
    assert overlay.rmsd == pytest.approx(max(*slow_rmsds(first, second), *slow_rmsds(second, first)), abs=0.003)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(MIXTURES), st.integers(0, 1000))
def test_a_crystal_is_itself_in_any_cell_order_and_hand(names, seed):
    atoms = packed(*names, length=6.5, seed=seed)
    other = disguised(atoms, seed)
    other.positions *= -1
    overlay = compare(atoms, other)
    assert overlay.same
    assert overlay.rmsd < 1e-6


def test_unlike_crystals_give_one_result_either_way_round(oxalic):
    for first, second in zip(oxalic.crystals[:20], oxalic.crystals[20:40], strict=True):
        forth = compare_packings(first, second)
        back = compare_packings(second, first)
        assert not forth.same
        assert (forth.matched, forth.size, forth.rmsd) == (back.matched, back.size, back.rmsd)


@pytest.mark.parametrize("swap", [False, True])
def test_the_clusters_are_superimposed_in_the_frame_of_the_first(oxalic, swap):
    atoms = oxalic[oxalic.ids[3]]
    pair = [atoms, disguised(strained(atoms, [1.02, 1, 0.99]))]
    first, second = pair[::-1] if swap else pair
    overlay = compare(first, second)
    gaps = np.linalg.norm(overlay.first_positions - overlay.second_positions, axis=1)
    assert np.sqrt(np.mean(gaps**2)) == pytest.approx(overlay.rmsd)
    assert np.bincount(overlay.molecules).tolist() == [6] * overlay.size
    fractions = first.cell.scaled_positions(overlay.first_positions)[:, None] - first.get_scaled_positions()
    misses = np.abs(fractions - np.rint(fractions)).max(axis=2)
    assert misses.min(axis=1).max() < 1e-6
    assert (first.numbers[misses.argmin(axis=1)] == overlay.numbers).all()


def test_one_turned_molecule_among_many_is_seen():
    atoms = packed("CH3CN", length=5.5).repeat((6, 1, 1))
    turned = atoms.copy()
    part = turned[-6:]
    part.rotate(90, np.cross(part.positions[0] - part.positions[2], [0, 0, 1]), center="COP")
    turned.positions[-6:] = part.positions
    assert not compare(atoms, turned, KNOWN_FORM).same
    assert not compare(turned, atoms, KNOWN_FORM).same


def stacking(steps, thickness):
    """Slabs that are `thickness` molecules thick, each a third of a cell to the right or left of the last."""
    atoms = Atoms(cell=[9.0, 4.0, 4.5 * thickness * len(steps)], pbc=True)
    for slab, offset in enumerate(np.cumsum(steps)):
        for layer in range(thickness):
            part = molecule("N2")
            part.translate([3.0 * offset, 0, 4.5 * (slab * thickness + layer)])
            atoms += part
    return atoms


@pytest.mark.parametrize("thickness", [1, 8])
def test_stackings_are_told_apart_even_where_no_cluster_spans_a_slab(thickness):
    zigzag = stacking([1, -1], thickness)
    assert not compare(zigzag, stacking([1, 1, 1], thickness), KNOWN_FORM).same
    assert compare(zigzag, stacking([-1, 1, -1, 1], thickness)).same


def test_a_turned_hydroxyl_makes_another_packing_only_if_both_have_hydrogens():
    atoms = packed("CH3OH", "H2O", length=5.0)
    turned = atoms.copy()
    turned.rotate_dihedral(2, 0, 1, 3, 120, indices=[3])
    bare = turned[turned.numbers > 1]
    for tolerance in (TWIN, KNOWN_FORM):
        assert not compare(atoms, turned, tolerance).same
        assert compare(atoms, bare, tolerance).same
    assert compare(atoms, turned).rmsd < 1e-6


def test_tautomers_with_the_same_heavy_atoms_are_two_packings():
    acid = packed("HCOOH", length=5.0)
    other = acid.copy()
    direction = acid.positions[2] - acid.positions[1]
    other.positions[3] = acid.positions[2] + 0.97 * direction / np.linalg.norm(direction)
    assert not compare(acid, other).same


def test_a_measured_structure_may_be_expanded_and_lack_some_hydrogens():
    atoms = packed("CH3CONH2", "H2O", length=5.5)
    measured = strained(atoms, [1.08, 1.03, 1.0])[:-2]
    assert compare(atoms, measured, KNOWN_FORM).same
    assert not compare(atoms, strained(atoms, [1.08, 1.03, 1.0])).same
    assert not compare(atoms, atoms[:-2]).same


def test_frameworks_are_compared_too():
    diamond = bulk("C", "diamond", 3.567)
    lonsdaleite = bulk("CC", "wurtzite", a=2.522, c=4.119)
    assert compare(diamond, disguised(bulk("C", "diamond", 3.58, cubic=True))).same
    assert not compare(diamond, lonsdaleite).same


def test_other_heavy_atoms_give_an_empty_overlay():
    overlay = compare(packed("NH3"), packed("H2O"))
    assert (overlay.same, overlay.size, overlay.rmsd) == (False, 0, np.inf)
