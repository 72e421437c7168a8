"""A form, a preview or a question never outlives what it was about."""

import shutil

import pandas as pd

import mfnb
from mfnb import widgets
from mfnb.study.results import Doubt
from tests.samples import play, pool, pool_study, water_landscape
from tests.widgets.driving import enter, page, part, press, table_of, text_of


def test_a_press_that_was_already_on_its_way_runs_no_stale_batch():
    study = pool_study()
    panel = widgets.DesignPanel(study)
    press(panel, "Preview batch")
    enter(panel, {"pbe energy by": "column:pbe"})
    run = panel.controls["Run batch"]
    play(study, panel.state.batch[:20])  # by another program, before the workbench has noticed
    panel.state.act("Run batch", run.task)
    panel.state.wait()
    assert "Preview the batch again" in panel.state.error
    assert len(study.values("energy", "pbe")) == 20


def test_a_number_that_was_refused_blocks_the_buttons_until_it_is_mended():
    panel = widgets.NavigatePanel(pool_study())
    enter(panel, {"energy within": "ten"})
    assert part(panel, "energy within")["value"] == "ten"
    press(panel, "Suggest batch", "Type a number")
    enter(panel, {"energy within": "10"})
    press(panel, "Suggest batch")
    assert panel.state.study.goals["search"].limits == {"energy": mfnb.Limit(within=10)}


def test_leave_to_insist_is_for_that_table_alone(here):
    study = pool_study()
    (-pool().table["pbe"][:40]).rename("pbe (kJ/mol)").to_csv("flipped.csv")
    shutil.copy("flipped.csv", "other.csv")
    results = widgets.DataPanel(study).turn_to("Results")
    enter(results, {"Table": "flipped.csv"})
    press(results, "Import table")
    assert part(results, "Record anyway")
    enter(results, {"Unit": "kJ/mol"})
    assert part(results, "Record anyway") is None
    enter(results, {"Table": "other.csv"})
    assert part(results, "Unit")["value"] == "as the table says"
    press(results, "Import table")
    assert study.values("energy", "pbe").empty
    assert "40 new values" in press(results, "Record anyway")


def test_no_form_follows_to_another_study(here):
    pool_study(path="b.mfnb").close()
    bench = widgets.Workbench(pool_study(path="a.mfnb"))
    design = bench.turn_to("Design")
    enter(design, {"New pbe calculations": "7"})
    press(design, "Preview batch")
    enter(design, {"pbe energy by": "column:pbe0"})
    opening = page(bench, "Open")
    enter(opening, {"Study": "b.mfnb"})
    press(opening, "Open study")
    assert part(bench.turn_to("Design"), "New pbe calculations")["value"] == "30"
    assert bench.state.batch is None
    press(design, "Preview batch")
    assert part(design, "pbe energy by")["value"] == ""


def test_a_study_that_is_deleted_or_replaced_is_let_go(here):
    state = widgets.State(pool_study(path="a.mfnb"))
    (here / "a.mfnb").unlink()
    pool_study(path="a.mfnb", landscape=pool(50)).close()
    state.sync()
    assert len(state.study.landscape) == 50
    (here / "a.mfnb").unlink()
    state.sync()
    assert state.study is None
    assert "deleted or moved" in state.error


def test_any_change_is_undone_and_any_value_withdrawn():
    study = pool_study()
    study.record("energy", "pbe", pool().table["pbe"][:12])
    study.mark_known("c1", "form I")
    panel = widgets.DataPanel(study)
    values = panel.turn_to("Values")
    panel.state.marked = ["c0", "c1", "c99"]
    press(values, "Withdraw 2 marked")
    assert list(table_of(values, "Values").index) == [f"c{number}" for number in range(2, 12)]
    history = panel.turn_to("History")
    changes = table_of(history, "Changes")
    enter(history, {"Changes": changes.index[changes["what"].str.startswith("Labelled")][0]})
    press(history, "Undo this change")
    assert (study.known_forms, len(study.values("energy", "pbe"))) == ({}, 10)


def test_the_top_can_be_changed_in_a_study_that_is_read_only(here):
    pool_study(path="a.mfnb").close()
    (here / "a.mfnb").chmod(0o444)
    panel = widgets.RankPanel(mfnb.Study.open("a.mfnb"))
    enter(panel, {"Top": "8"})
    assert "P(top 8)" in table_of(panel, "Ranking")
    assert "not saved" in panel.state.message


def test_a_cheap_level_is_not_passed_off_as_the_answer():
    assert "ranks ff values, not pbe ones" in text_of(widgets.RankPanel(pool_study()))


def test_a_level_that_contradicts_the_table_is_refused(here):
    study = pool_study({"ff": 0, "pbe": 1, "pbe0": 10})
    pd.DataFrame({"pbe0 (kJ/mol)": pool().table["pbe0"][:30]}).to_csv("hybrid.csv")
    results = widgets.DataPanel(study).turn_to("Results")
    enter(results, {"Table": "hybrid.csv", "Level": "pbe"})
    press(results, "Import table", "names the level 'pbe0'")
    assert study.values("energy", "pbe").empty


def test_a_withdrawal_takes_the_crystal_that_is_selected_at_the_press():
    study = pool_study()
    values = widgets.DataPanel(study).turn_to("Values")
    values.state.selected = "c1"
    values.state.wait()
    drawn_before = values.controls["Withdraw selected"]
    values.state.selected = "c2"
    drawn_before.task()
    assert list(study.landscape.ids.difference(study.values("energy", "ff").index)) == ["c2"]


def test_flagged_values_are_accepted_or_withdrawn():
    study = pool_study()
    doubted = {id: mfnb.Result(pool().table["pbe"][id], problem="It did not converge.") for id in ("c1", "c2")}
    study.book("energy", "pbe", doubted, Doubt.HOLD)
    values = widgets.DataPanel(study).turn_to("Values")
    assert list(table_of(values, "Flagged").index) == ["c1", "c2"]
    for id, button in (("c1", "Accept flagged value"), ("c2", "Withdraw flagged value")):
        values.state.selected = id
        press(values, button)
    assert study.flagged().empty
    assert list(study.values("energy", "pbe").index) == ["c1"]


def test_a_potential_is_run_on_everything(here):
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
    landscape = water_landscape(4)
    landscape.columns["quick"] = [-48.0, -47.0, -41.0, -42.0]
    study = mfnb.start_study(None, landscape, energy, {"ff": "ff"}, "kJ/mol")
    panel = widgets.DesignPanel(study)
    enter(panel, {"Potential": "column:quick", "As level": "cheap"})
    press(panel, "Run it on everything")
    assert study.values("energy", "cheap")["value"].to_dict() == landscape.table["quick"].to_dict()
