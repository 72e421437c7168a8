"""Stands in for DFTB+, by leaving the few lines that mfnb reads of a run."""

import io
import json
import re

import ase.io

import mfnb
from tests.samples import water_landscape

OUTPUT = """|  DFTB+ release 25.1
Mode:                        {mode}
SCC-tolerance:                 0.100000E-04
***  Geometry step: 0
    9   -0.11537000E+02   -0.1E-08    {residual}
Total Energy:                      {energy:.10f} H
Extrapolated to 0K:                {energy:.10f} H
{verdict}
DFTB+ running times
Total                                  =       3.60 (100.0%)      3.60 (100.0%)
"""
HARTREE = 2625.4996394799
MOLECULE = -5.0  # hartree
GEOMETRY = re.compile(r"GenFormat \{\n(.*?)\}", re.S)


def written_batch(path, folder, names=None, count=4):
    landscape = water_landscape(6, names)
    study = mfnb.start_study(
        path, landscape, mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}), {"ff": "ff"}, "kJ/mol"
    )
    mfnb.write_jobs(study, study.batch("energy", "pbe", landscape.ids[:count]), folder, "dftb", "gfn1-xtb")
    return study


def relaxing_study():
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "relax": 1, "top": 2})
    return mfnb.start_study("a.mfnb", water_landscape(6), energy, {"ff": "ff"}, "kJ/mol")


def write_level(study, level, ids, folder):
    template = "gfn1-xtb-relax" if level == "relax" else "gfn1-xtb"
    return mfnb.write_jobs(study, study.batch("energy", level, ids), folder, "dftb", template)


def job_folders(folder):
    return [folder / job["folder"] for job in json.loads((folder / "manifest.json").read_text())["jobs"]]


def geometry_of(job):
    return ase.io.read(io.StringIO(GEOMETRY.search((job / "dftb_in.hsd").read_text())[1]), format="gen")


def restart_from(job, atoms):
    """Put another structure into the job's input."""
    text = io.StringIO()
    ase.io.write(text, atoms, format="gen")
    (job / "dftb_in.hsd").write_text(
        GEOMETRY.sub(f"GenFormat {{\n{text.getvalue()}}}", (job / "dftb_in.hsd").read_text())
    )


def finish(job, lattice_energy=-40.0, residual="0.1E-06", energy=None, shrink=1.0):
    """Leave a run of the job's own input, with this lattice energy in kJ/mol or this total in hartree.

    A relaxation scales all lengths by `shrink`.
    """
    text = (job / "dftb_in.hsd").read_text()
    if energy is None:
        energy = MOLECULE if "gas" in job.name else 2 * (MOLECULE + lattice_energy / HARTREE)
    words = {"mode": "Static calculation", "verdict": ""}
    if "Driver" in text:
        words = {"mode": "Geometry optimisation", "verdict": "Geometry converged"}
        atoms = geometry_of(job)
        atoms.positions *= shrink
        atoms.cell *= shrink
        ase.io.write(job / "geo_end.gen", atoms)
    (job / "dftb_pin.hsd").write_text(text)
    (job / "dftb.out").write_text(OUTPUT.format(energy=energy, residual=residual, **words))


def finish_jobs(folder, shift=0.0, shrink=1.0):
    for place, job in enumerate(job_folders(folder)):
        finish(job, -40.0 - place + shift, shrink=shrink)
