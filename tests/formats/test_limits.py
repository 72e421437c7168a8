"""Input past each stated limit is refused by a process that has little memory."""

import gzip
import subprocess
import sys
import zipfile

from mfnb import limits

CELL = "TITL a\nCELL 1 900 900 900 90 90 90\n"
READER = """
import resource, sys, mfnb, psutil
mfnb.load_example("oxalic-acid")
cap = psutil.Process().memory_info().vms + 600_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        print(name, "was read:", len(mfnb.read_landscape(name)))
    except mfnb.InputError as error:
        print(error)
"""


def test_oversized_input_is_refused_within_a_memory_cap(here):
    with zipfile.ZipFile("vast.zip", "w") as archive:
        archive.writestr("a.res", CELL)
        archive.filelist[0].file_size = limits.UNPACKED_BYTES + 1
    with (here / "vast.cif").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    (here / "vast.res.gz").write_bytes(gzip.compress(bytes(limits.FILE_BYTES // 100)) * 101)
    (here / "rows.csv").write_text("id,e\n" + "".join(f"{k},1\n" for k in range(2 * limits.CRYSTALS)))
    atoms = [f"C{k} 1 {k % 30 / 30} {k // 30 % 30 / 30} {k // 900 / 30}\n" for k in range(limits.ATOMS_PER_CELL + 1)]
    (here / "atoms.res").write_text(f"{CELL}LATT -1\nSFAC C\n{''.join(atoms)}")
    (here / "images.res").write_text(f"{CELL}LATT 4\nSYMM -X,-Y,Z\nSFAC C\n{''.join(atoms[:-1])}")
    names = sorted(path.name for path in here.iterdir())
    done = subprocess.run([sys.executable, "-c", READER, *names], capture_output=True, text=True, check=True)
    for name, line in zip(names, done.stdout.splitlines(), strict=True):
        assert name in line
        assert "exceed the limit" in line
