"""The keys that a unit has in plant.toml whatever its process is. Each process adds its own in a subclass."""

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """The base class of the tables of plant.toml. A mistyped key is an error, and is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True)


class Unit(Section):
    """One unit of the plant, such as a furnace, with the keys that every unit has.

    It is a pydantic model. A `Process` names a subclass that adds the keys of its own units, and plant.toml is checked
    against that subclass.

    Attributes
    ----------
    process
        What the unit does. It decides which further keys the unit has, and which twins serve it.
    steel_mass_t
        The nominal mass of metal in a heat, in t.

    Examples
    --------
    >>> from pydantic import Field
    >>> class Caster(fedtwin.Unit):
    ...     most_t_per_h: float = Field(200.0, gt=0)
    >>> Caster(process="caster", steel_mass_t=110).most_t_per_h
    200.0
    """

    process: str
    steel_mass_t: float | None = Field(None, gt=0, le=1000)


class UnitWithOptions(Unit):
    """A unit that a plug-in twin may serve without declaring its keys.

    Attributes
    ----------
    options
        Any numbers, texts or switches for a plug-in twin that serves this unit. The built-in twins read none.
    """

    options: dict[str, bool | float | str] = {}


class HeatedUnit(UnitWithOptions):
    """A unit that may heat liquid steel with an arc. A process that only a twin names has these keys too.

    Attributes
    ----------
    arc_power_mw
        The mean active power while arcing, in MW.
    aim_temperature_c
        The temperature at which the steel should leave the unit, in °C. A heat's own setting overrides it.
    """

    arc_power_mw: float | None = Field(None, gt=0, le=500)
    aim_temperature_c: float | None = Field(None, gt=0, le=2000)
