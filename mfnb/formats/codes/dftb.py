"""DFTB+: reading its printed output or detailed.out, and writing dftb_in.hsd."""

import re

from ase import Atoms, units

from mfnb.formats.codes import output
from mfnb.formats.codes.code import Code
from mfnb.formats.codes.derivatives import HARTREE_PER_BOHR, HARTREE_PER_CUBIC_BOHR
from mfnb.formats.codes.draft import DEFAULT_SPACING, FLAGS, JobDraft, without_comments
from mfnb.formats.codes.excerpt import VECTOR, Excerpt, number, tidy
from mfnb.formats.codes.geometry import build, format_rows, numbers_of, vectors
from mfnb.formats.codes.launch import Launch
from mfnb.formats.codes.output import Output, conclude, cores

INPUT = "dftb_in.hsd"
BANNER = r"  DFTB\+ +(?:\(?[Rr]elease|development|\(Unofficial)"
OPTIMISERS = r"GeometryOptimi[sz]ation|SteepestDescent|ConjugateGradient|gDIIS|LBFGS|FIRE"
SAME_ENERGY = 1e-9  # hartree; detailed.out repeats the printed energy to ten decimals


def read(out: Excerpt) -> Output:
    """The atoms and most settings come from dftb_pin.hsd, the input as DFTB+ understood it."""
    parsed = str(out.beside("dftb_pin.hsd"))
    hamiltonian, driver = _value(parsed, "Hamiltonian"), _value(parsed, "Driver")
    detailed = not out.first(BANNER)
    header = out.until(r"Geometry step:")
    step = out if detailed else out.from_last(r"Geometry step:")
    mode = header.setting(r"^Mode: +(.*)", "") or _words(driver)
    relaxation = out.has(r"Geometry (?:did NOT )?converge") or not re.match(r"Static|none", mode)
    task = output.RELAXATION if relaxation else output.SINGLE_POINT
    if re.search(r"(?i)\bMD\b|verlet|derivatives|socket", mode):
        task = output.OTHER_TASK

    gave_up = step.has(r"SCC is NOT converged")
    if detailed:  # rewritten at every step, so only the verdicts show that the run is over
        settled = step.has(r"SCC converged|Non-SCC calculation")
        finished = settled and (not relaxation or step.has(r"Geometry (?:did NOT )?converge"))
    else:
        residual = number(step.until(r"Total Energy:").last(r"^ +\d+ +\S+E\S+ +\S+E\S+ +(\S+)"))
        tolerance = number(header.first(r"SCC-tolerance: +(\S+)"))
        settled = header.has(r"Self consistent charges: +No") or residual <= tolerance
        finished = step.has(r"DFTB\+ running times")
    label = r"Extrapolated to 0K?" if out.has(r"Extrapolated to 0|Force related energy") else r"Total [Ee]nergy"
    source = step.last(rf"{label}: +(\S+) H\b")

    initial = _read_gen(_value(parsed, "Geometry").partition("{")[2].rpartition("}")[0])
    prefix = re.sub(r"[^\w.+-]", "", _value(driver, "OutputPrefix")) or "geo_end"
    options = {"SCC": "SCC", "third order": "ThirdOrderFull", "hydrogen correction": "HCorrection",
               "dispersion": "Dispersion", "exact exchange": "Hybrid|RangeSeparated"}  # fmt: skip
    settings = {name: _words(_value(hamiltonian, key)) for name, key in options.items()}
    parameters = _value(hamiltonian, "Method") or _value(hamiltonian, "Prefix") or _value(hamiltonian, "ParameterFile")
    details = out if detailed else out.beside("detailed.out")
    details_energy = number(details.last(rf"{label}: +(\S+) H\b"))
    if not abs(details_energy - number(source)) < SAME_ENERGY:  # left by another run
        details = details.span(0, 0)
    forces = details.from_last(r"^ *Total Forces").until(r"^ *$").table(rf"(?:\d+ +)?{VECTOR}")
    stress = details.from_last(r"^ *Total stress tensor").until(r"^ *$").table(VECTOR)
    return conclude(
        out,
        finished=finished or (gave_up and (detailed or step.has(r"ERROR"))),
        problems={
            output.WRONG_TASK: task == output.OTHER_TASK,
            output.SCF_FAILED: gave_up or not settled,
            output.RELAXATION_FAILED: relaxation and not step.has(r"Geometry converged"),
        },
        source=source,
        values={"energy": number(source) * units.Hartree},
        terms={"dispersion": number(details.last(r"Dispersion energy: +(\S+) H")) * units.Hartree},
        forces=HARTREE_PER_BOHR * vectors(forces),
        stress=-HARTREE_PER_CUBIC_BOHR * vectors(stress),  # printed as positive under compression
        numbers=tuple(initial.numbers.tolist()) if initial else (),
        initial_atoms=initial,
        atoms=_read_gen(str(out.beside(f"{prefix}.gen"))) if relaxation else initial,
        settings={"task": task}
        | (
            settings
            | {
                "parameters": parameters.strip('" /').rpartition("/")[2] or "listed files",
                "spin": "none" if _words(_value(hamiltonian, "SpinPolarisation")) == "none" else "polarised",
            }
            if hamiltonian
            else {}
        ),
        warnings=() if hamiltonian else ("Without dftb_pin.hsd beside the output, its settings are unknown.",),
        cpu_seconds=number(step.last(r"^Total += +\S+ +\(.*?\) +(\S+)"))
        * cores(header, r"MPI processes: +(\d+)", r"OpenMP threads: +(\d+)"),
    )


def _words(value: str) -> str:
    return tidy(re.sub(r"[{}]|^None", " ", value)) or "none"


def _read_gen(text: str) -> Atoms | None:
    rows = [line.split() for line in without_comments(text, "#").splitlines() if line.strip()]
    try:
        (count, kind), labels = rows[0], rows[1]
        sites, lattice = rows[2 : 2 + int(count)], rows[3 + int(count) :]
        numbers = numbers_of((labels[int(site[1]) - 1] for site in sites), int(count))
        cell = None if kind.upper() == "C" else vectors(lattice)
        return build(numbers, vectors(sites), cell, scaled=kind.upper() == "F")
    except (ValueError, IndexError):
        return None


def _span(text: str, key: str) -> tuple[int, int, int] | None:
    """Where an HSD assignment begins, where its value begins, and where it ends."""
    found = re.search(rf"(?<![\w\"/-])(?:{key})[ \t]*(?:\[[^\]]*\][ \t]*)?(?:=[ \t]*|(?=\{{))([^{{}}\n]*)", text, re.I)
    if not found:
        return None
    end, depth = found.end(), 0
    if text.startswith("{", end):
        for brace in re.finditer(r"[{}]", text[found.end() :]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                end += brace.end()
                break
    return found.start(), found.start(1), end


def _value(text: str, key: str) -> str:
    span = _span(text, key)
    return text[span[1] : span[2]].strip() if span else ""


def _without(text: str, key: str) -> str:
    span = _span(text, key)
    return text[: span[0]] + text[span[2] :] if span else text


def structure(job: JobDraft) -> str:
    labels = (f"{index} {job.elements.index(symbol) + 1}" for index, symbol in enumerate(job.symbols, 1))
    lattice = "" if job.gas_phase else f"0 0 0\n{format_rows(job.atoms.cell[:])}\n"
    return (
        f"Geometry = GenFormat {{\n{len(job.atoms)} {'C' if job.gas_phase else 'S'}\n{' '.join(job.elements)}\n"
        f"{format_rows(job.atoms.positions, labels)}\n{lattice}}}"
    )


def complete(job: JobDraft) -> None:
    job.refuse_fixed(INPUT, r'MovedAtoms(?!\s*=\s*"?1:-1)|Constraints|InitialCharges|ReadInitialCharges\W+Yes', "#")
    text = _without(_without(without_comments(job.files[INPUT], "#"), "Geometry"), "Charge")
    if points := _value(text, "KPointsAndWeights"):
        folding = re.findall(r"[-\d.]+", points) if points.lower().startswith("supercellfolding") else []
        remedy = "KPointsAndWeights = SupercellFolding { {{ folding(0.05) }} }"
        job.require_own_mesh(INPUT, " ".join(folding[0:9:4]), remedy)
    if job.gas_phase:
        for key in ("KPointsAndWeights", "LatticeOpt", "FixAngles", "FixLengths", "Isotropic", "Pressure"):
            text = _without(text, key)
    added = f"\n  Charge = {job.charge}\n"
    if not points and not job.gas_phase:
        added += f"  KPointsAndWeights = SupercellFolding {{ {_folding(job, DEFAULT_SPACING)} }}\n"
    text, count = re.subn(r"^\s*Hamiltonian\s*=\s*\w+\s*\{", lambda found: found[0] + added, text, flags=FLAGS)
    if count != 1:
        job.refuse(INPUT, "the main input needs exactly one block such as Hamiltonian = DFTB { ... }")
    job.files[INPUT] = f"{structure(job)}\n{text}"


def _folding(job: JobDraft, spacing: float) -> str:
    """A Monkhorst-Pack mesh as the twelve numbers of SupercellFolding."""
    a, b, c = mesh = job.kmesh(spacing)
    return f"{a} 0 0  0 {b} 0  0 0 {c}  " + " ".join("0.0" if count % 2 else "0.5" for count in mesh)


def prepare(job: JobDraft) -> None:
    job.variables["folding"] = lambda spacing: _folding(job, spacing)


def relaxes(job: JobDraft) -> bool | None:
    text = job.files[INPUT]
    driver = _value(text, "Driver")
    if _words(driver) == "none":
        return None if re.search(r"<<[+!]", text) else False  # an included file may hold the driver
    if not re.match(rf"\{{?\s*(?:{OPTIMISERS})\b", driver, re.I):
        return None
    return _value(driver, "MaxSteps") != "0"


CODE = Code(
    name="dftb",
    title="DFTB+",
    launch=Launch(
        usual="$mpi dftb+", log="dftb.out", program=r"dftb\+", has_mpi='ldd "$(command -v dftb+)" 2>&1 | grep -q libmpi'
    ),
    read=read,
    outputs=("dftb.out",),
    banner=BANNER,
    signature=r"\A\s*(?:Fermi|Gaussian|Methfessel-Paxton) distribution function",  # of detailed.out
    error=r"ERROR!\n-> (.*)",
    prepare=prepare,
    complete=complete,
    inputs={INPUT: ("*.hsd",)},
    structure=structure,
    relaxes=relaxes,
    leftovers=("dftb_pin.hsd", "*.gen", "geo_end.*", "charges.*", "band.out", "detailed.*", "results.tag"),
    spin=r"SpinPolari[sz]ation\s*=\s*(Non)?Colinear",
)
