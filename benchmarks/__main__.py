"""Run the benchmarks: python -m benchmarks DATA [NAME ...] [--quick]"""

import argparse
import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path

NAMES = (
    "reading",
    "outputs",
    "accuracy",
    "forces",
    "geometries",
    "planning",
    "relaxation",
    "navigation",
    "stopping",
    "stability",
    "descriptors",
    "packings",
    "fitting",
    "thompson",
    "pores",
    "methane",
    "live",
    "actions",
    "protocol",
    "clicks",
)


def main() -> int:
    """Print one Markdown table per benchmark. One that lacks its peer says so, and the rest go on."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--quick", action="store_true", help="fewer seeds and crystals")
    parser.add_argument("--threads", default="1", help="for mfnb and its peers alike")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = arguments.threads
    warnings.simplefilter("ignore")
    skipped = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MFNB_CACHE"] = cache
        for name in arguments.names or NAMES:
            print(f"\n## {name}\n\n| Test | Result | Target |\n|---|---|---|", flush=True)
            try:
                for row in importlib.import_module(f"benchmarks.{name}").run(arguments.data.resolve(), arguments.quick):
                    print(f"| {row['test']} | {row['result']} | {row['target']} |", flush=True)
            except (ImportError, FileNotFoundError) as error:
                print(f"| Not run | {error} | |")
                skipped += 1
    return int(skipped > 0)


sys.exit(main())
