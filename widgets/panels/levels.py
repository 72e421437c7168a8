"""The Data panel's page for properties and their levels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from mfnb.errors import InputError, SlipError
from mfnb.names import with_unit
from mfnb.study.redefining import define_property
from mfnb.widgets.fields import Choice, Number, slot
from mfnb.widgets.panels.property_form import PropertyForm
from mfnb.widgets.parts import Action, Button, Group, MaybeParts, Table, heading, note
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_MOLECULE_UNITS = ("eV", "hartree", "rydberg", "kJ/mol", "kcal/mol")


@dataclass
class _Draft:
    """A property that is not in the study yet."""

    form: PropertyForm | None = None


@dataclass
class ReferenceForm:
    """A gas-phase energy as it is being typed."""

    level: str | None = None
    species: str | None = None
    value: float | None = None
    unit: str | None = None


class LevelsPage(View):
    """The property in view or a new one, how its levels compare, and their gas-phase energies."""

    @property
    def form(self) -> PropertyForm:
        """The new property, or else the study's own. That is loaded again whenever it changes in the study."""
        item = self.item
        return self.state.form(_Draft).form or self.state.form_from(partial(PropertyForm.of, item), "own", repr(item))

    def findings(self) -> Findings:
        item = self.item
        yield "columns", Table.of("Columns", self.study.landscape.column_sources())
        if item.sum_of:
            return
        names = {
            "mae": with_unit("mean error", item.unit),
            "largest": with_unit("largest error", item.unit),
            "r2": "R²",
            "kendall": "Kendall τ",
        }
        compared = self.study.compare_levels(item.name).rename(columns=names)
        lacking = note("Two levels need three crystals in common.")
        yield "compared", Table.of("Levels compared", compared, rows=8) if len(compared) else lacking
        yield "relative", [level for level in item.levels if self.study.is_relative(item.name, level)]

    def parts(self) -> MaybeParts:
        draft = self.state.form(_Draft)
        own = None if draft.form else self.state.name
        terms = [name for name, item in self.study.properties.items() if name != own and not item.sum_of]
        yield heading("A new property" if draft.form else f"The property '{self.state.name}'")
        yield from self.form.parts(self.study.landscape, terms)
        save = Action("Save property", self._save, primary=True)
        if draft.form:
            yield Group(save, Button("Discard", lambda: setattr(draft, "form", None)))
            return
        is_last = len(self.study.properties) == 1
        yield Group(
            save,
            Button("New property", lambda: setattr(draft, "form", PropertyForm())),
            None if is_last else Action("Remove property", self._ask_to_remove),
        )
        if self.finding("compared"):
            yield heading("How the levels compare, once their mean offset is removed")
            yield self.found("compared")
        if relative := self.finding("relative"):
            yield from self._reference_parts(relative)
        yield heading("Columns of the table")
        yield self.found("columns")

    def _reference_parts(self, levels: list[str]) -> MaybeParts:
        form = self.state.form(ReferenceForm, self.state.name)
        if form.level not in levels:
            form.level = levels[0]
        species = self.study.species_without_reference(self.state.name, str(form.level))
        if form.species not in species:
            form.species = next(iter(species), None)
        units = {"choose…": None} | {unit: unit for unit in _MOLECULE_UNITS}
        yield heading("Gas-phase energy")
        yield note("Until a level has one for each molecule, its total energies are shown above the lowest.")
        yield Group(
            Choice("Of level", slot(form, "level"), levels),
            Choice("Molecule", slot(form, "species"), species) if species else None,
            Number("Energy", slot(form, "value"), width=10),
            Choice("Unit of the energy", slot(form, "unit"), units, caption=""),
            Action("Set gas-phase energy", partial(self._set_reference, form), caption="Set"),
        )

    def _set_reference(self, form: ReferenceForm) -> str:
        if form.value is None or form.unit is None:
            raise InputError("Type the energy of one molecule, and choose its unit.")
        arguments = self.state.name, form.level, form.value
        self.state.script.call(self.study.set_reference, *arguments, unit=form.unit, species=form.species)
        self.state.forget(form)
        return f"Set the gas-phase energy of {form.level}."

    def _save(self, insist: bool = False) -> str:
        form = self.form
        item = form.property()
        try:
            self.state.script.call(
                define_property,
                self.study,
                item,
                was=form.original and form.original.name,
                renamed=form.renamed() or None,
                columns=form.columns() or None,
                unit=form.columns_unit(),
                insist=insist or None,
            )
        except SlipError as slip:
            self.ask(str(slip), "Record anyway", partial(self._save, insist=True))
            return ""
        self.state.forget(form)
        self.state.form(_Draft).form = None
        self.state.name = item.name
        return f"Saved '{item.name}'."

    def _ask_to_remove(self) -> None:
        name = self.state.name
        remove = partial(self.state.script.call, self.study.remove_property, name)
        self.ask(f"Remove '{name}' with its values and jobs? Undo brings it back.", "Yes, remove it", remove)
