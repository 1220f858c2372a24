"""Recognise a plant's lists of materials, prices and grades among its files, and draft their tables of `plant.toml`."""

import re
from dataclasses import dataclass, field
from typing import Any, Final

from fedtwin_connectors.drafting import column_statistics as statistics
from fedtwin_connectors.drafting.file_samples import FileSample, first_header
from fedtwin_connectors.event_names import comparable_name, tidy_name
from fedtwin_connectors.header_words import header_means, material_class, species_in_header
from fedtwin_connectors.material_and_grade_files import Entries, grades_in, materials_in, name_column_of
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant_description import Grade, Material

_MOST_ENTRIES: Final = 3000
_LEAST_MAIN_CONTENT_PCT: Final = 60  # of lime in a lime, carbon in a coke, or aluminium in a deoxidiser
_LEAST_ALLOY_CONTENT_PCT: Final = 40  # Some material of every list has this much of one element, and no steel does.


@dataclass
class PlantLists:
    """The materials and grades that the plant's lists give."""

    materials: Entries = field(default_factory=dict)
    grades: Entries = field(default_factory=dict)
    material_names: dict[str, str] = field(default_factory=dict)  # by their comparable form, and by their codes
    remarks: list[str] = field(default_factory=list)  # on what was left out

    def take(self, sample: FileSample) -> bool:
        """Add the entries of a table if it is such a list, and return whether it is."""
        headers = [*sample.texts, *sample.numbers]
        if (sample.heat and header_means(sample.heat, "heat")) or sample.times or len(sample.table) > _MOST_ENTRIES:
            return False
        has_species = any(_names_species(f"{header} {sample.captions.get(header, '')}") for header in headers)
        try:
            if has_species and first_header("grade", headers) and _has_limits(sample):
                self._add(self.grades, grades_in(sample.table, self.remarks.append), Grade, sample)
            elif (
                sample.texts
                and (first_header("price", sample.numbers) or (has_species and _has_alloys(sample)))
                and not first_header("temperature_c", sample.numbers)
            ):
                self._add_materials(sample)
            else:
                return False
        except InputError as error:
            self.remarks.append(f"A list was left out. {error}")
        return True

    def material_classes(self) -> dict[str, str | None]:
        """Return the class of each listed material: as the list gives it, else by its analysis, else by its name."""
        return {
            name: entry.get("class") or _class_by_analysis(name, entry.get("analysis_pct", {}))
            for name, entry in self.materials.items()
        }

    def _add_materials(self, sample: FileSample) -> None:
        self._add(self.materials, materials_in(sample.table, self.remarks.append), Material, sample)
        self.material_names |= {comparable_name(name): name for name in self.materials}
        name_column = name_column_of(sample.table, "material")
        if code := first_header(
            "code", [it for it in [*sample.numbers, *sample.texts] if comparable_name(it) != name_column]
        ):
            pairs = zip(sample.table[code].to_pylist(), sample.table[name_column].to_pylist(), strict=True)
            self.material_names |= {
                code: tidy_name(name) for code, name in pairs if code and name and tidy_name(name) in self.materials
            }

    def _add(self, known: Entries, entries: Entries, model: type[Grade | Material], sample: FileSample) -> None:
        """Merge the entries into `known`, since prices and analyses often come in two lists."""
        spellings = {comparable_name(name): name for name in known}
        for name, entry in entries.items():
            name = spellings.get(comparable_name(name), name)
            merged: dict[str, Any] = entry | known.get(name, {})
            try:
                model.model_validate(merged)
            except ValueError:
                self.remarks.append(f"{sample.table.file}: {name} was left out, since its numbers are not possible.")
            else:
                known[name] = merged


def _names_species(label: str) -> bool:
    return species_in_header(re.sub(r"(?i)(min|max)\b", r" \1", label)) is not None


def _has_limits(sample: FileSample) -> bool:
    """Return whether minima or maxima stand in the headers, in a column of their own, or as ranges in the cells."""
    labels = [f"{header} {sample.captions.get(header, '')}" for header in [*sample.numbers, *sample.texts]]
    labels = [label for label in labels if _names_species(label)]
    first_cells = [cell for name in sample.texts for cell in sample.table[name][:4].to_pylist() if cell]
    has_range_cells = any(not found.qualifier for name in sample.texts if (found := species_in_header(name)))
    return has_range_cells or any(header_means(text, "min", "max") for text in [*labels, *first_cells])


def _has_alloys(sample: FileSample) -> bool:
    contents = [values for header, values in sample.numbers.items() if species_in_header(header)]
    highest = max((statistics.measured(values).max(initial=0) for values in contents), default=0)
    names = name_column_of(sample.table, "material")
    is_named = header_means(names, "material") or header_means(sample.title, "material", "alloy")
    is_named |= len({each for name in sample.table[names].to_pylist() if (each := material_class(name or ""))}) > 1
    is_each_once = len(sample.table[names].unique()) > 0.7 * len(sample.table)
    return is_named and is_each_once and (highest >= _LEAST_ALLOY_CONTENT_PCT or 0.4 <= highest <= 1)


def _class_by_analysis(name: str, analysis_pct: dict[str, float]) -> str | None:
    if not analysis_pct or material_class(name) in ("wire", "scrap", "dri", "hot_metal"):
        return material_class(name)
    main = max(analysis_pct, key=analysis_pct.__getitem__)
    if analysis_pct[main] >= _LEAST_MAIN_CONTENT_PCT and main in ("CaO", "C", "Al"):
        return material_class(main)
    return material_class(name) or ("flux" if len(main) > 2 else "alloy")
