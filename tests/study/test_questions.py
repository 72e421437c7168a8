"""Risk, hull, sums and temperature, against direct sampling and closed forms."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import norm

import mfnb
from mfnb import Goal, InputError, Level, Property, Result, Study
from mfnb.core.hulls import Phases
from mfnb.result import Curve
from tests.samples import EACH, RECIPES, hydrates, packed, play, pool, pool_study


def exact_hydrates(kinds=tuple(RECIPES), method_error=0.0, offsets=(0, 0)):
    landscape = hydrates(kinds)
    energy = Property("energy", unit="kJ/mol", levels={"pbe": Level(1, method_error=method_error)}, descriptor=[])
    study = Study.create(None, landscape, [energy])
    study.record("energy", "pbe", landscape.table["pbe"] + landscape.compositions.counts @ offsets)
    return study


def predicted_hydrates():
    levels = {"ff": 0, "pbe": Level(1, relaxes=False)}
    energy = Property("energy", unit="kJ/mol", levels=levels, descriptor=[])
    return mfnb.start_study(None, hydrates(), energy, {"ff": "ff"}, "kJ/mol")


@given(st.integers(0, 999), st.integers(2, 4))
def test_the_hull_is_that_of_a_linear_program(seed, species):
    rng = np.random.default_rng(seed)
    units = np.vstack(
        [np.eye(species), rng.integers(0, 3, (5, species)) + np.eye(species)[rng.integers(species, size=5)]]
    )
    fractions = np.unique(units / units.sum(axis=1, keepdims=True), axis=0)
    energies = rng.normal(size=len(fractions))
    expected = [linprog(energies, A_eq=fractions.T, b_eq=own).fun for own in fractions]
    phases = Phases(fractions)
    assert phases.hull(energies[:, None])[:, 0] == pytest.approx(expected, abs=1e-7)
    assert phases.is_component.sum() == species


@pytest.mark.parametrize("offsets", [(0, 0), (-3e5, -1e6)])
def test_formation_energies_do_not_depend_on_each_species_zero(offsets):
    hull = exact_hydrates(offsets=offsets).hull("energy")
    table = hull.table.loc[["a0", "w0", "aw0", "aww0", "aaw0", "aw1"]]
    assert table["formation"].tolist() == pytest.approx([0, 0, -1, -1 / 3, -3.5 / 3, -0.7], abs=1e-6)
    assert table["above_hull"].tolist() == pytest.approx([0, 0, 0, 1 / 3, 0, 0.3], abs=1e-6)
    assert table["p_stable"].tolist() == [1, 1, 1, 0, 1, 0]
    assert "H3N + 2 H2O lies 0.333 kJ/mol per molecule above the hull" in str(hull)
    assert "about level pbe, not nature" in str(hull)


def sampled_stability(draws, ids):
    """The share of draws (draws, crystals) in which each crystal is on the hull: under every chord that spans it."""
    frame = pd.DataFrame(draws, columns=ids)
    water = {kind: recipe.count("H2O") / len(recipe) for kind, recipe in RECIPES.items()}
    members = {kind: frame[[f"{kind}{k}" for k in range(EACH)]] / len(RECIPES[kind]) for kind in RECIPES}
    lowest = {kind: own.min(axis=1) for kind, own in members.items()}
    winners = []
    for kind, x in water.items():
        is_stable = pd.Series(True, frame.index)
        for left, right in permutations(RECIPES, 2):
            if water[left] < x < water[right]:
                share = (x - water[left]) / (water[right] - water[left])
                is_stable &= lowest[kind] < (1 - share) * lowest[left] + share * lowest[right]
        winners.append(members[kind].idxmin(axis=1)[is_stable])
    return pd.concat(winners).value_counts().reindex(ids, fill_value=0) / len(frame)


def test_the_chance_of_being_stable_matches_direct_sampling():
    study = predicted_hydrates()
    play(study, study.batch("energy", "pbe", [f"{kind}{k}" for kind in RECIPES for k in (2, 5)]))
    study.set_property(replace(study.properties["energy"], levels={"ff": 0, "pbe": Level(1, False, method_error=0.5)}))
    hull = study.hull("energy")
    draws = study.predict("energy", nature=True).sample(4000, 1)
    assert (hull.table["p_stable"] - sampled_stability(draws, study.landscape.ids)).abs().max() < 0.04
    by_composition = hull.table.groupby("composition")["p_stable"].sum()
    assert (by_composition - hull.compositions["p_stable"]).abs().max() < 0.01
    assert hull.about.startswith("nature")


def test_water_without_crystals_takes_an_energy_that_can_be_varied():
    study = exact_hydrates(("a", "aw", "aww"))
    with pytest.raises(InputError, match="pure 'H2O'"):
        study.hull("energy")
    formation = [study.hull("energy", {"H2O": energy}).table.loc["aw0"] for energy in (-50, -54)]
    assert [(row["formation"], row["p_stable"]) for row in formation] == [(-1, 1), (1, 0)]


def test_a_salt_is_one_component_of_its_hydrate():
    from ase import Atoms

    ammonium = Atoms("NH4", [(0, 0, 0), *(0.59 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]))])
    salt = [ammonium, Atoms("Cl")]
    landscape = mfnb.Landscape.from_atoms({"dry": packed(*salt), "wet": packed(*salt, "H2O")})
    study = Study.create(None, landscape, [Property("energy", unit="kJ/mol", levels={"a": 0})])
    study.record("energy", "a", {"dry": -700, "wet": -756})
    assert study.hull("energy", {"H2O": -50}).table["formation"].to_dict() == pytest.approx({"dry": 0, "wet": -2})


def test_raw_energies_of_different_compositions_are_never_ranked_together():
    study = exact_hydrates()
    ranking = study.predict("energy").ranking(1)
    assert set(ranking.table.index[ranking.table["rank"] == 1]) == {f"{kind}0" for kind in RECIPES}
    assert set(study.landscape.window("pbe", 0.1)) == {f"{kind}0" for kind in RECIPES}
    for ask in (study.outlook, lambda: study.predict("energy").probability_below("a0", "aw0")):
        with pytest.raises(InputError, match="cannot be compared"):
            ask()
    assert study.outlook(composition="H3N + H2O").table.index[0] == "aw0"
    study.mark_known("a0", "form I")
    assert study.risk("energy").chance == 0


def test_a_search_finds_the_hull():
    study = predicted_hydrates()
    result = mfnb.search(study, "column:pbe", 40, hull=True, batch=5)
    outlook = study.outlook(hull=True)
    assert set(outlook.ids[outlook.leaders]) == {"a0", "w0", "aw0", "aaw0"}
    assert outlook.settled()
    assert result.spent < 36


def test_method_error_widens_the_risk_and_moves_no_mean():
    landscape = mfnb.Landscape(pd.DataFrame({"pbe": [-100.0, -99.0]}, ["known", "other"]))
    energy = Property("energy", unit="kJ/mol", levels={"pbe": Level(1, method_error=1.5)})
    study = mfnb.start_study(None, landscape, energy, {"pbe": "pbe"}, "kJ/mol")
    with pytest.raises(InputError, match="No form is marked"):
        study.risk("energy")
    study.mark_known("known", "form I")
    risk = study.risk("energy", margin=2)
    assert risk.chance == pytest.approx(norm.cdf(-3 / (1.5 * np.sqrt(2))), abs=0.015)
    assert "more than 2 kJ/mol below every known form" in str(risk)
    assert "about nature" in str(risk)
    assert study.predict("energy", nature=True).table["mean"].tolist() == [-100, -99]
    assert study.predict("energy").table["sd"].tolist() == [0, 0]


def test_the_risk_its_carriers_and_its_plan_match_direct_sampling():
    study = pool_study({"ff": 0, "pbe": Level(1, relaxes=False, method_error=0.7)}, descriptor=[])
    known = pool().table["pbe"].nsmallest(3).index[-1]
    play(study, study.batch("energy", "pbe", [known, *pool().ids[:12]]))
    risk = study.risk("energy", 1.5, known=[known])
    draws = pd.DataFrame(study.predict("energy", nature=True).sample(8000, 1), columns=pool().ids)
    below = draws.lt(draws[known] - 1.5, axis=0)
    assert 0.1 < risk.chance < 0.97
    assert risk.chance == pytest.approx(below.any(axis=1).mean(), abs=0.03)
    assert (risk.table["chance"] - below.mean()).abs().max() < 0.03
    assert risk.table.index[0] in set(risk.batch["id"])
    assert study.risk("energy", 6, known=[known]).chance < risk.chance


def test_a_search_finds_everything_in_a_window():
    study = pool_study({"ff": 0, "pbe": Level(1, relaxes=False)})
    truth = pool().table["pbe"]
    result = mfnb.search(study, truth, 100, window=7, batch=8)
    outlook = study.outlook(Goal(window=7))
    assert set(outlook.ids[outlook.leaders]) == set(truth.index[truth < truth.min() + 7])
    assert outlook.settled()
    assert result.spent < 45


def vibration(id, temperature):
    own = pool().table.loc[id]
    return 3 * own["y"] - (0.05 + 0.01 * own["x"]) * temperature


def curve_of(id):
    temperatures = (0.0, 100.0, 200.0, 300.0, 400.0)
    return Result(vibration(id, 300), curve=Curve(temperatures, tuple(vibration(id, np.array(temperatures)))))


def free_energy_study(path=None, computed=()):
    study = pool_study({"ff": 0, "pbe": Level(1, relaxes=False)}, path=path)
    levels = {"harmonic": Level(20, relaxes=False)}
    study.set_property(Property("vib", unit="kJ/mol", levels=levels, kind="energy term", descriptor=["x", "y"]))
    study.set_property(Property("free", sum_of=["energy", "VIB"]))
    study.book("vib", "harmonic", {id: curve_of(id) for id in computed})
    return study


def test_a_sum_is_that_of_its_terms_at_any_temperature(here):
    study = free_energy_study("a.mfnb", pool().ids[5:13])
    play(study, study.batch("energy", "pbe", pool().ids[:8]))
    total = Study.open("a.mfnb").predict("free", temperature=150)
    terms = [study.predict("energy"), study.predict("vib", temperature=150)]
    assert total.label == "free at 150 K (kJ/mol)"
    assert terms[1].table["mean"]["c5"] == pytest.approx(vibration("c5", 150))
    assert list(total.table.index[total.table["computed"]]) == ["c5", "c6", "c7"]
    np.testing.assert_allclose(total.table["mean"], sum(term.table["mean"] for term in terms))
    np.testing.assert_allclose(total.table["sd"], np.hypot(*(term.table["sd"] for term in terms)), rtol=1e-3)
    draws = pd.DataFrame(terms[0].sample(6000, 1) + terms[1].sample(6000, 2), columns=pool().ids)
    assert (total.ranking(3).table["p_top"] - (draws.rank(axis=1) <= 3).mean()).abs().max() < 0.04
    assert "harmonic vib at 150 K" in total.summary()
    with pytest.raises(InputError, match="does not reach 500 K"):
        study.predict("free", temperature=500)
    with pytest.raises(InputError, match="does not depend on temperature"):
        study.predict("energy", temperature=100)


def test_a_search_for_a_sum_buys_few_of_the_dear_term():
    study = free_energy_study()
    truth = pool().table["pbe"] + pd.Series({id: vibration(id, 300) for id in pool().ids})
    evaluators = {"pbe": "column:pbe", "harmonic": truth - pool().table["pbe"]}
    mfnb.search(study, evaluators, 2000, top=3, batch=4, seeds=6)
    outlook = study.outlook(3)
    assert outlook.settled()
    assert set(outlook.ids[outlook.leaders]) == set(truth.nsmallest(3).index)
    assert len(study.values("vib", "harmonic")) <= 14


def test_a_sum_keeps_its_terms():
    study = free_energy_study()
    for wrong in (
        lambda: study.record("free", "total", {"c1": 1}),
        lambda: study.remove_property("vib"),
        lambda: study.design("free", budget=5),
        lambda: study.set_property(Property("twice", sum_of=["free", "vib"])),
        lambda: study.set_property(Property("other", unit="eV", sum_of=["energy", "vib"])),
    ):
        with pytest.raises(InputError):
            wrong()
    study.rename_property("vib", "phonons")
    assert study.properties["free"].sum_of == ("energy", "phonons")
    assert study.status()["property"].tolist() == ["energy", "energy", "phonons"]


def test_a_crossover_and_its_interval(here):
    landscape = mfnb.Landscape(pd.DataFrame({"pbe": [-100.0, -98.0]}, ["cold", "warm"]))
    energy = Property("energy", unit="kJ/mol", levels={"pbe": Level(1, method_error=0.25)})
    study = mfnb.start_study(None, landscape, energy, {"pbe": "pbe"}, "kJ/mol")
    study.set_property(Property("vib", unit="kJ/mol", levels={"harmonic": 1}, kind="energy term"))
    study.set_property(Property("free", sum_of=["energy", "vib"]))
    (here / "f.csv").write_text(
        "id,F at 0 K (kJ/mol),F at 200 K (kJ/mol),F at 400 K (kJ/mol)\ncold,9,1,-7\nwarm,9,-1,-11\n"
    )
    assert mfnb.record_curves(study, "vib", "harmonic", "f.csv") == 2
    assert [study.predict("free", temperature=kelvin).ranking().table.index[0] for kelvin in (100, 300)] == [
        "cold",
        "warm",
    ]
    crossovers = study.crossovers("free")
    (crossing,) = crossovers.table.itertuples()
    half_width = 1.96 * 0.25 * np.sqrt(2) / 0.01
    assert (crossing.below, crossing.above) == ("cold", "warm")
    assert (crossing.lower, crossing.temperature, crossing.upper) == pytest.approx(
        (200 - half_width, 200, 200 + half_width), abs=5
    )
    assert "'warm' overtakes 'cold' at 200 K" in str(crossovers)
