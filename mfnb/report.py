"""One self-contained HTML file with a study's figures, rankings and methods."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from html import escape
from os import PathLike
from pathlib import Path

import pandas as pd

import mfnb
from mfnb.beliefs.prediction import Prediction
from mfnb.beliefs.sums import SumPrediction
from mfnb.core.progress import track
from mfnb.errors import InputError
from mfnb.formats.exports import require_new, write_file
from mfnb.markup import table_html
from mfnb.names import listed, safe_name
from mfnb.plots import figures as standard
from mfnb.plots import stability as stability_plots
from mfnb.plots.style import Drawing, figure_html, make_figure, save_figure
from mfnb.properties import Kind, Property
from mfnb.study.study import Study
from mfnb.units import molar_factor
from mfnb.views import overview, stability

_ROWS = 30
_RISK_ROWS = 10
_USUAL_MARGIN = 2.0  # kJ/mol; over half of all pairs of polymorphs lie closer (Nyman and Day 2015)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #212121; background: #fff; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: 1rem 0; }
th, td { padding: 2px 10px; text-align: right; border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; white-space: nowrap; }
figure { display: inline-block; width: 21.2rem; margin: 0.5rem; } img { width: 100%; } figcaption { font-weight: 600; }
"""


def methods_paragraph(study: Study, prediction: Prediction) -> str:
    """What was computed for a `prediction` of a `study`, and how the rest was predicted, for a methods section."""
    if isinstance(prediction, SumPrediction):
        terms = " ".join(methods_paragraph(study, term) for term in prediction.terms.values())
        return f"The {prediction.name} is the sum of {listed(prediction.terms)}, with independent errors. {terms}"
    chain = prediction.chain
    counts = ", ".join(f"{len(chain.data[level].rows):,} at level {level}" for level in chain.path(prediction.level))
    text = (
        f"For the {prediction.name} of {len(study.landscape):,} candidate crystals, the values computed were {counts}."
    )
    if prediction.table["computed"].all():
        return text
    title = chain.features(prediction.level).title
    source = f"the {title}" if title else "no descriptors"
    return (
        f"{text} The other {prediction.level} values were predicted with mfnb {mfnb.__version__} (seed {study.seed}) "
        f"by {chain.model.description}, using {source}. Intervals are those of its posterior, and "
        f"rank probabilities come from joint posterior draws. {prediction.summary()}"
    )


def write_report(
    study: Study,
    path: str | PathLike[str],
    top: int = 5,
    *,
    name: str | None = None,
    level: str | None = None,
    temperature: float | None = None,
    margin: float | None = None,
    energies: Mapping[str, float] | None = None,
    figures: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML file. It opens with the risk and the hull, then ranks each property.

    Args:
        study: What to report on.
        path: The file.
        top: How many of the best crystals count as the top.
        name: The property that comes first; by default a sum, or else the study's first.
        level: Its level; by default the highest that has values.
        temperature: In K, if it has curves over temperature.
        margin: Of the risk, in its unit; by default 2 kJ/mol for an energy.
        energies: For the hull, the lattice energy per molecule of each pure species that has no crystals.
        figures: A folder in which each figure is also saved as SVG and PDF.
        overwrite: Replace files that exist.
    """
    require_new(path, overwrite)
    items = [item for item in study.properties.values() if study.chain(item.name).observed]
    if not items:
        raise InputError("The study has no values to report. Record some first.")
    items.sort(key=lambda item: not item.sum_of)
    first = study.predict(name or items[0].name, level, temperature=temperature)
    predictions = [first, *(study.predict(item.name) for item in items if item.name != first.name)]

    title = study.path.stem if study.path else "mfnb study"
    page = _Page(Path(figures) if figures is not None else None, overwrite)
    page.heading(title, 1)
    _add_risk(page, study, first, margin)
    _add_hull(page, study, first, energies)
    _add_crossovers(page, study, first)
    page.heading("Calculations")
    page.text(overview.cost_sentence(study))
    page.table(overview.status_table(study))
    _add_pareto_front(page, study)
    for number, prediction in enumerate(predictions, 1):
        _add_ranking(page, study, prediction, top, f"{number}-{prediction.name[:20]}")
    return write_file(path, page.html(title), overwrite)


class _Page:
    """The parts of a report so far. Users' text is escaped on its way in."""

    def __init__(self, figure_folder: Path | None, overwrite: bool) -> None:
        self._parts: list[str] = []
        self._figure_folder = figure_folder
        self._overwrite = overwrite

    def heading(self, text: str, depth: int = 2) -> None:
        self._parts.append(f"<h{depth}>{escape(text)}</h{depth}>")

    def text(self, text: object) -> None:
        self._parts.append(f"<p>{escape(str(text).strip())}</p>")

    def table(self, table: pd.DataFrame, most: int = _ROWS) -> None:
        if len(table):
            self._parts.append(table_html(table, most))

    def figures(self, drawings: Mapping[str, Drawing], prefix: str) -> None:
        for caption, draw in track(drawings.items(), "Drawing figures", len(drawings)):
            figure = make_figure(draw)
            self._parts.append(figure_html(caption, figure, "svg"))
            if self._figure_folder:
                self._figure_folder.mkdir(parents=True, exist_ok=True)
                stem = safe_name(f"{prefix}-{caption}".lower().replace(" ", "-"))
                for kind in ("svg", "pdf"):
                    save_figure(figure, self._figure_folder / f"{stem}.{kind}", self._overwrite)

    def html(self, title: str) -> str:
        head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
        body = "\n".join(self._parts)
        return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def usual_margin(item: Property) -> float:
    """The margin of a risk statement on the property `item`, in its unit, unless the user gives one."""
    margin = _USUAL_MARGIN * molar_factor("kJ/mol", item.unit) if item.is_molar_energy else 0.0
    return float(f"{margin:.2g}")


def _add_risk(page: _Page, study: Study, prediction: Prediction, margin: float | None) -> None:
    if not study.known_forms:
        return
    item = prediction.chain.property
    margin = usual_margin(item) if margin is None else margin
    risk = study.risk(item.name, margin, level=prediction.level, temperature=prediction.chain.temperature)
    page.heading("Risk")
    page.text(risk)
    if len(risk.table):
        page.figures({"What carries the risk": partial(stability_plots.risk_carriers, risk=risk)}, "0")
        page.table(stability.risk_table(risk), _RISK_ROWS)


def _add_hull(page: _Page, study: Study, prediction: Prediction, energies: Mapping[str, float] | None) -> None:
    if not (energies or prediction.chain.groups.any()):
        return
    page.heading("Which compositions form")
    try:
        hull = study.hull(prediction.name, energies, level=prediction.level, temperature=prediction.chain.temperature)
    except InputError as missing:
        if energies:
            raise
        page.text(missing)
        return
    page.text(hull)
    page.figures({"Convex hull": partial(stability_plots.hull_diagram, hull=hull)}, "0")
    page.table(stability.composition_table(hull))


def _add_crossovers(page: _Page, study: Study, prediction: Prediction) -> None:
    reach = study.temperature_range(prediction.name)
    if not reach or reach[0] == reach[1]:
        return
    crossovers = study.crossovers(prediction.name)
    page.heading("Temperature")
    page.text(crossovers)
    drawing = partial(stability_plots.crossover_curves, crossovers=crossovers, known=study.known_forms)
    page.figures({"Crossovers": drawing}, "0")
    page.table(stability.crossover_table(crossovers))


def _add_pareto_front(page: _Page, study: Study) -> None:
    chains = [study.chain(name) for name in overview.main_properties(study)]
    if len(chains) > 1 and all(chain.observed and not chain.groups.any() for chain in chains):
        front = study.outlook(pareto=True)
        page.heading("Pareto front")
        page.text(front)
        page.table(overview.outlook_table(study, front))


def _add_ranking(page: _Page, study: Study, prediction: Prediction, top: int, prefix: str) -> None:
    chain = prediction.chain
    page.heading(prediction.label)
    drawings: dict[str, Drawing] = {}
    table = pd.DataFrame()
    if chain.property.kind is not Kind.ENERGY_TERM:  # nobody ranks crystals by one term of their energy
        ranking = prediction.ranking(top)
        page.text(f"{prediction.error_sentence} {overview.ranking_sentence(study, prediction, ranking)}")
        drawings = standard.map_figures(study, prediction) | standard.rank_figures(study, prediction, ranking)
        table = overview.ranking_table(study, prediction, ranking, expand=False).sort_values("rank", kind="stable")
        table = table.drop(columns="quantity").rename(columns=overview.ranking_headers(prediction, top))
        if prediction.level == chain.property.top and not chain.groups.any():
            outlook = study.outlook(top, weights={prediction.name: 1}, temperature=chain.temperature)
            if searching := standard.search_figures(outlook):
                page.text(outlook.progress)
                drawings |= searching
    page.figures(drawings | standard.trust_figures(prediction), prefix)
    page.table(table)
    page.heading("Methods", 3)
    page.text(methods_paragraph(study, prediction))
