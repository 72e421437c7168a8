"""One tab is one study file, and it never looks alive when its kernel is not."""

from pathlib import Path

from playwright.sync_api import expect

import mfnb
from tests.browser.lab import BENCH
from tests.samples import pool, pool_study

NOTEBOOK = """
import ipywidgets, mfnb
from mfnb import widgets

study = mfnb.example_study("oxalic-acid")
state = widgets.State(study)
landscape_map, viewer = widgets.LandscapeMap(state), widgets.CrystalViewer(state)
state.selected = "ox-002"
state.wait()
display(ipywidgets.HBox([landscape_map, viewer]), widgets.RankPanel(study))
"""
ODD_NAME = 'it\'s "a" \\n study.mfnb'


def test_a_new_study_is_created_once_and_gets_the_launchers_tab(lab):
    pool(40).table[["x", "y", "ff"]].rename(columns={"ff": "energy (kJ/mol)"}).to_csv("search.csv")
    lab.page.locator(".lm-DockPanel-tabBar .lm-TabBar-addButton").click()
    lab.page.locator(".jp-LauncherCard", has_text="mfnb workbench").locator("visible=true").click()
    lab.settle()
    lab.type("Tables", "search.csv")
    lab.press("Read files")
    assert lab.cut_parts() == []
    lab.type("Save as", ODD_NAME)
    lab.button("Create study").dblclick()
    expect(lab.title).to_have_text(ODD_NAME)
    lab.settle()
    expect(lab.panel).to_contain_text("40 crystals")
    expect(lab.visible("[role=alert]")).to_have_count(0)
    assert len(mfnb.Study.open(ODD_NAME).values("energy", "ff")) == 40


def test_another_study_opens_in_its_own_tab(lab):
    lab.bench(lambda path: pool_study(path=path, landscape=pool(70)))
    lab.tab("Open")
    lab.type("Study", "oxalic-acid.mfnb")
    lab.button("Open study").click()
    expect(lab.title).to_have_text("oxalic-acid.mfnb")
    lab.open_study(BENCH)
    lab.close_tab()
    before = Path(BENCH).read_bytes()
    lab.open_study(BENCH)
    lab.tab("Data", "Crystals")
    expect(lab.panel).to_contain_text("70 crystals")
    lab.page.keyboard.press("Control+s")
    lab.settle()
    assert Path(BENCH).read_bytes() == before
    assert not list(Path().rglob("*checkpoint*.mfnb"))

    lab.bench(lambda path: pool_study(path=path, landscape=pool(30)))  # deleted, and created again
    expect(lab.panel).to_contain_text("30 crystals")


def test_a_run_outlives_a_reload_which_keeps_the_users_study_in_front(lab):
    study = lab.bench(lambda path: mfnb.example_study("oxalic-acid", path))
    Path("slow.py").write_text("import time\ndef energy(atoms):\n    time.sleep(3600)\n")
    lab.tab("Design")
    lab.press("Preview batch")
    lab.type("pbe energy by", "slow.py:energy")
    lab.button("Run batch").click()
    expect(lab.status).to_contain_text("Computing: 0 of")
    lab.page.wait_for_timeout(2000)  # JupyterLab saves its layout a moment after a change
    lab.page.reload()
    expect(lab.status).to_contain_text("Computing: 0 of")
    expect(lab.title).to_have_text(BENCH)
    expect(lab.stage).to_have_attribute("data-crystal", "ox-001")
    lab.press("Cancel")
    expect(lab.status).to_contain_text("cancelled")
    expect(lab.title).to_have_text(BENCH)
    assert study.jobs().empty


def test_a_kernel_that_is_shut_down_is_offered_a_restart(lab):
    lab.bench(lambda path: pool_study(path=path, landscape=pool(30)))
    server = lab.page.url.partition("/lab")[0]
    sessions = lab.page.request.get(f"{server}/api/sessions?token=test").json()
    session = next(one for one in sessions if one["name"] == BENCH)
    lab.page.request.delete(f"{server}/api/sessions/{session['id']}?token=test")
    expect(lab.page.locator(".mfnb-notice:visible")).to_contain_text("has stopped")
    lab.button("Restart").click()
    expect(lab.page.locator(".mfnb-notice:visible")).to_have_count(0)
    lab.settle()
    expect(lab.panel).to_contain_text("30 crystals")
    lab.errors.clear()  # JupyterLab logs its lost connection


def test_the_released_widgets_work_in_a_notebook(lab):
    lab.run_notebook("widgets.ipynb", NOTEBOOK)
    expect(lab.stage).to_have_attribute("data-crystal", "ox-002")
    table = mfnb.load_example("oxalic-acid").table
    lab.plot.scroll_into_view_if_needed()
    lab.page.mouse.click(*lab.place_on_map(*table.loc["ox-001", ["density", "ff"]]))
    expect(lab.stage).to_have_attribute("data-crystal", "ox-001")
    lab.stage.scroll_into_view_if_needed()
    assert lab.oxygen_pixels().sum() > 60
    expect(lab.rows("Ranking").first).to_have_attribute("data-id", "ox-001")
