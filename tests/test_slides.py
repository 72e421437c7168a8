"""What goes on a slide: figures, workbooks, CIFs and the report."""

import re
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import mfnb
from mfnb import plots
from mfnb.plots.labels import Label, label_points
from mfnb.plots.style import figure_bytes
from tests.samples import packed, play, pool
from tests.study.test_questions import exact_hydrates, free_energy_study


@pytest.fixture(scope="module")
def study():
    study = mfnb.example_study("oxalic-acid")
    play(study, study.batch("energy", "pbe", study.landscape.ids[:20]))
    return study


def report_text(study, **options):
    html = mfnb.write_report(study, "report.html", overwrite=True, **options).read_text()
    return re.sub(r"<img[^>]*>", "", html)


@pytest.mark.parametrize("size", [(4.2, 3.2), (9, 5)])
def test_labels_of_crowded_points_stay_apart_and_inside(size):
    points = np.random.default_rng(0).normal(0.03, 0.01, (10, 2))

    def draw(axes):
        axes.set(xlim=(0, 1), ylim=(0, 1))
        label_points(axes, [Label(f"form {k}", *point) for k, point in enumerate(points)], points)

    figure = plots.make_figure(draw, size)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [Text.get_window_extent(text) for text in axes.texts]
    assert len(boxes) == 10
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max) for box in boxes)


def test_the_landscape_starts_at_zero_and_names_the_known_forms(study):
    prediction = study.predict("energy")
    (axes,) = plots.make_figure(partial(plots.energy_landscape, study=study, prediction=prediction)).axes
    lines = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert min(*lines["computed"], *lines["predicted"]) == 0
    assert axes.get_ylabel() == "relative pbe energy (kJ/mol)"
    assert set(study.known_forms.values()) <= {text.get_text() for text in axes.texts}
    assert axes.containers[0].has_yerr


def test_a_workbook_has_the_screens_headers_and_a_cif_its_energy_and_rank(study, here):
    prediction = study.predict("energy")
    sheet = pd.read_excel(mfnb.export_ranking(study, prediction, "ranking.xlsx"))
    assert {"pbe energy (kJ/mol)", "sd (kJ/mol)", "P(top 5)", "Z′", "space group", "formula"} <= set(sheet)
    assert "p_top" in pd.read_csv(mfnb.export_ranking(study, prediction, "ranking.csv"))
    leaders = list(sheet["id"][:3])
    saved = mfnb.read_landscape(mfnb.export_ranked_crystals(study, prediction, leaders, "leaders.cif")).table
    (rank,) = (name for name in saved if "rank" in name)
    (relative,) = (name for name in saved if "relative" in name)
    assert saved[rank].tolist() == sheet["rank"][:3].tolist()
    assert saved[relative].tolist() == pytest.approx(sheet["behind leader (kJ/mol)"][:3].tolist(), abs=1e-3)
    assert saved["space_group"].tolist() == sheet["space group no."][:3].tolist()


def test_the_report_opens_with_the_risk_at_the_level_asked_for(study, here):
    text = report_text(study, level="ff")
    assert re.search(r"</h1>\n<h2>Risk</h2>\n<p>The chance that another packing lies more than 2 kJ/mol below", text)
    assert "about level ff, not nature" in text


def test_the_report_has_the_hull_or_says_what_it_lacks(here):
    study = exact_hydrates(("a", "aw"))
    assert "The hull needs the energy of pure" in report_text(study)
    assert "forms at -1 kJ/mol per molecule" in report_text(study, energies={"H2O": -50})


def test_the_report_leads_with_a_sum_and_its_crossovers(here):
    study = free_energy_study(computed=pool().ids[:10])
    play(study, study.batch("energy", "pbe", pool().ids[:10]))
    headings = re.findall("<h2>(.*?)</h2>", report_text(study, temperature=200))
    assert headings[:3] == ["Temperature", "Calculations", "free at 200 K (kJ/mol)"]
    assert mfnb.map_columns(study).columns.str.startswith("free at 300 K").any()


def test_a_hull_of_three_components_is_drawn_by_composition():
    names = {"a": ["NH3"], "w": ["H2O"], "m": ["CH4"], "awm": ["NH3", "H2O", "CH4"]}
    landscape = mfnb.Landscape.from_atoms({id: packed(*own) for id, own in names.items()})
    study = mfnb.Study.create(None, landscape, [mfnb.Property("energy", unit="kJ/mol", levels={"a": 0})])
    study.record("energy", "a", {"a": -30, "w": -50, "m": -10, "awm": -87})
    figure = plots.make_figure(partial(plots.hull_diagram, hull=study.hull("energy")))
    (computed,) = (line for line in figure.axes[0].lines if line.get_label() == "computed")
    assert sorted(computed.get_ydata()) == pytest.approx([0, 0, 0, 1])
    assert figure_bytes(figure, "pdf").startswith(b"%PDF")
