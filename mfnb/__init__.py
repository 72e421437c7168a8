"""Multi-fidelity ranking and navigation of crystal structure prediction landscapes.

Names load on first use, so that `import mfnb` is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Landscape": "crystals.landscape",
    "read_landscape": "formats.landscapes",
    "read_table": "formats.tables",
    "read_curves": "formats.curves",
    "read_atoms": "formats.structures.atoms",
    "read_result": "formats.codes",
    "SymmetryFunctions": "descriptors.symmetry_functions",
    "Property": "study.property",
    "Study": "study.study",
    "Prediction": "study.prediction",
    "Limit": "study.outlook",
    "Measurement": "evaluators.measurement",
    "MethaneCapacity": "evaluators.methane",
    "MethaneEstimate": "evaluators.methane",
    "CalculatorEnergy": "evaluators.functions",
    "Lookup": "evaluators.functions",
    "run": "evaluators.running",
    "search": "evaluators.running",
    "write_jobs": "evaluators.job_folders",
    "collect": "evaluators.collecting",
    "copy_starter": "formats.codes",
    "record_columns": "study.importing",
    "start_study": "study.importing",
    "record_table": "study.importing",
    "match_known_form": "study.importing",
    "find_problems": "crystals.checks",
    "pore_table": "descriptors.choices",
    "export_table": "formats.exports",
    "export_crystals": "formats.exports",
    "export_chemiscope": "formats.exports",
    "ranking_table": "study.overview",
    "map_columns": "study.overview",
    "write_report": "report",
    "example_study": "examples",
    "load_example": "examples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mfnb' has no attribute '{name}'")
    return getattr(import_module(f"mfnb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
