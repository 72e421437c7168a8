"""The steps that make the examples. Each imports its own libraries, so that only those need to be installed."""

import argparse
import os

# One thread, so that the CPU times in the tables are those of one core. This must precede NumPy's import.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

from scripts.examples import EXAMPLES, OXALIC_ACID, POROUS, Example


def molecule(example: Example) -> None:
    """Optimise the molecule and fit its charges."""
    from scripts.molecules.prepare import prepare

    prepare(example.molecule_name).write(example.molecule_file)


def search(example: Example) -> None:
    """Minimise random starts with the force field."""
    from scripts.search.sampling import run_search

    run_search(example)


def export(example: Example) -> None:
    """Replace the example by the distinct minima of the search. This empties all levels but ff."""
    from scripts.search.export import export

    export(example)


def known_forms() -> None:
    """Mark the oxalic acid crystals that match the alpha and beta forms."""
    from scripts.search.known_forms import mark_known_forms

    mark_known_forms(OXALIC_ACID)


def xtb() -> None:
    """Fill the empty GFN1-xTB cells of oxalic acid."""
    from scripts.levels.lattice_energies import fill_level
    from scripts.levels.xtb import XTB

    fill_level(OXALIC_ACID, "xtb", XTB())


def pbe() -> None:
    """Fill the empty PBE-D3 cells of oxalic acid."""
    from scripts.levels.lattice_energies import fill_level
    from scripts.levels.pbe import PBE

    fill_level(OXALIC_ACID, "pbe", PBE())


def xtb_forces() -> None:
    """Add the GFN1-xTB forces and stress that oxalic acid lacks."""
    from scripts.levels.forces import fill_forces
    from scripts.levels.xtb import XTB

    fill_forces(OXALIC_ACID, "xtb", XTB())


def pbe_forces() -> None:
    """Add the PBE-D3 forces and stress that oxalic acid lacks."""
    from scripts.levels.forces import fill_forces
    from scripts.levels.pbe import PBE

    fill_forces(OXALIC_ACID, "pbe", PBE())


def check_xtb() -> None:
    """Repeat some GFN1-xTB energies in larger supercells."""
    from scripts.levels.convergence import report_convergence
    from scripts.levels.xtb import XTB

    report_convergence(OXALIC_ACID, "xtb", XTB(length=12.0), range(0, 210, 29))


def check_pbe() -> None:
    """Repeat some PBE-D3 energies with a higher cutoff, more k-points and a stricter SCF."""
    from scripts.levels.convergence import report_convergence
    from scripts.levels.pbe import PBE, STRICT_RESIDUAL

    report_convergence(OXALIC_ACID, "pbe", PBE(cutoff=850.0, length=13.0, residual=STRICT_RESIDUAL), range(0, 92, 13))


def methane() -> None:
    """Fill the empty methane capacities of the porous example."""
    from scripts.levels.methane import fill_capacities

    fill_capacities(POROUS)


def figures() -> None:
    """Draw the figures of docs/examples.md and print its statistics."""
    from scripts.figures import draw_figures

    draw_figures()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts", description="Make the bundled examples, step by step.")
    steps = parser.add_subparsers(required=True, metavar="step")
    levels = (xtb, pbe, xtb_forces, pbe_forces, check_xtb, check_pbe, methane)
    for step in (molecule, search, export, known_forms, *levels, figures):
        subparser = steps.add_parser(step.__name__.replace("_", "-"), help=step.__doc__, description=step.__doc__)
        subparser.set_defaults(step=step)
        if step in (molecule, search, export):
            subparser.add_argument("example", choices=EXAMPLES)
    arguments = parser.parse_args()
    arguments.step(*([EXAMPLES[arguments.example]] if "example" in arguments else []))


if __name__ == "__main__":
    main()
