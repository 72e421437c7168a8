"""Several tables in one landscape."""

import pytest

import mfnb
from tests.samples import RES


def tables(folder, *texts):
    paths = [folder / f"run-{number}" / "energies.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return paths


def test_tables_of_different_crystals_are_stacked(here):
    paths = tables(
        here, "id,energy (kJ/mol)\na,1\nb,2\n", "ID,Energy (kJ/mol)\nc,3\n", "id,energy (kJ/mol)\nb,2\nd,4\n"
    )
    (here / "all.res").write_text("".join(RES.replace("sample", name) for name in "abcd"))
    for landscape in (mfnb.read_landscape(paths), mfnb.read_landscape("all.res", paths)):
        assert landscape.columns.to_dict() == {"energy (kJ/mol)": {"a": 1, "b": 2, "c": 3, "d": 4}}
        assert landscape.origins["energy (kJ/mol)"].unit == "kJ/mol"


def test_stacked_columns_come_in_one_unit(here):
    paths = tables(here, "# kJ/mol\nid,e\na,1\n", "id,e,unit\nb,1,kcal/mol\nc,1,eV/molecule\n")
    landscape = mfnb.read_landscape(paths)
    assert landscape.columns["e"].tolist() == pytest.approx([1, 4.184, 96.48533])
    assert list(landscape.origins.items()) == [("e", ("column of energies.csv", "kJ/mol"))]
    for second, words in (("id,e\nb,1\n", "a unit in only one"), ("# eV/cell\nid,e\nb,1\n", "mixes the units")):
        with pytest.raises(mfnb.InputError, match=words):
            mfnb.read_landscape(tables(here, "# kJ/mol\nid,e\na,1\n", second))


def test_other_values_for_the_same_crystals_are_another_column(here):
    landscape = mfnb.read_landscape(tables(here, "id,e\na,1\nb,2\n", "id,e\na,3\n", "id,e\na,5\nb,6\n"))
    assert landscape.columns.loc["a"].to_dict() == {"e": 1, "e (energies)": 3, "e (energies 2)": 5}


def test_an_id_that_two_searches_share_is_refused(here):
    with pytest.raises(mfnb.InputError, match="both give 'c' a value"):
        mfnb.read_landscape(tables(here, "id,e\na,1\nb,2\nc,3\n", "id,e\nc,4\nd,5\ne,6\n"))


def test_a_titles_unit_is_not_that_of_a_density_or_a_rank(here):
    landscape = mfnb.read_landscape(tables(here, "# in kcal/mol\nid,rank,ff,density,area (m²/g)\na,1,-2.5,1.5,900\n"))
    assert [origin.unit for origin in landscape.origins.values()] == ["", "kcal/mol", "", "m²/g"]
