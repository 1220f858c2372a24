"""What twins know of a plant: its units, materials and grades. This is their part of `plant.toml`."""

import unicodedata
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fedtwin_twins.footprint_factors import FootprintSettings

MaterialClass = Literal["alloy", "aluminium", "carbon", "dri", "flux", "hot_metal", "lime", "scrap", "wire"]


class Section(BaseModel):
    """A table of `plant.toml`. A mistyped key is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)


_SPECIES: Final = (
    "Al As B C Ca Co Cr Cu Fe H Mg Mn Mo N Nb Ni O P Pb S Sb Si Sn Ti V W Zn Zr "
    "Al2O3 CaF2 CaO Cr2O3 FeO MgO MnO P2O5 SiO2 TiO2"
)
SPECIES: Final = {name.casefold(): name for name in _SPECIES.split()}

Percent = Annotated[float, Field(ge=0, le=100)]


def _respelt(analysis: dict[str, float]) -> dict[str, float]:
    found = {SPECIES.get(name.strip().casefold(), name): value for name, value in analysis.items()}
    if len(found) < len(analysis):
        raise ValueError("names an element twice")
    return found


Analysis = Annotated[dict[str, Percent], AfterValidator(_respelt)]


class Window(Section):
    min: float | None = Field(None, ge=0)
    max: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _open(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Practice(Section):
    """How an arc furnace is usually run. It stands in for what a heat does not report, and is the plan ahead."""

    baskets_t: tuple[Annotated[float, Field(gt=0, le=1000)], ...] | None = Field(None, max_length=6)
    dri_t: float = Field(0.0, ge=0, le=1000)
    hot_metal_t: float = Field(0.0, ge=0, le=1000)
    lime_kg: float | None = Field(None, ge=0)
    charge_carbon_kg: float | None = Field(None, ge=0)
    gas_nm3_per_h: float | None = Field(None, ge=0)
    oxygen_nm3_per_h: float | None = Field(None, ge=0)
    carbon_kg_per_h: float | None = Field(None, ge=0)


def _process(name: str) -> str:
    """A unit whose process is written "LF" would be served by no twin, and nothing would say so."""
    plain = unicodedata.normalize("NFKC", name).strip(" .").casefold()
    return plain if plain in ("lf", "eaf") else name


class Unit(Section):
    process: Annotated[str, AfterValidator(_process)]
    steel_mass_t: float | None = Field(None, gt=0, le=1000)
    arc_power_mw: float | None = Field(None, gt=0, le=500)
    aim_temperature_c: float | None = Field(None, gt=0, le=2000)
    aim_carbon_pct: float | None = Field(None, gt=0, le=2)
    aim_oxygen_ppm: float | None = Field(None, gt=0, le=2500)
    basket_meltdown: float = Field(0.75, gt=0, le=1)
    burner_meltdown: float = Field(0.55, ge=0, le=1)
    heel_mass_t: float | None = Field(None, ge=0, le=500)
    practice: Practice = Practice()
    options: dict[str, bool | float | str] = {}  # for a plug-in twin; ours read none
    # Of a ladle furnace:
    slag_kg_per_t: float = Field(12.0, gt=0, le=100)  # nobody weighs it; 10 to 20 is usual
    slag_pct: Analysis = {}  # the usual slag on arrival, until there is a sample
    basicity: Window = Window()  # for grades that have none of their own
    mgo_pct: Window = Window()


class Material(Section):
    material_class: MaterialClass | None = Field(None, alias="class")
    analysis_pct: Analysis = {}
    price_per_kg: float | None = Field(None, ge=0)
    stock_kg: float | None = Field(None, ge=0)  # the most that one heat can have
    step_kg: float = Field(1.0, gt=0, le=5000)  # of its feeder, or the weight of a bag
    units: tuple[str, ...] | None = None  # that can add it; by default all
    co2e_kg_per_kg: float | None = Field(None, ge=0)  # of making it, in place of the footprint's own factor


class Grade(Section):
    min_pct: Analysis = {}
    max_pct: Analysis = {}
    aim_pct: Analysis = {}
    aim_temperature_c: float | None = Field(None, gt=0, le=2000)  # these four on leaving the ladle furnace
    temperature_c: Window = Window()
    basicity: Window = Window()  # CaO / SiO2 of the slag
    mgo_pct: Window = Window()

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        limits = {
            name: (self.min_pct.get(name), self.aim_pct.get(name), self.max_pct.get(name))
            for name in self.min_pct | self.aim_pct
        }
        limits["temperature_c"] = self.temperature_c.min, self.aim_temperature_c, self.temperature_c.max
        for name, values in limits.items():
            if (given := [value for value in values if value is not None]) != sorted(given):
                raise ValueError(f"{name}: min, aim and max must rise in this order")
        return self


class PlantDescription(Section):
    units: dict[str, Unit] = Field(min_length=1)
    materials: dict[str, Material] = {}
    grades: dict[str, Grade] = {}
    currency: str = Field("EUR", max_length=12)
    electricity_price_per_kwh: float = Field(0.1, ge=0)
    footprint: FootprintSettings = FootprintSettings()
    co2_price_per_t: float = Field(0.0, ge=0)  # of CO2e; it weighs in the ladle's advice, and in no cost that is shown

    @model_validator(mode="after")
    def _known_units(self) -> Self:
        for name, material in self.materials.items():
            if unknown := set(material.units or ()) - set(self.units):
                raise ValueError(f"materials.{name}.units: there is no unit {min(unknown)!r}")
        return self

    def grade(self, name: str) -> Grade | None:
        """The grade of this name, whatever its case and spacing."""
        spelt = "".join(name.split()).casefold()
        similar = (grade for key, grade in self.grades.items() if "".join(key.split()).casefold() == spelt)
        return self.grades.get(name) or next(similar, None)

    def units_of(self, process: str) -> list[str]:
        return [name for name, unit in self.units.items() if unit.process == process]
