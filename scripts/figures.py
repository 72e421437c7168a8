"""The figures and statistics of docs/examples.md."""

import itertools

import matplotlib.pyplot as plt
import pandas as pd
from ase import units
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scripts.examples import OXALIC_ACID, POROUS, ROOT, Example
from scripts.shelx import read_blocks

LEVELS = {"ff": "Force field", "xtb": "GFN1-xTB", "pbe": "PBE-D3"}
FORMS = {"alpha": ("α form", "#D55E00", "^"), "beta": ("β form", "#000000", "s")}  # label, colour, marker
POINTS = {"s": 14, "color": "#0072B2", "alpha": 0.6, "linewidths": 0}
DENSITY_LABEL = "Density (g cm$^{-3}$)"
RELATIVE_ENERGY_LABEL = "Relative lattice energy (kJ mol$^{-1}$)"


def draw_figures() -> None:
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "figure.constrained_layout.use": True})
    oxalic_acid, porous = _table_with_density(OXALIC_ACID), _table_with_density(POROUS)
    _save(_landscapes(oxalic_acid), "oxalic-acid")
    _save(_correlations(oxalic_acid), "correlations")
    _save(_porous_map(porous), "porous")
    _print_statistics(oxalic_acid, porous)


def _table_with_density(example: Example) -> pd.DataFrame:
    crystals = {block.id: block.atoms() for block in read_blocks(example.structures_file)}
    density = {name: each.get_masses().sum() / each.get_volume() * 1e24 / units.mol for name, each in crystals.items()}
    return pd.read_csv(example.table_file, index_col="id").assign(density=pd.Series(density))


def _landscapes(table: pd.DataFrame) -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(10.5, 3.8), sharex=True, sharey=True)
    for panel, (level, name) in zip(panels, LEVELS.items(), strict=True):
        _scatter_with_forms(panel, table.density, table[level] - table[level].min(), table.known_form)
        panel.set(title=name, xlabel=DENSITY_LABEL)
    panels[0].set_ylabel(RELATIVE_ENERGY_LABEL)
    panels[0].legend(loc="upper left")
    return figure


def _correlations(table: pd.DataFrame) -> Figure:
    figure, panels = plt.subplots(1, 3, figsize=(10.5, 3.7))
    for panel, (low, high) in zip(panels, itertools.combinations(LEVELS, 2), strict=True):
        _scatter_with_forms(panel, table[low], table[high], table.known_form)
        panel.axline((table[low].mean(), table[high].mean()), slope=1, color="0.5", lw=0.8, ls="--", label="Slope 1")
        panel.set(xlabel=f"{LEVELS[low]} (kJ mol$^{{-1}}$)", ylabel=f"{LEVELS[high]} (kJ mol$^{{-1}}$)")
        panel.set_title(f"r = {table[low].corr(table[high]):.2f}")
    panels[0].legend(loc="lower right")
    return figure


def _porous_map(table: pd.DataFrame) -> Figure:
    figure, (landscape, trade_off) = plt.subplots(1, 2, figsize=(10.5, 4.2), width_ratios=(5, 4))
    figure.get_layout_engine().set(wspace=0.08)
    table = table.assign(energy=table.ff - table.ff.min()).sort_values("capacity")
    capacity_label = "Methane deliverable capacity (v STP/v)"
    points = landscape.scatter(table.density, table.energy, c=table.capacity, s=16, cmap="viridis", linewidths=0)
    figure.colorbar(points, label=capacity_label)
    landscape.set(xlabel=DENSITY_LABEL, ylabel=RELATIVE_ENERGY_LABEL)
    trade_off.scatter(table.capacity, table.energy, **POINTS)
    trade_off.set(xlabel=capacity_label, ylabel=RELATIVE_ENERGY_LABEL)
    landscape.margins(x=0.08)
    for name in (table.energy.idxmin(), table.capacity.idxmax()):
        position = table.loc[name, ["density", "energy"]]
        landscape.annotate(name, position, xytext=(0, 6), textcoords="offset points", ha="center", fontsize=8)
    return figure


def _scatter_with_forms(panel: Axes, x: pd.Series, y: pd.Series, known_form: pd.Series) -> None:
    panel.scatter(x, y, **POINTS)
    for form, (label, colour, marker) in FORMS.items():
        chosen = known_form == form
        panel.scatter(x[chosen], y[chosen], s=55, color=colour, marker=marker, edgecolors="white", label=label)


def _save(figure: Figure, name: str) -> None:
    path = ROOT / "docs" / "images" / f"example-{name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)


def _print_statistics(oxalic_acid: pd.DataFrame, porous: pd.DataFrame) -> None:
    energies = oxalic_acid[list(LEVELS)]
    print("| Levels | Crystals | Pearson | Spearman | Mean absolute difference | Shared among the lowest ten |")
    for levels in itertools.combinations(LEVELS, 2):
        low, high = (column for _, column in energies[list(levels)].dropna().items())
        difference, shared = high - low, low.nsmallest(10).index.intersection(high.nsmallest(10).index)
        print(
            f"| `{low.name}`, `{high.name}` | {len(low)} | {low.corr(high):.2f} | {low.corr(high, 'spearman'):.2f} "
            f"| {(difference - difference.mean()).abs().mean():.1f} kJ/mol | {len(shared)} |"
        )
    print(oxalic_acid.join(energies.rank(), rsuffix="_rank").dropna(subset="known_form").to_string())
    for table in (oxalic_acid, porous):
        print(table.select_dtypes("number").agg(["count", "min", "median", "mean", "max", "sum"]).round(3).to_string())
    print(porous.nlargest(5, "capacity").to_string())
    print(f"{(porous.capacity == 0).sum()} hold no methane; {(porous.capacity > 100).sum()} deliver over 100 v STP/v")
    print(porous[["ff", "density", "capacity"]].corr(method="spearman").round(2))
