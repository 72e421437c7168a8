"""A table of results gives the right values in the right unit, or a message that names the cause."""

import re
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mfnb
from mfnb.formats.tables import Subject, read_results, table_levels
from mfnb.units import convert

ENERGY = Subject("energy", ["ff", "pbe", "pbe-d3"], "kJ/mol", other_names=["capacity"])
CAPACITY = Subject("capacity", ["gcmc"], "mol/kg", is_energy=False, other_names=["energy"])
IDS = ["x-1", "x-2", "x-3"]


def results(folder, text, subject=ENERGY, level="pbe", known=IDS, **options):
    (folder / "r.csv").write_text(text, encoding="utf-8")
    return read_results(folder / "r.csv", subject, level, known, **options)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "header",
    ["pbe", "PBE", "E_pbe", "E(PBE)", "PBE lattice energy", "energy (pbe)", "result", "Value", "E", "LatticeEnergy"],
)
def test_a_header_that_says_so_is_the_levels_column(here, header):
    found = results(here, f"n,id,density,{header},time,ff\n1,x-1,1.5,-2.5,60.5,-9.5\n2,x-2,1.6,,70.5,-8.5\n")
    assert (found.column, found.values.to_dict(), set(found.units)) == (header, {"x-1": -2.5}, {""})


@pytest.mark.parametrize(
    "header",
    [
        "pbe0",
        "ff",
        "PBE-D3",
        "PBE+MBD (kJ/mol)",
        "energy (PBE0)",
        "E_ff",
        "-pbe",
        "E(PBE0/eV)",
        "pbe (MBD kJ/mol)",
        "density (g/cm3)",
        "pbe time",
        "pbe_error",
        "free energy",
        "capacity",
        "x",
    ],
)
def test_any_other_header_must_be_named(here, header):
    text = f"id,{header}\nx-1,-2.5\n"
    with pytest.raises(mfnb.InputError, match=rf"r\.csv: It is not clear which column.*'{re.escape(header)}'"):
        results(here, text)
    if "density" not in header:
        assert results(here, text, column=header, unit=None if "eV" in header else "kJ/mol").values.tolist() == [-2.5]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,energy,result\nx-1,-1.5,-2.5\n", "'energy', 'result'"),
        ("id,pbe_old,pbe_new\nx-1,-1.5,-2.5\n", "'pbe_old', 'pbe_new'"),
        ("id,energy,dft\nx-1,-1.5,-2.5\n", "column 'dft' could too"),
        ("# PBE0 single points\nid,energy\nx-1,-1.5\n", "line 1 says 'PBE0 single points'"),
        ("id,method,energy\nx-1,B3LYP,-1.5\n", "its method is 'B3LYP'"),
        ("id,level,energy\nx-1,ff,-1.5\n", "No row has the level 'pbe'"),
        ("id,pbe,time\nx-1,,60\n", "'pbe' holds no values"),
        ("id,pbe,time\nx-1,failed,60\n", "holds 'failed' for 'x-1'"),
        ("id,property,level,cost\nx-1,energy,pbe,2\n", "no column of results"),
        ("id,property,level,cost,pbe0\nx-1,energy,pbe,2,-1.5\n", "not clear which column"),
        ("id,property,level,cost,time\nx-1,energy,pbe,2,1.5\n", "not clear which column"),
        ("id,level,cost,e\nx-1,pbe,2,-1.5\nx-2,bpe,2,-2.5\n", "line 3 has the level 'bpe'"),
        ("id,level,cost,mine\nx-1,pbe,2,(1.5)\n", r"holds '\(1.5\)' for 'x-1'"),
        ("id pbe time\nx-1 -1.5 120\nx-2 3600\n", "line 3 has 2 cells under 3 headers"),
        ("id pbe\nx-1 -1.5\nx-1 -2.5\n", "lines 2 and 3 give different values"),
    ],
)
def test_doubts_are_refused_with_their_cause(here, text, words):
    with pytest.raises(mfnb.InputError, match=words):
        results(here, text)


@pytest.mark.parametrize(
    "text",
    [
        "id,property,level,cost,my numbers\nx-1,energy,ff,0,-9\nx-1,energy,pbe,2,-1.5\nx-2,energy,pbe,2,\n",
        "id,method,energy\nx-1,PBE,-1.5\nx-1,PBE-D3,-9\n",
        "id,method,pbe\nx-1,VASP,-1.5\n",
        "id,pbe\nx-1,\nx-1,-1.5\nx-1,-1.5\n",
        "id     pbe    time\nx-1    -1.5   120\nx-2           3600\n",
        "  id    pbe  time\n x-1   -1.5   120\n x-2         3600\n x-3\n",
        "id    lattice energy   run time\nx-1   -1.5             120\n",
        "| id | pbe |\n|---|---|\n| x-1 | -1.5 |\n",
        "rank,file,pbe\n1,jobs/x-1/OUTCAR,-1.5\n",
        "name,duplicate of,pbe\nX-1.pwo,x-2,-1.5\n",
        ",pbe\nx-1,-1.5\n",
    ],
)
def test_layouts(here, text):
    assert results(here, text).values.to_dict() == {"x-1": -1.5}


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("id,pbe (kcal/mole)\nx-1,-1.5\n", "kcal/mol"),
        ("id,pbe_kcal\nx-1,-1.5\n", "kcal/mol"),
        ("id,E/eV per cell\nx-1,-1.5\n", "eV/cell"),
        ("id,Lattice energy per cell (kJ/mol)\nx-1,-1.5\n", "kJ/mol/cell"),
        ("id,energy_per_atom [Ry]\nx-1,-1.5\n", "rydberg/atom"),
        ("id pbe (kcal mol-1) time (s)\nx-1 -1.5 60\n", "kcal/mol"),
        ("n,id,E\n1,x-1,-1.5 kcal/mol\n", "kcal/mol"),
        ("id;E\nx-1;-1,5kcal/mol\n", "kcal/mol"),
        ("id pbe time\nx-1 -1.5 kcal/mol 60\n", "kcal/mol"),
        ("id pbe unit\nx-1 -1.5 kcal/mol\n", "kcal/mol"),
        ("id,pbe,unit\nx-1,-1.5,kcal/mol\n", "kcal/mol"),
        ("unit,pbe,name\nkcal/mol,-1.5,x-1\n", "kcal/mol"),
        ("id,Units,pbe\nx-1,kcal/mol,-1.5\n", "kcal/mol"),
        ("id,pbe,time,unit\nx-1,-1.5,60,kcal/mol\n", "kcal/mol"),
        ("id,pbe,Einheit\nx-1,-1.5,kcal/mol\n", "kcal/mol"),
        ("id,pbe\nx-1,-1.5,kcal/mol\n", "kcal/mol"),
        ("id,pbe,unit,per\nx-1,-1.5,eV,cell\n", "eV/cell"),
        ("id,ff,pbe,ff_unit,pbe_unit\nx-1,-9,-1.5,kJ/mol,kcal/mol\n", "kcal/mol"),
        ("id,pbe,energy unit,time,time unit\nx-1,-1.5,kcal/mol,60,s\n", "kcal/mol"),
        ("id,pbe,time\n,kcal/mol,s\nx-1,-1.5,60\n", "kcal/mol"),
        ("id,pbe,time\nunits,[kcal/mol],[s]\nx-1,-1.5,60\n", "kcal/mol"),
        ("pbe,id\nkcal/mol,\n-1.5,x-1\n", "kcal/mol"),
        ("# id ff pbe\n# - kJ/mol kcal/mol\nx-1 -9 -1.5\n", "kcal/mol"),
        ("id pbe\n   kcal/mol\nx-1 -1.5\n", "kcal/mol"),
        ("# energies in kcal/mol\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("Batch 2 (kcal/mol)\n\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("Unit:,kcal/mol\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("Unit,kcal/mol\nname,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("id,pbe\nx-1,-1.5\nAll energies are in kcal/mol.\n", "kcal/mol"),
        ("id pbe  # kcal/mol\nx-1 -1.5\n", "kcal/mol"),
        ("id,pbe # kcal/mol\nx-1,-1.5\n", "kcal/mol"),
        ("# energies per unit cell\nid,pbe (eV)\nx-1,-1.5\n", "eV/cell"),
        ("# ENCUT = 520 eV, 4 molecules per cell, kcal/mol\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("# cutoff in Ry; density in g/cm3; energies in kcal/mol, cell relaxed\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("# ff in kJ/mol, pbe in kcal/mol\nid,ff,pbe\nx-1,-9,-1.5\n", "kcal/mol"),
        ("# converted from eV to kcal/mol\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("# energies in kJ/mol\nid,ff,pbe (eV/cell)\nx-1,-9,-1.5\n", "eV/cell"),
        ("# cutoff 500 eV, forces below 0.01 eV/Å, within 10 kJ/mol of the best\nid,pbe\nx-1,-1.5\n", ""),
        ("id,pbe (kJ/mol) per atom\nx-1,-1.5\n", "kJ/mol/atom"),
        ("# energies are for the whole cell (kJ/mol)\nid,pbe\nx-1,-1.5\n", "kJ/mol/cell"),
        ("# kcal/mol, not kJ/mol and not per cell\nid,pbe\nx-1,-1.5\n", "kcal/mol"),
        ("id,pbe,comment\nx-1,-1.5,rerun in kcal/mol\n", "kcal/mol"),
        ("# run by Ha at uni.edu.au; results in progress; asymmetric unit: one molecule\nid,pbe\nx-1,-1.5\n", ""),
        ("# forces in eV/Å, time in s\nid,pbe\nx-1,-1.5\n", ""),
        ("# PBE energies (relaxed)\nid,pbe,time,unit\nx-1,-1.5,60,s\n", ""),
    ],
)
def test_a_unit_counts_wherever_it_is_stated(here, text, unit):
    found = results(here, text)
    assert (found.values.to_dict(), found.units.tolist()) == ({"x-1": -1.5}, [unit])
    landscape = mfnb.read_landscape(here / "r.csv", id="name" if "name" in text else None)
    assert landscape.origins[found.column].unit == unit
    assert landscape.column(found.column).tolist() == [-1.5]


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        ("id,pbe (cm-1)\nx-1,-1.5\n", None, "'cm-1', which mfnb does not understand"),
        ("id,pbe [K]\nx-1,-1.5\n", "kJ/mol", "'K', which mfnb does not understand"),
        ("id,pbe (kJ/mol/K)\nx-1,-1.5\n", None, "'kJ/mol/K'"),
        ("id,pbe (kJ/mol per dimer)\nx-1,-1.5\n", None, "per dimer"),
        ("id,pbe per asymmetric unit (kJ/mol)\nx-1,-1.5\n", None, "per asymmetric unit"),
        ("id,pbe (10^3 kJ/mol)\nx-1,-1.5\n", None, "does not understand"),
        ("id,pbe (furlongs)\nx-1,-1.5\n", None, "'furlongs'"),
        ("id,pbe (500 eV)\nx-1,-1.5\n", None, "unit of the values is not clear"),
        ("id,pbe per cell\nx-1,-1.5\n", None, "not in which unit"),
        ("id,pbe\nx-1,-1.5 THz\n", None, "line 2 says 'THz'"),
        ("id,pbe,unit\nx-1,-1.5,furlong\n", None, "line 2 says 'furlong'"),
        ("id,pbe\n,furlong\nx-1,-1.5\n", None, "furlong|no id"),
        ("# energies in cm-1\nid,pbe\nx-1,-1.5\n", None, "line 1 says 'cm-1'"),
        ("# March 2026 kcal/mol\nid,pbe\nx-1,-1.5\n", None, "unit of the values is not clear"),
        ("id,pbe_cm-1\nx-1,-1.5\n", None, "'cm-1'"),
        ("# in cm-1\nid,pbe\nx-1,-1.5\n", None, "line 1 says 'cm-1'"),
        ("# DFT in cm-1\nid,pbe\nx-1,-1.5\n", None, "line 1 says 'cm-1'"),
        ("# units: furlongs\nid,pbe\nx-1,-1.5\n", None, "line 1 says 'furlongs'"),
        ("# energies in kJ/kg\nid,pbe\nx-1,-1.5\n", None, "line 1 says 'kJ/kg'"),
        ("# kJ/mol per dimer\nid,pbe\nx-1,-1.5\n", None, "per dimer"),
        ("# ff in kcal/mol\nid,ff,pbe\nx-1,-9,-1.5\n", None, "unit of the values is not clear"),
        ("id,pbe (kcal/mol)\nx-1,-1.5\n", "kJ/mol", "conflict.*kcal/mol.*the unit that you gave says kJ/mol"),
        ("id,pbe (eV/atom)\nx-1,-1.5\n", "eV/cell", "conflict"),
        ("# in kcal/mol\nid,pbe (kJ/mol)\nx-1,-1.5\n", None, "conflict"),
        ("id,pbe (kJ/mol),unit\nx-1,-1.5,kcal/mol\n", None, "conflict"),
        ("id,pbe\nx-1,-1.5 kcal/mol\nx-2,-2.5\n", None, "line 3 states no unit"),
        ("id,pbe\nx-1,-1.5\n# from here on in kcal/mol\nx-2,-2.5\n", None, "line 2 states no unit"),
    ],
)
def test_a_unit_that_is_not_understood_or_conflicts_is_refused(here, text, given, words):
    column = next(name for name in re.split("[,\n]", text) if name.startswith("pbe"))
    with pytest.raises(mfnb.InputError, match=words):
        results(here, text, unit=given, column=column)
    with pytest.raises(mfnb.InputError):
        results(here, text, unit=given)


def test_the_given_unit_completes_the_stated_one(here):
    assert results(here, "id,pbe (eV)\nx-1,-1.5\n", unit="eV/cell").units.tolist() == ["eV/cell"]
    assert results(here, "id,pbe per cell\nx-1,-1.5\n", unit="eV").units.tolist() == ["eV/cell"]


@given(st.lists(st.sampled_from(["kJ/mol", "kcal/mole", "eV/cell", "Ha per atom", "meV/f.u."]), min_size=3, max_size=3))
def test_each_row_may_have_its_own_unit(tmp_path_factory, units):
    def in_kj(value, unit):
        return convert(np.array([value]), unit, "kJ/mol", np.array([4.0]), np.array([32.0]))[0]

    for header, separator in (("id,pbe", " "), ("id,pbe,unit", ",")):
        rows = [f"{name},{-80 / in_kj(1, unit)}{separator}{unit}" for name, unit in zip(IDS, units, strict=True)]
        found = results(tmp_path_factory.getbasetemp(), "\n".join([header, *rows]))
        assert list(map(in_kj, found.values, found.units)) == pytest.approx([-80] * 3)


def test_errors_follow_their_values_unit(here):
    found = results(here, "id,pbe (kJ/mol),sd (kcal/mol)\nx-1,-1.5,1\n", errors="sd")
    assert found.errors.to_dict() == {"x-1": 4.184}
    assert results(here, "id,energy (eV/cell),sd\nx-1,-1.5,0.5\n", errors="sd").errors.tolist() == [0.5]
    with pytest.raises(mfnb.InputError, match="Give both in one unit"):
        results(here, "id,pbe (kJ/mol),sd (eV/cell)\nx-1,-1.5,1\n", errors="sd")


def test_a_lattice_energy_per_cell_is_no_total(here):
    assert results(here, "id,Lattice energy per cell (kJ/mol)\nx-1,-1.5\n").is_lattice_energy
    assert results(here, "# lattice energies\nid,pbe (eV/cell)\nx-1,-1.5\n").is_lattice_energy
    assert not results(here, "# lattice relaxed\nid,pbe (eV/cell)\nx-1,-1.5\n").is_lattice_energy


def test_a_property_that_is_no_energy(here):
    def capacity(text):
        return results(here, text, CAPACITY, "gcmc")

    assert capacity("# energies in eV\nid,energy,capacity (mmol g-1)\nx-1,-9.5,1.5\n").units.tolist() == ["mol/kg"]
    with pytest.raises(mfnb.InputError, match="not clear which column"):
        capacity("id,energy\nx-1,1.5\n")
    for text in ("id,gcmc (v STP/v)\nx-1,1.5\n", "# capacity in mg/g\nid,capacity\nx-1,1.5\n", "id,gcmc\nx-1,1.5 eV\n"):
        with pytest.raises(mfnb.InputError, match="but the property is in mol/kg"):
            capacity(text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("rank,file,pbe\n1,0005.out,-1.5\n2,0003.out,-2.5\n", ["0005", "0003"]),
        (",structure,Z,pbe\n0,5,2,-1.5\n1,3,4,-2.5\n", ["0005", "0003"]),
        ("id,pbe\n1,-1.5\n2,-2.5\n", ["0001", "0002"]),
        ("place,code,pbe\n1,0005,-1.5\n2,0003,-2.5\n", ["0005", "0003"]),
        ("id,name,pbe\n1,0005,-1.5\n2,0003,-2.5\n", "several columns match"),
        ("a,b,pbe\n2,5,-1.5\n4,3,-2.5\n", "several columns match"),
        ("rank,file,pbe\n1,job5,-1.5\n2,job3,-2.5\n", "no column is called id"),
        ("place,job,pbe\n1,job5,-1.5\n2,job3,-2.5\n", "'place' may be ids or something else"),
    ],
)
def test_a_column_of_numbers_is_not_taken_for_numbered_crystals(here, text, found):
    known = [f"{number:04}" for number in range(1, 7)]
    if isinstance(found, str):
        with pytest.raises(mfnb.InputError, match=found):
            results(here, text, known=known)
    else:
        assert list(results(here, text, known=known).values.index) == found


def test_a_sheet_is_never_chosen_because_another_has_a_fault(here):
    twice = [["id", "pbe"], ["x-1", -1.5], ["x-1", -2.5]]
    workbook("r.xlsx", old=[["id", "pbe"], ["x-1", -9]], final=twice, notes=[["Run on Monday"]])
    with pytest.raises(mfnb.InputError, match=r"'old', 'final' all list.*sheet 'final', lines 2 and 3 give different"):
        read_results("r.xlsx", ENERGY, "pbe", IDS)
    with pytest.raises(mfnb.InputError, match="Name the sheet"):
        mfnb.read_landscape("r.xlsx")
    with pytest.raises(mfnb.InputError, match=r"no sheet 'new'\. Choose from 'old', 'final', 'notes'"):
        mfnb.read_table("r.xlsx", sheet="new")
    assert read_results("r.xlsx", ENERGY, "pbe", IDS, sheet="OLD").values.tolist() == [-9]
    assert mfnb.read_landscape("r.xlsx", sheet="old").table["pbe"].tolist() == [-9]
    workbook("r.xlsx", old=[["id", "pbe"], ["x-1", -9]], final=[["x-1", -1.5]])
    with pytest.raises(mfnb.InputError, match="sheet 'final', there is no header"):
        read_results("r.xlsx", ENERGY, "pbe", IDS)


def with_saved_results(path, *saved):
    """Give a workbook's formulas the results that a spreadsheet program would save."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for result in saved:
                content = re.sub(rb"</f><v ?(/>|></v>)", f"</f><v>{result}</v>".encode(), content, count=1)
            archive.writestr(name, content)


def test_formulas_count_only_with_their_saved_results(here):
    rows = [["id", "raw", "E (kJ/mol)"], ["x-1", -0.5, "=B2-B2"], ["x-2", -0.25, "=B3-B2"]]
    for saved in ((), (0, 0)):
        workbook("r.xlsx", Sheet=rows)
        with_saved_results("r.xlsx", *saved)
        with pytest.raises(mfnb.InputError, match=r"line 2, column 'E \(kJ/mol\)': the formula =B2-B2 has no saved"):
            read_results("r.xlsx", ENERGY, "pbe", IDS)
    assert read_results("r.xlsx", ENERGY, "pbe", IDS, column="raw").values.tolist() == [-0.5, -0.25]
    workbook("r.xlsx", Sheet=rows)
    with_saved_results("r.xlsx", 0, 0.25)
    assert read_results("r.xlsx", ENERGY, "pbe", IDS).values.tolist() == [0, 0.25]


def test_a_workbook_may_state_the_unit_in_a_number_format_or_a_sheets_name(here):
    book = workbook("r.xlsx", **{"in kcal per mol": [["id", "pbe"], ["x-1", -1.234]]})
    assert read_results("r.xlsx", ENERGY, "pbe", IDS).units.tolist() == ["kcal/mol"]
    book.active.title = "Sheet"
    book.active["B2"].number_format = '0.0\\ "eV/cell"'
    book.save("r.xlsx")
    found = read_results("r.xlsx", ENERGY, "pbe", IDS)
    assert (found.values.tolist(), found.units.tolist()) == ([-1.234], ["eV/cell"])


def test_the_levels_that_a_table_names(here):
    (here / "r.csv").write_text("id,PBE-D3 (eV/cell),pbe time,E_ff\nx-1,1,2,3\n")
    assert table_levels("r.csv", ENERGY, IDS) == ["ff", "pbe-d3"]
    (here / "r.csv").write_text("id,level,result\nx-1,pbe,2\n")
    assert table_levels("r.csv", ENERGY, IDS) == ["pbe"]


CELLS = [
    "id",
    "pbe",
    "E",
    "T",
    "unit",
    "level",
    "cost",
    "note",
    "x-1",
    "x-2",
    "1",
    "-2.5",
    "1,5",
    "eV",
    "(kJ/mol)",
    "3 K",
]
CELLS += ["-1 eV/cell", "per cell", "F 9 K", "", "-", "#", "# in Ha", '"', "nan", "(", "inf"]


@settings(max_examples=300)
@given(
    st.sampled_from([",", ";", " ", "   ", "\t"]),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=3), min_size=4, max_size=4),
)
def test_any_table_gives_values_or_a_clear_error(tmp_path_factory, separator, extras):
    starts = [[], ["id"], ["x-1"], ["x-2"]]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(separator.join(start + extra) for start, extra in zip(starts, extras, strict=True)))
    with suppress(mfnb.InputError):
        assert np.isfinite(read_results(path, ENERGY, "pbe", IDS).values).all()
    with suppress(mfnb.InputError):
        assert all(np.isfinite(curve.values).all() for curve in mfnb.read_curves(path, IDS).values())
    with suppress(mfnb.InputError):
        assert mfnb.read_landscape(path).ids.is_unique
