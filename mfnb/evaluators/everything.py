"""Run a potential, or any other cheap evaluator, on every packing of a study."""

from __future__ import annotations

import time
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mfnb.core.progress import with_bars
from mfnb.errors import InputError
from mfnb.evaluators import gas_phase
from mfnb.evaluators.aside import working_aside
from mfnb.evaluators.assignment import LevelKey, assign
from mfnb.evaluators.calculators import CalculatorEnergy, CalculatorEvaluator
from mfnb.evaluators.functions import Lookup, as_evaluator
from mfnb.evaluators.references import LoneMolecule, add_references, gives_references
from mfnb.evaluators.relaxation import Relaxation
from mfnb.evaluators.runner import SearchResult
from mfnb.evaluators.running import run_batch
from mfnb.names import listed, plain
from mfnb.properties import Level, Property
from mfnb.result import Result
from mfnb.study.study import Study

if TYPE_CHECKING:
    from ase import Atoms

_TRIALS = 3  # crystals that are tried for the cost, in case the first ones fail
_RELAXING = "-relax"  # ends the name of the evaluator that relaxes with the same calculator


def run_all(
    study: Study,
    name: str,
    evaluator: Any,
    level: str | None = None,
    *,
    relaxes: bool | None = None,
    cost: float | None = None,
    charges: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
) -> SearchResult:
    """Compute one crystal of each packing that lacks a value at a level, and the level's gas-phase references.

    The level is added if the property lacks it. The best crystals go first, and each result is saved as it arrives, so
    after an interruption the same call goes on. Packings whose job is pending elsewhere, has failed or was dropped,
    and those whose value was withdrawn, are left out.

    Args:
        study: Where the results go.
        name: The property.
        evaluator: Such as "sevennet", an ASE calculator, or a function that makes one.
        level: By default, the evaluator's name.
        relaxes: Whether a calculator relaxes each crystal. By default it does as the level or the evaluator says.
        cost: CPU hours per crystal, which place a new level among the others. By default one crystal is timed.
        charges: By species, for ions whose bonds do not tell theirs.
        executor: As for `run`.
        workers: As for `run`.
        timeout: As for `run`.

    Returns:
        The jobs of this call, its cost, and what is left to do.
    """
    item = study.get_property(name)
    known_charges = gas_phase.charges_by_species(study, charges)
    chosen = as_evaluator(evaluator, study.landscape)
    if relaxes is None and level is not None and (present := _present_level(item, level)):
        relaxes = item.levels[present].relaxes or None
    chosen = _as_chosen(chosen, relaxes)
    level = level or _own_name(chosen)
    key = LevelKey(item.name, _present_level(item, level) or level)
    with with_bars():
        if key.level not in item.levels:
            cost = _timed(study, chosen, executor, timeout) if cost is None else cost
            with study.transaction(f"Added the level {key.level} to '{item.name}'"):
                _add_level(study, key, Level(cost, getattr(chosen, "relaxes", relaxes)))
                assign(study, {key: chosen}, [key])  # one that does not suit the property leaves no level behind
        assign(study, {key: chosen}, [key])
        _require_one_method(study, key, chosen)
        notes = []
        if gives_references(study, key, chosen):
            notes += add_references(
                study, key, LoneMolecule(chosen, is_asked_for=False), known_charges, executor, timeout
            )
        ids, left_out = _lacking(study, key)
        options = {"executor": executor, "workers": workers, "timeout": timeout}
        result = run_batch(study, study.batch(*key, ids), {key: chosen}, with_references=False, **options)
    packings = study.packings()
    computed = packings[study.values(*key).index].nunique()
    count = f"Level {key.level} has values for {computed:,} of the {packings.nunique():,} packings."
    return replace(result, ending=" ".join(filter(None, [result.ending, count, *left_out, *notes])))


def _present_level(item: Property, level: str) -> str | None:
    return next((own for own in item.levels if plain(own) == plain(level)), None) if level not in item.levels else level


def _as_chosen(evaluator: Any, relaxes: bool | None) -> Any:
    """The evaluator that relaxes, or does not, with the same calculator."""
    own = getattr(evaluator, "relaxes", None)
    if relaxes is None or own is None or own == relaxes:
        return evaluator
    if isinstance(evaluator, CalculatorEnergy):
        return Relaxation(evaluator.calculator, evaluator.min_width, name=evaluator.name and evaluator.name + _RELAXING)
    raise InputError(f"The evaluator has relaxes={own}, and you gave relaxes={relaxes}. Leave that out.")


def _own_name(evaluator: Any) -> str:
    if isinstance(evaluator, CalculatorEvaluator) and evaluator.name:
        return evaluator.name
    raise InputError("This evaluator has no name to give to its level. Name the level.")


@dataclass(frozen=True)
class _Stopwatch:
    """Gives the CPU hours of one job, without those that a worker spends once, on building its calculator."""

    evaluator: Any

    def __call__(self, atoms: Atoms) -> float:
        is_built = isinstance(self.evaluator, CalculatorEvaluator)
        with self.evaluator.calculating(atoms) if is_built else nullcontext():
            pass
        start = time.perf_counter()
        self.evaluator(atoms)
        return (time.perf_counter() - start) / 3600


def _timed(study: Study, evaluator: Any, executor: Any, timeout: float | None) -> float:
    """CPU hours for a crystal of middling size, on one thread."""
    if isinstance(evaluator, Lookup):
        return 0.0
    landscape = study.landscape
    landscape.require_structures()
    by_size = landscape.ids[np.argsort(landscape.table["n_atoms"].to_numpy(), kind="stable")]
    reason = ""
    with working_aside(_Stopwatch(evaluator), "Timing one crystal", executor, timeout, threads=1) as evaluate:
        for id in np.roll(by_size, -(len(by_size) // 2))[:_TRIALS]:
            atoms = study.structure(id)
            atoms.info["job"] = "trial"
            ending = evaluate(atoms)
            if isinstance(ending, Result):
                return float(f"{ending.value:.2g}")
            reason = ending.reason
    raise InputError(f"Every trial failed, so no level was added. Check the evaluator. The last said: {reason}")


def _add_level(study: Study, key: LevelKey, level: Level) -> None:
    """Put a level after those that cost no more. It must not change the geometry of one that is in use."""
    item = study.get_property(key.property)
    levels = list(item.levels.items())
    place = next((at for at, (_, own) in enumerate(levels) if own.cost > level.cost), len(levels))
    levels.insert(place, (key.level, level))
    grown = replace(item, levels=dict(levels))
    pending = study.jobs("pending")
    busy = set(pending["level"][pending["property"] == item.name])
    in_use = [own for own in item.levels if own in busy or len(study.values(item.name, own))]
    if moved := [own for own in in_use if grown.relaxation_for(own) != item.relaxation_for(own)]:
        raise InputError(
            f"Level {listed(moved)} has been computed on geometries that {key.level} did not relax, and would go on "
            f"with those that it does. Run single points, or give {key.level} a cost above {item.levels[moved[-1]]}."
        )
    study.set_property(grown)


def _require_one_method(study: Study, key: LevelKey, evaluator: Any) -> None:
    sources = set(study.values(*key)["source"])
    own = getattr(evaluator, "__name__", type(evaluator).__name__)
    if sources and own not in sources:
        raise InputError(
            f"Level {key.level} holds values that {own} did not compute. Name a new level or, if the method is the "
            "same, use run."
        )


def _lacking(study: Study, key: LevelKey) -> tuple[list[str], list[str]]:
    """One crystal of each packing that is to be computed, best first, and sentences on those that are left out."""
    item = study.get_property(key.property)
    packings = study.packings()
    jobs = study.jobs()
    jobs = jobs[(jobs["property"] == key.property) & (jobs["level"] == key.level)]
    history = study.history()
    ever = history[(history["property"] == key.property) & (history["level"] == key.level) & ~history["undone"]]
    lacking = packings[~packings.isin(packings[study.values(*key).index])]

    notes = []
    excused = {f"with a {state} job": jobs["id"][jobs["state"] == state] for state in jobs["state"].unique()}
    excused["whose value was withdrawn"] = ever["id"]
    for reason, ids in excused.items():
        is_excused = lacking.isin(packings[ids])
        if is_excused.any():
            notes.append(f"{lacking[is_excused].nunique():,} {reason} are left out.")
        lacking = lacking[~is_excused]
    if relaxation := item.relaxation_for(key.level):
        ready = lacking[lacking.index.isin(study.ids_with_geometry(key.property, relaxation))]
        if waiting := lacking.nunique() - ready.nunique():
            notes.append(f"{waiting:,} wait for their {relaxation} geometry.")
        lacking = ready

    order = []
    for lower in reversed(item.below(key.level)):
        order += (item.sign * study.values(key.property, lower)["value"]).sort_values(kind="stable").index.tolist()
    ranked = [id for id in dict.fromkeys([*order, *lacking.index]) if id in lacking.index]
    return lacking[ranked].drop_duplicates().index.tolist(), notes
