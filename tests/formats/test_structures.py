import gzip
import json
import sqlite3
import zipfile
from contextlib import closing, suppress

import gemmi
import numpy as np
import pytest
from ase.db import connect
from ase.io import write
from hypothesis import given, settings
from hypothesis import strategies as st

import mfnb
from mfnb import limits
from mfnb.crystals.packing import packing_distance, packing_fingerprint
from mfnb.formats.landscapes import JoinWarning
from tests.samples import CIF, RES, packed


def read(folder, name, text, **options):
    (folder / name).write_text(text)
    return mfnb.read_landscape(folder / name, **options)


def same_packing(a, b):
    return packing_distance(packing_fingerprint(a), packing_fingerprint(b)) < 1e-5


def test_res_applies_latt_and_symm(here):
    landscape = read(here, "one.res", RES)
    mass = 4 * (12.011 + 15.999 + 2 * 1.008) * 1.66054
    assert landscape.table.loc["one"].tolist() == [
        "CH2O",
        16,
        4,
        pytest.approx(mass / (5.2 * 6.1 * 7.3 * np.sin(np.radians(104))), 1e-4),
        14,
    ]
    assert landscape["one"].cell.cellpar() == pytest.approx([5.2, 6.1, 7.3, 90, 104, 90])


@pytest.mark.parametrize(("lattice", "atoms"), [(-1, 1), (1, 2), (-2, 2), (3, 6), (-4, 4), (-5, 2), (6, 4), (7, 4)])
def test_every_lattice_type(here, lattice, atoms):
    text = f"TITL a\nCELL 1 20 20 20 90 90 90\nLATT {lattice}\nSFAC Ar\nAr1 1 0.11 0.07 0.19\n"
    assert len(read(here, "a.res", text)["a"]) == atoms


@pytest.mark.parametrize(
    "text",
    [
        RES.lower().replace("\n", "\r\n"),
        RES.replace("LATT 1\n", "").replace("END\n", ""),
        RES.replace("y+1/2, -z+1/2", "0.5+Y, 0.50000 - Z ! comment"),
        RES.replace("TITL sample", "TITL sample\n    created by SHELXL\nREM a remark =\n\nZERR 4 0 0 0 0 0 0")
        .replace(
            "C1 1 0.2200 0.1500 0.2600", "FVAR 1.0\nAFIX 0\nC1 1 10.2200 0.1500 0.2600 11.0 0.03 =\n   0.03 0.02 0 0 0"
        )
        .replace("END", "HKLF 4\nQ1 1 0.3 0.3 0.3 11.0 0.05\nEND"),
    ],
)
def test_res_as_programs_write_it(here, text):
    assert same_packing(read(here, "a.res", text).crystal("a"), read(here, "b.res", RES).crystal("b"))


def test_an_atom_on_a_special_position_is_one_atom_and_no_disorder(here):
    text = "TITL a\nCELL 1 9 9 9 90 90 90\nLATT 1\nSFAC C O\nFVAR 1\nC1 1 0 0 0 10.5 0.02\nO1 2 0.13 0 0 11 0.02\n"
    assert read(here, "a.res", text).table["formula"].tolist() == ["CO2"]
    with pytest.raises(mfnb.InputError, match="disorder"):
        read(here, "a.res", text.replace("FVAR 1", "FVAR 1 0.6").replace(" 11 ", " 21 "))


def test_title_numbers_get_a_unit_only_when_the_convention_is_proved(here):
    row = read(here, "a.res", RES).table.iloc[0]
    volume = read(here, "a.res", RES)["a"].get_volume()
    titles = {
        f"a -61.5 {row['density']:.4f}": "energy",
        f"a 10.0 {volume:.3f} -3454.0 0 0 16": "enthalpy",
        "a -61.5 2.5": "title 1",
    }
    found = [read(here, "a.res", RES.replace("sample", title)).origins[column].unit for title, column in titles.items()]
    assert found == ["kJ/mol", "eV/cell", ""]


@pytest.mark.parametrize(
    "text",
    [
        CIF,
        CIF.replace("_symmetry_space_group_name_H-M 'P 21/c'", "_space_group_name_Hall '-P 2ybc'"),
        CIF.replace(
            "'P 21/c'", "'P 1'\nloop_\n_symmetry_equiv_pos_as_xyz\nx,y,z\n'-x, 1/2+y, 1/2-z'\n-X,-Y,-Z\nx,1/2-y,1/2+z"
        ),
        CIF.replace(
            "data_sample", 'data_global\n_title\n;\ndata_not_a_block\n;\ndata_two words\n_files [ "a"\n [1 2] ]'
        ),
        CIF.replace("_cell_", "_cell.").replace("_atom_site_", "_atom_site."),
    ],
)
def test_cif_as_programs_write_it(here, text):
    assert same_packing(read(here, "a.cif", text).crystal("a"), read(here, "b.res", RES).crystal("b"))


def test_cif_without_operators_uses_the_named_setting(here):
    text = CIF.replace("P 21/c", "P 21/n")
    expected = gemmi.make_small_structure_from_block(gemmi.cif.read_string(text)[0]).get_all_unit_cell_sites()
    found = read(here, "a.cif", text)["a"].get_scaled_positions()
    assert sorted(map(tuple, found.round(5))) == sorted(
        tuple((np.array(site.fract.tolist()) % 1).round(5)) for site in expected
    )
    with pytest.raises(mfnb.InputError, match="which setting"):
        read(here, "a.cif", CIF.replace("_symmetry_space_group_name_H-M 'P 21/c'", "_symmetry_Int_Tables_number 14"))


def test_deuterium_is_heavy_and_stays_so_in_a_study_and_an_export(here):
    heavy = read(here, "a.cif", CIF.replace("H1", "D1"))
    assert heavy.table["density"].iloc[0] / read(here, "b.cif", CIF).table["density"].iloc[0] == pytest.approx(
        32.04 / 30.026, 1e-3
    )
    mfnb.Study.create("a.mfnb", heavy, [])
    mfnb.export_crystals(mfnb.Study.open("a.mfnb").landscape, ["a"], "c.cif")
    assert mfnb.read_landscape("c.cif").table["density"].iloc[0] == pytest.approx(heavy.table["density"].iloc[0])


def test_one_bad_block_leaves_the_others(here):
    tagged = CIF.replace("loop_", "_theoretical_structure.relative_lattice_energy 1.5\nloop_")
    landscape = read(
        here, "a.cif", tagged + CIF.replace("sample", "broken").replace("0.4500 ", "") + CIF.replace("sample", "last")
    )
    assert list(landscape) == ["sample", "last"]
    assert landscape.table["relative_lattice_energy"].iloc[0] == 1.5
    assert landscape.origins["relative_lattice_energy"].unit == "kJ/mol"
    assert "block 2 broken" in next(iter(landscape.rejected))
    landscape = read(
        here, "a.res", RES + RES.replace("sample", "b").replace("O1 2", "O1 9") + RES.replace("sample", "c")
    )
    assert list(landscape) == ["sample", "c"]
    assert "Line 17" in next(iter(landscape.rejected.values()))


def test_folders_zips_and_lists_join_to_a_table(here):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, text in {
            "run/a.res": RES,
            "run/B.CIF": CIF,
            "run/bad.res": "x",
            "notes.txt": "x",
            "__MACOSX/._a.res": "x",
        }.items():
            archive.writestr(name, text)
    (here / "more").mkdir()
    (here / "more/c.res.gz").write_bytes(gzip.compress(RES.encode()))
    (here / "t.csv").write_text("rank,file,density\n1,a.res,9\n2,b,8\n3,gone,7\n")
    with pytest.warns(JoinWarning, match="1 table rows have no structure"):
        landscape = mfnb.read_landscape(["all.zip", here / "more"], table="t.csv")
    assert list(landscape.table) == ["formula", "n_atoms", "z", "density", "space_group", "rank", "density (table)"]
    assert landscape.table["density (table)"].dropna().to_dict() == {"a": 9, "B": 8}
    assert (landscape.rows_without_structure, landscape.structures_without_row) == (["gone"], ["c"])
    assert list(landscape.rejected) == ["all.zip/run/bad.res"]


def test_files_of_one_name_keep_their_folders_in_their_ids(here):
    for folder, text in (("p", RES), ("q", RES.replace("5.2", "5.3"))):
        (here / folder).mkdir()
        (here / folder / "a.res").write_text(text)
    assert list(mfnb.read_landscape(here)) == ["p/a", "q/a"]


def test_cspy_database_gives_unique_crystals_of_the_last_step(here):
    with closing(sqlite3.connect("search.db")) as database, database:
        database.execute("CREATE TABLE crystal (id, spacegroup, density, energy, molecule_id, file_content)")
        database.execute("CREATE TABLE trial_structure (id, minimization_step)")
        database.execute("CREATE TABLE equivalent_to (unique_id, equivalent_id)")
        for name, step, energy in (("a-1", 1, -1), ("a-3", 3, -3), ("b-3", 3, -4), ("c-2", 2, -9)):
            database.execute("INSERT INTO crystal VALUES (?, 14, 1, ?, 'm', ?)", (name, energy, RES))
            database.execute("INSERT INTO trial_structure VALUES (?, ?)", (name, step))
    assert mfnb.read_landscape("search.db").table["energy"].to_dict() == {"a-3": -3, "b-3": -4}
    with closing(sqlite3.connect("search.db")) as database, database:
        database.execute("INSERT INTO equivalent_to VALUES ('b-3', 'a-3')")
    assert list(mfnb.read_landscape("search.db")) == ["b-3"]


def test_cspy_dump_drops_earlier_steps(here):
    (here / "a.res").write_text(RES.replace("sample", "a-2") + RES.replace("sample", "a-3"))
    (here / "t.csv").write_text("id,energy,minimization_step,trial_number\na-3,-3,3,0\na-2,-2,2,0\n")
    assert list(mfnb.read_landscape("a.res", "t.csv")) == ["a-3"]


def test_genarris_extxyz_ase_database_and_poscar(here):
    atoms = packed("H2O", "H2O")
    vectors = {f"lattice_vector_{axis}": vector for axis, vector in zip("abc", atoms.cell.tolist(), strict=True)}
    geometry = [[*atom.position, atom.symbol, np.nan, np.nan, False] for atom in atoms]
    (here / "g.json").write_text(json.dumps({"properties": vectors | {"energy": -5.0}, "geometry": geometry}))
    write("POSCAR", atoms)
    connect("a.db").write(atoms, name="row", lattice=-2.0)
    atoms.info = {"name": "frame", "lattice_energy": -3.0}
    write("x.xyz", atoms)
    landscape = mfnb.read_landscape(here)
    assert sorted(landscape) == ["POSCAR", "frame", "g", "row"]
    assert all(same_packing(crystal, landscape.crystals[0]) for crystal in landscape.crystals)
    assert landscape.table[["energy", "lattice", "lattice_energy"]].sum().tolist() == [-5, -2, -3]


def test_an_archive_past_the_limit_is_refused_unread(here, monkeypatch):
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.res", " " * 10**6)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(mfnb.InputError, match=r"big\.zip exceed the limit"):
        mfnb.read_landscape("big.zip")


XYZ = '3\nLattice="5 0 0 0 5 0 0 0 5" name=a\nO 0 0 0\nH 0.96 0 0\nH 0 0.96 0\n'
VECTORS = {"lattice_vector_a": [5, 0, 0], "lattice_vector_b": [0, 5, 0], "lattice_vector_c": [0, 0, 5]}
JSON = json.dumps({"properties": VECTORS, "geometry": [[0, 0, 0, "Ar"]]})
TOKENS = [
    "",
    " ",
    "\n",
    "nan",
    "inf",
    "1e999",
    "1e-300",
    "-",
    "0",
    "99999999",
    "=",
    "?",
    "'",
    "[",
    ";",
    "\0",
    "é",
    "x",
    "1/0",
    "TITL",
    "loop_",
]


@settings(max_examples=600)
@given(
    st.sampled_from([("a.res", RES), ("a.cif", CIF), ("a.xyz", XYZ), ("a.json", JSON)]),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 12), st.sampled_from(TOKENS)), min_size=1, max_size=3),
)
def test_damaged_files_give_a_landscape_or_a_clear_error(tmp_path_factory, sample, edits):
    name, text = sample
    for start, length, token in edits:
        text = text[: start % len(text)] + token + text[start % len(text) + length :]
    with suppress(mfnb.InputError):
        assert np.isfinite(read(tmp_path_factory.getbasetemp(), name, text).table["density"]).all()
