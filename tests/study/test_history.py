"""Any change can be undone, and names can change without loss."""

import pandas as pd
import pytest

import mfnb
from mfnb import Goal, InputError, Level, Limit, Property, Result, Study
from tests.samples import play, pool, pool_study, water_landscape


def values_of(study, level="pbe"):
    return study.values("energy", level)["value"].to_dict()


def test_the_answer_tells_new_values_from_replaced_ones_and_any_import_can_be_undone(here):
    study = pool_study(path="a.mfnb")
    truth = pool().table["pbe"]
    study.record("energy", "pbe", truth[:3])
    second = study.record("energy", "pbe", {"c1": truth["c1"], "c2": truth["c2"] + 1, "c3": truth["c3"]})
    study.record("energy", "pbe", truth[4:5])
    assert (second, second.new, second.replaced, second.unchanged) == (2, ["c3"], ["c2"], ["c1"])
    assert "1 replaced earlier ones: 'c2'" in second.summary()

    study.undo(second.change)
    assert values_of(Study.open("a.mfnb")) == truth[["c0", "c1", "c2", "c4"]].to_dict()
    assert study.history()["undone"].sum() == 2
    study.undo(study.changes().index[-1])
    assert values_of(study)["c2"] == truth["c2"] + 1


def test_undoing_goes_back_step_by_step_to_the_new_study():
    study = Study.create(None, water_landscape(4), [Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})])
    steps = [
        lambda: study.record("energy", "ff", study.landscape.table["ff"]),
        lambda: study.add_crystals(water_landscape(6)),
        lambda: study.submit(study.batch("energy", "pbe", ["w5"])),
        lambda: study.record("energy", "pbe", {"w5": -44.0}),
        lambda: study.mark_known("w5", "ice"),
        lambda: study.withdraw("energy", "pbe", ["ice"]),
        lambda: study.add_columns(pd.DataFrame({"x": [1.0]}, ["w0"])),
        lambda: study.join(["w0", "w1"]),
        lambda: study.rename_level("energy", "pbe", "dft"),
        lambda: study.remove_property("energy"),
    ]

    def picture():
        parts = study.status(), study.jobs(), study.landscape.table, study.packings()
        return [part.to_csv() for part in parts], study.known_forms, study.properties

    pictures = []
    for step in steps:
        pictures.append(picture())
        step()
        assert picture() != pictures[-1]
    for earlier in reversed(pictures):
        study.undo()
        assert picture() == earlier
    with pytest.raises(InputError, match="no change to undo"):
        study.undo()


def test_a_change_that_later_ones_use_cannot_be_undone_alone():
    study = Study.create(None, water_landscape(4), [Property("energy", levels={"ff": 0})])
    study.add_crystals(water_landscape(6))
    added = study.changes().index[-1]
    study.record("energy", "ff", {"w5": -40.0})
    with pytest.raises(InputError, match="Undo those first"):
        study.undo(added)
    assert len(study.landscape) == 6


def test_a_withdrawn_value_stays_out_until_it_is_asked_for_again():
    study = pool_study()
    results = {"c1": Result(-95.0), "c2": Result(-96.0)}
    study.book("energy", "pbe", results)
    study.withdraw("energy", "pbe", ["c1"])
    assert study.book("energy", "pbe", results).still_withdrawn == ["c1"]
    assert values_of(study) == {"c2": -96}
    study.submit(study.batch("energy", "pbe", ["c1"]))
    assert study.book("energy", "pbe", results).new == ["c1"]
    assert study.jobs().empty


def test_values_jobs_batches_and_goals_follow_a_new_name(here):
    study = pool_study(path="a.mfnb")
    study.record("energy", "pbe", pool().table["pbe"][:5])
    old_batch = study.batch("energy", "pbe", ["c7", "c8"])
    study.submit(old_batch)
    study.save_goal(Goal(top=3, weights={"energy": 2}, limits={"energy": Limit(within=9)}))
    with pytest.raises(InputError, match="rename_level"):
        study.set_property(Property("energy", unit="kJ/mol", levels={"ff": 0, "dft": 1}))
    study.rename_level("energy", "pbe", "dft")
    study.rename_property("energy", "lattice")

    again = Study.open("a.mfnb")
    assert again.status().iloc[1].tolist() == ["lattice", "dft", 1, 5, 2, 0, 5]
    assert again.goals == {"search": Goal(top=3, weights={"lattice": 2}, limits={"lattice": Limit(within=9)})}
    again.release(old_batch)
    assert again.jobs().empty
    assert len(again.outlook(again.goals["search"]).leaders) == 3


def test_a_level_with_pending_jobs_is_not_dropped_in_silence():
    study = pool_study()
    study.submit(study.batch("energy", "pbe", ["c7"]))
    with pytest.raises(InputError, match="has pending jobs"):
        study.set_property(Property("energy", unit="kJ/mol", levels={"ff": 0, "dft": 1}))


def test_a_new_property_of_a_removed_one_s_name_starts_empty():
    study = pool_study()
    study.remove_property("energy")
    study.set_property(Property("energy", levels={"ff": Level(0)}))
    assert values_of(study, "ff") == {}
    assert len(study.history()) == 200


def test_added_columns_are_saved_and_replacing_one_refits(here):
    study = pool_study(path="a.mfnb", descriptor=[])
    play(study, study.batch("energy", "pbe", pool().ids[:30]))
    truth = pool().table["pbe"]
    study.add_columns(pd.DataFrame({"hint": range(200)}, pool().ids))
    study.set_property(Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}, descriptor=["hint"]))
    useless = study.predict("energy").score(truth)["mae"]
    study.add_columns(pool().table["x"].rename("hint"))
    for own in (study, Study.open("a.mfnb")):
        assert own.predict("energy").score(truth)["mae"] < 0.6 * useless


def test_a_column_that_is_only_in_memory_is_not_learned_from():
    study = pool_study()
    study.landscape.table["new"] = 1.0
    with pytest.raises(InputError, match="add_columns"):
        study.set_property(Property("other", levels={"a": 1}, descriptor=["new"]))
    study.landscape.table["x"] = 0.0
    with pytest.raises(InputError, match="add_columns"):
        study.predict("energy")


def test_a_search_is_merged_with_a_prefix_and_a_window():
    energy = Property("energy", unit="kJ/mol", levels={"ff": 0})
    study = mfnb.start_study(None, water_landscape(3), energy, {"ff": "ff"}, "kJ/mol")
    other = water_landscape(6).select(["w3", "w4", "w5"])
    other.columns = pd.DataFrame({"ff": [-52.0, -47.5, -41.0]}, pd.Index(["w0", "w1", "w2"], name="id"))
    other = mfnb.Landscape(other.columns, other.crystals)
    with pytest.raises(InputError, match="Give a prefix"):
        study.add_crystals(other)
    assert mfnb.add_search(study, other, "energy", {"ff": "ff"}, "kJ/mol", window=5, prefix="b-") == ["b-w0", "b-w1"]
    assert values_of(study, "ff") == {"w0": -50, "w1": -45, "w2": -40, "b-w0": -52, "b-w1": -47.5}
