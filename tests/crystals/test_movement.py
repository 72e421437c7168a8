import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk

import mfnb
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.movement import closest_start, is_same_geometry, movement
from tests.samples import disguised, packed


def crystal(atoms):
    return Crystal.from_atoms(atoms)


def resized(atoms, factors):
    """Another cell, in which rigid molecules keep the fractions of their centres."""
    other = atoms.copy()
    for members in crystal(atoms).molecules():
        other.positions[members] += atoms.positions[members].mean(axis=0) * (np.array(factors) - 1)
    other.set_cell(atoms.cell.array * factors)
    return other


def bridge(hydrogen, acceptor="N", length=2.6):
    """A hydroxyl and an acceptor on one line, with the hydrogen this far from the oxygen."""
    positions = [[-0.6, 1.3, 0], [0, 0, 0], [hydrogen, 0, 0], [length, 0, 0]]
    return Atoms(f"COH{acceptor}", positions, cell=[7, 5, 4], pbc=True)


def test_rounding_is_the_same_geometry_and_a_small_relaxation_is_not(oxalic):
    atoms = oxalic[oxalic.ids[5]]
    rounded = disguised(atoms)
    rounded.positions = rounded.positions.round(2)
    one_hydrogen = atoms.copy()
    one_hydrogen.positions[np.flatnonzero(atoms.numbers == 1)[0]] += 0.04
    assert is_same_geometry(crystal(atoms), crystal(rounded))
    assert not is_same_geometry(crystal(atoms), crystal(one_hydrogen))
    assert not is_same_geometry(crystal(atoms), crystal(resized(atoms, [1.008, 0.992, 1])))
    assert not is_same_geometry(crystal(atoms), crystal(atoms[atoms.numbers > 1]))


def test_rounding_does_not_move_a_proton_that_lies_midway():
    first = crystal(bridge(1.1999, "O", 2.4))
    second = crystal(bridge(1.2001, "O", 2.4))
    assert is_same_geometry(first, second)
    assert movement(first, crystal(bridge(1.1, "O", 2.4))).problem == ""


def test_the_rmsd_grows_with_the_move_in_any_cell(oxalic):
    atoms = oxalic[oxalic.ids[5]]
    moves = [movement(crystal(atoms), crystal(disguised(resized(atoms, [1 + s, 1, 1])))) for s in (0.01, 0.1, 0.3)]
    assert [move.volume_change for move in moves] == pytest.approx([0.01, 0.1, 0.3])
    assert [move.rmsd / moves[0].rmsd for move in moves] == pytest.approx([1, 10, 30], rel=0.25)
    assert not any(move.problem for move in moves)


@pytest.mark.parametrize(
    ("factors", "words"),
    [([0.85] * 3, "collapsed"), ([1.3] * 3, "blew up"), ([40] * 3, "blew up"), ([1, 1, 900], "blew up")],
)
def test_a_cell_that_collapses_or_blows_up_is_flagged(factors, words):
    atoms = packed("CH3OH", "CH3OH", length=5.5)
    torn = atoms.copy()
    torn.set_cell(atoms.cell.array * factors, scale_atoms=True)
    for end in (resized(atoms, factors), torn):
        move = movement(crystal(atoms), crystal(end))
        assert words in move.problem
        assert np.isfinite(move.rmsd)


def test_changed_molecules_are_named():
    start = bridge(1.0)
    broken = start.copy()
    broken.positions[0] += [-0.5, 1.0, 0]
    assert movement(crystal(start), crystal(disguised(bridge(1.6)))).problem == "A proton moved from O to N."
    assert "same element" in movement(crystal(bridge(1.0, "O")), crystal(bridge(1.6, "O"))).problem
    assert movement(crystal(start), crystal(broken)).problem == "A molecule broke: C–O bonds came apart."
    assert movement(crystal(broken), crystal(start)).problem == "Atoms joined: new C–O bonds formed."


def test_bonds_that_are_in_doubt_raise_no_flag():
    def pair(symbols, length):
        return crystal(Atoms(symbols, [[0, 0, 0], [length, 0, 0]], cell=[9, 5, 5], pbc=True))

    assert movement(pair("I2", 3.13), pair("I2", 3.23)).problem == ""
    assert movement(pair("CuO", 2.0), pair("CuO", 2.9)).problem == ""
    assert movement(crystal(bulk("Si", a=5.43)), crystal(bulk("Si", a=5.5, cubic=True))).problem == ""


def test_hydrogens_that_clash_in_the_start_have_not_moved_when_they_part():
    def methanes(gap):
        corners = 0.629 * np.array([[0, 0, 0], [1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
        positions = np.vstack([corners, (2 * 0.629 + gap / np.sqrt(3)) - corners])
        return crystal(Atoms("CH4CH4", positions, cell=[6, 6, 6], pbc=True))

    assert methanes(0.85).z == 2
    assert movement(methanes(0.85), methanes(2.0)).problem == ""


def test_another_compound_is_refused():
    water = crystal(packed("H2O"))
    ammonia = crystal(packed("NH3"))
    with pytest.raises(mfnb.InputError, match="H3N"):
        movement(water, ammonia)
    with pytest.raises(mfnb.InputError, match="H3N"):
        closest_start(ammonia, [water])


@pytest.mark.parametrize("factors", [[1.03, 0.98, 0.97], [1.12, 0.9, 1.0]])
def test_each_relaxed_crystal_is_traced_to_its_start(oxalic, factors):
    starts = [crystal(packed("NH3")), *oxalic.crystals[:8]]
    ends = [crystal(disguised(resized(start.to_atoms(), factors))) for start in starts[1:]]
    assert [closest_start(end, starts) for end in ends] == list(range(1, 9))
