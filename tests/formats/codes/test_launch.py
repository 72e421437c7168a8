"""The commands that run a job, tried with stand-ins that say how they were called."""

import subprocess

import pytest

from mfnb.formats.codes import CODES, write_job
from tests.formats.codes.cases import awkward_crystal

PROGRAMS = ["vasp_std", "aims.x", "pw.x", "cp2k.psmp", "castep.mpi", "crystal", "Pcrystal", "dftb+", "wrapper"]
LIBRARY = ["potpaw_PBE/H/POTCAR", "potpaw_PBE/O/POTCAR", "01_H_default", "08_O_default"]


@pytest.fixture
def launch(tmp_path):
    """Run a code's job, and return the text of each file in its folder."""

    def launch(code, command=None, launchers=("srun",), **variables):
        (tmp_path / "bin").mkdir()
        for name in [*PROGRAMS, *launchers]:
            (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" $(head -n 1)\n')
            (tmp_path / "bin" / name).chmod(0o755)
        for name in ("sed", "tr", "xargs", "cat", "mv", "cp", "grep", "head", "tee", "ldd"):
            (tmp_path / "bin" / name).symlink_to(f"/usr/bin/{name}")
        library = tmp_path / "my library"
        for name in LIBRARY:
            (library / name).parent.mkdir(parents=True, exist_ok=True)
            (library / name).write_text(f"species {name}\n")
        job = write_job(code, CODES[code].starters[0], awkward_crystal(), tmp_path / "job", name="title")
        environment = {"PATH": tmp_path / "bin", "VASP_PP_PATH": library, "AIMS_SPECIES_DIR": library} | variables
        script = CODES[code].launch.script(command)
        subprocess.run(["/bin/sh", "-c", script], cwd=job, env=environment, stdin=subprocess.DEVNULL, check=True)
        return {file.name: file.read_text().strip().replace(f"{tmp_path}/bin/", "") for file in job.iterdir()}

    return launch


@pytest.mark.parametrize(
    ("code", "log", "alone", "parallel"),
    [
        ("vasp", "vasp.log", "vasp_std", "srun vasp_std"),
        ("aims", "aims.out", "aims.x", "srun aims.x"),
        ("qe", "pw.out", "pw.x -in pw.in", "srun pw.x -in pw.in"),
        ("cp2k", "cp2k.out", "cp2k.psmp -i cp2k.inp", "srun cp2k.psmp -i cp2k.inp"),
        ("castep", "castep.log", "castep.mpi job", "srun castep.mpi job"),
        ("crystal", "crystal.out", "crystal title", "srun Pcrystal"),
        ("dftb", "dftb.out", "dftb+", "dftb+"),  # copies of a program without MPI would overwrite each other's files
    ],
)
@pytest.mark.parametrize("tasks", ["1", "16"])
def test_several_tasks_bring_mpi(launch, code, log, alone, parallel, tasks):
    assert launch(code, SLURM_NTASKS=tasks)[log] == (alone if tasks == "1" else parallel)


def test_the_mpi_library_s_own_launcher_comes_first(launch):
    files = launch("vasp", launchers=("srun", "mpirun"), SLURM_NTASKS_PER_NODE="8", SLURM_JOB_NUM_NODES="2")
    assert files["vasp.log"] == "mpirun -np 16 vasp_std"


@pytest.mark.parametrize(
    ("code", "command", "file", "expected"),
    [
        ("vasp", "srun vasp_std", "POTCAR", "species potpaw_PBE/H/POTCAR\nspecies potpaw_PBE/O/POTCAR"),
        ("vasp", "srun vasp_std", "vasp.log", "srun vasp_std"),
        ("vasp", "wrapper", "POTCAR", "species potpaw_PBE/H/POTCAR\nspecies potpaw_PBE/O/POTCAR"),
        ("aims", "srun aims.240920.scalapack.mpi.x", "control.in", "species 01_H_default\nspecies 08_O_default"),
        ("aims", "srun aims.240920.scalapack.mpi.x", "aims.out", "srun aims.240920.scalapack.mpi.x"),
        ("aims", "srun aims.x | tee aims.out", "aims.out", "srun aims.x"),
        ("qe", "srun /opt/pw.x -nk 4", "pw.out", "srun /opt/pw.x -in pw.in -nk 4"),
        ("qe", "srun pw.x -i pw.in > mine.out", "mine.out", "srun pw.x -i pw.in"),
        ("qe", "srun pw.x 2> errors", "pw.out", "srun pw.x -in pw.in"),
        ("qe", "wrapper # a comment", "run.log", "wrapper"),
        ("cp2k", "cat cp2k.inp > /dev/null; srun cp2k.psmp", "cp2k.out", "srun cp2k.psmp -i cp2k.inp"),
        ("castep", "srun castep.mpi", "castep.log", "srun castep.mpi job"),
        ("castep", "srun castep.mpi job", "castep.log", "srun castep.mpi job"),
        ("crystal", "crystal", "crystal.out", "crystal title"),
        ("crystal", "srun Pcrystal", "INPUT", "MAXCYCLE\n200\nGRADCAL\nEND"),
    ],
)
def test_an_own_command_keeps_the_preparation_the_input_and_the_output(launch, code, command, file, expected):
    assert launch(code, command)[file].endswith(expected)


def test_an_output_of_another_name_is_not_hidden_by_an_empty_one(launch):
    assert "pw.out" not in launch("qe", "pw.x > mine.out")
