"""Stands in for DFTB+, by leaving the few lines that mfnb reads of a run."""

import json

import mfnb
from tests.samples import water_landscape

OUTPUT = """|  DFTB+ release 25.1
Mode:                        Static calculation
SCC-tolerance:                 0.100000E-04
***  Geometry step: 0
    9   -0.11537000E+02   -0.1E-08    {residual}
Total Energy:                      {energy:.10f} H
Extrapolated to 0K:                {energy:.10f} H
DFTB+ running times
Total                                  =       3.60 (100.0%)      3.60 (100.0%)
"""
HARTREE = 2625.4996394799
MOLECULE = -5.0  # hartree


def written_batch(path, folder, names=None, count=4):
    landscape = water_landscape(6, names)
    study = mfnb.start_study(
        path, landscape, mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}), {"ff": "ff"}, "kJ/mol"
    )
    mfnb.write_jobs(study, study.batch("energy", "pbe", landscape.ids[:count]), folder, "dftb", "gfn1-xtb")
    return study


def job_folders(folder):
    return [folder / job["folder"] for job in json.loads((folder / "manifest.json").read_text())["jobs"]]


def finish(job, lattice_energy=-40.0, residual="0.1E-06"):
    """Leave a run of the job's own input, whose lattice energy in kJ/mol is as given."""
    text = (job / "dftb_in.hsd").read_text()
    energy = MOLECULE if "gas" in job.name else 2 * (MOLECULE + lattice_energy / HARTREE)
    (job / "dftb_pin.hsd").write_text(text)
    (job / "dftb.out").write_text(OUTPUT.format(energy=energy, residual=residual))


def finish_jobs(folder, shift=0.0):
    for place, job in enumerate(job_folders(folder)):
        finish(job, -40.0 - place + shift)
