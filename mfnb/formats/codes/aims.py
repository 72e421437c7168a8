"""FHI-aims: reading aims.out, and writing control.in and geometry.in."""

import re

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols

from mfnb.formats.codes import output
from mfnb.formats.codes.code import Code
from mfnb.formats.codes.draft import DEFAULT_SPACING, JobDraft, without_comments, without_lines
from mfnb.formats.codes.excerpt import VECTOR, Excerpt, digest, number, read_text, tidy
from mfnb.formats.codes.geometry import build, format_rows, numbers_of, vectors
from mfnb.formats.codes.launch import Launch
from mfnb.formats.codes.output import Output, conclude, cores

INPUT = "control.in"
DISPERSION = r"^ *((?:vdw_correction\w*|vdw_ts|many_body_dispersion\w*|d3|xdm)\b[^#\n]*)"


def read(out: Excerpt) -> Output:
    header = out.until(r"Begin self-consistency loop")
    control = header.until(r"Completed first pass over input file control")  # the echo of control.in
    step = out.from_last(r"Begin self-consistency loop")
    relaxation = out.has(r"Present geometry is") or control.has(r"^ *relax_geometry +(?!none)\S")
    task = output.RELAXATION if relaxation else output.SINGLE_POINT
    if header.has(r"Running .*molecular dynamics|^ *(?:MD_run|use_pimd_wrapper) "):
        task = output.OTHER_TASK

    species = _species(header)
    start = header.from_first(r"Input geometry:")
    rows = start.table(rf"\| *\d+: Species +(\S+) +{VECTOR}")
    labels = [species.get(row[0], (row[0],))[0] for row in rows]
    numbers = numbers_of(labels, number(header.first(r"Number of atoms +: *(\d+)")))
    lattice = start.until(r"Atomic structure").table(rf"\| *{VECTOR}")
    initial = build(numbers, vectors(rows), None if start.has(r"No unit cell requested") else vectors(lattice))

    dispersion = number(step.last(r"\| (?:vdW energy correction|MBD@rsSCS energy) +:.* Ha +(\S+) eV"))
    schemes = ", ".join(tidy(found[1]) for found in control.all(DISPERSION) if ".false." not in found[1])
    source = step.last(r"\| Total energy corrected +: *(\S+) eV")
    gave_up = step.has(r"CYCLE DID NOT CONVERGE|SCF cycle not converged")
    return conclude(
        out,
        finished=gave_up or step.has(r"Have a nice day"),
        problems={
            output.WRONG_TASK: task == output.OTHER_TASK,
            output.SCF_FAILED: gave_up or not step.has(r"Self-consistency cycle converged"),
            output.RELAXATION_FAILED: relaxation and not step.has(r"Present geometry is converged"),
            "The run adds a correlation energy after the self-consistent field, which mfnb does not read.": step.has(
                r"Total energy after the post-s\.c\.f\."
            ),
        },
        source=source,
        values={"energy": number(source)},
        terms={"dispersion": dispersion},
        forces=_forces(header, step),
        stress=_stress(control, step),
        numbers=numbers,
        initial_atoms=initial,
        atoms=_moved(out.from_last(r"(?:Final|Updated) atomic structure:"), numbers, initial),
        settings={
            "task": task,
            "functional": header.setting(r"XC: (?:Using )?(.*)").rstrip("."),
            "exact exchange": control.setting(r"^ *hybrid_xc_coeff +(\S+)", "the functional's"),
            "dispersion": schemes or ("on" if abs(dispersion) > 0 else "none"),
            "relativity": header.setting(r"Scalar relativistic treatment of kinetic energy: *(.*)"),
            "spin": "polarised" if header.has(r"Number of spin channels +: *2") else "none",
        }
        | {f"basis {symbol}": basis for symbol, basis in species.values() if symbol in labels},
        cpu_seconds=number(step.last(r"\| Total time +: *\S+ s +(\S+) s")) * cores(header, r"Using +(\d+) parallel"),
    )


def _forces(header: Excerpt, step: Excerpt) -> np.ndarray | None:
    """None if a constraint has set some of them to zero."""
    if header.has(r"Found relaxation constraint|^ *constrain_relaxation "):
        return None
    block = step.from_last(r"Total atomic forces \(.*\[eV/Ang\]").until(r"^ *$")
    return vectors(block.table(rf"\| *\d+ +{VECTOR}"))


def _stress(control: Excerpt, step: Excerpt) -> np.ndarray | None:
    """Not the tensor "w/o vdW correction", nor one that may hold an external pressure."""
    if control.has(r"^ *external_pressure "):
        return None
    block = step.from_last(r"Analytical stress tensor - Symmetrized").until(r"Pressure")
    return vectors(block.table(rf"\| +[xyz] +{VECTOR}"))


def _species(header: Excerpt) -> dict[str, tuple[str, str]]:
    """For each label, its element and a fingerprint of its basis functions and grids."""
    species = {}
    for block in header.until(r"Finished reading input file").sections(r"Reading configuration options for species"):
        label, charge = block.setting(r"for species +(\S+)"), number(block.first(r"nuclear charge : *(\S+)"))
        facts = [found[1] for found in block.all(r"\| Found (?!atomic mass)(.*)")]
        extra = sum("basis function" in fact for fact in facts)
        symbol = chemical_symbols[round(charge)] if 0 < charge < 118 else label
        species[label] = symbol, f"minimal + {extra} ({digest(' '.join(facts))})"
    return species


def _moved(block: Excerpt, numbers: tuple[int, ...], initial: Atoms | None) -> Atoms | None:
    if not block or initial is None:
        return initial
    lattice = block.until(r"^ *atom ").table(rf"lattice_vector +{VECTOR}")
    cell = vectors(lattice) if lattice else initial.cell[:] if initial.pbc.any() else None
    return build(numbers, vectors(block.table(rf"atom +{VECTOR}")), cell)


def structure(job: JobDraft) -> str:
    atoms = format_rows(job.atoms.positions, ["atom"] * len(job.atoms), job.symbols)
    return atoms if job.gas_phase else f"{format_rows(job.atoms.cell[:], ['lattice_vector'] * 3)}\n{atoms}"


def complete(job: JobDraft) -> None:
    control = without_lines(without_comments(job.files[INPUT], "#"), "charge")
    if grid := re.search(r"^\s*k_grid\s(.*)", control, re.M):
        job.require_own_mesh(INPUT, grid[1], "k_grid {{ kmesh(0.05) }}")
    job.refuse_fixed(INPUT, "k_points_external", "#")
    if job.gas_phase:
        periodic_only = r"k_grid\w*|k_offset|relax_unit_cell|compute_\w+_stress|external_pressure"
        control = f"charge {job.charge}\n" + without_lines(control, periodic_only)
    elif not re.search(r"^\s*k_grid", control, re.M):
        control = f"k_grid {job.kmesh(DEFAULT_SPACING)}\n{control}"

    defaults = {symbol: f"{atomic_numbers[symbol]:02d}_{symbol}_default" for symbol in job.elements}
    lacking = [symbol for symbol in job.elements if not re.search(rf"^\s*species\s+{symbol}\s*$", control, re.M)]
    for symbol in [symbol for symbol in lacking if defaults[symbol] in job.copies]:
        control += read_text(job.copies.pop(defaults[symbol])) + "\n"
        lacking.remove(symbol)
    if lacking and re.search(r"^\s*species\s", control, re.M):
        job.refuse(INPUT, f"there is no species block for {', '.join(lacking)}. Add it")
    if lacking:
        job.files["species.spec"] = "".join(f"{name}\n" for name in defaults.values())
    job.files |= {INPUT: control, "geometry.in": structure(job) + "\n"}


def relaxes(job: JobDraft) -> bool | None:
    control = job.files[INPUT]
    if re.search(r"^\s*(?:MD_run|use_pimd_wrapper)\s", control, re.M):
        return None
    return bool(re.search(r"^\s*relax_geometry\s+(?!none)\S", control, re.M))


CODE = Code(
    name="aims",
    title="FHI-aims",
    launch=Launch(
        usual="$mpi aims.x",
        log="aims.out",
        program=r"aims(?:[\w.-]*\.x)?",
        preparation='grep -Eq "^\\s*species\\s" control.in || (sed "s|^|$AIMS_SPECIES_DIR/|" species.spec'
        " | tr '\\n' '\\0' | xargs -0 cat control.in > control.part && mv control.part control.in)",
    ),
    read=read,
    outputs=("aims.out",),
    banner=r"Invoking FHI-aims",
    signature=r"Begin self-consistency loop: Initialization",
    error=r"^ *\*+ *(Error.*)",
    complete=complete,
    inputs={INPUT: ("control*.in",)},
    structure=structure,
    relaxes=relaxes,
    leftovers=("geometry.in*", "hessian.aims", "*.csc", "restart*"),
    spin=r"^\s*spin\s+collinear",
)
