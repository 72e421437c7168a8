"""Old files open whole, damaged ones say so, and a killed creation leaves nothing in the way."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import mfnb
from mfnb import DamageError, InputError, Property, Study
from mfnb.errors import StorageError
from tests.samples import packed, pool, pool_study, water_landscape

DUMPS = sorted(Path(__file__).parent.glob("format-*.sql"))


def restored(version, path="old.mfnb", *statements):
    """format-N.sql is a dump of a study that used every table. It never changes."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript(Path(__file__).with_name(f"format-{version}.sql").read_text() + ";".join(statements))
    return Path(path)


@pytest.mark.parametrize("version", range(1, len(DUMPS) + 1))
@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_file_of_any_format_opens_whole(here, version, is_read_only):
    path = restored(version)
    path.chmod(0o444 if is_read_only else 0o644)
    before = path.read_bytes()
    for _ in range(2):
        study = Study.open(path)
        assert study.landscape["w1"].get_chemical_formula() == "H4O2"
        values = study.values("energy", "pbe")["value"].to_dict()
        assert values == pytest.approx({"w0": -48.24, "w1": -144.73}, abs=0.01)
        assert study.history()["supersedes"].count() == 1
        assert study.history()["time"].iloc[0] == "2027-01-02T12:06:06+00:00"
        assert study.jobs()[["id", "state", "reason"]].to_numpy().tolist() == [
            ["w2", "pending", ""],
            ["w3", "failed", "crashed"],
        ]
        assert study.known_forms == {"w0": "alpha"}
        assert study.predict("volume").table["sd"].max() > 0
    if is_read_only:
        with pytest.raises(StorageError, match="read-only"):
            study.mark_known("w1", "beta")
        assert path.read_bytes() == before


def test_format_2_keeps_geometries_curves_flags_packings_goals_and_undos(here):
    study = Study.open(restored(2))
    assert study.structure("w1").get_volume() == pytest.approx(0.98**3 * study.landscape["w1"].get_volume())
    assert study.properties["relaxed"].levels["dft"].method_error == 1.5
    assert study.predict("vibration", temperature=150).table["mean"]["w0"] == pytest.approx(4)
    assert study.flagged()[["id", "reason"]].to_numpy().tolist() == [["w1", "An imaginary mode."]]
    assert study.packings()["w2"] == study.packings()["w3"]
    assert study.goals == {"search": mfnb.Goal(top=2, weights={"free": 1})}
    assert study.changes()["undone"].sum() == 1


def test_a_migration_that_fails_leaves_the_old_file(here, monkeypatch):
    before = restored(1).read_bytes()
    monkeypatch.setattr("mfnb.study.migration._job", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Study.open("old.mfnb")
    assert Path("old.mfnb").read_bytes() == before


def test_format_1_keeps_withdrawals_and_finds_the_folders_of_a_moved_project(here):
    (here / "runs/batch-1").mkdir(parents=True)
    (here / "runs/batch-1/manifest.json").write_text("{}")
    restored(
        1,
        "old.mfnb",
        "INSERT INTO observations VALUES (10, 'energy', 'pbe', 'w0', NULL, 0, 1, NULL, 'typo', 'then', 7)",
        "INSERT INTO observations VALUES (11, 'energy', 'gone', 'w0', NULL, 0, 0, NULL, '', 'then', NULL)",
        "UPDATE jobs SET folder = '/elsewhere/project/runs/batch-1' WHERE id = 'w2'",
        """INSERT INTO settings VALUES ('batch folders', '["/elsewhere/project/runs/batch-1"]')""",
    )
    study = Study.open("old.mfnb")
    assert list(study.values("energy", "pbe").index) == ["w1"]
    assert study.history().loc[10:, ["level", "source"]].to_numpy().tolist() == [["pbe", "typo"], ["gone", ""]]
    assert study.batch_folders() == [here.resolve() / "runs/batch-1"] == [Path(study.jobs()["folder"][0])]


def picture(study):
    structures = [study.structure(id).positions.tobytes() for id in study.landscape]
    return study.history().to_csv(), study.jobs().to_csv(), study.landscape.table.to_csv(), study.properties, structures


def test_damage_is_noticed_or_changes_nothing(here):
    energy = Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1})
    study = mfnb.start_study("a.mfnb", water_landscape(40), energy, {"ff": "ff"}, "kJ/mol")
    study.record("energy", "pbe", {"w1": -50.0}, structures={"w1": packed("H2O", "H2O", length=3.5, seed=1)})
    study.submit(study.batch("energy", "pbe", ["w2"]))
    whole, expected = Path("a.mfnb").read_bytes(), picture(study)
    rng = np.random.default_rng(0)
    cut = [whole[:-count] for count in (1, 7, 100, 4096, 5000)]
    zeroed = [whole[:start] + bytes(512) + whole[start + 512 :] for start in range(0, len(whole), 1024)]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in rng.integers(100, len(whole), 40)]
    noticed = 0
    for content in cut + zeroed + flipped:
        Path("b.mfnb").write_bytes(content)
        try:
            with Study.open("b.mfnb") as damaged:
                assert picture(damaged) == expected
        except InputError:
            noticed += 1
    assert noticed > 30


def test_the_intact_values_of_a_damaged_study_are_saved(here):
    pool_study(path="a.mfnb").close()
    whole = Path("a.mfnb").read_bytes()
    start = whole.rindex(b"c150")
    Path("a.mfnb").write_bytes(whole[:start] + bytes(200) + whole[start + 200 : -3])
    with pytest.raises(DamageError, match="mfnb rescue"):
        Study.open("a.mfnb")
    saved = mfnb.rescue("a.mfnb").set_index("id")
    assert 190 < len(saved) < 200
    assert saved["value"].equals(pool().table["ff"][saved.index].rename("value"))
    assert set(saved["level"]) == {"ff"}


def test_a_killed_creation_leaves_nothing_in_the_way(here):
    code = (
        "import os, mfnb, pandas as pd\n"
        "with mfnb.Study.creating('a.mfnb', mfnb.Landscape(pd.DataFrame(index=['a'])), []): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert not Path("a.mfnb").exists()
    assert pool_study(path="a.mfnb").status()["computed"].tolist() == [200, 0]


def test_a_copied_project_has_its_own_folders(here):
    Path("one").mkdir()
    study = pool_study(path="one/a.mfnb")
    study.submit(study.batch("energy", "pbe", ["c1"]), "one/batch")
    shutil.copytree("one", "two")
    assert Study.open("two/a.mfnb").batch_folders() == [here.resolve() / "two/batch"]


@pytest.mark.parametrize("place", [0.0, 0.3, 0.6, 0.97])
def test_a_damaged_cache_entry_is_computed_again(tmp_path, monkeypatch, place):
    from mfnb.cache import Key, cache_folder, cached

    monkeypatch.setenv("MFNB_CACHE", str(tmp_path))
    arrays = {"a": np.arange(1.0, 200), "b": np.ones((9, 9))}
    cached(key := Key.of("test", 1), lambda: arrays)
    (path,) = cache_folder().iterdir()
    content = bytearray(path.read_bytes())
    content[int(place * len(content)) : int(place * len(content)) + 40] = bytes(40)
    path.write_bytes(content)
    np.testing.assert_equal(cached(key, lambda: arrays), arrays)


def test_a_key_follows_the_versions_of_its_inputs():
    from mfnb.cache import Key

    keys = {Key.of("parts", 1, Key.of("chemistry", version, "abc")) for version in (1, 1, 2)}
    assert len(keys) == 2
    assert Key.of("a", 1, "bc", "d") != Key.of("a", 1, "b", "cd")
