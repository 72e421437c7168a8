"""One self-contained HTML file with a study's figures, rankings and methods."""

from __future__ import annotations

from html import escape
from os import PathLike
from pathlib import Path

import mfnb
from mfnb.beliefs.prediction import Prediction
from mfnb.core.progress import track
from mfnb.errors import InputError
from mfnb.formats.exports import require_new, write_file
from mfnb.markup import table_html
from mfnb.names import safe_name
from mfnb.plots import figures as standard
from mfnb.plots.style import figure_html, make_figure, save_figure
from mfnb.study.study import Study
from mfnb.views import overview

_ROWS = 30
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #212121; background: #fff; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; margin: 1rem 0; }
th, td { padding: 2px 10px; text-align: right; border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; white-space: nowrap; }
figure { display: inline-block; width: 21.2rem; margin: 0.5rem; } img { width: 100%; } figcaption { font-weight: 600; }
"""


def methods_paragraph(study: Study, prediction: Prediction) -> str:
    """What was computed and how the rest was predicted, for a paper's methods section."""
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
    figures: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML file with figures, rankings and methods.

    Args:
        study: What to report on.
        path: The file.
        top: How many of the best crystals count as the top.
        figures: A folder in which each figure is also saved as SVG and PDF.
        overwrite: Replace files that exist.
    """
    require_new(path, overwrite)
    names = [name for name in study.properties if study.chain(name).observed]
    if not names:
        raise InputError("The study has no values to report. Record some first.")
    title = study.path.stem if study.path else "mfnb study"
    parts = [
        f"<h1>{escape(title)}</h1>",
        _paragraph(overview.cost_sentence(study)),
        table_html(overview.status_table(study)),
    ]
    if len(names) == len(study.properties) > 1:
        front = study.outlook(pareto=True)
        parts += ["<h2>Pareto front</h2>", _paragraph(front), table_html(overview.outlook_table(study, front), _ROWS)]
    for number, name in enumerate(names, 1):
        prediction = study.predict(name)
        ranking = prediction.ranking(top)
        table = overview.ranking_table(study, prediction, ranking, expand=False).rename(
            columns=overview.ranking_headers(prediction, top)
        )
        parts += [
            f"<h2>{escape(prediction.label)}</h2>",
            _paragraph(f"{prediction.error_sentence} {overview.ranking_sentence(study, prediction, ranking)}".strip()),
        ]
        drawings = standard.map_figures(study, prediction) | standard.rank_figures(study, prediction, ranking)
        if prediction.level == prediction.chain.property.top and not prediction.chain.groups.any():
            outlook = study.outlook(top, weights={name: 1})
            if searching := standard.search_figures(outlook):
                parts.append(_paragraph(outlook.progress))
                drawings |= searching
        drawings |= standard.trust_figures(prediction)
        for caption, draw in track(drawings.items(), "Drawing figures", len(drawings)):
            figure = make_figure(draw)
            parts.append(figure_html(caption, figure, "svg"))
            if figures is not None:
                Path(figures).mkdir(parents=True, exist_ok=True)
                stem = safe_name(f"{number}-{name[:20]}-{caption}".lower().replace(" ", "-"))
                for kind in ("svg", "pdf"):
                    save_figure(figure, Path(figures, f"{stem}.{kind}"), overwrite)
        parts += [
            table_html(table.drop(columns="quantity"), _ROWS),
            "<h3>Methods</h3>",
            _paragraph(methods_paragraph(study, prediction)),
        ]
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    body = "\n".join(parts)
    return write_file(
        path, f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n', overwrite
    )


def _paragraph(text: object) -> str:
    return f"<p>{escape(str(text))}</p>"
