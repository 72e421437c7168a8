import numpy as np
import pytest
from ase.build import molecule

import mfnb
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.known_forms import match_structure
from mfnb.formats.exports import cif_text
from tests.samples import disguised, packed


def test_each_kind_of_problem_is_reported_and_sound_crystals_are_not(oxalic):
    structures = {name: oxalic[name] for name in oxalic.ids[:12]}
    first = structures[oxalic.ids[0]]
    structures["copy"] = disguised(first)
    structures["bare"] = packed("CH3OH")[:2]
    structures["stretched"] = first.copy()
    structures["stretched"].set_cell(first.cell * 1.05, scale_atoms=True)
    structures["squeezed"] = packed("CH4", "CH4")
    structures["squeezed"].positions[:5] = molecule("CH4").positions
    structures["squeezed"].positions[5:] = structures["squeezed"].positions[:5] + np.array([0, 0, 2.2])
    problems = mfnb.find_problems(mfnb.Landscape.from_atoms(structures))
    assert set(problems[["id", "problem"]].itertuples(index=False, name=None)) == {
        ("copy", "duplicate"),
        ("bare", "missing hydrogens"),
        ("bare", "different molecule"),
        ("stretched", "distorted molecule"),
        ("squeezed", "clash"),
        ("squeezed", "different molecule"),
    }


def test_an_expanded_noisy_structure_without_hydrogens_is_matched_and_labelled(oxalic, here):
    target = oxalic.ids[17]
    atoms = disguised(oxalic[target])
    atoms = atoms[atoms.numbers > 1]
    atoms.set_cell(atoms.cell.array * [1.03, 1.0, 1.015], scale_atoms=True)
    atoms.rattle(0.02)
    (here / "observed.cif").write_text(cif_text("observed", Crystal.from_atoms(atoms)))
    study = mfnb.Study.create(None, oxalic.select(oxalic.ids[:60]), [mfnb.Property("energy", levels={"ff": 0})])
    closest = mfnb.match_known_form(study, "observed.cif", "form II")
    assert study.known_forms == {target: "form II"}
    assert closest["rmsd"].iloc[0] < 0.2
    assert closest["match"].sum() < 4


def test_another_compound_is_refused(oxalic):
    with pytest.raises(mfnb.InputError, match="heavy atoms"):
        match_structure(oxalic.crystals[:3], oxalic.ids[:3], Crystal.from_atoms(packed("NH3")))


@pytest.mark.parametrize("factors", [[40, 40, 40], [1, 1, 40]])
def test_a_blown_up_cell_is_one_problem(oxalic, factors):
    structures = {name: oxalic[name] for name in oxalic.ids[:6]}
    structures["huge"] = oxalic[oxalic.ids[7]]
    structures["huge"].set_cell(structures["huge"].cell.array * factors, scale_atoms=True)
    problems = mfnb.find_problems(mfnb.Landscape.from_atoms(structures))
    assert problems[["id", "problem"]].to_numpy().tolist() == [["huge", "blown-up cell"]]
