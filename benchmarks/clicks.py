"""Opening and clicking a map of 30,000 crystals in real JupyterLab, beside chemiscope's widget on the same data.

Needs Chromium and the test extra.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import mfnb
from benchmarks.actions import write_landscape
from benchmarks.common import Row, duration, row
from tests.browser.lab import Lab, browser, jupyter

WARM_UP = 5  # clicks that are not counted
REST = 400  # ms between two clicks
# The time from the next press of the mouse until the frame after a viewer has drawn another crystal.
WATCH_MFNB = """stage => { window.drawn = new Promise(resolve => {
    let start;
    document.addEventListener("mousedown", () => (start = performance.now()), {once: true, capture: true});
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
    });
    observer.observe(stage, {attributeFilter: ["data-crystal"]});
    setTimeout(() => resolve(null), 5000);
}); }"""
# 3Dmol.js, which chemiscope draws with, leaves its viewer on the canvas.
WATCH_CHEMISCOPE = """canvas => { window.drawn = new Promise(resolve => {
    let start;
    document.addEventListener("mousedown", () => (start = performance.now()), {once: true, capture: true});
    const viewer = canvas._3dmol_viewer;
    const before = viewer.getModel();
    const look = () => start && viewer.getModel() && viewer.getModel() !== before
        ? requestAnimationFrame(() => resolve((performance.now() - start) / 1000))
        : (window.looking = requestAnimationFrame(look));
    cancelAnimationFrame(window.looking);
    look();
    setTimeout(() => resolve(null), 5000);
}); }"""
CHEMISCOPE = """import chemiscope
axes = {"x": {"property": "density (g/cm³)"}, "y": {"property": "ff energy (kJ/mol)"}}
chemiscope.show_input("a.json.gz", settings={"map": axes})"""
CHEMISCOPE_PLACE = """(plot, [x, y]) => {
    const {xaxis, yaxis} = plot._fullLayout;
    const box = plot.getBoundingClientRect();
    return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)];
}"""


def click_times(lab: Lab, places: list[list[float]], viewer: object, watch: str) -> list[float]:
    """Seconds from a click at each of the `places` to its picture in the `viewer`; NaN where none came."""
    times = []
    for place in places:
        lab.page.mouse.move(*place)
        lab.page.wait_for_timeout(REST)
        viewer.evaluate(watch)
        lab.page.mouse.click(*place)
        times.append(lab.page.evaluate("window.drawn") or np.nan)
    return times


def spread(times: list[float]) -> str:
    """The median and the 95th percentile, after the warm-up."""
    median, slow = np.nanquantile(times[WARM_UP:], [0.5, 0.95])
    return f"{duration(median)}, {duration(slow)} ({np.isnan(times[WARM_UP:]).sum()} drew nothing)"


def held(lab: Lab) -> np.ndarray:
    """The kernel's and the browser's memory in MB, the DOM nodes and the viewer's components."""
    processes = psutil.Process().children(recursive=True)
    kernel = max(
        (one for one in processes if "ipykernel" in " ".join(one.cmdline())), key=lambda p: p.memory_info().rss
    )
    inspector = lab.page.context.new_cdp_session(lab.page)
    inspector.send("HeapProfiler.collectGarbage")
    heap = inspector.send("Runtime.getHeapUsage")["usedSize"]
    nodes = inspector.send("Memory.getDOMCounters")["nodes"]
    return np.array(
        [kernel.memory_info().rss / 1e6, heap / 1e6, nodes, int(lab.stage.get_attribute("data-components"))]
    )


def workbench_rows(lab: Lab, points: pd.DataFrame) -> Iterator[Row]:
    """Open the study from the file browser, and click the `points`."""
    start = time.perf_counter()
    lab.open_file("a.mfnb")
    lab.plot.wait_for()
    lab.stage.wait_for()
    yield row("mfnb: from a double-click to the map and the first crystal", duration(time.perf_counter() - start))
    lab.settle()
    lab.tab("Rank")
    lab.press("Twins")  # strained copies of one crystal are one packing
    lab.press("All")
    places = [lab.place_on_map(*point) for point in points.to_numpy().tolist()]
    times = click_times(lab, places[:WARM_UP], lab.stage, WATCH_MFNB)
    before = held(lab)
    times += click_times(lab, places[WARM_UP:], lab.stage, WATCH_MFNB)
    yield row("mfnb: from a click to the drawn crystal: median, 95th percentile", spread(times), "0.3 s")
    growth = "kernel {:+.1f} MB, browser heap {:+.1f} MB, {:+.0f} DOM nodes, {:+.0f} viewer components"
    yield row(f"mfnb: growth over {len(times) - WARM_UP} selections", growth.format(*held(lab) - before), "none")
    lab.close_tab()


def chemiscope_rows(lab: Lab, points: pd.DataFrame) -> Iterator[Row]:
    """Run chemiscope's widget on the study's export in a notebook, and click the `points`."""
    start = time.perf_counter()
    lab.run_notebook("chemiscope.ipynb", CHEMISCOPE)
    plot = lab.page.locator(".js-plotly-plot").first
    viewer = lab.page.locator(".chsp-3dmol-viewer canvas, canvas#undefined").first
    plot.locator(".xtick").first.wait_for()
    viewer.wait_for()
    yield row("chemiscope: from a double-click to the map and the first crystal", duration(time.perf_counter() - start))
    plot.scroll_into_view_if_needed()
    places = [plot.evaluate(CHEMISCOPE_PLACE, point) for point in points.to_numpy().tolist()]
    times = click_times(lab, places, viewer, WATCH_CHEMISCOPE)
    yield row("chemiscope: from a click to the drawn crystal: median, 95th percentile", spread(times))


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """The browser draws in software, on the cores that the kernel uses. Both openings include a kernel's start."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_landscape("oxalic-acid", 2000 if quick else 30_000)
        energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
        landscape = mfnb.read_landscape("structures.zip", "table.csv")
        study = mfnb.start_study("a.mfnb", landscape, energy, {"ff": "ff (kJ/mol)"})
        columns = mfnb.map_columns(study)
        mfnb.export_chemiscope(landscape, columns, "a.json.gz")
        shown = columns[["density (g/cm³)", "ff energy (kJ/mol)"]]
        points = shown.sample(WARM_UP + (10 if quick else 20), random_state=0)
        with jupyter(Path(folder)) as address, browser(address) as lab:
            lab.settle()
            yield from workbench_rows(lab, points)
            yield from chemiscope_rows(lab, points)
