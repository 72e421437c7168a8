import gzip
import json

import ase.io
import gemmi
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mfnb
from mfnb.crystals.crystal import Crystal
from tests.samples import NASTY, RES, disguised, packed, water_landscape


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_exported_text_stays_text_and_reads_back(here, suffix):
    table = pd.DataFrame({"=sum": np.arange(6) - 2.5}, pd.Index(NASTY, name="id"))
    path = mfnb.export_table(table, f"t{suffix}")
    assert mfnb.read_table(path, known=NASTY).iloc[:, 0].to_dict() == table["=sum"].to_dict()
    if suffix == ".xlsx":
        assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s", "n"}
    else:
        assert "\n=" not in path.read_text()
    with pytest.raises(mfnb.InputError, match="already exists"):
        mfnb.export_table(table, path)


def test_a_workbook_is_fit_for_a_slide(here):
    table = pd.DataFrame(
        {
            "rank": pd.array([1, None, 3], "Int64"),
            "relative pbe energy above the lowest (kJ/mol)": [0, 1.23456789, 12.5],
            "density (g/cm³)": [1.412345, 1.61, np.nan],
            "known": [True, False, False],
        },
        pd.Index(["a", "b", "a long id that needs a wide column"], name="id"),
    )
    sheet = openpyxl.load_workbook(mfnb.export_table(table, "t.xlsx")).active
    assert [cell.value for cell in sheet[1]] == ["id", *table.columns]
    assert all(cell.font.bold for cell in sheet[1])
    assert [cell.number_format for cell in sheet[2]] == ["General", "0", "0.00", "0.000", "General"]
    assert [cell.value for cell in sheet[3]] == ["b", None, 1.23456789, 1.61, False]
    assert sheet.column_dimensions["A"].width > len(table.index[2]) > sheet.column_dimensions["C"].width


def distances(atoms):
    """The sorted distances from the oxygen atoms, per oxygen, which any cell of one crystal shares."""
    from ase.neighborlist import neighbor_list

    first, lengths = neighbor_list("id", atoms, 4.5)
    oxygens = np.flatnonzero(atoms.numbers == 8)
    return np.mean([np.sort(lengths[first == atom])[:8] for atom in oxygens], axis=0)


def in_group(name, cell, molecule="H2O", centre=(0.13, 0.21, 0.17)):
    from ase import Atoms
    from ase.geometry import cellpar_to_cell

    lattice, part = cellpar_to_cell(cell), packed(molecule)
    places = (part.positions - part.get_center_of_mass()) @ np.linalg.inv(lattice) + centre
    images = {}
    for operator in gemmi.SpaceGroup(name).operations():
        for number, place in zip(part.numbers, places, strict=True):
            image = np.array(operator.apply_to_xyz(place.tolist()))
            images[tuple(image.round(5) % 1)] = number, image
    numbers, fractions = zip(*images.values(), strict=True)
    return Atoms(numbers, scaled_positions=fractions, cell=lattice, pbc=True)


GROUPS = {
    "P -1": (6, 7, 8, 80, 95, 100),
    "P 1 21/n 1": (7, 8, 9, 90, 104, 90),
    "P 1 1 21/a": (7, 8, 9, 90, 90, 104),
    "C 1 2/c 1": (13, 11, 12, 90, 104, 90),
    "P 21 21 21": (7, 8, 9, 90, 90, 90),
    "F d d 2": (19, 21, 9, 90, 90, 90),
    "P 42/n:1": (14, 14, 9, 90, 90, 90),
    "P 41": (9, 9, 12, 90, 90, 90),
    "R -3:H": (21, 21, 9, 90, 90, 120),
    "R -3:R": (22, 22, 22, 70, 70, 70),
}


@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("disguise", [False, True])
def test_a_cif_keeps_the_symmetry_and_the_crystal_for_three_readers(here, name, disguise):
    atoms = in_group(name, GROUPS[name], centre=(0.13, 0.29, 0.17))
    landscape = mfnb.Landscape.from_atoms({"a": disguised(atoms) if disguise else atoms})
    path = mfnb.export_crystals(landscape, ["a"], "a.cif")

    small = gemmi.read_small_structure(str(path))
    assert small.spacegroup.number == gemmi.SpaceGroup(name).number
    assert small.check_spacegroup() == ""
    molecule = np.array([site.orth(small.cell).tolist() for site in small.sites])
    assert len(molecule) == 3
    assert np.linalg.norm(molecule - molecule.mean(axis=0), axis=1).max() < 1
    if not disguise and name != "P 42/n:1":
        assert small.spacegroup.xhm() == name
        assert small.cell.parameters == pytest.approx(GROUPS[name])

    volume = atoms.get_volume() / len(atoms)
    assert small.cell.volume / len(small.get_all_unit_cell_sites()) == pytest.approx(volume)
    for again in (mfnb.read_landscape(path)["a"], ase.io.read(path)):
        assert again.get_volume() / len(again) == pytest.approx(volume)
        assert distances(again) == pytest.approx(distances(atoms), abs=1e-5)


def test_a_molecule_on_a_special_position_is_written_as_a_connected_half(here):
    atoms = in_group("P 21/c", (7, 8, 9, 90, 104, 90), "OCHCHO", centre=(0, 0, 0))
    path = mfnb.export_crystals(mfnb.Landscape.from_atoms({"a": disguised(atoms)}), ["a"], "a.cif")
    small = gemmi.read_small_structure(str(path))
    carbon = next(site for site in small.sites if site.type_symbol == "C").orth(small.cell)
    assert sorted(site.orth(small.cell).dist(carbon) < 1.3 for site in small.sites) == [True] * 3
    assert mfnb.read_landscape(path).table.loc["a", ["formula", "z"]].tolist() == ["C2H2O2", 2]


def test_a_left_handed_cell_is_not_mirrored(here):
    atoms = in_group("P 41", GROUPS["P 41"])
    atoms.set_cell(atoms.cell.array[[1, 0, 2]])
    mfnb.export_crystals(mfnb.Landscape.from_atoms({"a": atoms}), ["a"], "a.cif")
    assert gemmi.read_small_structure("a.cif").spacegroup.hm == "P 41"


def test_inexact_symmetry_is_written_as_p1(here):
    (here / "a.res").write_text(RES)
    atoms = mfnb.read_landscape("a.res")["a"]
    atoms.rattle(0.003, seed=1)
    path = mfnb.export_crystals(mfnb.Landscape.from_atoms({"a": atoms}), ["a"], "a.cif")
    assert "'P 1'" in path.read_text()
    assert mfnb.read_landscape(path)["a"].positions == pytest.approx(Crystal.from_atoms(atoms).positions, abs=1e-6)


ODD_IDS = [*NASTY, "a\nb", "a b", "A_b", "007", "12", "T", "1 2", "x=\\", "Å\u2028😀", "it's [1] ", "_JSON 1", "x" * 99]


@given(st.lists(st.sampled_from(ODD_IDS) | st.text(min_size=1, max_size=6), min_size=2, max_size=4, unique=True))
def test_any_id_reads_back(tmp_path_factory, ids):
    landscape = water_landscape(names=ids)
    for name in ("a.cif", "a.extxyz"):
        path = mfnb.export_crystals(landscape, ids, tmp_path_factory.getbasetemp() / name, True, level=ids[0])
        again = mfnb.read_landscape(path)
        assert list(again) == ids
        assert again.table["density"].tolist() == pytest.approx(landscape.table["density"].tolist())
    assert [str(atoms.info["id"]) for atoms in ase.io.read(path, ":")] == ids
    assert len(gemmi.cif.read(str(path.with_suffix(".cif")))) == len(ids)


@pytest.mark.parametrize("name", ["a.cif", "a.extxyz"])
def test_crystals_carry_their_values(here, name):
    landscape = water_landscape(3)
    values = pd.DataFrame({"energy": [-2.0, np.nan], "rank": [1, 2], "area (m2/g)": [5.5, 6]}, ["w1", "w0"])
    path = mfnb.export_crystals(landscape, landscape.ids, name, values=values, unit="eV/cell", level="pbe0")
    again = mfnb.read_landscape(path)
    assert again.table["absolute_lattice_energy"].dropna().to_dict() == {"w1": pytest.approx(-96.48533)}
    assert again.origins["absolute_lattice_energy"].unit == "kJ/mol"
    assert again.table[["rank", "area_m2_g"]].dropna().to_numpy().tolist() == [[2, 6], [1, 5.5]]
    assert path.read_text().count("pbe0") == 3
    assert [atoms.calc for atoms in ase.io.read(path, ":")] == [None] * 3
    with pytest.raises(mfnb.InputError, match="Nothing states the unit of 'energy'"):
        mfnb.export_crystals(landscape, ["w0"], "b.cif", values=values)


@pytest.mark.filterwarnings("ignore:Property .* has NaNs")
def test_chemiscope_keeps_columns_with_gaps(here):
    import chemiscope

    landscape = water_landscape(3)
    gaps = {"pbe": [1.5, np.nan, np.inf], "rank": pd.array([1, None, 2], "Int64"), "nothing": np.nan}
    path = mfnb.export_chemiscope(landscape, landscape.table[["ff"]].assign(**gaps), "a.json.gz")
    ours = json.loads(gzip.decompress(path.read_bytes()))
    properties = {"ff": [-50.0, -45.0, -40.0], "pbe": [1.5, np.nan, np.nan], "rank": [1.0, np.nan, 2.0]}
    chemiscope.write_input("b.json", [landscape[name] for name in landscape], properties=properties)
    theirs = json.loads((here / "b.json").read_text())
    assert ours["properties"].pop("id")["values"] == ["w0", "w1", "w2"]
    np.testing.assert_equal(ours["properties"], theirs["properties"])
    for own, other in zip(ours["structures"], theirs["structures"], strict=True):
        assert (own["size"], own["names"]) == (other["size"], other["names"])
        assert own["x"] + own["cell"] == pytest.approx(other["x"] + other["cell"], abs=1e-5)
