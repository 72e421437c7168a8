import numpy as np
import pytest
from ase import units as ase_units

from mfnb.dimensions import dimension, same_unit
from mfnb.errors import InputError
from mfnb.names import find_name, split_unit
from mfnb.units import convert, molar_factor, parse_unit, stated_unit

SPELLINGS = {
    "kJ/mol": "kJ/mol|kJ/mole|kJmol-1|kJ mol⁻¹|kJ·mol−1|kJ mol$^{-1}$|KJ/MOL|kj_per_mol|kJ.mol^-1|kJ / mol|kJ|k J/mol"
    "|kjmol|kilojoules per mole|kJ/(mol)"
    "|kJ/mol per molecule|kJ/mol/f.u.|kJ*mol**-1|kJ mol<sup>-1</sup>|kJ/mol of molecules",
    "kcal/mol": "kcal/mole|kcal mol-1|kcal|kcals/mol|kilocalories per mol",
    "kJ/mol/cell": "kJ/mol/cell|kJ/mol per unit cell|kJ mol-1 cell-1|kJ/(mol cell)|kJ/mol, per cell|kJ/mol of cells",
    "J/mol": "J/mol|J mol-1",
    "eV/cell": "eV/cell|eV per unit cell|ev_per_cell|eV/u.c.|eV cell⁻¹|eV (per cell)|eV_cell|electronvolts per cell",
    "meV/atom": "meV/atom|meV per atom|m eV/atom|meV/at.|meV atom-1",
    "eV/molecule": "eV/molecule|eV/molec.|eV/f.u.|eV per formula unit|eV/mol",
    "hartree/cell": "Ha/cell|Eh/cell|E_h per cell|a.u./cell|Hartrees/cell|au/cell",
    "millihartree/molecule": "mHa/molecule|mEh/molecule",
    "rydberg/atom": "Ry/atom|Ryd/atom|Rydberg per atom",
}


@pytest.mark.parametrize(
    ("unit", "spelling"), [(unit, one) for unit, all in SPELLINGS.items() for one in all.split("|")]
)
def test_usual_spellings(unit, spelling):
    assert str(parse_unit(spelling)) == unit
    assert str(stated_unit(f"PBE-D3 energy ({spelling})")) == unit


@pytest.mark.parametrize(
    "text",
    [
        "kJ/mol/K",
        "kJ mol-1 K-1",
        "kJ/(mol K)",
        "kJ/kg",
        "eV/Å",
        "eV Å-1",
        "eV per dimer",
        "eV/primitive cell",
        "mJ/mol",
    ],
)
def test_units_that_only_begin_like_an_energy(text):
    assert parse_unit(text) is None
    assert stated_unit(text) is None


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("Lattice Energy 1 /kJmol-1", "kJ/mol"),
        ("PBE+MBD(eV)", "eV"),
        ("e_Ry_per_atom", "rydberg/atom"),
        ("Energy per cell (kJ/mol)", "kJ/mol/cell"),
        ("F in eV at 300 K", "eV"),
        ("level", "None"),
        ("frac_Au", "None"),
        ("a.u.", "None"),
    ],
)
def test_units_stated_in_headers(text, unit):
    assert str(stated_unit(text)) == unit


@pytest.mark.parametrize(
    ("unit", "expected"),
    [("eV/cell", 96.48533 / 4), ("hartree/atom", 2625.4996 * 8), ("rydberg/molecule", 1312.7498), ("kcal/mol", 4.184)],
)
def test_conversion_to_kj_per_formula_unit(unit, expected):
    assert convert(np.ones(1), unit, "kJ/mol", np.array([4.0]), np.array([32.0]))[0] == pytest.approx(expected, 1e-6)


def test_factors_agree_with_ase():
    in_ev = {"J/mol": ase_units.J / ase_units.mol, "cal/mol": ase_units.kcal / ase_units.mol / 1000}
    in_ev |= {"mHa": ase_units.Ha / 1000, "mRy": ase_units.Ry / 1000}
    assert {unit: molar_factor(unit, "eV") for unit in in_ev} == pytest.approx(in_ev, rel=1e-6)


def test_other_units_are_compared_by_meaning():
    for pair in (("mmol/g", "mol kg⁻¹"), ("m^2/g", "m²/gr"), ("g H2/L", "g/L"), ("cm3(STP)/cm3", "v STP/v")):
        assert same_unit(*pair)
    assert same_unit("g/cm3", "gcm-3")
    assert not same_unit("mol/kg", "v STP/v")
    assert not same_unit("g/cm3", "kg/m3")
    assert [text for text in ("PBE-TS", "300 K", "relaxed cell", "cell", "P21/c") if dimension(text)] == []


def test_a_name_may_lack_its_unit_but_not_what_tells_it_from_another():
    names = ["Energy 1 /kJmol-1", "Energy (PBE-TS) 3 /kJmol-1", "MACE(L)(eV)", "pbe (eV)", "pbe time (s)"]
    assert find_name("energy (pbe-ts) 3", names, "column") == names[1]
    assert find_name("MACE(L)", names, "column") == find_name("mace", names, "column") == names[2]
    assert find_name("PBE", names, "column") == "pbe (eV)"
    with pytest.raises(InputError, match=r"'Energy' is ambiguous\. Choose from 'Energy 1 /kJmol-1', 'Energy \(PBE-TS"):
        find_name("Energy", names, "column")
    with pytest.raises(InputError, match="There is no level 'pbe'"):
        find_name("pbe", ["pbe0", "pbe-d3"], "level")


def test_the_unit_that_ends_a_header():
    headers = ["ASA_m^2/g", "Density 2 /gcm-3", "uptake [cm3(STP)/g]", "time in s", "E (PBE-TS)", "P21/c"]
    assert [split_unit(header)[1] for header in headers] == ["m^2/g", "gcm-3", "cm3(STP)/g", "s", "", ""]
