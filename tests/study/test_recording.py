import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mfnb
from mfnb import InputError, Property, Study
from tests.samples import NASTY, packed, pool, pool_study, water_landscape

ENERGY = Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 2})


def test_a_study_reopens_whole(here):
    landscape = water_landscape(names=NASTY)
    landscape.columns["note"] = ["a", np.nan, "=b", 4.5, "", "é"]
    landscape.rejected["x.res"] = "Bad."
    study = Study.create("a b#?.mfnb", landscape, [ENERGY], seed=3)
    study.record("energy", "pbe", {NASTY[0]: -1.5}, errors={NASTY[0]: 0.1}, costs={NASTY[0]: 7}, source="me")
    study.submit(study.batch("energy", "pbe", NASTY[1:3]))
    study.mark_known(NASTY[4], "form I")
    again = Study.open("a b#?.mfnb")
    pd.testing.assert_frame_equal(again.landscape.table, landscape.table)
    assert all(again.landscape[name] == landscape[name] for name in NASTY)
    assert (again.seed, again.properties, again.known_forms) == (3, {"energy": ENERGY}, {NASTY[4]: "form I"})
    assert again.landscape.rejected == {"x.res": "Bad."}
    assert again.values("energy", "pbe").loc[NASTY[0]].tolist() == [-1.5, 0.1, 7, "me"]
    assert again.status().iloc[1].tolist() == ["energy", "pbe", 2, 1, 2, 0, 7]


def test_create_never_overwrites_and_leaves_nothing_when_it_fails(here):
    (here / "taken.mfnb").write_text("mine")
    with pytest.raises(FileExistsError):
        Study.create("taken.mfnb", pool(), [ENERGY])
    with pytest.raises(InputError, match="no column 'nope'"):
        Study.create("new.mfnb", pool(), [Property("a", levels={"x": 1}, descriptor=["nope"])])
    assert [path.read_text() for path in here.iterdir()] == ["mine"]


def test_other_files_and_newer_formats_are_refused_untouched(here):
    (here / "text.mfnb").write_text("not a database " * 20)
    pool_study(path="new.mfnb").close()
    with closing(sqlite3.connect("new.mfnb")) as database:
        database.execute("PRAGMA user_version = 99")
    for name, words in (("text.mfnb", "not an mfnb study"), ("new.mfnb", "newer mfnb"), ("gone.mfnb", "no such study")):
        with pytest.raises(InputError, match=words):
            Study.open(name)
    assert not (here / "gone.mfnb").exists()


def test_recording_again_changes_nothing_and_a_correction_keeps_the_past(here):
    study = pool_study(path="a.mfnb")
    assert study.record("energy", "pbe", {"c1": -1.0, "c2": None, "c3": np.nan, "c4": ""}) == 1
    shutil.copy("a.mfnb", "before")
    assert study.record("energy", "pbe", pd.Series({"c1": -1.0})) == 0
    assert (here / "a.mfnb").read_bytes() == (here / "before").read_bytes()
    study.record("energy", "pbe", {"c1": -2.0})
    assert study.values("energy", "pbe")["value"].to_dict() == {"c1": -2.0}
    study.withdraw("energy", "pbe", ["c1"], "typo")
    history = study.history().query("level == 'pbe'")
    assert history["value"].fillna(0).tolist() == [-1, -2, 0]
    assert history["supersedes"].tolist()[1:] == history.index[:2].tolist()
    assert study.values("energy", "pbe").empty


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"c1": 1, "zz": 2}, "no crystal 'zz'"),
        ({"c1": 1, "c2": "crashed"}, "'crashed' for 'c2'"),
        ({"c1": np.inf}, "not a finite"),
        (pd.Series([1, 2], ["c1", "c1"]), "different numbers"),
        ([1, 2], "Series or a mapping"),
    ],
)
def test_bad_values_are_refused_and_none_is_recorded(values, words):
    study = pool_study()
    with pytest.raises(InputError, match=words):
        study.record("energy", "pbe", values)
    assert study.values("energy", "pbe").empty


def test_a_failed_transaction_leaves_no_trace_in_memory_either():
    study = pool_study()
    with pytest.raises(InputError), study.transaction("Two records"):
        study.record("energy", "pbe", {"c1": 1})
        assert len(study.values("energy", "pbe")) == 1
        study.record("energy", "pbe", {"zz": 1})
    assert study.values("energy", "pbe").empty


def test_total_energies_are_relative_until_there_is_a_reference():
    study = Study.create(None, water_landscape(), [ENERGY])
    study.record("energy", "pbe", {"w0": -29.0, "w1": -28.8}, unit="eV/cell")
    assert study.values("energy", "pbe")["value"].tolist() == pytest.approx([0, 9.6485], abs=1e-3)
    assert study.predict("energy").label == "relative pbe energy (kJ/mol)"
    with pytest.raises(InputError, match="would mix"):
        study.record("energy", "pbe", {"w2": -45.0})
    study.set_reference("energy", "pbe", -14.0, "eV")
    study.record("energy", "pbe", {"w2": -45.0})
    assert study.values("energy", "pbe")["value"].tolist() == pytest.approx([-48.243, -38.594, -45], abs=1e-3)
    with pytest.raises(InputError, match="per what"):
        study.record("energy", "pbe", {"w3": -29.0}, unit="eV")


def test_two_handles_see_each_other(here):
    first, second = pool_study(path="a.mfnb"), Study.open("a.mfnb")
    second.submit(second.batch("energy", "pbe", ["c1", "c2"]))
    first.record("energy", "pbe", {"c1": -99.0})
    assert second.predict("energy").table["mean"]["c1"] == -99
    assert second.jobs()["id"].tolist() == ["c2"]


def test_crystals_can_be_added_later(here):
    described = Property("energy", levels={"ff": 0, "pbe": 1}, descriptor=lambda atoms: atoms.get_volume())
    study = Study.create("a.mfnb", water_landscape(4), [described])
    study.record("energy", "pbe", {"w0": 1, "w1": 2})
    with pytest.raises(InputError, match="described by a function"):
        study.add_crystals(water_landscape(6))
    assert study.add_crystals(water_landscape(6), {"energy": described.descriptor}) == ["w4", "w5"]
    assert Study.open("a.mfnb").predict("energy").table["computed"].tolist() == [True] * 2 + [False] * 4
    with pytest.raises(InputError, match="another structure"):
        study.add_crystals(mfnb.Landscape.from_atoms({"w0": packed("NH3")}))


def test_a_property_keeps_its_unit_and_its_filled_levels():
    study = pool_study()
    study.set_property(Property("energy", unit="kJ/mol", levels={"ff": 0, "xtb": 0.1, "pbe": 5}))
    assert study.status()["cost"].tolist() == [0, 0.1, 5]
    with pytest.raises(InputError, match="Keep it among"):
        study.set_property(Property("energy", unit="kJ/mol", levels={"pbe": 5}))
    with pytest.raises(InputError, match="Keep that unit"):
        study.set_property(Property("energy", unit="eV", levels={"ff": 0}))


@pytest.mark.parametrize(
    "options",
    [{"levels": {}}, {"levels": {"a": 2, "b": 1}}, {"levels": {"a": "1"}}, {"levels": {"a": 1}, "goal": "up"}],
)
def test_bad_properties_are_refused(options):
    with pytest.raises(InputError):
        Property("energy", **options)


def test_tables_of_results_and_filled_in_batches(here):
    study = Study.create(None, water_landscape(), [ENERGY])
    (here / "batch.csv").write_text(
        "id;property;level;cost;result\nw0;energy;ff;0;-1,5\nw0;energy;pbe;2;-2,5\nw1;energy;pbe;2;\n"
    )
    assert mfnb.record_table(study, "energy", "pbe", "batch.csv") == 1
    (here / "r.csv").write_text("name,time,PBE (kcal/mol)\nW2,17,-1\n")
    mfnb.record_table(study, "energy", "pbe", "r.csv")
    assert study.values("energy", "pbe")["value"].to_dict() == {"w0": -2.5, "w2": -4.184}
    (here / "r.csv").write_text("id,a,b\nw3,1,2\n")
    with pytest.raises(InputError, match=r"r\.csv: It is not clear which column"):
        mfnb.record_table(study, "energy", "pbe", "r.csv")


def test_a_study_starts_only_from_columns_of_known_unit(here):
    with pytest.raises(InputError, match="Nothing states the unit"):
        mfnb.start_study("a.mfnb", water_landscape(), ENERGY, {"ff": "ff"})
    study = mfnb.start_study("a.mfnb", water_landscape(), ENERGY, {"ff": "ff"}, "kcal/mol", window=10)
    assert list(study.landscape) == ["w0", "w1"]
