"""The map, the tables, the viewer and the layout, on the example that `make lab` opens."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import mfnb
from tests.samples import NASTY, water_landscape

EXAMPLE = "oxalic-acid.mfnb"
PAGES = ("Open", "Crystals", "Levels", "Results", "Values", "History")
PANELS = ("Design", "Predict", "Rank", "Stability", "Navigate")


@pytest.fixture
def study(lab):
    """The example after the README's first steps, in view."""
    lab.open_study(EXAMPLE)
    study = mfnb.Study.open(EXAMPLE)
    if study.values("energy", "pbe").empty:
        lab.tab("Design")
        lab.press("Preview batch")
        lab.press("Run batch")
        expect(lab.status).to_contain_text("calculations finished and 0 failed")
    lab.press("Best")
    return study


def place_of(lab, study, id):
    return lab.place_on_map(study.landscape.table["density"][id], study.predict("energy").table["mean"][id])


def test_the_readmes_first_command_opens_the_example_offline(lab):
    expect(lab.title).to_have_text(EXAMPLE)
    expect(lab.stage).to_have_attribute("data-crystal", "ox-001")
    assert lab.oxygen_pixels().sum() > 60
    assert int(lab.stage.get_attribute("data-all-atoms")) > int(lab.stage.get_attribute("data-atoms"))
    assert [address for address in lab.addresses if not re.match(r"(blob:)?http://127\.0\.0\.1|data:", address)] == []


def test_after_a_zoom_a_click_selects_draws_and_saves_that_crystal(lab, study):
    lab.tab("Rank")
    wanted = study.predict("energy").ranking().table.index[2]
    low, high = lab.map_range("y")
    lab.page.mouse.move(*place_of(lab, study, wanted))
    lab.page.mouse.wheel(0, -600)
    expect(lab.plot).not_to_have_attribute("data-y", f"{low},{high}")
    assert np.ptp(lab.map_range("y")) < (high - low) / 2
    lab.page.mouse.click(*place_of(lab, study, wanted))
    expect(lab.stage).to_have_attribute("data-crystal", wanted)
    expect(lab.facts).to_contain_text("pbe rank3")
    expect(lab.control("Ranking").locator("[role=row][aria-selected=true]")).to_have_attribute("data-id", wanted)
    lab.press("Save CIF")
    saved = mfnb.read_landscape(f"oxalic-acid-{wanted}.cif").table
    assert saved["density"].item() == pytest.approx(study.landscape.table["density"][wanted], rel=1e-4)
    with lab.page.expect_download() as picture:
        lab.press("Save picture")
    assert picture.value.path().read_bytes()[1:4] == b"PNG"


def test_panning_hovering_sorting_and_filtering_ask_nothing_of_the_kernel(lab, study):
    lab.tab("Rank")
    leader = study.predict("energy").ranking().table.index[0]
    lab.sent.clear()
    x, y = place_of(lab, study, leader)
    lab.drag((x, y), (x - 40, y - 30))
    assert place_of(lab, study, leader) == pytest.approx([x - 40, y - 30], abs=1.5)
    lab.page.mouse.move(x - 39, y - 30)
    expect(lab.visible("[role=tooltip]")).to_contain_text(re.compile(f"{leader}.*pbe energy \\(kJ/mol\\).*g/cm³"))

    table = lab.control("Ranking")
    header = table.get_by_role("columnheader", name="id", exact=True)
    header.click()
    header.click()
    expect(lab.rows("Ranking").first).to_have_attribute("data-id", "ox-210")
    table.locator(".mfnb-rows").evaluate("rows => (rows.scrollTop = rows.scrollHeight)")
    expect(lab.rows("Ranking").last).to_have_attribute("data-id", "ox-001")
    assert lab.rows("Ranking").count() < 50
    header.click()
    table.get_by_role("button", name="Filter").click()
    table.get_by_label("Filter rank").fill("<=7")
    expect(table).to_have_attribute("aria-rowcount", "7")
    table.get_by_role("button", name="Filter").click()
    table.get_by_label("Search").fill("ALPHA")
    expect(table).to_have_attribute("aria-rowcount", "1")
    table.get_by_label("Search").fill("")
    assert [frame for frame in lab.sent if b"comm_msg" in bytes(frame) and b"NGL" not in bytes(frame)] == []


def test_a_lasso_marks_the_crystals_inside_it(lab, study):
    ranking = study.predict("energy").ranking().table
    bar = ranking["mean"].iloc[3:5].mean()
    left, right = lab.map_range("x")
    bottom, _ = lab.map_range("y")
    lab.press("Lasso")
    inset = 0.01 * (right - left)
    corners = [(left + inset, bar), (right - inset, bar), (right - inset, bottom + 0.1), (left + inset, bottom + 0.1)]
    lab.drag(*(lab.place_on_map(*corner) for corner in corners))
    lab.press("Lasso")
    lab.press("Export marked as CSV")
    assert set(mfnb.read_table("oxalic-acid-marked.csv").index) == set(ranking.index[:4])
    lab.press("Compute marked")
    expect(lab.rows("Batch")).to_have_count(int((~ranking["computed"][:4]).sum()))
    lab.press("Clear marks")
    expect(lab.rows("Batch")).to_have_count(0)


def test_the_viewer_keeps_its_rotation_and_overlays_two_packings(lab, study):
    lab.tab("Rank")
    first, second = study.predict("energy").ranking().table.index[:2]
    lab.rows("Ranking").nth(0).click()
    expect(lab.stage).to_have_attribute("data-crystal", first)
    box = lab.stage.bounding_box()
    lab.drag((box["x"] + 30, box["y"] + 30), (box["x"] + 90, box["y"] + 60))
    expect(lab.stage).not_to_have_attribute("data-rotation", "0.000,0.000,0.000,1.000")
    turned = lab.stage.get_attribute("data-rotation")
    lab.choose("Compare", "with another")
    lab.rows("Ranking").nth(1).click()
    expect(lab.stage).to_have_attribute("data-crystal", f"{first} and {second}")
    means = study.predict("energy").table["mean"]
    expect(lab.facts).to_contain_text(re.compile(rf"gap\{means[second] - means[first]:+.2f} kJ/mol.*RMSD\d"))
    lab.choose("Compare", "stop comparing")
    expect(lab.stage).to_have_attribute("data-crystal", second)
    assert lab.stage.get_attribute("data-rotation") == turned


def test_the_layout_fills_the_window_and_cuts_nothing(lab, study):
    for titles in [*(("Data", page) for page in PAGES), *((panel,) for panel in PANELS)]:
        lab.tab(*titles)
        assert lab.cut_parts() == [], titles
    whole = lab.page.locator(".mfnb-workbench").locator("visible=true")
    assert whole.bounding_box() == pytest.approx(lab.page.locator(".mfnb-tab:visible").bounding_box(), abs=3)
    width = lab.plot.bounding_box()["width"]
    divider = lab.visible("[role=separator]").first
    box = divider.bounding_box()
    lab.drag((box["x"] + 3, 400), (box["x"] - 97, 400))
    assert lab.plot.bounding_box()["width"] == pytest.approx(width + 100, abs=3)
    divider.dblclick()


def test_the_dark_theme_reaches_the_map_and_the_viewer(lab, study):
    lab.choose("colour", "space group")
    expect(lab.visible(".mfnb-legend")).to_contain_text("P21/c")
    lab.set_theme("Dark")
    for part in (lab.plot, lab.stage):
        assert np.median(lab.pixels(part)) < 40
    lab.set_theme("Light")
    assert np.median(lab.pixels(lab.plot)) > 240
    lab.choose("colour", "state")


def test_the_report_has_the_screens_top_and_level(lab, study):
    study.record("energy", "xtb", study.landscape.table["xtb"][:40])
    lab.tab("Rank")
    lab.type("Top", "10")
    lab.choose("Level", "xtb")
    lab.press("Write report")
    report = Path("oxalic-acid-report.html").read_text()
    assert study.goals["search"].top == 10
    assert "P(top 10)" in report
    assert study.predict("energy", "xtb").ranking(10).claim in report
    lab.choose("Level", "pbe (highest so far)")


def test_users_text_stays_text(lab):
    item = mfnb.Property(NASTY[0], levels={"<img src=x onerror=alert(1)>": 0})
    lab.bench(lambda path: mfnb.start_study(path, water_landscape(names=NASTY), item, {item.top: "ff"}))
    expect(lab.stage).to_have_attribute("data-crystal", NASTY[0])
    lab.tab("Levels", "Navigate", "Rank")
    assert lab.page.locator(".mfnb b, .mfnb img[src=x]").count() == 0
    expect(lab.rows("Ranking").first).to_contain_text(NASTY[0])
