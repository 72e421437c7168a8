import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb import plots
from mfnb.backtests import compare_strategies
from tests import reference
from tests.samples import pool, pool_study

AREA = {("area", "zeo"): "area"}


def porous_study(cost=2, descriptor=("x", "y"), count=80):
    study = pool_study({"ff": 0}, landscape=pool(count))
    study.set_property(mfnb.Property("area", goal="max", levels={"zeo": cost}, descriptor=list(descriptor)))
    return study


def test_a_search_that_does_not_get_there_claims_no_saving():
    study = porous_study(descriptor=(), count=600)
    comparison = compare_strategies(study, mfnb.Goal(weights={"energy": 0, "area": 1}), AREA, 20, seeds=2)
    assert str(comparison).startswith("Not found")
    assert comparison.runs["cost"].max() == 20
    assert np.isnan(comparison.table["cost"]["mfnb"])


def test_the_goal_that_is_played_is_the_one_given():
    study = porous_study()
    table = study.landscape.table
    front = compare_strategies(study, mfnb.Goal(pareto=True), AREA, 10, seeds=1)
    assert set(front.sought) == set(table.index[reference.pareto_front(np.column_stack([table["ff"], -table["area"]]))])
    goal = mfnb.Goal(top=5, weights={"area": 1}, limits={"energy": mfnb.Limit(within=10)})
    best = compare_strategies(study, goal, AREA, 10, seeds=1)
    assert best.sought == list(table["area"][table["ff"] <= table["ff"].min() + 10].nlargest(5).index)


def test_each_level_counts_with_its_own_cost():
    study = pool_study({"ff": 0, "pbe": 1, "pbe0": 100}, landscape=pool(60))
    columns = {("energy", "pbe"): "pbe", ("energy", "pbe0"): "pbe0"}
    comparison = compare_strategies(study, mfnb.Goal(top=2), columns, 3000, seeds=1)
    costs = comparison.runs.query("strategy == 'mfnb'")["cost"]
    assert (costs % 100).any()
    assert comparison.full_cost == 6000
    assert comparison.table["cost"]["mfnb"] == costs.max()


def test_free_levels_are_counted_in_calculations():
    comparison = compare_strategies(porous_study(cost=0), mfnb.Goal(weights={"area": 1}), AREA, 80, batch=20, seeds=1)
    assert comparison.unit == "calculations"
    assert comparison.table["finished"].all()
    assert comparison.mean_found().iloc[-1].tolist() == [1, 1, 1, 1]


def test_a_top_level_needs_its_true_values():
    with pytest.raises(mfnb.InputError, match="true values of 'zeo area'"):
        compare_strategies(porous_study(), mfnb.Goal(), {}, 10)


def test_ranks_by_level_names_every_line():
    ranks = pd.DataFrame({"ff": [1, 40, 3], "pbe": [3, 1, 2]}, ["a", "b", "c"])
    figure = plots.make_figure(lambda axes: plots.rank_movement(axes, ranks, {"c": "form I"}))
    assert [text.get_text() for text in figure.axes[0].texts] == ["b", "c (form I)", "a"]
