import os
import re
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from playwright.sync_api import expect

import mfnb
from tests.browser.lab import CHROMIUM, ROOT, browser, jupyter
from tests.samples import NASTY, water_landscape

pytestmark = pytest.mark.skipif(
    not CHROMIUM and "MFNB_REQUIRE_BROWSER" not in os.environ, reason="needs chromium on PATH"
)


def click_highest_point(lab):
    """Click the map's highest blue point, and check that the viewer then draws that crystal and nothing else."""
    before, picture = lab.stage.get_attribute("data-crystal"), lab.oxygen_pixels()
    x, y = lab.map_points()[0].tolist()
    lab.page.mouse.click(x, y + 2)
    expect(lab.stage).not_to_have_attribute("data-crystal", before)
    expect(lab.stage).to_have_attribute("data-shown", "2")
    expect(lab.stage).to_have_attribute("data-components", "4")
    drawn = lab.oxygen_pixels()
    assert drawn.sum() > 60
    assert (drawn != picture).sum() > 60
    return lab.stage.get_attribute("data-crystal")


def test_from_the_launcher_through_all_panels_to_the_report_and_back(here, oxalic):
    with jupyter(here) as address, browser(address) as lab:
        page = lab.page
        lab.settle()
        page.locator(".lm-DockPanel-tabBar .lm-TabBar-tabCloseIcon").last.click()
        page.locator(".jp-LauncherCard", has_text="mfnb workbench").click()
        lab.press("Oxalic acid example")
        expect(lab.stage).to_have_attribute("data-crystal", "ox-001")
        chosen = click_highest_point(lab)
        assert oxalic.table["ff"][chosen] > oxalic.table["ff"].quantile(0.9)
        assert lab.stage.get_attribute("data-atoms") == str(len(oxalic[chosen]))

        lab.tab("Design")
        lab.press("Preview batch")
        lab.press("Run batch")
        assert "30 calculations finished" in lab.status
        lab.tab("Predict")
        expect(lab.visible(".mfnb-gallery img")).to_have_count(3)
        lab.tab("Rank")
        third = lab.visible(".mfnb-hits button").nth(2)
        third.click()
        expect(lab.stage).to_have_attribute("data-crystal", third.inner_text())
        lab.press("Compare")
        lab.visible(".mfnb-hits button").nth(4).click()
        expect(lab.visible(".mfnb-stage [data-crystal]")).to_have_count(2)
        lab.press("Compare")
        with page.expect_download() as picture:
            lab.press("Save picture")
        assert picture.value.path().read_bytes()[1:4] == b"PNG"
        lab.tab("Navigate")
        lab.press("Step")
        lab.press("Write report")
        assert (here / "oxalic-acid-report.html").read_text().count("<img") == 6

        selected = lab.stage.get_attribute("data-crystal")
        page.wait_for_timeout(1500)  # JupyterLab saves its layout a moment after a change
        page.reload()
        lab.settle()
        expect(lab.stage).to_have_attribute("data-crystal", selected)
        assert lab.oxygen_pixels().sum() > 60
        assert len(lab.map_points()) > 50

        before = (here / "oxalic-acid.mfnb").read_bytes()
        page.locator(".jp-DirListing-itemText", has_text=re.compile(r"^oxalic-acid\.mfnb$")).dblclick()
        expect(page.locator(".lm-DockPanel-tabBar .lm-mod-current")).to_have_text("oxalic-acid.mfnb")
        expect(lab.visible(".mfnb-oneline").first).to_contain_text("that all would cost")
        expect(lab.stage).to_be_visible()
        page.keyboard.press("Control+s")
        lab.settle()
        assert (here / "oxalic-acid.mfnb").read_bytes() == before
        assert not list(here.rglob("*checkpoint*.mfnb"))
        assert lab.errors == []


def test_the_readmes_first_command_opens_the_example(here):
    with jupyter(here, through_make=True) as address, browser(address) as lab:
        expect(lab.stage).to_have_attribute("data-crystal", "ox-001")
        assert lab.oxygen_pixels().sum() > 60
        lab.page.keyboard.press("Control+Shift+c")
        lab.page.keyboard.type("mfnb")
        expect(lab.page.locator(".lm-CommandPalette-itemLabel").first).to_have_text("Open the mfnb workbench")
        assert lab.errors == []


def test_users_text_stays_text(here):
    item = mfnb.Property(NASTY[0], levels={"<img src=x onerror=alert(1)>": 0})
    mfnb.start_study(name := 'it\'s "a" \\n study.mfnb', water_landscape(names=NASTY), item, {item.top: "ff"}).close()
    with jupyter(here, name) as address, browser(address) as lab:
        expect(lab.stage).to_have_attribute("data-crystal", NASTY[0])
        for title in ("Design", "Predict", "Navigate", "Rank"):
            lab.tab(title)
            assert lab.page.locator(".mfnb b, .mfnb img[src=x]").count() == 0
        expect(lab.visible(".mfnb-cells")).to_contain_text(NASTY[0])
    with closing(sqlite3.connect(name)) as database:
        assert database.execute("SELECT count(*) FROM crystals").fetchone() == (6,)


def test_the_quick_start_notebook_draws_the_clicked_crystal(here):
    shutil.copy(ROOT / "notebooks/0-quick-start.ipynb", here)
    with jupyter(here) as address, browser(address, (1366, 1100)) as lab:
        page = lab.page
        lab.settle()
        page.locator(".jp-DirListing-itemText", has_text="0-quick-start").dblclick()
        expect(page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible()
        for _ in range(4):  # on a busy machine, JupyterLab can lose a request to a kernel that has only just started
            page.locator(".lm-MenuBar-itemLabel", has_text="Run").click()
            page.locator(".lm-Menu-itemLabel").get_by_text("Run All Cells", exact=True).click()
            with suppress(AssertionError):
                expect(page.locator(".jp-Notebook .jp-OutputArea-output").first).to_be_visible(timeout=40_000)
                break
        lab.stage.scroll_into_view_if_needed()
        lab.settle()
        assert click_highest_point(lab).startswith("ox-")
        assert lab.errors == []
