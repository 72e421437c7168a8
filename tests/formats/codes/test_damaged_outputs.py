"""A damaged output gives an Output or an InputError. If it is called converged, its value and atoms are right."""

import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mfnb.errors import InputError
from mfnb.formats.codes import read_result
from tests.formats.codes.cases import CONVERGED, SAMPLES, UNCONVERGED, edited, text_of, value_of

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:E[-+]\d+)?")
JUNK = ["********", "NaN", "-Infinity", "\0\0\0", "\ufffd"]


@st.composite
def damaged(draw, text):
    """Cut anywhere, or with one line lost or doubled, or one number overflowed. A changed digit cannot be noticed."""
    kind = draw(st.sampled_from(["cut", "lose", "double", "overflow"]))
    if kind == "cut":
        return text[: draw(st.integers(0, len(text)))]
    if kind == "overflow":
        start, end = draw(st.sampled_from([found.span() for found in NUMBER.finditer(text)]))
        return text[:start] + draw(st.sampled_from(JUNK)) + text[end:]
    lines = text.splitlines(keepends=True)
    index = draw(st.integers(0, len(lines) - 1))
    return "".join(lines[:index] + [lines[index]] * (2 * (kind == "double")) + lines[index + 1 :])


def read_or_refuse(path, text):
    path.write_text(text, encoding="utf-8")
    try:
        result = read_result(path)
    except InputError as error:
        assert path.name in str(error)
        return None
    assert result.status in ("converged", "unconverged", "cut off")
    assert (value_of(result) is None) == bool(result.reason) == (result.status != "converged")
    return result


def check(path, text, intact):
    result = read_or_refuse(path, text)
    if result and result.status == "converged":
        assert intact.status == "converged"
        assert value_of(result) == pytest.approx(value_of(intact), rel=1e-8)
        assert result.numbers in (intact.numbers, ())
        for name in ("forces", "stress"):
            found = getattr(result, name)
            assert found is None or found == pytest.approx(getattr(intact, name))


@pytest.mark.parametrize("name", [*CONVERGED, *UNCONVERGED])
def test_damage_never_gives_a_wrong_value(tmp_path, name):
    path, intact = edited(name, tmp_path), read_result(SAMPLES / name)

    @seed(0)
    @settings(max_examples=120, deadline=None, database=None)
    @given(damaged(text_of(name)))
    def fuzz(text):
        check(path, text, intact)

    fuzz()


@pytest.mark.parametrize("name", CONVERGED)
def test_heavy_damage_never_crashes(tmp_path, name):
    path, whole = edited(name, tmp_path), text_of(name)
    splices = st.tuples(st.integers(0, len(whole)), st.integers(0, 400), st.text("0123456789-.E* \nx", max_size=12))

    @seed(0)
    @settings(max_examples=40, deadline=None, database=None)
    @given(st.lists(splices, min_size=1, max_size=8))
    def fuzz(edits):
        text = whole
        for start, length, junk in edits:
            text = text[:start] + junk + text[start + length :]
        read_or_refuse(path, text)

    fuzz()
