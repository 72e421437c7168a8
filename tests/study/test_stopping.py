"""When a search may stop, what it says before, and the error that it states."""

import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb.core.absurdities import absurd
from mfnb.report import methods_paragraph
from tests.samples import play, pool, pool_study

FIXED = {"ff": 0, "pbe": mfnb.Level(1, relaxes=False)}


def relaxing_pool(seed, count=150):
    """A fifth of the crystals fall some of the way to the bottom."""
    rng = np.random.default_rng(seed)
    ff = -100 + 15 * np.sqrt(rng.random(count))
    fall = (rng.random(count) < 0.2) * rng.beta(1, 2, count)
    pbe = -101 + (ff + 101) * (1 - fall) + rng.normal(0, 0.7, count)
    return mfnb.Landscape(pd.DataFrame({"ff": ff, "pbe": pbe}, [f"c{k}" for k in range(count)]))


def relaxing_study(seed, relaxes):
    return pool_study({"ff": 0, "pbe": mfnb.Level(1, relaxes)}, landscape=relaxing_pool(seed), descriptor=[], seed=seed)


def found(study, top):
    return int(study.landscape.table["pbe"].nsmallest(top).index.isin(study.values("energy", "pbe").index).sum())


@pytest.mark.parametrize("relaxes", [True, None])
def test_stops_are_right_and_the_expected_finds_are_true_when_crystals_fall(relaxes):
    right, excess = [], []
    for seed in range(10):
        study = relaxing_study(seed, relaxes)
        for _ in range(2):
            play(study, study.suggest(15, top=3))
        excess.append(study.outlook(3).expected_found - found(study, 3))
        while not study.outlook(3).settled():
            play(study, study.suggest(30, top=3))
        right.append(found(study, 3) == 3)
    assert sum(right) >= 8  # these crystals fall more often and further than the priors expect
    assert abs(np.mean(excess)) < 0.45


def test_a_level_that_keeps_the_geometry_stops_early():
    study = pool_study(FIXED)
    for _ in range(3):
        play(study, study.suggest(10, top=3))
    assert study.outlook(3).settled()
    assert str(study.outlook(3)).endswith("You can stop.")
    assert found(study, 3) == 3


def with_a_fall(relaxes):
    study = pool_study({"ff": 0, "pbe": mfnb.Level(1, relaxes)})
    play(study, study.design("energy", {"pbe": 30}))
    play(study, study.suggest(10, top=3))
    table = study.landscape.table
    fallen = table["ff"].drop(study.values("energy", "pbe").index).idxmax()
    study.record("energy", "pbe", {fallen: table["pbe"].min() - 1})
    return study, fallen


@pytest.mark.parametrize("relaxes", [True, None])
def test_a_fall_is_a_find(relaxes):
    study, fallen = with_a_fall(relaxes)
    prediction = study.predict("energy")
    assert prediction.outliers.empty
    assert prediction.ranking().table.index[0] == fallen
    assert prediction.table["sd"][fallen] == 0


def test_a_suspect_leader_neither_wins_nor_lets_a_search_stop_until_it_is_accepted():
    study, fallen = with_a_fall(relaxes=False)
    assert study.predict("energy").ranking().table["p_best"][fallen] == pytest.approx(0.5, abs=0.05)
    outlook = study.outlook()
    assert outlook.doubtful == [fallen]
    assert outlook.table["suspect"][fallen]
    assert not outlook.settled(0.3)
    assert "is suspect" in mfnb.search(study, "column:pbe", budget=100, workers=1).ending
    study.accept("energy", "pbe", [fallen])
    assert study.outlook().settled()


def test_a_known_form_is_computed_before_a_search_stops():
    study = pool_study(FIXED)
    for _ in range(3):
        play(study, study.suggest(10))
    form = study.landscape.table["ff"].drop(study.values("energy", "pbe").index).idxmax()
    study.mark_known(form, "Form II")
    assert not study.outlook().settled()
    assert f"Compute the known form '{form}'" in str(study.outlook())
    assert study.suggest(1)["id"].tolist() == [form]


@pytest.mark.parametrize("model", ["default", "mo-pdts"])
def test_without_descriptors_nothing_is_claimed(model):
    area = mfnb.Property("area", levels={"zeo": 1}, goal="max", descriptor=[], model=model)
    study = mfnb.Study.create(None, pool(), [area])
    values = pd.Series(0.0, pool().ids[:40])
    values.iloc[:4] = [1800, 20, 10, 30]
    study.record("area", "zeo", values)
    assert study.outlook().confidence < 40 / 200
    assert "no descriptors" in str(study.outlook())


def test_the_curve_of_finds_and_diminishing_returns():
    study = relaxing_study(0, True)
    play(study, study.suggest(20, top=5))
    outlook = study.outlook(5)
    curve = outlook.curve
    assert curve["expected_found"].iloc[[0, -1]].tolist() == pytest.approx([outlook.expected_found, 5])
    assert curve["cost"].iloc[-1] == 130
    gain = outlook.expected_gain(50)
    assert f"hold {outlook.expected_found:.1f} of the best 5. Another 50 calculations should add {gain:.1f}." in str(
        outlook
    )
    result = mfnb.search(study, "column:pbe", budget=1000, top=5, batch=10, patience=30, workers=1)
    assert "would take over 30 calculations" in result.ending
    assert study.outlook(5).expected_gain(10) < 10 / 30
    assert not study.outlook(5).settled()


def test_a_search_spends_a_little_far_from_the_bottom():
    study = pool_study()
    for _ in range(5):
        play(study, study.suggest(10))
    ranks = study.landscape.table["ff"].rank(pct=True)[study.values("energy", "pbe").index[10:]]
    assert 2 <= (ranks > 0.5).sum() <= 10


def test_the_expected_error_goes_through_every_level():
    ratios = []
    for seed in range(6):
        study = pool_study({"ff": 0, "pbe": 1, "pbe0": 100}, landscape=pool(seed=seed), descriptor=[], seed=seed)
        play(study, study.design("energy", {"pbe": 40, "pbe0": 15}))
        prediction = study.predict("energy")
        ratios.append(prediction.expected_error / prediction.score(study.landscape.table["pbe0"])["mae"])
    assert 0.8 < np.mean(ratios) < 1.25
    assert prediction.expected_error > 2 * prediction.validation.mae
    assert prediction.summary().startswith(f"Expect a mean error of {prediction.expected_error:.2g} kJ/mol on the 185")
    assert prediction.error_sentence in methods_paragraph(study, prediction)
    assert study.design("energy", error=1.01 * prediction.expected_error).empty
    assert not study.design("energy", error=0.95 * prediction.expected_error).empty


def test_p_best_does_not_depend_on_the_top_and_is_never_certain():
    study = pool_study(FIXED)
    prediction = play(study, study.design("energy", {"pbe": 30})).predict("energy")
    tables = [prediction.ranking(top).table for top in (1, 5, 40)]
    assert tables[0]["p_best"].equals(tables[1]["p_best"])
    assert tables[0]["p_best"].equals(tables[2]["p_best"])
    chances = tables[2].query("not computed")[["p_best", "p_top"]]
    assert ((chances > 0) & (chances < 1)).all(axis=None)


def test_leaders_and_scores_use_the_values_that_are_shown():
    landscape = pool()
    items = [
        mfnb.Property("pbe", levels={"dft": 0}, descriptor=["x", "y"]),
        mfnb.Property("area", levels={"zeo": 1}, goal="max", descriptor=["x", "y"]),
    ]
    study = mfnb.Study.create(None, landscape, items)
    study.record("pbe", "dft", landscape.table["pbe"])
    study.record("area", "zeo", landscape.table["area"][landscape.table["area"] > 0][:20])
    assert study.chain("area").belief("zeo").mean.min() < 0
    table = study.outlook(pareto=True).table
    gains = np.column_stack([-table["pbe"], table["area"]])
    dominated = [((gains >= own).all(axis=1) & (gains > own).any(axis=1)).any() for own in gains]
    assert table["leader"].tolist() == [not one for one in dominated]
    np.testing.assert_allclose(table["score"], ((gains - gains.min(axis=0)) / np.ptp(gains, axis=0)).sum(axis=1))


@pytest.mark.parametrize("count", [15, 60, 700])
def test_two_absurd_terms_do_not_mask_each_other(count):
    values = np.r_[-57.6, -36.6, np.random.default_rng(0).normal(-19.4, 0.9, count)]
    assert np.flatnonzero(absurd(values, np.zeros(len(values), int))).tolist() == [0, 1]


@pytest.mark.parametrize("count", [15, 60, 300])
def test_the_lowest_crystal_of_a_clean_landscape_is_not_absurd(count):
    values = -np.random.default_rng(0).exponential(size=(300, count))
    assert absurd(values.ravel(), np.repeat(np.arange(300), count)).sum() <= 3


def test_a_search_computes_the_member_of_a_packing_that_among_names():
    study = pool_study(FIXED)
    play(study, study.design("energy", {"pbe": 10}))
    open_ids = study.landscape.table["ff"].drop(study.values("energy", "pbe").index).sort_values().index
    study.join(open_ids[:2])
    assert study.packings()[open_ids[1]] == open_ids[0]
    assert set(study.suggest(2, among=open_ids[1:3])["id"]) == set(open_ids[1:3])
