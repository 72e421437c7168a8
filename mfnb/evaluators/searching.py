"""The whole loop of a search: suggest, compute and refit, until the goal is met or the budget is spent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from mfnb.beliefs.chain import Chain
from mfnb.core.progress import part_of, report
from mfnb.core.threads import thread_count
from mfnb.errors import require_count, require_positive
from mfnb.evaluators.assignment import LevelKey, assign, has_own_evaluator
from mfnb.evaluators.references import add_missing_references
from mfnb.evaluators.runner import Runner, SearchResult, running
from mfnb.names import amount, chance_text, find_name, listed
from mfnb.planning.goal import Goal
from mfnb.planning.outlook import Outlook
from mfnb.planning.plan import Plan
from mfnb.planning.search import needs_seeds, plan_search
from mfnb.study.jobs import JobKey
from mfnb.study.study import Study

_AHEAD = 10  # calculations over which the present rate of finds is averaged


def search(
    study: Study,
    evaluators: Any,
    budget: float,
    *,
    goal: Goal | None = None,
    batch: int | None = None,
    seeds: int = 10,
    confidence: float | None = 0.95,
    patience: float | None = None,
    include: Iterable[str] = (),
    levels: Iterable[str] | None = None,
    method: str | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    **parts: Any,
) -> SearchResult:
    """Suggest, compute and refit until the goal is met, more work brings too little, or the budget is spent.

    Args:
        study: Where the results go.
        evaluators: As for `run`. A level under the top that a mapping leaves out is not used.
        budget: CPU hours to spend at most. A job counts with its declared cost, or its measured one if that is more.
        goal: What is sought. Its arguments, such as `top=5`, may be given here instead, as `parts`.
        batch: Refit after this many crystals; by default, whenever a worker comes free.
        seeds: The size of the first batch, if the model has nothing to go on.
        confidence: Stop once the goal is met with this probability. With None, spend the whole budget.
        patience: Stop once finding one more of the crystals sought is expected to take more than this many
            calculations. On a hard landscape that comes long before certainty.
        include: As for `Study.suggest`.
        levels: As for `Study.suggest`.
        method: As for `Study.suggest`.
        executor: As for `run`.
        workers: As for `run`.
        timeout: As for `run`.
    """
    budget = require_positive(budget, "budget")
    patience = None if patience is None else require_positive(patience, "patience")
    slots = require_count(batch or workers or thread_count(), "batch")
    goal = Goal.of(goal=goal, **parts)
    chains = study.target(goal).chains
    used = _levels_to_use(chains, evaluators, levels)
    planner = _Planner(study, goal, list(include), [key.level for key in used], method, confidence, patience)
    wanted = max(seeds, slots) if any(map(needs_seeds, chains.values())) else slots
    ending = ""
    assigned = assign(study, evaluators, used)
    add_missing_references(study, assigned, executor, timeout)
    with running(study, assigned, executor, workers, timeout, budget) as runner:
        while True:
            progress = min(int(100 * runner.spent / budget), 99)
            report("Searching", progress, 100)
            if wanted and not ending and not runner.stopped_by:
                with part_of("Searching", progress, 100, counted=False):
                    ending = planner.hand_out(runner, wanted)
            if not runner.is_busy:
                break
            booked = len(runner.records)
            runner.step()
            has_news = len(runner.records) > booked
            waits_for_batch = batch and runner.is_busy
            wanted = max(slots - runner.busy_crystals, 0) if has_news and not waits_for_batch else 0
        report("Searching", 100, 100)
    return runner.result(ending)


def _levels_to_use(chains: dict[str, Chain], evaluators: Any, levels: Iterable[str] | None) -> list[LevelKey]:
    """The open levels that the user allows and has an evaluator for, and always those that the top level needs."""
    names = dict.fromkeys(level for chain in chains.values() for level in chain.property.levels)
    allowed = set(names) if levels is None else {find_name(level, names, "level") for level in levels}
    used = []
    for name, chain in chains.items():
        top = chain.property.top
        for level in chain.open_levels:
            key = LevelKey(name, level)
            is_needed = level in (top, chain.property.relaxation_for(top))
            if isinstance(evaluators, Mapping):
                is_served = has_own_evaluator(evaluators, key) or not has_own_evaluator(evaluators, LevelKey(name, top))
            else:
                is_served = not chain.is_outnumbered(level, top)
            if is_needed or (level in allowed and is_served):
                used.append(key)
    return used


@dataclass(frozen=True)
class _Planner:
    """The arguments of `search` that choose the next jobs."""

    study: Study
    goal: Goal
    include: list[str]
    levels: list[str]
    method: str | None
    confidence: float | None
    patience: float | None

    def _plan(self, count: int, include: list[str]) -> Plan:
        return plan_search(self.study.target(self.goal), count, include, self.levels, self.method, self.study.seed)

    def hand_out(self, runner: Runner, count: int) -> str:
        """Queue jobs for up to `count` crystals. Returns why the search is over, or "" if it goes on."""
        plan = self._plan(count, self.include)
        outlook = plan.outlook
        reason = self._reason_to_end(outlook) if outlook else ""
        if outlook and reason:
            plan = self._plan(0, [*outlook.lacking, *self.include])
        if keys := _affordable(self.study.job_keys(self.study.batch_of(plan)), runner):
            runner.add(keys)
            return ""
        if runner.is_busy and not (outlook and reason and not outlook.lacking):
            return ""
        if plan.steps:
            return f"The budget is spent. {outlook.progress if outlook else ''}".strip()
        return _conclusion(reason, outlook) if outlook and reason else "There is nothing left to compute."

    def _reason_to_end(self, outlook: Outlook) -> str:
        """Why no more than the leaders should be computed, or ""."""
        if self.confidence is not None:
            if outlook.confidence >= self.confidence:
                return f"The goal is met with a probability of {chance_text(outlook.confidence, sampled=True)}"
            if outlook.doubtful and outlook.expected_gain(len(outlook.curve)) <= 1 - self.confidence:
                return "No other calculation is likely to find more"
        if self.patience is not None and len(outlook.curve) > 1:
            ahead = min(_AHEAD, len(outlook.curve) - 1)
            if self.patience * outlook.expected_gain(ahead) < ahead:
                return f"{outlook.progress} One more find would take over {amount(self.patience)} calculations"
        return ""


def _conclusion(reason: str, outlook: Outlook) -> str:
    if outlook.lacking:
        return f"{reason}, but {listed(outlook.lacking)} failed or is pending elsewhere."
    if outlook.undecided:
        return f"{reason}, but {listed(outlook.undecided)} is flagged. Accept or withdraw its value."
    if outlook.doubtful:
        return f"{reason}, but the value of {listed(outlook.doubtful)} is suspect. Accept or withdraw it."
    return f"{reason}."


def _affordable(keys: list[JobKey], runner: Runner) -> list[JobKey]:
    """The jobs of those crystals, in order, whose jobs all fit into what is left of the budget."""
    by_crystal: dict[str, list[JobKey]] = {}
    for key in keys:
        by_crystal.setdefault(key.id, []).append(key)
    left = runner.left
    kept: list[JobKey] = []
    for own in by_crystal.values():
        if (cost := runner.expected_cost(own)) <= left:
            kept += own
            left -= cost
    return kept
