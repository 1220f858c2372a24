"""What twins know of a plant: its units and its materials. This is their part of `plant.toml`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MaterialClass = Literal["alloy", "aluminium", "carbon", "dri", "flux", "hot_metal", "lime", "scrap", "wire"]


class Section(BaseModel):
    """A table of `plant.toml`. A mistyped key is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)


class Unit(Section):
    process: str
    steel_mass_t: float | None = Field(None, gt=0, le=1000)
    arc_power_mw: float | None = Field(None, gt=0, le=500)
    aim_temperature_c: float | None = Field(None, gt=0, le=2000)


class Material(Section):
    material_class: MaterialClass | None = Field(None, alias="class")
    analysis_pct: dict[str, Annotated[float, Field(ge=0, le=100)]] = {}
    price_per_kg: float | None = Field(None, ge=0)


class PlantDescription(Section):
    units: dict[str, Unit] = Field(min_length=1)
    materials: dict[str, Material] = {}

    def units_of(self, process: str) -> list[str]:
        return [name for name, unit in self.units.items() if unit.process == process]
