"""Tables of results and columns of the landscape, all the way into a study."""

import openpyxl
import pandas as pd
import pytest
from ase.io import write

import mfnb
from mfnb.errors import SlipError

PBE = {"ox-001": -84.5, "ox-002": -80.5}  # Z is 2 and 4


@pytest.fixture
def study(oxalic):
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "xtb": 1, "pbe": 2})
    return mfnb.start_study(None, oxalic.select(oxalic.ids[:12]), energy, {"ff": "ff"})


def record(study, folder, text, **options):
    (folder / "r.csv").write_text(text, encoding="utf-8")
    return mfnb.record_table(study, "energy", "pbe", folder / "r.csv", **options)


def pbe(study):
    return study.values("energy", "pbe")["value"].to_dict()


@pytest.mark.parametrize(
    "text",
    [
        "id,pbe\nox-001,-84.5\nox-002,-80.5\n",
        "id,property,level,cost,mine\nox-001,energy,pbe,2,-84.5\nox-002,energy,pbe,2,-80.5\nox-002,energy,xtb,1,-9\n",
        "# in kcal/mole\nid,pbe\nox-001,-20.195985\nox-002,-19.239962\n",
        "id,Lattice energy per cell (kJ/mol)\nox-001,-169\nox-002,-322\n",
        "id,lattice energy (eV/cell)\nox-001,-1.7515616\nox-002,-3.3372948\n",
        "n,id,E,unit\n1,ox-001,-20.195985,kcal/mol\n2,ox-002,-322,kJ/mol per cell\n",
        "id,pbe\nBeta,-84.5\nox-002,-80.5\n",
    ],
)
def test_values_arrive_in_the_propertys_unit(study, here, text):
    study.mark_known("ox-001", "beta")
    assert record(study, here, text).new == list(PBE)
    assert pbe(study) == pytest.approx(PBE)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("id,pbe0\nox-001,-84.5\n", {}, "not clear which column"),
        ("id,xtb\nox-001,-84.5\n", {}, "not clear which column"),
        ("id,pbe (kcal/mol)\nox-001,-20.2\n", {"unit": "kJ/mol"}, "conflict"),
        ("id,pbe (eV)\nox-001,-0.87\n", {}, "does not say per what"),
        ("id,pbe\nox-001,-84.5\nox-999,-80.5\n", {}, "no crystal 'ox-999'"),
        ("id,pbe\nox-001,-84.5\n", {"sheet": "final"}, "only a workbook has sheets"),
    ],
)
def test_a_refusal_names_the_file_and_records_nothing(study, here, text, options, words):
    with pytest.raises(mfnb.InputError, match=rf"r\.csv: .*{words}"):
        record(study, here, text, **options)
    assert pbe(study) == {}


def test_a_second_import_tells_new_from_replaced_and_restores_nothing(study, here):
    record(study, here, "id,pbe\nox-001,-84.5\nox-002,-80.5\n")
    study.withdraw("energy", "pbe", ["ox-001"])
    again = record(study, here, "id,pbe,sd\nox-001,-84.5,\nox-002,-80.25,0.5\nox-003,-81,\n", errors="sd")
    assert (again.new, again.replaced, again.still_withdrawn) == (["ox-003"], ["ox-002"], ["ox-001"])
    assert study.values("energy", "pbe")["error"].to_dict() == {"ox-002": 0.5, "ox-003": 0}
    study.undo(again.change)
    assert pbe(study) == {"ox-002": -80.5}


def test_a_slip_is_refused_until_the_user_insists(study, here):
    text = study.values("energy", "ff")["value"].mul(-1).rename("pbe").to_csv()
    with pytest.raises(SlipError, match=r"r\.csv: "):
        record(study, here, text)
    assert record(study, here, text, insist=True) == 12


def test_a_named_sheet_and_the_levels_that_it_names(study, here):
    book = openpyxl.Workbook()
    for title, row in (("old", ["ox-001", -70, -71]), ("final", ["ox-001", -86, -84.5])):
        sheet = book.create_sheet(title)
        sheet.append(["id", "E_xtb", "PBE"])
        sheet.append(row)
    book.save("r.xlsx")
    assert mfnb.levels_in_table(study, "energy", "r.xlsx", sheet="final") == ["xtb", "pbe"]
    mfnb.record_table(study, "energy", "pbe", "r.xlsx", sheet="final")
    assert pbe(study) == {"ox-001": -84.5}


def test_relaxed_files_beside_a_table(study, here):
    (here / "relaxed").mkdir()
    atoms = study.landscape["ox-001"]
    atoms.set_cell(atoms.cell * 1.01, scale_atoms=True)
    write("relaxed/OX-001.vasp", atoms.repeat((2, 1, 1)))
    with pytest.raises(mfnb.InputError, match="no structure for the value of 'ox-002'"):
        record(study, here, "id,pbe\nox-001,-84.5\nox-002,-80.5\n", structures="relaxed")
    record(study, here, "id,pbe lattice energy (kJ/mol/cell)\nox-001,-338\n", structures="relaxed")
    assert pbe(study) == pytest.approx({"ox-001": -84.5})
    stored = study.structure("ox-001", "pbe")
    assert stored.get_volume() / len(stored) == pytest.approx(atoms.get_volume() / len(atoms))


def test_another_propertys_column_is_not_taken(study, here):
    study.set_property(mfnb.Property("free energy", unit="kJ/mol", levels={"qha": 5}))
    (here / "r.csv").write_text("id,energy\nox-001,-84.5\n")
    with pytest.raises(mfnb.InputError, match="not clear which column"):
        mfnb.record_table(study, "free energy", "qha", "r.csv")


def test_the_landscapes_columns_keep_their_stated_units(oxalic, here):
    mfnb.export_crystals(oxalic, PBE, "all.cif")
    (here / "t.csv").write_text(
        "# energies in kcal/mol\nid,ff,lattice energy (eV/cell),odd (cm-1)\nox-001,-21,-2,1\nox-002,-20,-3,2\n"
    )
    landscape = mfnb.read_landscape("all.cif", "t.csv")
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0})

    def values(column, unit=None, landscape=landscape):
        return mfnb.start_study(None, landscape, energy, {"ff": column}, unit).values("energy", "ff")["value"].tolist()

    assert values("ff") == pytest.approx([-21 * 4.184, -20 * 4.184])
    assert values("lattice energy") == pytest.approx([-96.48533, -0.75 * 96.48533])
    with pytest.raises(mfnb.InputError, match=r"Column 'ff' .*conflict"):
        values("ff", "kJ/mol")
    with pytest.raises(mfnb.InputError, match="'cm-1', which mfnb does not understand"):
        values("odd", "kJ/mol")
    in_memory = mfnb.Landscape(pd.DataFrame({"e (kcal/mol)": [-1.0]}, ["a"]))
    assert values("e", landscape=in_memory) == [-4.184]
