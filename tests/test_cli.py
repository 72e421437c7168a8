import shlex
import subprocess
import sys

import pandas as pd
import pytest

import mfnb
from mfnb.cli import main
from mfnb.launch import TUTORIALS, lab_command
from tests.evaluators.fake_code import finish_jobs
from tests.samples import pool, water_landscape


@pytest.fixture
def mfnb_command(here, capsys):
    def command(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert stop.value.code == code, printed
        return printed.out + printed.err

    return command


def test_from_files_to_a_ranking_and_a_report(mfnb_command, here, oxalic):
    mfnb.export_crystals(oxalic, oxalic.ids[:60], "crystals.cif")
    oxalic.table[["ff", "xtb"]][:60].to_csv("table.csv")
    create = "create a.mfnb crystals.cif -t table.csv -l ff=0 -l xtb=0.5 --given ff=ff"
    assert "Nothing states the unit" in mfnb_command(create, 1)
    assert "column of table.csv" in mfnb_command("inspect crystals.cif -t table.csv")
    mfnb_command(f"{create} --given-unit kJ/mol")
    assert "already exists" in mfnb_command(create, 1)
    assert "20 xtb calculations cost 10 CPU hours" in mfnb_command("design a.mfnb xtb=20 -o batch.csv --submit")
    batch = pd.read_csv("batch.csv")
    batch.assign(xtb=oxalic.table["xtb"][batch["id"]].to_numpy()).to_csv(
        "results.csv", index=False, sep=";", decimal=","
    )
    assert "Recorded 20" in mfnb_command("record a.mfnb xtb results.csv")
    mfnb_command("known a.mfnb ox-002 --label 'form II'")
    assert "every known form" in mfnb_command("rank a.mfnb -o ranking.csv")
    assert pd.read_csv("ranking.csv")["id"][0] == mfnb.Study.open("a.mfnb").predict("energy").ranking().table.index[0]
    assert mfnb_command("suggest a.mfnb 3 --top 5").startswith("id,property,level,cost\nox-")
    assert "10 CPU hours spent" in mfnb_command("status a.mfnb")
    mfnb_command("export a.mfnb top.cif --top 3")
    mfnb_command("export a.mfnb map.json.gz")
    assert len(mfnb.read_landscape("top.cif")) == 3
    mfnb_command("report a.mfnb report.html --figures figures")
    assert (here / "report.html").read_text().count("<img") == len(list(here.glob("figures/*.pdf"))) == 8


def test_job_folders_there_and_back(mfnb_command, here):
    mfnb.export_crystals(water_landscape(4), ["w0", "w1", "w2"], "a.cif")
    mfnb.export_crystals(water_landscape(4), ["w3"], "w3.cif")
    mfnb_command("create a.mfnb a.cif -l pbe=1")
    assert "Added 1" in mfnb_command("add a.mfnb w3.cif")
    mfnb_command("design a.mfnb pbe=3 -o batch.xlsx")
    mfnb_command("template dftb gfn1-xtb mine")
    options = "--slurm time=1:00:00 --slurm -N2 --charge H2O=0"
    mfnb_command(f"jobs a.mfnb batch.xlsx batch --code dftb --template mine {options}")
    assert "#SBATCH --time=1:00:00\n#SBATCH -N 2\n" in (here / "batch/submit.sh").read_text()
    finish_jobs(here / "batch")
    next((here / "batch").glob("*-0*/dftb.out")).write_text("|  DFTB+ release 25.1\n")
    assert "3 converged, 1 cut off" in mfnb_command("collect a.mfnb")
    assert "Wrote 1 jobs" in mfnb_command("jobs a.mfnb failed again --code dftb --template mine --level pbe")
    assert "Released 1" in mfnb_command("release a.mfnb --state pending")


def test_a_search_over_a_table(mfnb_command, here):
    pool().table.to_csv("pool.csv")
    mfnb_command("create a.mfnb pool.csv -l ff=0 --given ff=ff --given-unit kJ/mol")
    mfnb_command("define a.mfnb area -l zeo=1 --goal max --descriptor x --descriptor y")
    assert "goal is met" in mfnb_command(
        "search a.mfnb --with column:area --budget 60 --limit 'energy within 10' -w area=1"
    )
    assert "You can stop" in mfnb_command("outlook a.mfnb --limit 'energy within 10' -w area=1")
    assert "should read like" in mfnb_command("outlook a.mfnb --limit 'energy<3'", 1)


def test_a_users_own_function(mfnb_command, here):
    mfnb.Study.create("a.mfnb", water_landscape(3), [mfnb.Property("size", levels={"exact": 1})])
    (here / "mine.py").write_text("def count(atoms):\n    return len(atoms)\n")
    mfnb_command("design a.mfnb exact=2 --method random -o batch.csv")
    assert "2 calculations finished" in mfnb_command("run a.mfnb batch.csv --with mine.py:count")
    assert mfnb.Study.open("a.mfnb").values("size", "exact")["value"].tolist() == [6, 6]


def test_the_demo(mfnb_command):
    printed = mfnb_command("demo")
    assert "Against the known PBE values" in printed
    assert "that all would cost" in printed


def test_lab_copies_the_tutorials_but_never_over_edits(here):
    lab_command(None, here, None, [])
    notebooks = sorted((here / TUTORIALS).iterdir())
    notebooks[0].write_text("my edits")
    notebooks[1].unlink()
    assert "oxalic-acid.mfnb" in " ".join(lab_command(None, here, "oxalic-acid", []))
    assert notebooks[0].read_text() == "my edits"
    assert notebooks[1].exists()


def test_import_and_help_load_nothing_heavy():
    code = "import sys, mfnb.cli; print([name for name in ('numpy', 'pandas', 'numba', 'ase') if name in sys.modules])"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )
