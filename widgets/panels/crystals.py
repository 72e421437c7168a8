"""The Data panel's page about the crystals: what was read, what looks wrong, and which are known."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from mfnb.crystals.checks import find_problems
from mfnb.crystals.landscape import Landscape
from mfnb.study.starting import match_known_form
from mfnb.views import overview
from mfnb.widgets.fields import Entry, Segments, slot
from mfnb.widgets.parts import Action, Group, MaybeParts, Part, Table, Text, note
from mfnb.widgets.paths import path_field, typed_path
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_CLOSEST = 6  # crystals that are listed after a match


def left_out_table(landscape: Landscape) -> Table | None:
    """Every row and structure of a `landscape` that did not join or was rejected, if there are any."""
    rows = [(id, "A table row without a structure") for id in landscape.rows_without_structure]
    rows += [(id, "A structure without a table row") for id in landscape.structures_without_row]
    rows += [(place, f"Rejected: {reason}") for place, reason in landscape.rejected.items()]
    return Table.of("Left out", pd.DataFrame(rows, columns=["name", "problem"]), rows=6) if rows else None


def reading_summary(landscape: Landscape) -> Text:
    """What a `landscape` holds, with counts of whatever did not join."""
    counts = {
        "table rows have no structure": len(landscape.rows_without_structure),
        "structures have no table row": len(landscape.structures_without_row),
        "were rejected": len(landscape.rejected),
    }
    said = [f"{len(landscape):,} crystals" + ("" if landscape.crystals else " in a table without structures")]
    said += [f"{count:,} {what}" for what, count in counts.items() if count]
    return Text("; ".join(said) + ".", "warning" if any(counts.values()) else "lead")


@dataclass
class CrystalsForm:
    """The list in view, and the known form that is being entered."""

    listed: str = "crystals"
    observed: str = ""
    label: str = ""


class CrystalsPage(View):
    """The landscape's table, its checks and its known forms."""

    shows = "selected"

    @property
    def form(self) -> CrystalsForm:
        """What is chosen and typed."""
        return self.state.form(CrystalsForm)

    def findings(self) -> Findings:
        study = self.study
        landscape = study.landscape
        packings = study.packings().nunique()
        twins = f" They are {packings:,} distinct packings." if packings < len(landscape) else ""
        yield "summary", Text(overview.cost_sentence(study) + twins, "lead")
        names = {"density": "density (g/cm³)", "symbol": "space group", "z_prime": "Z′", "geometry": "geometry from"}
        table = overview.structure_table(study).drop(columns="space_group", errors="ignore").rename(columns=names)
        if forms := study.known_forms:
            table.insert(0, "known form", pd.Series(forms))
        yield "crystals", Table.of("Crystals", pd.concat([table, landscape.own_columns], axis=1))
        yield "columns", Table.of("Columns read", landscape.column_sources())
        if left_out := left_out_table(landscape):
            left_out.rows = 0
            yield "left out", Group(reading_summary(landscape), left_out, style="column")

    def parts(self) -> MaybeParts:
        form = self.form
        has_structures = bool(self.study.landscape.crystals)
        lists = {"Table": "crystals", "Known forms": "known", "Columns read": "columns"}
        if has_structures:
            lists["Checks"] = "checks"
        if self.finding("left out"):
            lists["Left out"] = "left out"
        yield self.found("summary")
        yield Group(Segments("List", slot(form, "listed"), lists, style="links"))
        if form.listed == "known":
            yield from self._known_forms(has_structures)
        elif form.listed == "checks":
            yield Action("Check structures", self._check, primary=True)
            yield note("Looks for missing hydrogens, clashes, odd molecules and duplicates. Nothing is removed.")
            yield self.kept("problems", self.study.landscape)
        else:
            yield self.found(form.listed)

    def _known_forms(self, has_structures: bool) -> MaybeParts:
        state = self.state
        form = self.form
        forms = self.study.known_forms
        table = pd.DataFrame({"known form": pd.Series(forms, dtype=object)}).rename_axis("id")
        yield Table.of("Known forms", table, rows=6) if forms else note("No crystal is marked as a known form.")
        lacks = "" if state.selected and form.label.strip() else "Select a crystal, and type a label."
        yield Group(
            Entry("Label", slot(form, "label"), placeholder="form I"),
            Action("Label selected", self._label, lacks=lacks),
            Action("Remove its label", self._remove_label) if state.selected in forms else None,
        )
        if has_structures:
            yield path_field(state, "Measured structure", slot(form, "observed"), "a .cif or .res file")
            yield Action("Match file", self._match, lacks="" if typed_path(form.observed) else "Choose a file.")
            yield self.kept("closest", form.observed)

    def _check(self) -> str:
        landscape = self.state.script.variables["landscape"] = self.study.landscape
        problems = self.state.script.call(find_problems, landscape, into="problems")
        table: Part | None = Table.of("Problems", problems.set_index("id")) if len(problems) else None
        self.keep("problems", landscape, table)
        counts = ", ".join(f"{count:,} × {problem}" for problem, count in problems["problem"].value_counts().items())
        if not counts:
            return "No missing hydrogens, clashes, odd molecules or duplicates."
        return f"Found {counts}. Nothing was removed."

    def _match(self) -> str:
        form = self.form
        observed = form.observed
        label = form.label.strip() or None
        closest = self.state.script.call(
            match_known_form, self.study, typed_path(observed), label=label, into="closest"
        )
        names = {"molecules": "molecules in place", "cluster": "out of", "rmsd": "RMSD (Å)"}
        self.keep("closest", observed, Table.of("Closest", closest.head(_CLOSEST).rename(columns=names), _CLOSEST))
        self.state.selected = closest.index[0]
        if not closest["match"].iloc[0]:
            return "No crystal matches. The closest is selected."
        form.label = ""
        return f"{closest.index[0]} matches, and is labelled."

    def _label(self) -> str:
        id = self.state.selected
        label = self.form.label.strip()
        self.state.script.call(self.study.mark_known, id, label)
        self.form.label = ""
        return f"{id} is now the known form '{label}'."

    def _remove_label(self) -> None:
        self.state.script.call(self.study.mark_known, self.state.selected, None)
