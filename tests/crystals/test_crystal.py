import numpy as np
import pandas as pd
import pytest
import spglib
from ase import Atoms
from ase.build import bulk

import mfnb
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import compare_packings
from mfnb.crystals.scene import build_scene, overlay_scene
from tests.samples import disguised, packed


def test_molecules_are_whole_however_the_atoms_were_wrapped():
    crystal = Crystal.from_atoms(disguised(packed("CH3OH", "H2O", "H2O")))
    assert sorted(map(len, crystal.molecules())) == [3, 3, 3, 3, 6, 6]
    assert crystal.z == 2
    assert max(np.ptp(crystal.positions[atoms], axis=0).max() for atoms in crystal.molecules()) < 3


def test_equivalent_atoms_share_a_class_in_any_crystal():
    acid = Crystal.from_atoms(packed("CH3COOH", length=6))
    other = Crystal.from_atoms(disguised(packed("CH3COOH", length=6, seed=1)))
    assert sorted(np.unique(acid.atom_classes, return_counts=True)[1]) == [1, 1, 1, 1, 1, 3]
    assert set(acid.atom_classes) == set(other.atom_classes)


@pytest.mark.parametrize("atoms", [bulk("C", "diamond"), bulk("NaCl", "rocksalt", 5.64)])
def test_frameworks_have_no_z(atoms):
    table = mfnb.Landscape.from_atoms({"a": atoms}).table
    assert table["z"].isna().all()
    assert table["space_group"].iloc[0] in (225, 227)


def test_space_groups_and_equivalent_atoms_agree_with_spglib(oxalic):
    for name in oxalic.ids[::4]:
        for atoms in (oxalic[name], disguised(oxalic[name])):
            structure, crystal = (
                (atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers),
                Crystal.from_atoms(atoms),
            )
            assert crystal.space_group == spglib.get_symmetry_dataset(structure, 0.01).number
            orbits = spglib.get_symmetry_dataset(structure, 0.01).crystallographic_orbits
            assert (orbits[crystal.symmetry.equivalent] == orbits).all()
            assert len(crystal.sites()[0]) <= 16


def test_a_moved_proton_does_not_change_z():
    neutral = packed("H2O", "NH3", "H2O", "NH3")
    ion = Atoms("NH4", 0.6 * np.array([[0, 0, 0], [1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]))
    mixed = packed("H2O", "NH3", "OH", ion)
    assert mfnb.Landscape.from_atoms({"a": neutral, "b": neutral, "c": mixed}).table["z"].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("atoms", "words"),
    [
        (Atoms("H2", [[0, 0, 0], [0, 0, 0.1]], cell=[5, 5, 5]), "apart"),
        (Atoms("H2", [[0, 0, 0], [0, 0, 1]]), "cell is missing"),
        (Atoms("H", [[np.nan, 0, 0]], cell=[5, 5, 5]), "missing or absurdly"),
        (Atoms(cell=[5, 5, 5]), "no atoms"),
        (Atoms("X", cell=[5, 5, 5]), "dummy"),
        (Atoms("H20001", cell=[500, 500, 500]), "limit"),
    ],
)
def test_impossible_structures_are_refused(atoms, words):
    with pytest.raises(mfnb.InputError, match=words):
        Crystal.from_atoms(atoms)


def test_a_scene_holds_whole_molecules_and_their_hydrogen_bonds(oxalic):
    beta = oxalic.table.index[oxalic.table["known_form"] == "beta"][0]
    scene = build_scene(oxalic.crystal(beta), 2)
    assert scene.shown == 8 * len(oxalic[beta])
    assert len(scene.numbers) > scene.shown  # the molecules that hydrogen bonds lead to, which are whole too
    assert len(scene.bonds) == len(scene.numbers) // 8 * 7
    assert set(scene.hydrogen_bonds.max(axis=1) // 8) >= set(range(scene.shown // 8, len(scene.numbers) // 8))
    lengths = np.linalg.norm(np.subtract(*scene.positions[scene.hydrogen_bonds.T]), axis=1)
    assert len(lengths) >= scene.shown // 4
    assert 1.5 < lengths.min() <= lengths.max() < 2.5


def test_a_column_is_found_without_its_unit_unless_that_is_ambiguous():
    table = pd.DataFrame({"Energy 1 /kJmol-1": [1.0], "area (m²/g)": [2.0], "area (m²/cm³)": [3.0]})
    assert mfnb.Landscape(table).column("energy 1").name == "Energy 1 /kJmol-1"
    with pytest.raises(mfnb.InputError, match="Choose from"):
        mfnb.Landscape(table).column("area")


def test_an_overlay_of_different_packings_shows_only_whole_molecules(oxalic):
    scene = overlay_scene(compare_packings(oxalic.crystal("ox-014"), oxalic.crystal("ox-079")))
    assert len(scene.numbers) < 2 * max(scene.shown, len(scene.numbers) - scene.shown)
    assert np.bincount(scene.bonds.ravel(), minlength=len(scene.numbers)).min() >= 1
    itself = overlay_scene(compare_packings(oxalic.crystal("ox-014"), oxalic.crystal("ox-014")))
    assert len(itself.numbers) == 2 * itself.shown > 0
