"""The time of everything that a user does, through Python, the command line and the panels.

Landscapes of any size are made by straining the bundled crystals a little, and their energies are made up.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import mfnb
from benchmarks.common import Row, duration, empty_cache, row, seconds
from mfnb import widgets
from tests.evaluators.fake_code import finish_jobs

SIZES = {"oxalic-acid": (200, 2000, 30_000), "porous": (200, 2000, 30_000)}
VALUES = {200: 60, 2000: 300, 30_000: 1000}
# In GB. Unlike ru_maxrss, VmHWM does not start at the parent's peak.
PEAK = "print(int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]) * 1024 / 1e9)"
LARGE_POOL = """
import time, numpy as np, pandas as pd, mfnb
x = pd.DataFrame(np.random.default_rng(0).normal(size=(300_000, 28))).rename(columns=str)
objectives = [mfnb.Property(name, levels={"x": 1}, descriptor=list(x)) for name in "01"]
study = mfnb.Study.create(None, mfnb.Landscape(x), objectives)
for name in "01":
    study.record(name, "x", np.sin(x[name][:100]) + x["2"][:100])
start = time.perf_counter()
study.suggest(10), study.suggest(10, method="thompson")
print(time.perf_counter() - start)
"""


def write_landscape(example: str, count: int) -> None:
    """structures.zip and table.csv, with the columns ff (kJ/mol) and pbe."""
    rng, table = np.random.default_rng(0), mfnb.load_example(example).table
    blocks = [
        block.splitlines()[1:]
        for block in (files("mfnb.examples") / example / "structures.res").read_text().split("TITL")[1:]
    ]
    picks, strains = np.arange(count) % len(blocks), 1 + 0.004 * rng.standard_normal(count)
    with zipfile.ZipFile("structures.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for k, (pick, strain) in enumerate(zip(picks, strains, strict=True)):
            cell = blocks[pick][0].split()
            cell[2:5] = [f"{float(length) * strain:.6f}" for length in cell[2:5]]
            archive.writestr(f"c{k}.res", "\n".join([f"TITL c{k}", " ".join(cell), *blocks[pick][1:]]))
    ff = table["ff"].to_numpy()[picks] + rng.exponential(3, count)
    pbe = ff + 15 * table["density"].to_numpy()[picks] + 200 * (strains - 1) + 0.3 * rng.standard_normal(count)
    pd.DataFrame({"id": [f"c{k}" for k in range(count)], "ff (kJ/mol)": ff, "pbe": pbe}).to_csv(
        "table.csv", index=False
    )


def command(*arguments: str, **environment: str) -> Callable[[], str]:
    """A call of the interpreter."""
    line, env = [sys.executable, *arguments], os.environ | environment
    return lambda: subprocess.run(line, env=env, check=True, capture_output=True, text=True).stdout


def timed_steps(count: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each action in the order of use. The caller runs one before the next is made."""
    made: dict = {}

    def keep(name: str, make: Callable[[], object]) -> Callable[[], object]:
        return lambda: made.update({name: make()})

    yield "Read", keep("landscape", lambda: mfnb.read_landscape("structures.zip", "table.csv"))
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
    yield (
        "Create a study",
        keep("study", lambda: mfnb.start_study("a.mfnb", made["landscape"], energy, {"ff": "ff (kJ/mol)"})),
    )
    study = made["study"]
    yield "Check structures", lambda: mfnb.find_problems(study.landscape)
    yield "Describe", lambda: study.chain("energy").features("pbe")
    yield "Design", keep("batch", lambda: study.design("energy", {"pbe": VALUES[count]}))
    yield "Write 50 jobs", lambda: mfnb.write_jobs(study, made["batch"][:50], "jobs", "dftb", "gfn1-xtb")
    finish_jobs(Path("jobs"))
    shutil.copy("a.mfnb", "copy.mfnb")
    yield "Collect 50 jobs", lambda: mfnb.collect(mfnb.Study.open("copy.mfnb"))
    yield "Record", lambda: study.record("energy", "pbe", study.landscape.table["pbe"][made["batch"]["id"]])
    yield "Fit and predict", lambda: study.predict("energy").table
    yield "Cross-validate", lambda: study.predict("energy").summary()
    yield "Rank", lambda: study.predict("energy").ranking(5)
    yield "Suggest", lambda: study.suggest(10, top=5)
    yield "Reopen and predict", lambda: mfnb.Study.open("a.mfnb").predict("energy").table
    yield "Report", lambda: mfnb.write_report(study, "report.html")
    for arguments in (["status"], ["rank"], ["suggest"]):
        yield f"`mfnb {arguments[0]}`", command("-m", "mfnb", *arguments, "a.mfnb")
    yield (
        "Workbench: open",
        lambda: (keep("bench", lambda: widgets.Workbench(mfnb.Study.open("a.mfnb")))(), made["bench"].state.wait()),
    )
    bench = made["bench"]
    for title in ("Predict", "Rank", "Navigate"):
        yield f"Workbench: {title}", lambda title=title: (bench.turn_to(title), bench.state.wait())
    yield "Workbench: select and draw", lambda: (setattr(bench.state, "selected", "c7"), bench.state.scenes.idle.wait())
    yield "Export xlsx", lambda: mfnb.export_table(study.predict("energy").table, "a.xlsx")


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Times are for 200 / 2,000 / 30,000 crystals with 60 / 300 / 1,000 values."""
    yield row("`import mfnb`", duration(seconds(command("-c", "import mfnb"))), "0.5 s")
    yield row("`mfnb --help`", duration(seconds(command("-m", "mfnb", "--help"))), "0.5 s")
    with tempfile.TemporaryDirectory() as fresh, empty_cache():
        demo = command("-m", "mfnb", "demo", NUMBA_CACHE_DIR=fresh)
        yield row(
            "`mfnb demo`: first after installation, then again",
            f"{duration(seconds(demo, 1))}, {duration(seconds(demo, 1))}",
            "60 s",
        )
    for example, sizes in SIZES.items():
        times: dict[str, list[str]] = {}
        for place, count in enumerate((200, *sizes[: 2 if quick else 3])):
            with tempfile.TemporaryDirectory() as folder, chdir(folder), empty_cache():
                write_landscape(example, count)
                for name, step in timed_steps(count):
                    took = duration(seconds(step, 1))
                    times.setdefault(name, []).extend([took] * bool(place))  # the first round only warms up
                if count == 30_000:
                    with empty_cache():
                        peak = command(
                            "-c", f"import mfnb; mfnb.Study.open('a.mfnb').predict('energy').ranking(); {PEAK}"
                        )()
                    yield row(
                        f"{example}: peak memory to describe, fit and rank 30,000", f"{float(peak):.2f} GB", "2 GB"
                    )
        yield from (row(f"{example}: {name}", " / ".join(taken)) for name, taken in times.items())

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_landscape("oxalic-acid", 2000)
        for name, work in (
            ("Symmetry functions", "mfnb.SymmetryFunctions().per_crystal"),
            ("The default descriptor", "describe"),
        ):
            code = (
                "import time, mfnb; from mfnb.descriptors import chemistry, descriptor; "
                "describe = lambda landscape: chemistry.DESCRIPTOR.blocks(descriptor.Geometries(landscape)); "
                f"whole = mfnb.read_landscape('structures.zip'); whole.table; {work}(whole.select(whole.ids[:9])); "
                f"start = time.perf_counter(); {work}(whole); print(time.perf_counter() - start)"
            )
            one, two = (float(command("-c", code, NUMBA_NUM_THREADS=n, MFNB_CACHE=f"cache{n}")()) for n in "12")
            yield row(f"{name} of 2,000: two threads over one", f"{one / two:.2f}×", "1.7")
    took, peak = map(float, command("-c", LARGE_POOL + PEAK)().split())
    yield row(
        "300,000 x 28, two objectives: a default and a Thompson batch", f"{duration(took)}, {peak:.2f} GB", "2 GB"
    )
