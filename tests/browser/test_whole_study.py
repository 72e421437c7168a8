"""A study from its files to the risk and the hull, with a level that relaxes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import mfnb
from tests.samples import packed

COMPOSITIONS = {"dry": ["CH3OH"], "hydrate": ["CH3OH", "H2O"]}
LOWEST = {"dry": -50.0, "hydrate": -112.0}  # kJ/mol
ICE = -60.0


def write_search():
    """Methanol and its hydrate, as a search gives them, and after a relaxation that shrinks each cell a little."""
    rng = np.random.default_rng(0)
    given = {}
    relaxed = {}
    rows = []
    for seed, (kind, number) in enumerate((kind, number) for kind in COMPOSITIONS for number in range(8)):
        id = f"{kind}{number}"
        given[id] = packed(*COMPOSITIONS[kind], length=4.8, seed=seed)
        relaxed[id] = given[id].copy()
        relaxed[id].set_cell(0.985 * given[id].cell.array, scale_atoms=True)
        energy = LOWEST[kind] + 1.5 * number
        rows.append((id, energy + 3 + rng.normal(0, 0.5), energy))
    table = pd.DataFrame(rows, columns=["id", "energy (kJ/mol)", "pbe (kJ/mol)"]).set_index("id")
    for name, structures in (("methanol.cif", given), ("relaxed.cif", relaxed)):
        mfnb.export_crystals(mfnb.Landscape.from_atoms(structures), structures, name)
    table.iloc[:, :1].to_csv("methanol.csv")
    table.iloc[:, 1:].to_csv("relaxed.csv")


def test_a_relaxing_level_a_hull_and_a_risk(lab):
    write_search()
    lab.page.locator(".lm-DockPanel-tabBar .lm-TabBar-addButton").click()
    lab.page.locator(".jp-LauncherCard", has_text="mfnb workbench").locator("visible=true").click()
    lab.settle()
    lab.type("Structures", "methanol.cif")
    lab.type("Tables", "methanol.csv")
    lab.press("Read files")
    lab.choose("Geometry of level 2", "relaxed")
    lab.type("Method error of level 2", "1.5")
    lab.button("Create study").click()
    expect(lab.title).to_have_text("methanol.mfnb")
    lab.settle()
    study = mfnb.Study.open("methanol.mfnb")

    lab.tab("Results")
    lab.type("Table", "relaxed.csv")
    lab.type("Relaxed structures", "relaxed.cif")
    lab.press("Import table")
    expect(lab.status).to_contain_text("16 new values")
    lab.tab("Values")
    lab.rows("Values").filter(has_text="dry1").click()
    expect(lab.facts).to_contain_text(re.compile(r"geometrypbe: moved .* volume -4\.4%"))
    lab.choose("Compare", "before and after")
    expect(lab.stage).to_have_attribute("data-crystal", "dry1 before and after")
    expect(lab.facts).to_contain_text(re.compile(r"pbe gap1\.50 kJ/mol.*RMSD0\.\d\d Å"))
    lab.choose("Compare", "stop comparing")

    lab.tab("Crystals", "Known forms")
    lab.type("Label", "form I")
    lab.press("Label selected")
    lab.tab("Stability", "Risk of a better form")
    lab.type("Margin", "2")
    expect(lab.panel).to_contain_text(str(study.risk("energy", 2)))
    expect(lab.rows("Risk").first).to_have_attribute("data-id", "dry0")

    lab.tab("Convex hull")
    expect(lab.panel).to_contain_text("pure 'H2O'")
    lab.type("Pure H2O", str(ICE))
    formation = (LOWEST["hydrate"] - LOWEST["dry"] - ICE) / 2
    expect(lab.panel).to_contain_text(f"lies on the hull, and forms at {formation:g} kJ/mol per molecule")
    assert lab.cut_parts() == []
    lab.press("Write report")
    report = Path("methanol-report.html").read_text()
    assert "lies more than 2 kJ/mol below every known form" in report
    assert f"forms at {formation:g} kJ/mol" in report


def test_chemiscope_loads_the_export(lab):
    lab.open_study("oxalic-acid.mfnb")
    lab.tab("Rank")
    lab.press("chemiscope file")
    lab.run_notebook("chemiscope.ipynb", "import chemiscope\nchemiscope.show_input('oxalic-acid-chemiscope.json.gz')")
    plot = lab.page.locator(".js-plotly-plot").first
    expect(plot.locator(".xtick").first).to_be_attached()
    assert plot.evaluate("plot => plot.data[0].x.length") == 210
    lab.errors[:] = [error for error in lab.errors if "chemiscope" in error.lower()]
