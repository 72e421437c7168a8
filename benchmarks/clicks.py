"""Clicks on a map of 30,000 crystals in real JupyterLab. Needs Chromium and the test extra."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil

import mfnb
from benchmarks.actions import write_landscape
from benchmarks.common import Row, duration, row
from tests.browser.lab import browser, jupyter

WARM_UP = 20
# The time from the next press of the mouse until the viewer has drawn another crystal.
WATCH = """stage => { window.drawn = new Promise(resolve => {
    let start;
    document.addEventListener("mousedown", () => (start = performance.now()), {once: true, capture: true});
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
    });
    observer.observe(stage, {attributeFilter: ["data-crystal"]});
    setTimeout(() => resolve(null), 3000);
}); }"""


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """The browser draws in software, on the cores that the kernel uses."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_landscape("oxalic-acid", 2000 if quick else 30_000)
        energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
        mfnb.start_study("a.mfnb", mfnb.read_landscape("structures.zip", "table.csv"), energy, {"ff": "ff (kJ/mol)"})
        with jupyter(Path(folder), "a.mfnb") as address, browser(address) as lab:
            lab.settle()
            lab.tab("Rank")
            kernel = next(p for p in psutil.Process().children(recursive=True) if "ipykernel" in " ".join(p.cmdline()))
            inspector = lab.page.context.new_cdp_session(lab.page)

            def held() -> np.ndarray:
                inspector.send("HeapProfiler.collectGarbage")
                heap, nodes = inspector.send("Runtime.getHeapUsage"), inspector.send("Memory.getDOMCounters")
                parts = int(lab.stage.get_attribute("data-components"))
                return np.array([kernel.memory_info().rss / 1e6, heap["usedSize"] / 1e6, nodes["nodes"], parts])

            points, times = np.random.default_rng(0).permutation(lab.map_points()), []
            for place, (x, y) in enumerate(points[: WARM_UP + (20 if quick else 200)].tolist()):
                if place == WARM_UP:
                    before = held()
                lab.page.mouse.move(x, y)
                lab.page.wait_for_timeout(300)
                lab.stage.evaluate(WATCH)
                lab.page.mouse.click(x, y)
                times.append(lab.page.evaluate("window.drawn"))
            growth = held() - before
    median, slow = np.nanquantile(np.array(times[WARM_UP:], float), [0.5, 0.95])
    yield row(
        "From a click to the drawn crystal: median, 95th percentile", f"{duration(median)}, {duration(slow)}", "0.3 s"
    )
    yield row(
        f"Growth over {len(times) - WARM_UP} selections",
        "kernel {:+.1f} MB, browser heap {:+.1f} MB, {:+.0f} DOM nodes, {:+.0f} viewer components".format(*growth),
        "none",
    )
