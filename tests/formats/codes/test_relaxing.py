"""Templates that relax: the starters, and telling them from single points."""

import re

import pytest
from ase.build import molecule

from mfnb.formats.codes import CODES, template_relaxes, write_job
from tests.formats.codes.cases import awkward_crystal

PW = "&control calculation = {} /\n&system /"
CP2K = "&GLOBAL\n{}\n&END\n&DFT\n&KPOINTS\nSCHEME MONKHORST-PACK {{{{ kmesh(1) }}}}\n&END\n&END\n&SUBSYS\n&END"
HSD = "Hamiltonian = xTB {{\n}}\n{}"
D12 = "OPTGEOM\n{{{{ structure }}}}\n{}END\nSHRINK\n0 1\n{{{{ kmesh(1) }}}}\nEND"


@pytest.mark.parametrize("code", CODES)
def test_the_starters_relax_if_their_names_say_so(code):
    for starter in CODES[code].starters:
        assert template_relaxes(code, starter, awkward_crystal()) is starter.endswith("-relax")


@pytest.mark.parametrize(
    ("code", "starter", "free_cell", "free_atoms"),
    [
        ("vasp", "pbe-d3-relax", r"ISIF = 3", r"NSW = 500"),
        ("aims", "pbe-d3-relax", r"relax_unit_cell full", r"relax_geometry bfgs"),
        ("qe", "pbe-d3-relax", r"vc-relax|&CELL|tstress", r"relax'"),
        ("cp2k", "pbe-d3-relax", r"CELL_OPT|STRESS", r"RUN_TYPE \w+_OPT"),
        ("castep", "pbe-d3-relax", r"\A(?![\s\S]*fix_all_cell true)", r"geometryoptimization"),
        ("crystal", "pbe-d3-relax", r"FULLOPTG", r"OPTGEOM"),
        ("dftb", "gfn1-xtb-relax", r"LatticeOpt", r"Driver = GeometryOptimisation"),
        ("dftb", "dftb3-d3-relax", r"LatticeOpt", r"Driver = GeometryOptimisation"),
    ],
)
def test_a_crystal_s_cell_is_free_and_a_molecule_s_box_is_not(tmp_path, code, starter, free_cell, free_atoms):
    def inputs(atoms, gas_phase):
        job = write_job(code, starter, atoms, tmp_path / str(gas_phase), name="x", gas_phase=gas_phase)
        return "".join(file.read_text() for file in job.iterdir())

    crystal = inputs(awkward_crystal(), gas_phase=False)
    gas = inputs(molecule("H2O2"), gas_phase=True)
    assert re.search(free_atoms, crystal) and re.search(free_cell, crystal)
    assert re.search(free_atoms, gas) and not re.search(free_cell, gas)


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("vasp", "ibrion = 1; nsw = 40", True),
        ("vasp", "IBRION = 2\nNSW = 0", False),
        ("vasp", "IBRION = -1\nNSW = 40", False),
        ("vasp", "IBRION = 2\n# NSW = 40", False),
        ("vasp", "NSW = 40", None),  # molecular dynamics
        ("qe", PW.format('"relax",'), True),
        ("qe", PW.format("'md'"), None),
        ("qe", "&control /\n&system /", False),
        ("aims", "relax_geometry trm 1e-2", True),
        ("aims", "relax_geometry none", False),
        ("aims", "MD_run 1 NVE", None),
        ("castep", "TASK GeometryOptimisation", True),
        ("castep", "! task : geometryoptimization", False),
        ("castep", "task = moleculardynamics", None),
        ("cp2k", CP2K.format("run_type geo_opt"), True),
        ("cp2k", CP2K.format(""), False),
        ("cp2k", CP2K.format("RUN_TYPE ${TASK}"), None),
        ("dftb", HSD.format("Driver = ConjugateGradient {}"), True),
        ("dftb", HSD.format("Driver = LBFGS {\nMaxSteps = 0\n}"), False),
        ("dftb", HSD.format("Driver = {}"), False),
        ("dftb", HSD.format("Driver = VelocityVerlet {}"), None),
        ("crystal", D12.format("OPTGEOM\nATOMONLY\nEND\n"), True),
        ("crystal", D12.format(""), False),
        ("crystal", D12.format("EOS\nEND\n"), None),
    ],
)
def test_a_user_s_own_input(tmp_path, code, text, expected):
    (tmp_path / "mine.txt").write_text(text)
    assert template_relaxes(code, tmp_path / "mine.txt", awkward_crystal()) is expected
