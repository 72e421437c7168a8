import io
import json
import re
import subprocess
import tempfile
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule

from mfnb.errors import InputError
from mfnb.formats.codes import CODES, copy_starter, write_job
from tests.formats.codes.cases import SAMPLES, awkward_crystal, fingerprint, replaced

STARTERS = [(name, starter) for name, code in CODES.items() for starter in code.starters]
WATER = molecule("H2O")


def potential(symbol, valence):
    return f"  PAW_PBE {symbol} 01Jan2000\n   VRHFIN ={symbol}: s\n   ZVAL   =    {valence}.000\n End of Dataset\n"


def ion():
    hydroxide = molecule("OH")
    hydroxide.info["charge"] = -1
    return hydroxide


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a job from a starter's name or a mapping of files, and return the job's files."""
    monkeypatch.delenv("ESPRESSO_PSEUDO", raising=False)

    def write(code, template, atoms=None, name="x", **options):
        if isinstance(template, dict):
            (tmp_path / "template").mkdir(exist_ok=True)
            for file, text in template.items():
                (tmp_path / "template" / file).write_bytes(text if isinstance(text, bytes) else text.encode())
            template = tmp_path / "template"
        atoms = awkward_crystal() if atoms is None else atoms
        folder = write_job(code, template, atoms, tmp_path / "job", name=name, **options)
        return {file.name: file.read_text(errors="replace") for file in folder.iterdir()}

    return write


def read_back(code, files):
    """The structure in a job, by a reader that is not mfnb's."""
    if code == "cp2k":
        cell = re.findall(r"^[ABC] +(\S+) +(\S+) +(\S+)$", files["cp2k.inp"].split("&COORD")[0], re.M)
        rows = [line.split() for line in re.search(r"&COORD\n(.*?)\n&END", files["cp2k.inp"], re.S)[1].splitlines()]
        return Atoms([row[0] for row in rows], np.double([row[1:] for row in rows]), cell=np.double(cell), pbc=True)
    if code == "dftb":
        return ase.io.read(io.StringIO(re.search(r"\{\n(.*?)\}", files["dftb_in.hsd"], re.S)[1]), format="gen")
    name, kind = {"vasp": ("POSCAR", "vasp"), "aims": ("geometry.in", "aims"), "qe": ("pw.in", "espresso-in"),
                  "castep": ("job.cell", "castep-cell"), "raspa": ("framework.cif", "cif")}[code]  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(files[name])
        return ase.io.read(Path(folder, name), format=kind)


@pytest.mark.filterwarnings("ignore")  # from ASE's readers
@pytest.mark.parametrize(("code", "starter"), [pair for pair in STARTERS if pair[0] != "crystal"])
def test_starters_hold_the_crystal_in_a_short_right_handed_cell(write, code, starter):
    atoms = read_back(code, write(code, starter))
    assert fingerprint(atoms) == pytest.approx(fingerprint(awkward_crystal()))
    assert np.linalg.det(atoms.cell) == pytest.approx(awkward_crystal().get_volume())
    assert atoms.cell.lengths().max() < 3.7


def test_a_left_handed_cell_does_not_mirror_a_chiral_molecule(write):
    chiral = Atoms("CHNOF", [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]], cell=[7, 8, -9], pbc=True)
    atoms = read_back("vasp", write("vasp", "pbe-d3", chiral))
    carbon, *others = (atoms.symbols.search(symbol)[0] for symbol in "CHNO")
    assert np.linalg.det(atoms.get_distances(carbon, others, mic=True, vector=True)) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("code", "starter"), [pair for pair in STARTERS if pair[0] not in ("crystal", "raspa")])
def test_a_gas_phase_molecule_is_alone(write, code, starter):
    files = write(code, starter, WATER, gas_phase=True)
    atoms = read_back(code, files)
    assert np.sort(atoms.get_all_distances(), None) == pytest.approx(np.sort(WATER.get_all_distances(), None))
    assert not atoms.pbc.any() or atoms.cell.lengths().min() > 15
    mesh = r"(?:Gamma\n|kpoints_mp_grid |k_grid |automatic\n|MONKHORST-PACK |Folding |UNIT_CELL )(?!1 1 1)"
    assert not re.search(mesh, "\n".join(files.values()))


@pytest.mark.parametrize(
    ("code", "template", "expected"),
    [
        ("vasp", {"INCAR": "ISIF = 3; NSW = 9", "POTCAR": potential("O", 6) + potential("H", 1)}, "NELECT = 8"),
        ("aims", "pbe-d3", "charge -1"),
        ("qe", "pbe-d3", "tot_charge = -1"),
        ("cp2k", "pbe-d3", "CHARGE -1"),
        ("dftb", "gfn1-xtb", "Charge = -1"),
    ],
)
def test_an_ion_gets_its_charge(write, code, template, expected):
    text = "".join(write(code, template, ion(), gas_phase=True).values())
    assert expected in text
    assert "ISIF = 3" not in text


@pytest.mark.parametrize("code", ["vasp", "castep", "crystal"])
def test_a_charge_that_cannot_be_set_is_refused(write, code):
    with pytest.raises(InputError, match="charge"):
        write(code, "pbe-d3", ion(), gas_phase=True)


def test_a_radical_needs_spin(write):
    with pytest.raises(InputError, match="odd number of electrons"):
        write("vasp", "pbe-d3", molecule("OH"), gas_phase=True)
    assert "ISPIN = 2" in write("vasp", {"INCAR": "ISPIN = 2"}, molecule("OH"), gas_phase=True)["INCAR"]


def test_potcar_follows_the_poscar(write):
    files = write("vasp", {"INCAR": "", "POTCAR": potential("O", 6) + potential("He", 2) + potential("H", 1)})
    assert files["POSCAR"].splitlines()[5:7] == ["H O", "2 1"]
    assert files["POTCAR"] == potential("H", 1) + potential("O", 6)
    with pytest.raises(InputError, match="0 potentials for H"):
        write("vasp", {"POTCAR": potential("O", 6)})


@pytest.mark.parametrize(
    ("code", "program", "variable", "library", "built"),
    [
        ("vasp", "vasp_std", "VASP_PP_PATH", ["potpaw_PBE/H/POTCAR", "potpaw_PBE/O/POTCAR"], "POTCAR"),
        ("aims", "aims.x", "AIMS_SPECIES_DIR", ["01_H_default", "08_O_default"], "control.in"),
    ],
)
def test_the_command_fetches_licensed_files_on_the_cluster(write, tmp_path, code, program, variable, library, built):
    def run():
        script = CODES[code].command.replace(program, "true")
        environment = {variable: str(tmp_path / "library"), "PATH": "/usr/bin:/bin"}
        return subprocess.run(["sh", "-c", script], cwd=tmp_path / "job", env=environment, capture_output=True)

    write(code, "pbe-d3")
    for name in library:
        assert run().returncode  # a missing element stops the job
        (tmp_path / "library" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "library" / name).write_text(f"species {name}\n")
    assert run().returncode == run().returncode == 0
    assert re.findall(r"^species (.*)", (tmp_path / "job" / built).read_text(), re.M) == library


PW = """&control calculation='vc-relax', outdir='/scratch/shared', pseudo_dir='/data/upf' /
&system
  ibrav=2, celldm(1)=10.2, nat=2, ntyp=1, ecutwfc=30 ! was 25
/
&electrons /
ATOMIC_SPECIES
Si 28.1 Si.upf
O 16.0 O.paw.upf
H 1.0 H.paw.upf
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
"""
CP2K = """&GLOBAL\nPRINT_LEVEL LOW\n&END\n&FORCE_EVAL\n&DFT\n&END DFT\n&SUBSYS\n&CELL\nABC 10.2 10.2 10.2\n&END
&TOPOLOGY\nCOORD_FILE_NAME Si.xyz\nMULTIPLE_UNIT_CELL 2 2 2\n&CENTER_COORDINATES\n&END\n&END\n&END SUBSYS\n&END"""
HSD = 'Geometry = GenFormat {\n<<< "Si.gen"\n}\nHamiltonian = DFTB {# tight binding\nSCC = Yes\n}'
CELL = "%block lattice_abc\n10.2 10.2 10.2\n90 90 90\n%endblock lattice_abc\n"
CELL += "%BLOCK POSITIONS_FRAC\nSi 0 0 0\n%ENDBLOCK POSITIONS_FRAC\n"
RASPA = "CutOff 14\nFramework 0\nFrameworkName Si\nUnitCells 1 1 1\nHeliumVoidFraction 0.29\n"
AIMS = "xc pbe\nspecies H\nspecies O\n"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("code", "template", "expected"),
    [
        ("vasp", {"INCAR": "ENCUT = 500\r\n", "POSCAR": "Si", "WAVECAR": "Si", "CONTCAR": "Si"}, "Gamma\n7 6 6"),
        ("qe", {"silicon.scf.in": PW}, "automatic\n7 6 6"),
        ("castep", {"seed.param": "continuation : Si.check", "seed.cell": CELL}, "kpoints_mp_grid 7 6 6"),
        ("aims", {"control.in": AIMS, "geometry.in": "atom 0 0 0 Si"}, "k_grid 7 6 6"),
        ("cp2k", {"old.inp": replaced(CP2K, "2 2 2", "{{ unit_cells(5) }}")}, "MULTIPLE_UNIT_CELL 4 3 3"),
        ("dftb", {"dftb_in.hsd": HSD, "Si.gen": "Si"}, "7 0 0  0 6 0  0 0 6  0.0 0.5 0.5"),
        ("raspa", {"simulation.input": RASPA, "Si.cif": "Si"}, "UnitCells 9 9 8"),
    ],
)
def test_an_ordinary_input_loses_its_old_structure(write, code, template, expected):
    files = write(code, template)
    assert fingerprint(read_back(code, files)) == pytest.approx(fingerprint(awkward_crystal()))
    assert expected in "".join(files.values())
    assert not re.search(r"\bSi\b|10\.2|0\.29|shared|LOW", "".join(files.values()))


@pytest.mark.parametrize(
    ("code", "template", "message"),
    [
        ("vasp", {"INCAR": "", "KPOINTS": "old\n0\nGamma\n4 4 4"}, "fixed k-point mesh"),
        ("vasp", {"INCAR": "", "KPOINTS": "old\n1\nReciprocal\n0 0 0 1"}, "fixed k-point mesh"),
        ("vasp", {"INCAR": "ISPIN = 2; MAGMOM = 2*1"}, "MAGMOM belongs to one structure"),
        ("vasp", {"INCAR": "KSPACING = 0.3\nNBANDS = 48"}, "NBANDS belongs to one structure"),
        ("vasp", {"INCAR": "SYSTEM = {{ name }}; nbands=48"}, "nbands belongs to one structure"),
        ("vasp", {"INCAR": "FERWE = 8*1 4*0"}, "FERWE belongs to one structure"),
        ("vasp", {"INCAR": "ROPT = 2e-4 2e-4"}, "ROPT belongs to one structure"),
        ("vasp", {"KPOINTS": ""}, "needs a file INCAR"),
        ("qe", {"pw.in": PW + "K_POINTS automatic\n4 4 4 1 1 1"}, "fixed k-point mesh"),
        ("qe", {"pw.in": PW + "K_POINTS gamma"}, "fixed k-point mesh"),
        ("qe", {"pw.in": replaced(PW, "H 1.0 H.paw.upf\n", "")}, "pseudopotential for H"),
        ("qe", {"a.in": PW, "b.in": PW}, "could each be the input"),
        ("castep", {"a.param": "", "a.cell": "KPOINT_MP_GRID : 4 4 4"}, "fixed k-point mesh"),
        ("castep", {"a.param": "", "a.cell": "%block kpoints_list\n0 0 0 1\n%endblock"}, "fixed k-point mesh"),
        ("aims", {"control.in": AIMS + "k_grid 3 3 3"}, "fixed k-point mesh"),
        ("aims", {"control.in": "species H"}, "no species block for O"),
        ("cp2k", {"a.inp": CP2K}, "fixed mesh"),
        ("cp2k", {"a.inp": replaced(CP2K, "MULTIPLE_UNIT_CELL 2 2 2\n", "")}, "Gamma point"),
        ("dftb", {"a.hsd": replaced(HSD, "SCC = Yes", "KPointsAndWeights {\n0 0 0 1\n}")}, "fixed k-point mesh"),
        ("crystal", {"a.d12": "t\nEXTERNAL\nEND\nSHRINK\n4 4\nEND"}, "fixed k-point mesh"),
        ("crystal", {"a.d12": "t\nEXTERNAL\nSUPERCEL\nEND"}, "SUPERCEL belongs to one structure"),
        ("crystal", {"a.d12": "t\nSLAB\n1"}, "line 2 must be"),
        ("raspa", {"a.input": RASPA + "BlockPockets yes"}, "belongs to one structure"),
        ("raspa", {"a.input": RASPA + "UseChargesFromCIFFile yes"}, "no charges"),
        ("vasp", {"INCAR": "\n\nENCUT = {{ cutof }}"}, r"INCAR\): line 3: 'cutof' is undefined"),
        ("vasp", {"INCAR": "", "run.sh": "\n{% if %}"}, r"run\.sh\): line 2"),
        ("vasp", {"INCAR": "{{ kmesh(0) }}"}, "line 1: the k-point spacing must be positive"),
        ("vasp", {"INCAR": "{{ kmesh.__self__ }}"}, "unsafe"),
    ],
)
def test_refused_templates_leave_nothing(write, tmp_path, code, template, message):
    with pytest.raises(InputError, match=message):
        write(code, template)
    assert not (tmp_path / "job").exists()


def test_a_count_may_come_from_a_placeholder(write):
    assert "NBANDS = 12" in write("vasp", {"INCAR": "SYSTEM = more NBANDS\nNBANDS = {{ 4 * n_atoms }}"})["INCAR"]


def test_a_spacing_in_the_input_is_kept(write):
    assert "KPOINTS" not in write("vasp", {"INCAR": "KSPACING = 0.3"})


def test_a_single_file_of_any_name_is_a_template(write, tmp_path):
    (tmp_path / "settings.txt").write_text("ENCUT = {{ 2 * n_atoms }}00")
    assert write("vasp", tmp_path / "settings.txt")["INCAR"] == "ENCUT = 600\n"


def test_other_files_are_copied_but_old_outputs_are_not(write, tmp_path):
    kernel = b"\0\xff{{ not a placeholder"
    template = {"INCAR.j2": "", "vdw_kernel.bindat": kernel, "OUTCAR.old": (SAMPLES / "vasp/OUTCAR").read_text()}
    assert set(write("vasp", template)) == {"INCAR", "KPOINTS", "POSCAR", "POTCAR.spec", "vdw_kernel.bindat"}
    assert (tmp_path / "job/vdw_kernel.bindat").read_bytes() == kernel


def test_pseudopotentials_are_found_by_name(write, tmp_path):
    (tmp_path / "upf").mkdir()
    for name in ("H.paw.UPF", "He.paw.UPF", "o_pbe_v1.upf"):
        (tmp_path / "upf" / name).touch()
    template = {"pw.in": "&control pseudo_dir = '../upf' /\n&system /"}
    text = write("qe", template)["pw.in"]
    assert re.findall(r"\S+\.upf", text, re.I) == ["H.paw.UPF", "o_pbe_v1.upf"]
    assert f"pseudo_dir = '{(tmp_path / 'upf').resolve()}'" in text
    (tmp_path / "upf/H.nc.UPF").touch()
    with pytest.raises(InputError, match=r"one of H\.nc\.UPF, H\.paw\.UPF"):
        write("qe", template)


def test_raspa_3_gets_enough_unit_cells(write):
    systems = json.loads(write("raspa", "methane-raspa3")["simulation.json"])["Systems"]
    assert [system["NumberOfUnitCells"] for system in systems] == [[8, 7, 7]] * 2


@pytest.mark.parametrize(("code", "starter"), STARTERS)
def test_a_name_stays_text(write, code, starter):
    plain = write(code, starter, name="plain")
    hostile = write(code, starter, name="{{ 7*7 }}'\nENCUT=1;$(x)/../é")
    assert hostile == {file: text.replace("plain", "___7_7_____ENCUT_1___x__..__") for file, text in plain.items()}


def test_starters_are_copied_without_overwriting(write, tmp_path, monkeypatch):
    folder = copy_starter("vasp", "pbe-d3", tmp_path / "pbe-d3")
    (folder / "INCAR").unlink()
    with pytest.raises(InputError, match="KPOINTS exists already"):
        copy_starter("vasp", "pbe-d3", folder)
    assert not (folder / "INCAR").exists()
    with pytest.raises(InputError, match="pbe0-d3"):
        copy_starter("vasp", "b3lyp", folder)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="both a starter and"):
        write("vasp", "pbe-d3")


def test_bad_arguments(write, tmp_path):
    for code, template, atoms, gas_phase, message in [
        ("gaussian", "pbe-d3", None, False, "Choose one of"),
        ("vasp", "pbe-d4", None, False, "nor a VASP starter"),
        ("vasp", "pbe-d3", WATER, False, "no cell"),
        ("vasp", "pbe-d3", None, True, "is periodic"),
        ("vasp", "pbe-d3", Atoms(), True, "no atoms"),
        ("raspa", "methane", WATER, True, "no gas-phase job"),
    ]:
        with pytest.raises(InputError, match=message):
            write(code, template, atoms, gas_phase=gas_phase)
    write("vasp", "pbe-d3")
    with pytest.raises(InputError, match="KPOINTS is left from another job"):
        write("vasp", {"INCAR": "KSPACING = 0.3"})
    with pytest.raises(InputError, match="overlap"):
        write("vasp", tmp_path)
    (tmp_path / "job/OUTCAR").touch()
    with pytest.raises(InputError, match="taken for the new job's result"):
        write("vasp", "pbe-d3")
