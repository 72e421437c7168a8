import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb import InputError, Limit, Property, Study
from mfnb.planning import level_plan
from tests import reference
from tests.samples import play, pool, pool_study

THREE = {"ff": 0, "pbe": 1, "pbe0": 100}


def ids(batch, level):
    return set(batch["id"][batch["level"] == level])


@pytest.mark.parametrize("method", ["variance", "maximin", "random"])
def test_designs_nest_extend_and_change_nothing(method):
    study, among = pool_study(THREE), pool().ids[:120]
    revision, batch = study.revision, study.design("energy", {"pbe": 20, "pbe0": 5}, among=among, method=method)
    assert list(batch) == ["id", "property", "level", "cost"]
    assert batch["cost"].sum() == 520
    assert ids(batch, "pbe0") < ids(batch, "pbe") < set(among)
    assert study.revision == revision
    pd.testing.assert_frame_equal(batch, study.design("energy", {"pbe": 20, "pbe0": 5}, among=among, method=method))
    play(study, batch[:10])
    study.submit(batch[10:])
    study.fail(batch[19:20], "crashed")
    more = study.design("energy", {"pbe": 30}, method=method)
    assert len(more) == 11
    assert not ids(more, "pbe") & ids(batch, "pbe")
    assert study.design("energy", {"pbe": 5}).empty


def test_percentages_are_of_the_level_below():
    batch = pool_study(THREE).design("energy", {"pbe": "40%", "pbe0": "10%"})
    assert batch["level"].value_counts().to_dict() == {"pbe": 80, "pbe0": 8}


def test_a_landscape_larger_than_the_working_set(monkeypatch):
    monkeypatch.setattr(level_plan, "_WORKING_SET", 40)
    monkeypatch.setattr(level_plan, "_GREEDY_PICKS", 24)
    study = pool_study(THREE, descriptor=[])
    assert len(ids(study.design("energy", {"pbe": 150}), "pbe")) == 150
    assert len(ids(study.design("energy", budget=600), "pbe")) == 200


def test_the_planner_buys_the_cheap_level_everywhere_when_that_pays():
    study = pool_study(THREE, descriptor=[])
    batch = study.design("energy", budget=650)
    assert batch["level"].value_counts().to_dict() == {"pbe": 200, "pbe0": 4}
    assert play(study, batch).predict("energy").score(pool().table["pbe0"])["mae"] < 0.6


def test_a_target_error_is_met_as_forecast():
    study = pool_study()
    play(study, study.design("energy", {"pbe": 12}))
    before = study.design("energy", {"pbe": 12}).attrs["expected_error"]
    batch = study.design("energy", error=0.75 * before)
    assert 0.65 * before < batch.attrs["expected_error"] <= 0.75 * before
    assert play(study, batch).predict("energy").score(pool().table["pbe"])["mae"] < before


def test_a_window_concentrates_and_pins_are_kept():
    study, ff = pool_study(), pool().table["ff"]
    focused = study.design("energy", {"pbe": 15}, window=4, include=[ff.idxmax()])
    assert ff.idxmax() in ids(focused, "pbe")
    assert ff[focused["id"]].median() < ff.quantile(0.2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"counts": {"pbe": 5}, "budget": 5},
        {"counts": {"pbe": -1}},
        {"counts": {"pbe": "x"}},
        {"counts": {"b3lyp": 5}},
        {"budget": 0},
    ],
)
def test_bad_designs_are_refused(options):
    with pytest.raises(InputError):
        pool_study().design("energy", **options)


def test_a_search_finds_the_top_and_knows_when_to_stop():
    study, best = pool_study(), set(pool().table["pbe"].nsmallest(5).index)
    for _ in range(4):
        play(study, study.suggest(5, top=5))
    assert best <= set(study.values("energy", "pbe").index)
    assert study.outlook(5).settled()
    assert "You can stop" in str(study.outlook(5))


def test_a_search_screens_at_the_cheap_level_first():
    study, best = pool_study(THREE), set(pool().table["pbe0"].nsmallest(3).index)
    assert set(study.suggest(10, top=3)["level"]) == {"pbe"}
    assert set(study.suggest(10, top=3, levels=["pbe0"])["level"]) == {"pbe0"}
    for _ in range(8):
        if not best <= set(study.values("energy", "pbe0").index):
            play(study, study.suggest(10, top=3))
    assert best <= set(study.values("energy", "pbe0").index)
    assert len(study.values("energy", "pbe0")) <= 6


def test_stated_chances_match_their_frequency():
    stated, happened = [], []
    for seed in range(30):
        study = pool_study({"ff": 0, "pbe": mfnb.Level(1, relaxes=False)}, landscape=pool(100, seed), seed=seed)
        table = play(study, study.design("energy", {"pbe": 8})).predict("energy").ranking(5, 1000).table
        stated += list(table["p_top"])
        happened += list(table.index.isin(study.landscape.table["pbe"].nsmallest(5).index))
    bins = pd.DataFrame({"stated": stated, "happened": happened}).groupby(np.digitize(stated, [0.05, 0.5, 0.9])).mean()
    assert (bins["stated"] - bins["happened"]).abs().max() < 0.1


def test_asking_whether_anything_beats_a_known_form():
    study, order = pool_study(), pool().table["pbe"].sort_values().index
    for _ in range(4):
        play(study, study.suggest(5, beat=[order[2]]))
    outlook = study.outlook(beat=[order[2]])
    assert list(outlook.ids[outlook.leaders]) == list(order[:2])
    assert outlook.settled()


def two_objectives(known_energy=False, model="default"):
    energy = Property("pbe", levels={"dft": 0 if known_energy else 1}, descriptor=["x", "y", "ff"], model=model)
    study = Study.create(
        None, pool(), [energy, Property("area", goal="max", levels={"zeo": 1}, descriptor=["x", "y"], model=model)]
    )
    study.record("pbe", "dft", pool().table["pbe"][: 200 * known_energy])
    return study


def scaled(values):
    return (values - values.min()) / np.ptp(values)


@pytest.mark.parametrize("model", ["default", "mo-pdts"])
@pytest.mark.parametrize("weight", [1, 4])
def test_two_objectives_by_weight(model, weight):
    study, table = two_objectives(model=model), pool().table
    seen = []
    for size in (20, 10, 10):
        batch = study.suggest(size, weights={"pbe": weight, "area": 1})
        assert batch.groupby("id")["property"].agg(set).tolist() == [{"pbe", "area"}] * size
        seen += list(batch["id"].unique())
        play(study, batch)
    assert len(set(seen)) == 40
    assert (weight * scaled(-table["pbe"]) + scaled(table["area"])).idxmax() in seen


@pytest.mark.parametrize("method", ["chance", "thompson", "greedy", "random"])
def test_pending_failed_and_excluded_crystals_are_never_suggested(method):
    study = two_objectives(known_energy=True)
    play(study, study.suggest(8))
    first = study.suggest(6, method=method)
    assert set(first["property"]) == {"area"}
    study.submit(first[:3])
    study.fail(first[3:], "crashed")
    rest = study.suggest(500, among=pool().ids[:150], method=method)
    assert set(rest["id"]) == set(pool().ids[:150]) - set(first["id"]) - set(study.values("area", "zeo").index)


def test_limits_on_a_property_and_on_a_column():
    study, table = two_objectives(known_energy=True), pool().table
    goal = {"weights": {"area": 1}, "limits": {"pbe": Limit(within=12), "y": Limit(at_least=0)}}
    allowed = table[(table["pbe"] <= table["pbe"].min() + 12) & (table["y"] >= 0)]
    for _ in range(3):
        play(study, study.suggest(4, **goal))
    assert set(study.values("area", "zeo").index) <= set(allowed.index)
    assert study.outlook(**goal).table.index[0] == allowed["area"].idxmax()
    with pytest.raises(InputError, match="Widen"):
        study.suggest(4, limits={"y": Limit(at_least=5)})


def test_the_pareto_front_is_found_without_weights():
    study, table = two_objectives(), pool().table
    front = set(table.index[reference.pareto_front(np.column_stack([table["pbe"], -table["area"]]))])
    for _ in range(5):
        play(study, study.suggest(10, pareto=True))
    found = study.outlook(pareto=True).table
    assert set(found.index[found["leader"]]) == front
    assert found["chance"][list(front)].min() > 0.9


def test_a_structure_descriptor_can_be_any_function_and_outlives_it(here, oxalic):
    item = Property(
        "density", goal="max", levels={"exact": 1}, descriptor=lambda atoms: len(atoms) / atoms.get_volume()
    )
    Study.create("a.mfnb", oxalic, [item]).close()
    study = mfnb.Study.open("a.mfnb")
    for _ in range(2):
        play(study, study.suggest(4))
    assert oxalic.table["density"].idxmax() in study.values("density", "exact").index
