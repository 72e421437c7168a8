from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mfnb


def read(folder, text, **options):
    (folder / "t.csv").write_bytes(text.encode())
    return mfnb.read_table(folder / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "id,pbe\n007,-1234.5\nb,2\n",
        "\ufeffID;pbe\r\n007;-1234,5\r\nb;2\r\n",
        "id;pbe\n007;-1.234,5\nb;2,000\n",
        'id,pbe\n007,"-1,234.5"\nb,"2"\n',
        "id\tpbe\n007\t−1 234,5\nb\t2\n",
        "  id   pbe  # in kJ/mol\n007  -1.2345D+03\n b  2.\n",
        "Results, batch 1\n\n id , pbe ,\n,,\n007, -1234.5,\n\nb,+2,\nMade on the cluster,,\n",
        "# a comment\n#id,pbe\n007,-1234.5\n#id,pbe\nb,2\nb,2\n",
        "sep=;\nid;pbe\n007;-1234,5\nb;2\n",
        "```csv\nid,pbe\n,-\n007,-1234.5\nb,2\nTotal,-1232.5\n```\n",
        "pbe|id\n-1234.5|007\n2|b\n",
    ],
)
def test_tables_as_people_save_them(here, text):
    assert read(here, text).to_dict() == {"pbe": {"007": -1234.5, "b": 2.0}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id;pbe\na;1,234\nb;2,345\n", "line 2, column 'pbe': '1,234' could be"),
        ("id,pbe\na,1,5\nb,2,5\n", "line 2 has a cell in column 3"),
        ("id,pbe\na,1\nb,2\na,3\n", "lines 2 and 4 give different values"),
        ("id,pbe\na,1\n,2\n", "line 3 has no id"),
        ("id,pbe\n1.00302E+13,1\n", "spreadsheet has rounded"),
        ("name,pbe\na,1\n", "'name', 'pbe'"),
        ("a,1\nb,2\n", "no header"),
        ("id,pbe,pbe\na,1,2\n", "two columns"),
        ('id,pbe\n"a,1\nb,2\nc,3\n', "quotation mark"),
        ("id,pbe\n", "no rows"),
        ("", "no header"),
    ],
)
def test_doubtful_tables_are_refused_with_file_place_and_cause(here, text, words):
    with pytest.raises(mfnb.InputError, match=rf"t\.csv: .*{words}"):
        read(here, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_that_excel_saves(here, encoding):
    (here / "t.txt").write_bytes("id\ta (Å)\tb (°)\r\nMüller–1\t5,33\t90\r\n".encode(encoding))
    assert mfnb.read_table("t.txt").to_dict("index") == {"Müller–1": {"a (Å)": 5.33, "b (°)": 90}}


def test_a_file_that_is_no_text_is_refused(here):
    (here / "t.csv").write_bytes(bytes(range(256)))
    with pytest.raises(mfnb.InputError, match="not a text file"):
        mfnb.read_table("t.csv")


def test_a_unit_in_the_cells_moves_to_the_header(here):
    table = read(here, "id,E,time\na,-2 kJ/mol,3 h\nb,-1 kcal/mol,4 h\n")
    assert table.to_dict("list") == {"E (kJ/mol)": [-2, -4.184], "time (h)": [3, 4]}


def test_a_row_of_units_joins_the_header(here):
    assert list(read(here, "id,pbe\n,eV/cell\na,1\n")) == ["pbe (eV/cell)"]


def test_workbook_with_a_title_numeric_ids_and_a_sheet_of_notes(here):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Some notes"])
    sheet = workbook.create_sheet()
    for row in (
        ["Energies"],
        [],
        [None, "Name", "pbe"],
        [None, 10002003005237, -1.5],
        [None, 7, "2,5"],
        [None, "c", "#N/A"],
    ):
        sheet.append(row)
    workbook.save("t.xlsx")
    assert mfnb.read_table("t.xlsx", known=["10002003005237", "007"])["pbe"].dropna().to_dict() == {
        "10002003005237": -1.5,
        "007": 2.5,
    }


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(
            ["id", "a", "b", "1", "2.5", "1,5", ",", ",", ";", "\t", " ", "\n", "\n", '"', "#", "-", "eV", "nan", "\r"]
        ),
        max_size=25,
    )
)
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, tokens):
    with suppress(mfnb.InputError):
        assert read(tmp_path_factory.getbasetemp(), "".join(tokens), known=["a"]).index.is_unique
