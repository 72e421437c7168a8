"""What is written for CRYSTAL expands, by gemmi's tables, to the crystal that was given."""

import gemmi
import numpy as np
import pytest
from ase import Atoms
from ase.build import make_supercell, molecule

from mfnb.formats.codes import write_job
from tests.formats.codes.cases import awkward_crystal, fingerprint

TEMPLATE = "{{ name }}\n{{ structure }}\nEND\nSHRINK\n0 {{ kmesh(0.02) | max }}\n{{ kmesh(0.02) }}\nEND\n"
# Every group in its first setting, and other axes, cell choices and origins.
SETTINGS = [gemmi.find_spacegroup_by_number(number).xhm() for number in range(1, 231)]
SETTINGS += ["P 1 21/n 1", "P 1 1 21/b", "I 1 2/a 1", "P n a m", "P c a b", "R -3:R", "F d d d:2", "I 41/a:2"]


def expand(group, cell, numbers, sites):
    atoms = Atoms(cell=cell, pbc=True)
    for number, site in zip(numbers, sites, strict=True):
        images = np.array([operator.apply_to_xyz(list(site)) for operator in group.operations()])
        unique = np.unique(np.round(images % 1, 7) % 1, axis=0)
        atoms += Atoms([number] * len(unique), unique @ atoms.cell[:])
    return atoms


def full_cell(group, free):
    """The six parameters from those that CRYSTAL asks for."""
    system = group.crystal_system_str()
    if group.ext == "R":
        return [free[0]] * 3 + [free[1] * 6] * 3
    if system == "monoclinic":
        return [*free[:3], *(free[3] if axis == group.monoclinic_unique_axis() else 90 for axis in "abc")]
    if system in ("triclinic", "orthorhombic"):
        return [*free, 90, 90, 90][:6]
    return [free[0], free[0], free[-1], 90, 90, 120 if system in ("trigonal", "hexagonal") else 90]


def written(tmp_path, atoms, template=TEMPLATE, **options):
    (tmp_path / "template.d12").write_text(template)
    folder = write_job("crystal", tmp_path / "template.d12", atoms, tmp_path / "job", name="x", **options)
    return (folder / "crystal.d12").read_text().splitlines()


def read_back(lines):
    """`0 0 0` means: by number, on hexagonal axes, at the second origin where there are two."""
    assert lines[1:3] == ["CRYSTAL", "0 0 0"]
    group = gemmi.find_spacegroup_by_number(int(lines[3]))
    group = gemmi.SpaceGroup(group.hm + ":2") if group.ext == "1" else group
    sites = np.array([line.split() for line in lines[6 : 6 + int(lines[5])]], dtype=float)
    cell = full_cell(group, [float(value) for value in lines[4].split()])
    return expand(group, cell, sites[:, 0].astype(int), sites[:, 1:])


def handedness(atoms):
    """The volume spanned from a C to its nearest H, N and O, which changes sign in the mirror image."""
    carbon = atoms.symbols.search("C")[0]
    arms = [atoms.get_distances(carbon, atoms.symbols.search(symbol), mic=True, vector=True) for symbol in "HNO"]
    return np.linalg.det([arm[np.linalg.norm(arm, axis=1).argmin()] for arm in arms])


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_space_group_survives(tmp_path, setting):
    group, rng = gemmi.SpaceGroup(setting), np.random.default_rng(0)
    free = {"triclinic": [7, 8, 9, 80, 95, 105], "monoclinic": [7, 8, 9, 104], "orthorhombic": [7, 8, 9], "cubic": [19]}
    cell = full_cell(group, free.get(group.crystal_system_str(), [11, 13]))
    numbers = [6, 1, 7, 8] if group.is_sohncke() else [6, 1]
    arms = np.diag([0.031, 0.037, 0.043]) + 0.006
    sites = np.array([0.113, 0.237, 0.071]) + np.vstack([[0, 0, 0], arms])[: len(numbers)]
    crystal = expand(group, cell, numbers, sites)
    # The same crystal on other, left-handed axes, turned, and at another origin.
    given = crystal.copy()
    given.set_cell([[0, 1, 0], [1, 0, 0], [1, 2, 1]] @ crystal.cell[:])
    given.rotate(40, rng.normal(size=3), rotate_cell=True)
    given.translate(rng.normal(size=3))

    lines = written(tmp_path, given)
    back = read_back(lines)
    assert (int(lines[3]), int(lines[5])) == (group.number, len(numbers))
    assert back.get_volume() / len(back) == pytest.approx(crystal.get_volume() / len(crystal))
    assert fingerprint(back, 3.5) == pytest.approx(fingerprint(crystal, 3.5), rel=1e-4, abs=1e-2)
    if group.is_sohncke():
        assert handedness(back) == pytest.approx(handedness(crystal), rel=1e-3)


def test_special_positions_in_a_noisy_supercell(tmp_path):
    dry_ice = expand(gemmi.SpaceGroup("P a -3"), [5.6] * 3, [6, 8], [[0, 0, 0], [0.118] * 3])
    given = make_supercell(dry_ice, np.diag([2, 1, 1]))
    given.rattle(2e-5, seed=1)
    lines = written(tmp_path, given)
    assert (lines[3], lines[5], lines[-2]) == ("205", "2", "9 9 9")
    assert fingerprint(read_back(lines)) == pytest.approx(fingerprint(dry_ice), rel=1e-3)


def test_a_centred_cell_gets_the_mesh_of_its_primitive_cell(tmp_path):
    crystal = expand(gemmi.SpaceGroup("I 2 3"), [10] * 3, [6], [[0.1, 0.2, 0.35]])
    assert written(tmp_path, crystal)[-2] == "8 8 8"  # the primitive reciprocal vectors are sqrt(2) / 10 long


def test_an_old_geometry_is_replaced_and_core_potentials_keep_their_numbers(tmp_path):
    old = "CRYSTAL\n0 0 0\n227\n5.42\n1\n14 .125 .125 .125\nOPTGEOM\nEND\nEND\n208 2\n99 0"
    lines = written(tmp_path, awkward_crystal(), TEMPLATE.replace("{{ structure }}", old))
    assert "227" not in lines
    assert [line.split()[0] for line in lines[6 : lines.index("OPTGEOM")]] == ["1", "1", "208"]


def test_the_starter_for_a_molecule(tmp_path):
    folder = write_job("crystal", "pbe0-d3", molecule("H2O"), tmp_path, name="water", gas_phase=True)
    lines = (folder / "crystal.d12").read_text().splitlines()
    assert lines[:4] == ["water", "MOLECULE", "1", "3"]
    assert "SHRINK" not in lines
    oxygen = [line.split() for line in lines[lines.index("8 11") :] if line.startswith("0 ")]
    assert "".join(shell[1] for shell in oxygen) == "00000222334"  # def2-TZVP is 5s3p2d1f
    assert [float(shell[3]) for shell in oxygen] == [2, 2, 0, 0, 0, 4, 0, 0, 0, 0, 0]
