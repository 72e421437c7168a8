"""CP2K: reading and writing for Quickstep."""

import re

import numpy as np
from ase import Atoms, units
from ase.geometry import cellpar_to_cell

from mfnb.formats.codes import output
from mfnb.formats.codes.code import Code
from mfnb.formats.codes.derivatives import HARTREE_PER_BOHR
from mfnb.formats.codes.draft import FLAGS, JobDraft, without_comments, without_lines
from mfnb.formats.codes.excerpt import VECTOR, Excerpt, number, tidy
from mfnb.formats.codes.geometry import build, format_rows, numbers_of, vectors
from mfnb.formats.codes.launch import Launch
from mfnb.formats.codes.output import Output, conclude, cores

INPUT = "cp2k.inp"
SCF = r"SCF WAVEFUNCTION OPTIMIZATION"
ENERGY = r"ENERGY\| Total FORCE_EVAL \( QS \) energy +[(\[](?:a\.u\.|hartree)[)\]]:? +(\S+) *$"
FORCES = r"ATOMIC FORCES in \[a\.u\.\]|FORCES\| Atomic forces \[hartree/bohr\]"  # the second from version 2025
STRESS = r"(?:STRESS\| Analytical stress tensor|STRESS TENSOR) \[(\w+)\]"
PRESSURE_UNITS = {"GPa": units.GPa, "bar": units.bar}
SAME_ENERGY = 1e-5  # hartree; two evaluations of one geometry differ by less
CELL_ROUNDING = 2e-3  # Å; the cell's vectors are printed to three decimals
TASKS = dict.fromkeys(("ENERGY", "ENERGY_FORCE", "WFN_OPT", "WAVEFUNCTION_OPTIMIZATION"), output.SINGLE_POINT) | (
    dict.fromkeys(("GEO_OPT", "GEOMETRY_OPTIMIZATION", "CELL_OPT"), output.RELAXATION)
)


def read(out: Excerpt) -> Output:
    header, step = out.until(SCF), out.from_last(SCF)
    task = TASKS.get(header.setting(r"GLOBAL\| Run type +(\S+)"), output.OTHER_TASK)
    gave_up = step.has(r"SCF run NOT converged|outer SCF loop FAILED")
    source = step.last(ENERGY)
    entropy = step.last(r"Electronic entropic energy: +(\S+) *$")
    smearing = number(entropy) / 2 if entropy or header.has(r"Smear method:") else 0.0

    rows = header.from_first(r"(?i)ATOMIC COORDINATES IN angstrom").table(rf"\d+ +\d+ +([A-Za-z]+) +\d+ +{VECTOR}")
    numbers = numbers_of((row[0] for row in rows), number(header.first(r"- Atoms: +(\d+)")))
    isolated = header.has(r"POISSON\| Periodicity +NONE")
    initial = build(numbers, vectors(rows), None if isolated else _cell(header))
    final_cell = None if isolated else _cell(out)
    evaluation = _last_gradient(out, number(source)) if task == output.RELAXATION else step
    terms = {"dispersion": r"Dispersion energy: +(\S+)", "counterpoise": r"gCP energy: +(\S+)"}
    return conclude(
        out,
        finished=(step or out).has(r"PROGRAM ENDED AT") or (gave_up and step.has(r"\[ABORT\]")),
        problems={
            output.WRONG_TASK: task == output.OTHER_TASK or out.has(r"NUMERICAL STRESS"),
            output.SCF_FAILED: gave_up or not step.has(r"SCF run converged|outer SCF loop converged"),
            output.RELAXATION_FAILED: task == output.RELAXATION and not out.has(r"OPTIMIZATION COMPLETED"),
        },
        source=source,
        values={"energy": (number(source) - smearing) * units.Hartree},
        terms={name: number(step.last(pattern)) * units.Hartree for name, pattern in terms.items()},
        forces=_forces(evaluation),
        stress=_stress(evaluation),
        numbers=numbers,
        initial_atoms=initial,
        atoms=initial if task == output.SINGLE_POINT else _last_frame(header, numbers, final_cell),
        settings=_settings(header, out) | {"task": task},
        cpu_seconds=number(step.last(r"^ CP2K +1 .* (\S+) *$"))
        * cores(header, r"message passing processes +(\d+)", r"threads for this process +(\d+)"),
    )


def _last_gradient(out: Excerpt, final_energy: float) -> Excerpt:
    """A relaxation's last step with forces, if it is at the final geometry. The closing evaluation has none."""
    forces = out.from_last(FORCES)
    step = out.span(out.start, forces.start).from_last(ENERGY)
    if not abs(number(step.first(ENERGY)) - final_energy) < SAME_ENERGY:
        return out.span(out.end, out.end)
    return out.span(step.start, out.end).until(SCF)


def _forces(evaluation: Excerpt) -> np.ndarray:
    block = evaluation.from_last(FORCES).until(r"SUM OF ATOMIC FORCES|FORCES\| Sum")
    return HARTREE_PER_BOHR * vectors(block.table(rf"(?:\d+ +\d+ +[A-Za-z]+|FORCES\| +\d+) +{VECTOR}"))


def _stress(evaluation: Excerpt) -> np.ndarray:
    """CP2K's is positive under compression."""
    block = evaluation.from_last(STRESS).until(r"1/3 Trace")
    unit = PRESSURE_UNITS.get(block.setting(STRESS), np.nan)
    return -unit * vectors(block.table(rf"(?:STRESS\| +)?[xyzXYZ] +{VECTOR}"))


def _cell(text: Excerpt) -> np.ndarray:
    """The last cell. Its lengths and angles have more digits than its vectors, so they are used where they fit."""
    block = text.from_last(r" CELL\| Volume")
    rough = vectors(block.table(rf"CELL\| Vector . \[angstrom\]: *{VECTOR}"))
    lengths = [number(row[0]) for row in block.table(r"CELL\| Vector .*\| = *(\S+)")]
    angles = [number(row[0]) for row in block.table(r"CELL\| Angle .*\]: *(\S+)")]
    try:
        exact = cellpar_to_cell(lengths + angles) if len(lengths) == len(angles) == 3 else None
    except (AssertionError, ZeroDivisionError):  # no cell has these angles
        return rough
    fits = exact is not None and rough.shape == (3, 3) and np.allclose(exact, rough, atol=CELL_ROUNDING)
    return np.asarray(exact if fits else rough)


def _last_frame(header: Excerpt, numbers: tuple[int, ...], cell: np.ndarray | None) -> Atoms | None:
    """A relaxation's positions are only in its trajectory."""
    project = header.setting(r"GLOBAL\| Project name +([\w.+-]{1,80})")
    frame = header.beside(f"{project}-pos-1.xyz").from_last(r" i = ")
    return build(numbers, vectors(frame.table(rf"[A-Za-z]+ +{VECTOR}")), cell)


def _settings(header: Excerpt, out: Excerpt) -> dict[str, str]:
    def listed(text: Excerpt, pattern: str) -> str:
        return ", ".join(dict.fromkeys(tidy(found[1]) for found in text.all(pattern))) or "none"

    functional = listed(header, r"FUNCTIONAL\| ([^:\n]+): *$")
    settings = {
        "method": header.setting(r"QS\| Method: +(.*)"),
        "functional": functional if functional != "none" else listed(header, r"FUNCTIONAL\| ([^{\n]*)"),
        "exact exchange": listed(
            header, r"HFX_INFO\| ((?:FRACTION|Fraction|Interaction Potential|Cutoff Radius|Omega|OMEGA).*)"
        ),
        "dispersion": listed(header, r"vdW POTENTIAL\| +(DFT-D\d|\w+ Damping(?=:)|.*(?:Factor|Radius|unctional).*)"),
        "counterpoise": "gCP" if out.has(r"gCP energy:") else "none",
        "cutoff": f"{2 * number(header.first(r'Density cutoff .a.u..: +([0-9.]+)')):g} Ry",
        "relative cutoff": f"{2 * number(header.first(r'Relative density cutoff .a.u..: +([0-9.]+)')):g} Ry",
        "spin": "polarised" if header.has(r"Number of spin states +2") else "none",
    }
    for kind in header.sections(r"Atomic kind: "):
        label = kind.setting(r"Atomic kind: +(\S+)")
        settings[f"basis {label}"] = kind.setting(r"Orbital Basis Set +(\S+)")
        settings[f"pseudopotential {label}"] = kind.setting(r"Potential information for +(\S+)")
        settings[f"Hubbard U {label}"] = kind.setting(r"U\(eff\) = \(U - J\) value in \[eV\]: +(\S+)")
    return settings


def structure(job: JobDraft, repeats: str = "") -> str:
    cell = format_rows(job.atoms.cell[:], "ABC")
    return (
        f"&CELL\n{cell}\nPERIODIC {'NONE' if job.gas_phase else 'XYZ'}\n{repeats}&END CELL\n"
        f"&COORD\n{format_rows(job.atoms.positions, job.symbols)}\n&END COORD"
    )


def complete(job: JobDraft) -> None:
    job.refuse_fixed(INPUT, r"&EXT_RESTART|&CONSTRAINT|&CELL_REF|&BS|WFN_RESTART_FILE_NAME")
    text = without_lines(without_comments(job.files[INPUT], "!#"), "CHARGE")
    mesh = re.search(r"^\s*&KPOINTS\b(?:[\s\S]*?^\s*SCHEME\s+MONKHORST-PACK(.*))?", text, FLAGS)
    repeats = re.search(r"^\s*MULTIPLE_UNIT_CELL\b(.*)\n", text, FLAGS)
    remedy = (
        "SCHEME MONKHORST-PACK {{ kmesh(0.05) }} in &KPOINTS or, for a supercell at the Gamma point, "
        "MULTIPLE_UNIT_CELL {{ unit_cells(6) }} in &TOPOLOGY"
    )
    fitted = [job.is_own_mesh(found[1] or "") for found in (mesh, repeats) if found]
    if not all(fitted) or not (fitted or job.gas_phase):
        job.refuse(INPUT, f"neither the Gamma point nor a fixed mesh can suit every cell. Write {remedy}")

    text = _without_sections(text, "CELL|COORD|TOPOLOGY|VELOCITY")
    copies = f"MULTIPLE_UNIT_CELL {repeats[1].strip()}\n" if repeats else ""
    text = _insert(job, text, "SUBSYS", f"{structure(job, copies)}\n&TOPOLOGY\n{copies}&END TOPOLOGY")
    text = _insert(job, text, "DFT", f"CHARGE {job.charge}")
    if job.gas_phase:
        text = without_lines(_without_sections(text, "KPOINTS|POISSON|CELL_OPT|STRESS_TENSOR"), "STRESS_TENSOR")
        text = re.sub(r"(RUN_TYPE\s+)CELL_OPT", r"\1GEO_OPT", text, flags=FLAGS)
        text = _insert(job, text, "DFT", "&POISSON\nPERIODIC NONE\nPOISSON_SOLVER WAVELET\n&END POISSON")
    # Below MEDIUM the output names neither the atoms nor the settings.
    job.files[INPUT] = re.sub(r"((?:PRINT_LEVEL|IOLEVEL)\s+)(?:LOW|SILENT)", r"\1MEDIUM", text, flags=FLAGS)


def _without_sections(text: str, names: str) -> str:
    kept, depth = [], 0
    for line in text.splitlines(keepends=True):
        word = "".join(line.upper().split()[:1])
        if depth:
            depth += -1 if word == "&END" else word.startswith("&")
        elif re.fullmatch(rf"&(?:{names})", word):
            depth = 1
        else:
            kept.append(line)
    return "".join(kept)


def _insert(job: JobDraft, text: str, section: str, lines: str) -> str:
    openings = list(re.finditer(rf"^[ \t]*&{section}[ \t]*\n", text, FLAGS))
    if len(openings) != 1:
        job.refuse(INPUT, f"the main input needs exactly one &{section} section")
    return f"{text[: openings[0].end()]}{lines}\n{text[openings[0].end() :]}"


def relaxes(job: JobDraft) -> bool | None:
    text = job.files[INPUT]
    found = re.search(r"^\s*RUN_TYPE\s+(\S+)", text, FLAGS)
    if not found:  # the default is a single point, but an included file may say otherwise
        return None if re.search(r"^\s*@INCLUDE", text, FLAGS) else False
    task = TASKS.get(found[1].upper())
    return None if task is None else task == output.RELAXATION


CODE = Code(
    name="cp2k",
    title="CP2K",
    launch=Launch(
        usual=f'$mpi "$(command -v cp2k.psmp || command -v cp2k.popt || command -v cp2k.ssmp || echo cp2k)" -i {INPUT}',
        log="cp2k.out",
        has_mpi="{ command -v cp2k.psmp || command -v cp2k.popt; } > /dev/null",
        program=r"cp2k(?:\.[ps](?:smp|opt))?",
        input=INPUT,
        arguments=f"-i {INPUT}",
    ),
    read=read,
    outputs=("cp2k.out",),
    banner=r"PROGRAM STARTED AT",
    error=r"\[ABORT\].*\n.*?\\___/(.*?)\*$",
    complete=complete,
    inputs={INPUT: ("*.inp", "*.in")},
    structure=structure,
    relaxes=relaxes,
    leftovers=("*.restart*", "*.wfn*", "*.kp", "*.kp.bak*", "*.Hessian", "*-pos-1.*", "*-1.cell"),
    spin=r"^\s*(UKS|LSD|ROKS|SPIN_POLARIZED|UNRESTRICTED_KOHN_SHAM)\b(?![ \t]+\.?F)",
)
