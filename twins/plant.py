"""What twins know of a plant: its units, materials and grades. This is their part of `plant.toml`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MaterialClass = Literal["alloy", "aluminium", "carbon", "dri", "flux", "hot_metal", "lime", "scrap", "wire"]


class Section(BaseModel):
    """A table of `plant.toml`. A mistyped key is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)


Percent = Annotated[float, Field(ge=0, le=100)]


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


class Unit(Section):
    process: str
    steel_mass_t: float | None = Field(None, gt=0, le=1000)
    arc_power_mw: float | None = Field(None, gt=0, le=500)
    aim_temperature_c: float | None = Field(None, gt=0, le=2000)
    aim_carbon_pct: float | None = Field(None, gt=0, le=2)
    aim_oxygen_ppm: float | None = Field(None, gt=0, le=2500)
    basket_meltdown: float = Field(0.75, gt=0, le=1)
    burner_meltdown: float = Field(0.55, ge=0, le=1)
    heel_mass_t: float | None = Field(None, ge=0, le=500)
    practice: Practice = Practice()


class Material(Section):
    material_class: MaterialClass | None = Field(None, alias="class")
    analysis_pct: dict[str, Percent] = {}
    price_per_kg: float | None = Field(None, ge=0)


class Grade(Section):
    max_pct: dict[str, Percent] = {}


class PlantDescription(Section):
    units: dict[str, Unit] = Field(min_length=1)
    materials: dict[str, Material] = {}
    grades: dict[str, Grade] = {}

    def units_of(self, process: str) -> list[str]:
        return [name for name, unit in self.units.items() if unit.process == process]
