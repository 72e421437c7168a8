import logging
import threading

import ipywidgets as w
import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb import widgets
from mfnb.core.progress import report
from tests import reference
from tests.evaluators.fake_code import finish_jobs
from tests.samples import NASTY, play, pool, pool_study, water_landscape


@pytest.fixture(autouse=True)
def no_unexpected_error(caplog):
    caplog.set_level(logging.DEBUG, "mfnb")
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "mfnb"], caplog.text


def press(action, error=""):
    action.state.wait()
    assert not action.button.disabled, action.note.value
    action.button.click()
    action.state.wait()
    assert error in action.state.error if error else not action.state.error
    return action.state.message


def open_tab(bench, title):
    bench.tabs.selected_index = bench.tabs.titles.index(title)
    bench.state.wait()
    assert not bench.state.error


def descendants(widget):
    return [widget, *(found for child in getattr(widget, "children", ()) for found in descendants(child))]


def test_from_own_files_to_a_report_and_the_script_repeats_it(here, oxalic, monkeypatch):
    mfnb.export_crystals(oxalic, oxalic.ids[:50], "crystals.cif")
    oxalic.table[["ff", "xtb"]][:50].to_csv("table.csv")
    bench = widgets.Workbench()
    page = bench.data.opening
    assert page.read.button.disabled
    assert "Choose structures" in page.read.note.value
    page.structures.text.value, page.table.text.value = str(here / "crystals.cif"), str(here / "table.csv")
    press(page.read)
    page.form.levels[1][0].value, page.form.levels[1][1].value = "xtb", "0,5"
    press(page.create, "Nothing states the unit")
    page.form.given_unit.value = "kJ/mol"
    press(page.create)
    assert "No missing hydrogens" in press(bench.data.check)

    open_tab(bench, "Design")
    bench.state.pins = ("ox-007",)
    bench.design.mode.value, bench.design.budget.value = "Budget", "8"
    press(bench.design.preview)
    assert len(bench.state.batch) == 16
    assert "ox-007" in set(bench.state.batch["id"])
    assert "16 calculations finished" in press(bench.design.batch.run)
    open_tab(bench, "Predict")
    assert "Cross-validated on 16" in bench.predict.sentence.value
    assert bench.predict.gallery.images.value.count("<img") == 3

    open_tab(bench, "Rank")
    table = bench.rank.table
    table.sort("density (g/cm³)")
    table.row_buttons[0].click()
    assert bench.state.selected == oxalic.table["density"][:50].idxmin() == bench.viewer.stages[0].data["name"]
    assert bench.map.marker.get_xdata()[0] == pytest.approx(oxalic.table["density"][:50].min())
    press(bench.rank.exports[0])
    press(bench.rank.gallery.save)
    press(bench.report)
    assert len(list(here.glob("*.svg"))) == len(list(here.glob("*.pdf"))) == 2

    first = pd.read_csv("crystals-ranking.csv")
    for name in ("crystals-ranking.csv", "crystals-report.html"):
        (here / name).unlink()
    (here / "again").mkdir()
    monkeypatch.chdir("again")
    exec(bench.state.code, {})
    pd.testing.assert_frame_equal(pd.read_csv(here / "crystals-ranking.csv"), first)


def test_job_folders_and_results_from_the_panels(here):
    study = mfnb.start_study(
        "a.mfnb",
        water_landscape(),
        mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}),
        {"ff": "ff"},
        "kJ/mol",
    )
    bench = widgets.Workbench(study)
    open_tab(bench, "Design")
    press(bench.design.preview)
    code, template, _ = bench.design.batch.codes["pbe"]
    code.value, template.value = "dftb", "gfn1-xtb"
    press(bench.design.batch.copy)
    press(bench.design.batch.write)
    finish_jobs(here / "a-batch")
    next((here / "a-batch").glob("*-0*/dftb.out")).write_text("|  DFTB+ release 25.1\n")
    open_tab(bench, "Data")
    assert press(bench.data.results.collect) == "Jobs: 4 converged, 1 cut off."
    press(bench.data.results.retry)
    assert len(bench.state.batch) == 1
    press(bench.data.results.drop)
    assert bench.data.results.drop.button.disabled
    bench.data.form.levels[1][1].value = "7"
    press(bench.data.save)
    assert study.status()["cost"].tolist() == [0, 7]


def test_navigating_with_limits_a_front_and_a_replay():
    study = pool_study({"ff": 0})
    study.set_property(mfnb.Property("area", goal="max", levels={"zeo": 1}, descriptor=["x", "y"]))
    panel = widgets.NavigatePanel(study)
    press(panel.step)
    energy = panel.objectives[0]
    energy.weight.value, energy.kind.value, energy.bound.value = 0, "within", "10"
    assert "goal is met" in press(panel.run)
    table = pool().table
    allowed = table["ff"] <= table["ff"].min() + 10
    assert panel.state.leaders == (table["area"][allowed].idxmax(),)
    energy.weight.value, panel.aim.value = 1, "Pareto front"
    assert "random" in press(panel.replay)
    assert set(panel.state.leaders) == set(
        table.index[reference.pareto_front(np.column_stack([table["ff"], -table["area"]])) & allowed]
    )


@pytest.mark.parametrize("view", [name for name in widgets.__all__ if name != "State"])
def test_each_view_stands_alone_with_and_without_a_study(view):
    study = pool_study()
    for source in (None, play(study, study.design("energy", {"pbe": 10}))):
        alone = getattr(widgets, view)(source)
        alone.state.wait()
        assert not alone.state.error


def test_the_map_finds_the_point_under_the_pointer_and_shows_a_projection():
    view = widgets.LandscapeMap(pool_study())
    view.state.wait()
    view.x.value = "descriptor component 1"
    view.state.wait()
    view.figure.canvas.draw()
    assert view.nearest(*view.axes.transData.transform(view.points.loc["c17"].to_numpy())) == "c17"
    assert view.nearest(-100, -100) == ""


def test_long_work_can_be_cancelled():
    state, started = widgets.State(), threading.Event()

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


def test_users_text_stays_text_in_panels_and_the_report(here):
    landscape, tag = water_landscape(names=NASTY), NASTY[0]
    landscape.columns[tag] = landscape.columns["ff"]
    item = mfnb.Property(tag, unit=NASTY[2], levels={tag: 0, NASTY[2]: 1})
    study = mfnb.start_study(None, landscape, item, {tag: tag})
    study.record(tag, NASTY[2], landscape.table["ff"][:5] + np.array([0.3, -0.2, 0.1, 0, 0.2]))
    study.mark_known(tag, tag)
    bench = widgets.Workbench(study)
    for title in bench.tabs.titles:
        open_tab(bench, title)
    press(bench.report)
    bench.children[-1].python.value = True
    shown = "".join(widget.value for widget in descendants(bench) if isinstance(widget, w.HTML))
    for html in (shown, (here / "study-report.html").read_text()):
        assert "&lt;b&gt;" in html
        assert "<b>" not in html
