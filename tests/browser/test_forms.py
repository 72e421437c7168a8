"""Ordinary steps that could put a wrong number into a study, or spend too much."""

import runpy
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import mfnb
from tests.browser.lab import BENCH
from tests.samples import pool, pool_study, water_landscape

TABLE = pool().table
LOOKUPS = {"pbe energy by": "column:pbe", "pbe0 energy by": "column:pbe0"}


def two_levels(path):
    return pool_study(path=path)


def three_levels(path):
    return pool_study({"ff": 0, "pbe": 1, "pbe0": 10}, path)


def with_area(path, cost=2, descriptor=("x", "y"), count=80):
    study = pool_study({"ff": 0}, path, landscape=pool(count))
    study.set_property(mfnb.Property("area", goal="max", levels={"zeo": cost}, descriptor=list(descriptor)))
    return study


def read(lab, table):
    lab.tab("Data", "Open")
    lab.type("Tables", table)
    lab.press("Read files")


def import_table(lab, values, header):
    values.rename(header).to_csv("results.csv")
    lab.tab("Data", "Results")
    lab.type("Table", "results.csv")
    lab.press("Import table")


def test_no_column_of_the_users_stands_in_for_a_calculation_unasked(lab):
    landscape = mfnb.Landscape(TABLE[["x", "y", "ff"]].rename(columns={"ff": "energy"}))
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}, descriptor=["x", "y"])
    study = lab.bench(lambda path: mfnb.start_study(path, landscape, energy, {"ff": "energy"}, "kJ/mol"))
    lab.tab("Design")
    lab.press("Preview batch")
    lab.press("Run batch")
    expect(lab.status).to_contain_text("Choose an evaluator, or write job folders")
    assert study.values("energy", "pbe").empty


def test_a_reading_ends_with_its_files_and_lists_all_that_did_not_join(lab):
    lab.bench(two_levels)
    water = water_landscape(4)
    mfnb.export_crystals(water, water.ids, "water.cif")
    pd.Series(-50.0, pd.Index([*water.ids, *(f"lost{k}" for k in range(9))], name="id"), name="E").to_csv("water.csv")
    lab.tab("Open")
    lab.type("Structures", "water.cif")
    read(lab, "water.csv")
    expect(lab.control("Left out")).to_have_attribute("aria-rowcount", "9")
    lab.press("Create study")
    expect(lab.panel).to_contain_text("would start without any")
    lab.type("Structures", "nowhere.cif")
    expect(lab.button("Create study")).to_have_count(0)
    lab.press("Read files")
    expect(lab.status).to_contain_text("nowhere.cif")
    expect(lab.button("Create study")).to_have_count(0)
    expect(lab.button("Create it without values")).to_have_count(0)
    assert not Path("water.mfnb").exists()


def test_added_crystals_keep_their_stated_unit_and_the_window(lab):
    study = lab.bench(two_levels)
    more = pool(60, seed=1).table[["x", "y", "ff"]].rename(index=lambda id: f"new-{id}")
    more.rename(columns={"ff": "E"}).to_csv("plain.csv")
    more.assign(ff=more["ff"] / 4.184).rename(columns={"ff": "E (kcal/mol)"}).to_csv("stated.csv")
    read(lab, "plain.csv")
    lab.tab("Add to this study")
    lab.choose("Column of ff", "E")
    lab.choose("Unit of the columns", "kJ/mol")
    read(lab, "stated.csv")
    lab.tab("Add to this study")
    lab.choose("Column of ff", "E (kcal/mol)")
    expect(lab.control("Unit of the columns")).to_have_value("as stated: kcal/mol")
    lab.type("Window", "12")
    lab.press("Add crystals")
    inside = more["ff"][more["ff"] <= min(more["ff"].min(), TABLE["ff"].min()) + 12]
    assert 0 < len(inside) < 60
    assert study.values("energy", "ff")["value"][200:].to_dict() == pytest.approx(inside.to_dict())


def test_a_table_goes_to_the_level_that_it_names(lab):
    study = lab.bench(two_levels)
    import_table(lab, TABLE["pbe"][:30], "pbe")
    lab.tab("Levels")
    lab.press("Add level")
    lab.type("Name of level 3", "pbe0")
    lab.type("Cost of level 3", "10")
    lab.press("Save property")
    import_table(lab, TABLE["pbe0"][:30], "pbe0")
    for level in ("pbe", "pbe0"):
        assert study.values("energy", level)["value"].to_dict() == pytest.approx(TABLE[level][:30].to_dict())


def test_a_preview_is_dropped_when_results_arrive_or_a_limit_is_set(lab):
    study = lab.bench(two_levels)
    lab.tab("Design")
    lab.press("Preview batch")
    import_table(lab, TABLE["pbe"][study.design("energy", {"pbe": 30})["id"][:25]], "pbe")
    lab.tab("Design")
    expect(lab.button("Run batch")).to_have_count(0)
    lab.press("Preview batch")
    expect(lab.control("Batch")).to_have_attribute("aria-rowcount", "30")  # counts are of new calculations

    lab.tab("Navigate")
    lab.press("Suggest batch")
    lab.choose("Limit a column", "x")
    lab.type("x at least", "0.5")
    expect(lab.button("Run batch")).to_have_count(0)
    lab.press("Suggest batch")
    lab.tab("Table")
    lab.press("Save CSV and mark pending")
    pending = study.jobs("pending")["id"]
    assert len(pending) > 0
    assert (TABLE["x"][pending] >= 0.5).all()

    lab.tab("Data", "Results")
    lab.press("Forget pending")
    assert len(study.jobs("pending")) == len(pending)
    lab.press("Yes, forget them")
    assert study.jobs().empty


def test_the_python_that_is_shown_gives_the_ranking_and_does_no_harm(lab):
    study = lab.bench(two_levels)
    import_table(lab, TABLE["pbe"][:30], "pbe")
    lab.tab("Rank")
    lab.press("Export CSV")
    lab.tab("Data", "Values")
    lab.rows("Values").nth(3).click()
    lab.press("Withdraw selected")
    lab.tab("Rank")
    lab.press("Show Python")
    Path("shown.py").write_text(lab.visible(".mfnb-code pre").inner_text())
    lab.press("Show Python")
    before = Path(BENCH).read_bytes()
    table = runpy.run_path("shown.py")["table"]
    assert Path(BENCH).read_bytes() == before
    assert len(study.values("energy", "pbe")) == 29
    assert [row.get_attribute("data-id") for row in lab.rows("Ranking").all()[:8]] == list(table.index[:8])


def test_a_search_leaves_out_a_level_without_an_evaluator_and_spends_once(lab):
    study = lab.bench(three_levels)
    lab.tab("Navigate", "Compute")
    for label, evaluator in LOOKUPS.items():
        lab.type(label, evaluator)
    lab.type("pbe energy by", "")
    lab.type("Budget", "100")
    lab.button("Run to budget").dblclick(delay=150)
    lab.settle()
    expect(lab.status).to_contain_text("10 calculations finished")
    assert study.status()["spent"].tolist() == [0, 0, 100]


def replay(lab, columns, budget):
    lab.tab("Replay")
    for label, column in columns.items():
        lab.choose(f"True {label}", column)
    lab.type("Each run may spend", budget)
    lab.type("Runs", "1")
    lab.press("Replay against baselines")


def test_a_replay_without_descriptors_claims_no_saving(lab):
    lab.bench(partial(with_area, descriptor=(), count=600))
    lab.tab("Navigate")
    lab.type("Weight of energy", "0")
    replay(lab, {"zeo area": "area"}, "40")
    expect(lab.panel).to_contain_text("Not found: within 40 CPU hours, mfnb reached all 5 crystals sought in 0 of 1")


def test_a_replay_plays_the_screens_goal_and_counts_its_cost(lab):
    study = lab.bench(partial(with_area, cost=0))
    lab.tab("Navigate")
    lab.choose("Seek", "The Pareto front")
    replay(lab, {"zeo area": "area"}, "80")
    study.record("area", "zeo", study.landscape.table["area"])
    front = len(study.outlook(pareto=True).leaders)
    study.undo()
    expect(lab.panel).to_contain_text(f"mfnb reached all {front} crystals sought")
    expect(lab.panel).to_contain_text("calculations on average")

    lab.bench(three_levels)
    lab.tab("Navigate")
    lab.type("Top", "1")
    replay(lab, {"pbe energy": "pbe", "pbe0 energy": "pbe0"}, "300")
    expect(lab.panel).to_contain_text("CPU hours on average. Computing every crystal takes 2,000.")
