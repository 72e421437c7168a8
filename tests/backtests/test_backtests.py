import numpy as np
import pytest

import mfnb
from mfnb import backtests, plots
from tests.samples import pool

ENERGY = mfnb.Property("energy", levels={"ff": 0, "pbe": 1, "pbe0": 100}, descriptor=["x", "y"])
REPLAY = backtests.Replay(pool(), [ENERGY])


def test_learning_curves_fall_and_never_train_on_the_test_set(monkeypatch):
    seen, record = set(), mfnb.Study.record

    def spy(study, name, level, values, **options):
        seen.update(values.index if level != "ff" else ())
        return record(study, name, level, values, **options)

    monkeypatch.setattr(mfnb.Study, "record", spy)
    curve = backtests.learning_curve(REPLAY, [{"pbe": 6, "pbe0": 3}, 1500], range(2), test=pool().ids[:60])
    assert not seen & set(pool().ids[:60])
    small, large = curve.groupby("plan")["mae"].mean()
    assert large < 0.5 < small
    assert curve["cost_share"][0] == pytest.approx(306 / 20000)


def test_two_levels_do_nearly_as_well_as_the_dear_model_for_the_price_of_the_cheap_one():
    a, b, c = backtests.compare_abc(REPLAY, 50, 5).itertuples()
    assert (a.cost, b.cost, c.cost) == (550, 5000, 500)
    assert b.crps < a.crps < 0.7 * c.crps


def test_the_cost_grid_and_its_figures(here):
    grid = backtests.cost_grid(REPLAY.with_properties(model="paper"), [10, 40], [10, 50], seeds=[0])
    assert grid[["pbe", "pbe0"]].to_numpy().tolist() == [[20, 2], [20, 10], [80, 8], [80, 40]]
    assert (
        plots.save_figure(plots.make_figure(lambda axes: plots.error_grid(axes, grid)), "grid.pdf").read_bytes()[:4]
        == b"%PDF"
    )
    REPLAY.play(study := REPLAY.study(), study.design("energy", {"pbe": 40, "pbe0": 8}))
    taus = study.predict("energy").kendall_draws(pool().table["pbe0"], 20)
    assert 0.85 < np.median(taus) < taus.max() < 1
    assert (
        "<svg"
        in plots.save_figure(
            plots.make_figure(lambda axes: plots.kendall_distributions(axes, {"40/8": taus})), "k.svg"
        ).read_text()
    )


def test_encounter_times_beat_random_and_a_fixed_order_is_exact():
    replay = backtests.Replay(pool(), [mfnb.Property("area", goal="max", levels={"zeo": 2}, descriptor=["x", "y"])])
    found = backtests.encounters(backtests.replay_search(replay, range(3), batch=5))
    assert found["finished"] == 1
    assert found["evaluations_lower"] <= found["evaluations"] <= found["evaluations_upper"] <= 20
    assert found["saved"] == 400 - 2 * found["evaluations"]
    random = backtests.replay_search(replay, range(5), batch=5, method="random")
    assert backtests.encounters(random)["evaluations"] > 40
    assert backtests.progress_band(random)["mean"].is_monotonic_increasing
    place = pool().table["area"].argmax()
    assert backtests.replay_search(replay, [0], order=pool().ids)["evaluations"].max() == (place // 10 + 1) * 10
