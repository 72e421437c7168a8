"""A study as flat tables, for maps, exports and reports."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mfnb.crystals.cells import cell_parameters
from mfnb.names import amount, chance_text, with_unit
from mfnb.study.outlook import Outlook
from mfnb.study.prediction import Prediction, Ranking
from mfnb.study.property import Property
from mfnb.study.study import Study
from mfnb.units import stated_unit

_UNITS = {"density": "g/cm³", "n_atoms": "per cell", "z": "per cell"}


def level_label(study: Study, item: Property, level: str) -> str:
    """Such as "pbe energy (kJ/mol)"."""
    return item.label(level, study.is_relative(item.name, level))


def crystal_states(study: Study) -> pd.Series:
    """By id: "pending", "failed", "computed" (each property at its highest level with values) or else "predicted"."""
    models, jobs = [study.model(name) for name in study.properties], study.jobs()
    computed = [model.computed[model.observed[-1]] for model in models if model.observed]
    states = pd.Series("predicted", study.landscape.ids, object)
    if computed:
        states[np.all(computed, axis=0)] = "computed"
    for state in ("failed", "pending"):
        states[jobs["id"][jobs["state"] == state]] = state
    return states


def map_columns(study: Study) -> pd.DataFrame:
    """Every number that can go on an axis, named with its unit: each level's values, computed or else predicted, then
    the landscape's numeric columns."""
    columns, landscape = {}, study.landscape
    for item in study.properties.values():
        for level in reversed(study.model(item.name).observed):
            table = study.predict(item.name, level).table
            columns[level_label(study, item, level)] = table["mean"]
            if not table["computed"].all():
                columns[with_unit(f"{level} {item.name}, sd", item.unit)] = table["sd"]
    for name, values in landscape.table.select_dtypes(["number", "bool"]).items():
        origin = landscape.origins.get(name)
        unit = origin.unit if origin and not any(mark in name for mark in "(/[") else ""
        if values.notna().any():
            columns.setdefault(with_unit(name, unit if origin else _UNITS.get(name, "")), values.astype(float))
    return pd.DataFrame(columns, landscape.ids)


def crystal_facts(study: Study, id: str) -> str:
    """A crystal's symmetry, cell and computed values, in one line."""
    landscape, facts = study.landscape, [f"{id} ({study.known_forms[id]})" if id in study.known_forms else id]
    if landscape.crystals:
        import gemmi

        own = landscape.table.loc[id]
        group = gemmi.find_spacegroup_by_number(int(own["space_group"])).short_name()
        facts += [
            f"{own['formula']}, "
            + ("" if pd.isna(own["z"]) else f"Z = {own['z']}, ")
            + f"{group} (No. {own['space_group']})"
        ]
        facts += [
            f"{own['density']:.3f} g/cm³",
            "{:.2f} × {:.2f} × {:.2f} Å, {:.1f}°, {:.1f}°, {:.1f}°".format(
                *cell_parameters(landscape.crystal(id).cell)
            ),
        ]
    for item in study.properties.values():
        for level in item.levels:
            if (value := study.value(item.name, level, id)) is not None:
                facts.append(f"{level} {item.name} {value:.2f} {item.unit}".strip())
    return " · ".join(facts)


def projection(study: Study, name: str) -> pd.DataFrame:
    """The two leading principal components of a property's descriptor, by id."""
    from mfnb.descriptors.choices import leading_components

    geometry = study.model(name).descriptor.geometry
    components = leading_components(geometry)[:, :2] if geometry.size else geometry
    padded = np.hstack([components, np.zeros((len(components), 2 - components.shape[1]))])
    return pd.DataFrame(padded, study.landscape.ids, [f"{name} descriptor, component {k}" for k in (1, 2)])


def ranking_table(study: Study, prediction: Prediction, ranking: Ranking) -> pd.DataFrame:
    """The ranking with each crystal's distance from the leader, density, space group, known-form label, and the
    quantity with its unit, so that an exported table explains itself."""
    table = ranking.table.copy()
    table.insert(4, "gap", prediction.sign * (table["mean"] - table["mean"].iloc[0]) + 0.0)
    if study.landscape.crystals:
        table = table.join(study.landscape.table[["density", "space_group"]])
    if forms := study.known_forms:
        table["known_form"] = table.index.map(forms).fillna("")
    return table.assign(quantity=prediction.label)


def ranking_headers(prediction: Prediction, top: int) -> dict[str, str]:
    """Names with units for the columns of `ranking_table`."""
    names = {"mean": prediction.label, "p_best": "P(best)", "p_top": f"P(top {top})", "density": "density (g/cm³)"}
    words = {"gap": "behind leader", "sd": "sd", "lower": "95% lower", "upper": "95% upper", "interval": "± 95%"}
    names |= {name: with_unit(text, prediction.unit) for name, text in words.items()}
    return names | {"space_group": "space group", "known_form": "known form"}


def ranking_sentence(study: Study, prediction: Prediction, ranking: Ranking) -> str:
    """How sure the ranking is and, if forms are known, the chance of an unseen, better one."""
    if not (known := study.known_forms):
        return str(ranking)
    better = "is more stable than" if prediction.sign > 0 and stated_unit(prediction.unit) else "beats"
    chance = chance_text(prediction.probability_any_better(known), prediction.table["sd"].any())
    return f"{ranking} The chance that another crystal {better} every known form is {chance}."


def outlook_table(study: Study, outlook: Outlook) -> pd.DataFrame:
    """`Outlook.table` with units in its headers, and without spreads that are all zero."""
    table, names = outlook.table, dict[str, str]()
    for name in outlook.models:
        unit = study.get_property(name).unit
        names |= {name: with_unit(name, unit), f"{name} sd": with_unit(f"{name} sd", unit)}
        table = table if table[f"{name} sd"].any() else table.drop(columns=f"{name} sd")
    return table.rename(columns=names)


def status_table(study: Study) -> pd.DataFrame:
    """`Study.status` for reading, with units in its headers."""
    status = study.status()
    status[["cost", "spent"]] = status[["cost", "spent"]].map(amount)
    return status.rename(columns={"cost": "CPU h each", "spent": "CPU h spent"})


def cost_sentence(study: Study) -> str:
    """The CPU hours spent, beside those of computing every crystal at every property's top level."""
    full = sum(item.levels[item.top] for item in study.properties.values()) * len(study.landscape)
    spent = float(study.status()["spent"].sum())
    text = f"{len(study.landscape):,} crystals; {amount(spent)} CPU hours spent"
    if not 0 < spent < full:
        return text + "."
    share = f"{spent / full:.1%} of the {amount(full)} that all would cost"
    return f"{text}, {share}. That saves {amount(full - spent)} CPU hours."
