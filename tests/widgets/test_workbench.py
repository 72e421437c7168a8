import threading

import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb import widgets
from mfnb.core.progress import report
from mfnb.widgets.background import Step
from mfnb.widgets.status import progress_text
from tests import reference
from tests.evaluators.fake_code import finish_jobs
from tests.samples import NASTY, play, pool, pool_study, water_landscape
from tests.widgets.driving import enter, page, part, press, table_of, text_of


def test_from_own_files_to_a_report(here, oxalic):
    mfnb.export_crystals(oxalic, oxalic.ids[:50], "crystals.cif")
    oxalic.table[["ff", "xtb"]][:50].to_csv("table.csv")
    bench = widgets.Workbench()
    opening = page(bench, "Open")
    assert part(opening, "Read files")["disabled"]
    press(opening, "Browse for Structures")
    enter(opening, {"Files for Structures": "crystals.cif", "Tables": '"table.csv"'})
    press(opening, "Read files")
    enter(opening, {"Name of level 2": "xtb", "Cost of level 2": "0,5"})
    press(opening, "Create study", "Nothing states the unit")
    enter(opening, {"Unit of the columns": "kJ/mol"})
    press(opening, "Create study")
    crystals = page(bench, "Crystals")
    enter(crystals, {"List": "Checks"})
    assert "No missing hydrogens" in press(crystals, "Check structures")

    design = bench.turn_to("Design")
    bench.state.selected = "ox-007"
    press(design, "Pin selected")
    enter(design, {"Size": "Budget", "Budget": "8"})
    press(design, "Preview batch")
    assert len(bench.state.batch) == 16
    assert "ox-007" in table_of(design, "Batch").index
    press(design, "Run batch", "Choose an evaluator")
    enter(design, {"xtb energy by": "column:xtb"})
    assert "16 calculations finished" in press(design, "Run batch")
    predict = bench.turn_to("Predict")
    assert "Cross-validated on 16" in text_of(predict)
    assert len(predict.sheet.images["figures"]) == 3

    rank = bench.turn_to("Rank")
    ranking = bench.state.study.predict("energy").ranking(5).table
    shown = table_of(rank, "Ranking")
    assert shown["xtb energy (kJ/mol)"].tolist() == ranking["mean"][shown.index].tolist()
    rank.sheet.selected = shown.index[2]
    assert "xtb rank: 3 (" in text_of(bench.viewer.side)
    assert bench.viewer.stage.data["name"] == bench.map.sheet.selected == shown.index[2]
    for button in ("Export CSV", "Export workbook", "Top as CIF", "Save figures"):
        press(rank, button)
    press(bench.header, "Write report")
    assert len(list(here.glob("*.svg"))) == len(list(here.glob("*.pdf"))) == 2
    assert list(mfnb.read_landscape("crystals-top.cif").ids) == list(shown.index[:5])
    assert "P(top 5)" in pd.read_excel("crystals-ranking.xlsx")


def test_job_folders_and_results_from_the_panels(here):
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
    study = mfnb.start_study("a.mfnb", water_landscape(), energy, {"ff": "ff"}, "kJ/mol")
    bench = widgets.Workbench(study)
    design = bench.turn_to("Design")
    press(design, "Preview batch")
    enter(design, {"Way": "Job folders"})
    press(design, "Write job folders", "Choose a program")
    enter(design, {"pbe with": "DFTB+", "Template of pbe": "gfn1-xtb"})
    press(design, "Copy starter to edit")
    press(design, "Write job folders")
    results = page(bench, "Results")
    press(results, "Forget pending")
    press(results, "No, leave it")
    assert len(study.jobs("pending")) == 4

    finish_jobs(here / "a-batch")
    next((here / "a-batch").glob("*-0*/dftb.out")).write_text("|  DFTB+ release 25.1\n")
    assert "1 cut off" in press(results, "Collect results")
    press(results, "Retry failed")
    assert len(bench.state.batch) == 1
    press(page(bench, "Results"), "Drop failed")
    press(results, "Yes, drop them")
    assert part(results, "Drop failed") is None

    levels = page(bench, "Levels")
    enter(levels, {"Name of level 2": "dftb", "Cost of level 2": "7", "Method error of level 2": "2"})
    press(levels, "Save property")
    assert study.status()[["level", "cost", "computed"]].values.tolist() == [["ff", 0, 8], ["dftb", 7, 3]]
    press(bench.header, "Undo")
    assert part(levels, "Name of level 2")["value"] == "pbe"


def test_the_goal_is_saved_in_the_study_and_searched_for(here):
    study = pool_study({"ff": 0}, "a.mfnb")
    study.set_property(mfnb.Property("area", goal="max", levels={"zeo": 1}, descriptor=["x", "y"]))
    panel = widgets.NavigatePanel(study)
    enter(panel, {"Section": "Compute"})
    press(panel, "Step", "Choose an evaluator")
    enter(panel, {"zeo area by": "column:area", "Top": "1", "Weight of energy": "0", "energy within": "10"})
    press(panel, "Step")
    enter(panel, {"Budget": ""})
    press(panel, "Run to budget", "how many CPU hours")
    enter(panel, {"Budget": "200"})
    assert "goal is met" in press(panel, "Run to budget")
    table = pool().table
    allowed = table["ff"] <= table["ff"].min() + 10
    assert panel.state.leaders == (table["area"][allowed].idxmax(),)

    again = widgets.Workbench(mfnb.Study.open("a.mfnb"))
    assert part(again.turn_to("Navigate"), "energy within")["value"] == "10"
    assert part(again.map, "Map")["limits"] == {"ff energy (kJ/mol)": (None, table["ff"].min() + 10)}

    study.record("area", "zeo", table["area"])
    enter(panel, {"Weight of energy": "1", "Seek": "The Pareto front"})
    front = reference.pareto_front(np.column_stack([table["ff"], -table["area"]]))
    assert set(panel.state.leaders) == set(table.index[front & allowed])


def test_a_sum_is_made_from_curves_and_ranked_at_a_temperature(here):
    study = pool_study({"ff": 0})
    table = pool().table
    curves = {f"F at {kelvin} K (kJ/mol)": -0.03 * kelvin * (2 + table["x"]) for kelvin in (0, 200, 400, 600)}
    pd.DataFrame(curves).to_csv("curves.csv")
    bench = widgets.Workbench(study)
    levels = page(bench, "Levels")
    press(levels, "New property")
    enter(levels, {"Name": "vibrations", "Unit": "kJ/mol", "Kind": "energy term"})
    enter(levels, {"Name of level 1": "harmonic", "Cost of level 1": "5"})
    press(levels, "Save property")
    results = page(bench, "Results")
    enter(results, {"Table": "curves.csv", "These are curves over temperature": True})
    press(results, "Import table")
    press(page(bench, "Levels"), "New property")
    enter(levels, {"Name": "free energy", "Unit": "kJ/mol", "Add up energy": True, "Add up vibrations": True})
    press(levels, "Save property")

    rank = bench.turn_to("Rank")
    enter(rank, {"Temperature": "900"})
    assert "from 0 to 600 K" in text_of(rank)
    enter(rank, {"Temperature": "400"})
    truth = table["ff"] + curves["F at 400 K (kJ/mol)"]
    shown = table_of(rank, "Ranking")["free energy at 400 K (kJ/mol)"]
    assert shown.tolist() == pytest.approx(sorted(truth))
    assert bench.map.sheet.tables["Map"]["axes"]["y"] == shown.name
    stability = bench.turn_to("Stability")
    enter(stability, {"Question": "Temperature"})
    assert str(study.crossovers("free energy")) in text_of(stability)
    for title in ("Design", "Predict", "Navigate"):
        assert "did not work" not in text_of(bench.turn_to(title))
    for title in ("Crystals", "Results", "Values", "History"):
        assert "did not work" not in text_of(page(bench, title))


def test_marked_crystals_are_pinned_computed_and_exported(here):
    view = widgets.LandscapeMap(pool_study())
    view.sheet.marked = ["c3", "c5"]
    press(view, "Compute marked")
    assert view.state.batch[["id", "level"]].values.tolist() == [["c3", "pbe"], ["c5", "pbe"]]
    press(view, "Export marked as CSV")
    assert pd.read_csv("study-marked.csv")["id"].tolist() == ["c3", "c5"]
    press(view, "Pin marked")
    assert part(view, "Map")["rings"]["pinned"] == ["c3", "c5"]
    view.receive("Map", {"x": "descriptor component 1"})
    assert table_of(view, "Map")["descriptor component 1"].std() > 0


def test_the_map_opens_on_the_best_and_an_absurd_value_sets_no_scale():
    landscape = pool(1000)
    landscape.columns.loc["c0", "x"] = -9999
    view = widgets.LandscapeMap(pool_study(landscape=landscape, descriptor=["y"]))
    view.state.wait()
    columns = {column["name"]: column for column in view.sheet.tables["Map"]["columns"]}
    assert columns["ff energy (kJ/mol)"]["focus"] == tuple(np.sort(landscape.table["ff"])[[0, 249]])
    assert -1 < columns["x"]["usual"].low < -0.9


@pytest.mark.parametrize("view", [name for name in widgets.__all__ if name != "State"])
def test_each_view_stands_alone_with_and_without_a_study(view):
    study = pool_study()
    for source in (None, play(study, study.design("energy", {"pbe": 10}))):
        alone = getattr(widgets, view)(source)
        alone.state.wait()
        assert not alone.state.error


def test_long_work_can_be_cancelled():
    state = widgets.State()
    started = threading.Event()

    def endless():
        while True:
            started.set()
            report("Working", 0, 1)

    state.act("The work", endless)
    started.wait()
    state.cancel()
    state.wait()
    assert (state.busy, state.error) == ("", "")
    assert "cancelled" in state.message


def test_progress_gives_counts_and_hours():
    assert progress_text(Step("Computing", 10, 40), 3600) == "Computing: 10 of 40, 60 min so far, about 3.0 h left"


def test_users_text_stays_text_in_the_report(here):
    landscape = water_landscape(names=NASTY)
    tag = NASTY[0]
    landscape.columns[tag] = landscape.columns["ff"]
    item = mfnb.Property(tag, unit=NASTY[2], levels={tag: 0, NASTY[2]: 1})
    study = mfnb.start_study(None, landscape, item, {tag: tag})
    study.record(tag, NASTY[2], landscape.table["ff"][:5] + np.array([0.3, -0.2, 0.1, 0, 0.2]))
    study.mark_known(tag, tag)
    bench = widgets.Workbench(study)
    for title in ("Design", "Predict", "Rank", "Stability", "Navigate"):
        assert "did not work" not in text_of(bench.turn_to(title))
    press(bench.header, "Write report")
    html = (here / "study-report.html").read_text()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    exec(bench.state.code, {"study": study})
